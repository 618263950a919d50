"""From a study's settings to its stimuli and recordings, checked against each other. No response is read."""

import filecmp
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.tables import ReadOptions, read_table
from stimdrive.encoders.features.stimulus import Stimulus
from stimdrive.encoders.features.timing import edges_of
from stimdrive.encoders.study import Study
from stimdrive.recordings import patterns
from stimdrive.recordings.onsets import read_events
from stimdrive.recordings.recording import Recording, open_recordings
from stimdrive.recordings.scans import SAME_TR
from stimdrive.stimuli.audio import read_audio
from stimdrive.stimuli.timed_text import TimedText
from stimdrive.stimuli.transcript import read_transcript
from stimdrive.stimuli.video import film_duration

PARTS = ("transcript", "text", "audio", "video", "events")
# Stories overlap where they have so many words in a row in common. Past this share of one, they are the same story.
SHARED_RUN, MOST_SHARED = 50, 0.2
_ONE_STORY = (
    "If they are repeats, give them one name and put {repeat} in the recordings' `files`. "
    "Otherwise put both under `train`, or both under `test`."
)


@dataclass(frozen=True, eq=False)
class StudyFiles:
    stimuli: dict[str, Stimulus]
    """The training stories come first, here and in each recording."""
    recordings: dict[str, Recording]
    files: list[Path]
    left_out: Counter[str]
    notes: list[str]

    @property
    def step(self) -> float:
        return next(iter(self.recordings.values())).step


def open_study(study: Study) -> StudyFiles:
    settings, spec = study.settings, study.settings.stimuli
    options, files, texts = ReadOptions(spec.encoding), [], {}
    if spec.table:
        files.append(study.folder / Path(spec.table).expanduser())
        texts = TimedText.split(read_table(files[0], options), spec.columns)
    stories = _stories(study, list(texts))

    stimuli, lengths = {}, {}
    for story in stories:
        own = {part: _file(study, part, story, len(stories)) for part in PARTS}
        files += filter(None, own.values())
        timed = own["transcript"]
        transcript = read_transcript(timed, options, text=own["text"], tier=spec.tier) if timed else None
        stimuli[story] = Stimulus(
            story, transcript, timed, own["audio"], own["video"], own["events"], spec.encoding
        )
        lengths[story] = _length(stimuli[story], texts.get(story))
    recordings = open_recordings(settings.recordings, lengths, study.folder)
    _check_people(recordings, settings.test)
    _check_clocks(recordings, stimuli)
    for story in stories if texts else ():
        heard = {name: one.times[story] for name, one in recordings.items() if story in one.times}
        first, *others = heard
        stimuli[story] = replace(stimuli[story], transcript=texts[story].transcript(heard[first], first))
        for other in others if texts[story].duration is None else ():
            texts[story].transcript(heard[other], other)
            if not np.allclose(heard[other], heard[first]):
                raise StimdriveError(
                    f"{files[0]} has a row for each sample, but {first} and {other} have their samples of "
                    f"{quoted(story)} at different times. Give its rows an onset and an offset instead."
                )
    notes = _overlaps(list(stimuli.values()), settings.test)
    files += [path for recording in recordings.values() for path in recording.files]
    return StudyFiles(stimuli, recordings, list(dict.fromkeys(files)), _left_out(stimuli, recordings), notes)


def band_files(study: Study, stories: Sequence[str]) -> list[Path]:
    """Those that the bands' recipes name, such as arrays and word vectors."""
    named = [value for band in study.bands.values() for _, value in band.recipe if isinstance(value, Path)]
    paths = (Path(str(path).replace("{story}", story)) for path in named for story in stories)
    return list(dict.fromkeys(paths))


def _stories(study: Study, in_table: list[str]) -> list[str]:
    settings, found = study.settings, in_table
    given = [pattern for part in PARTS if (pattern := getattr(settings.stimuli, part))]
    if not found and (pattern := next((one for one in given if "{story}" in one), None)):
        found = list(dict.fromkeys(names["story"] for names, _ in patterns.find(pattern, study.folder)))
        if not found:
            raise StimdriveError(f"No file fits {study.folder / pattern}, under [stimuli].")
    named = [*settings.train, *settings.test]
    if not found and not named:
        if not given:
            raise StimdriveError("The study names no story. List them as `train`, and any others as `test`.")
        return [Path(given[0]).name.partition(".")[0]]
    if found and (unknown := [story for story in named if story not in found]):
        raise StimdriveError(f"The study has no stimulus for {listed(unknown)}. It has {listed(found)}.")
    train = settings.train or [story for story in found if story not in settings.test]
    if not train:
        raise StimdriveError(
            "Every story is under `test`, so none is left to train on. Without `test`, each part is held out in turn."
        )
    return [*train, *settings.test]


def _file(study: Study, part: str, story: str, n_stories: int) -> Path | None:
    pattern = getattr(study.settings.stimuli, part)
    if pattern is None:
        return None
    if n_stories > 1 and "{story}" not in pattern:
        raise StimdriveError(
            f"The study has {n_stories} stories, so `{part}` under [stimuli] needs {{story}}."
        )
    own = patterns.fill(pattern, {"story": story})
    paths = [path for _, path in patterns.find(own, study.folder)]
    if len(paths) != 1:
        problem = f"several fit: {listed(path.name for path in paths)}" if paths else "there is none"
        raise StimdriveError(
            f"{quoted(story)} needs one {part} file like {study.folder / own}, but {problem}."
        )
    return paths[0]


def _length(stimulus: Stimulus, text: TimedText | None) -> float | None:
    """In seconds, from the part that knows it best."""
    if stimulus.video:
        return film_duration(stimulus.video)
    if stimulus.audio:
        return read_audio(stimulus.audio).duration
    if stimulus.transcript:
        return stimulus.transcript.duration or float(stimulus.transcript.offsets[-1])
    if text:
        return text.duration
    if stimulus.events:
        return max((event.onset + event.duration for event in read_events(stimulus.events)), default=None)
    return None


def _check_people(recordings: dict[str, Recording], test: Sequence[str]) -> None:
    first = next(iter(recordings.values()))
    for name, one in recordings.items():
        if abs(one.step - first.step) > SAME_TR * first.step:
            raise StimdriveError(
                f"The TRs differ: {first.step:g} s for {first.participant}, and {one.step:g} s for {name}. "
                "Delays count samples, so fit them as two studies."
            )
        tested = [story in test for story in one.times]
        if test and (all(tested) or not any(tested)):
            raise StimdriveError(
                f"{name} has no recording of a {'training' if all(tested) else 'test'} story.\n"
                "List the others as `participants` under [recordings]."
            )


def _check_clocks(recordings: dict[str, Recording], stimuli: dict[str, Stimulus]) -> None:
    """Events that are features and also give the onset would be moved by it twice."""
    for run in (run for one in recordings.values() for runs in one.runs.values() for run in runs):
        events = stimuli[run.story].events
        if events and run.clock and run.onset and filecmp.cmp(events, run.clock, shallow=False):
            raise StimdriveError(
                f"{run.clock} says that {quoted(run.story)} began {run.onset:g} s into the scan, but under [stimuli] "
                "its times count from the story's start.\nSet `onset = 0` under [recordings] to keep the scan's "
                "clock for every stimulus, or give [stimuli] events that count from the story's start."
            )


def _overlaps(stimuli: Sequence[Stimulus], test: Sequence[str]) -> list[str]:
    """Note passages that would be in both training and test, and refuse a story that is there under two names."""

    def apart(one: Stimulus, other: Stimulus) -> bool:
        return one is not other and (not test or (one.name in test) != (other.name in test))

    for one, other in combinations([own for own in stimuli if not own.transcript], 2):
        a, b = one.video or one.audio, other.video or other.audio
        if a and b and apart(one, other) and filecmp.cmp(a, b, shallow=False):
            raise StimdriveError(
                f"{a} and {b} are the same, and would be in both training and test.\n{_ONE_STORY}"
            )
    seen: dict[tuple[str, ...], Stimulus] = {}
    shared: dict[tuple[Stimulus, Stimulus], set[int]] = defaultdict(set)
    for stimulus in stimuli:
        words = [word.lower() for word in stimulus.transcript.words] if stimulus.transcript else []
        for start in range(len(words) - SHARED_RUN + 1):
            other = seen.setdefault(tuple(words[start : start + SHARED_RUN]), stimulus)
            if apart(other, stimulus):
                shared[other, stimulus].update(range(start, start + SHARED_RUN))
    notes = []
    for (first, second), places in shared.items():
        opening = " ".join(second.words().words[min(places) :][:8])
        notes.append(
            f"{quoted(first.name)} and {quoted(second.name)} share {len(places):,} words, from {quoted(opening)}, "
            "which are in both training and test"
        )
        if len(places) > MOST_SHARED * min(len(first.words()), len(second.words())):
            raise StimdriveError(f"{notes[-1]}.\n{_ONE_STORY}")
    return notes


def _left_out(stimuli: dict[str, Stimulus], recordings: dict[str, Recording]) -> Counter[str]:
    left_out: Counter[str] = Counter()
    for story, stimulus in stimuli.items():
        if stimulus.transcript:
            edges = np.concatenate(
                [edges_of(r.times[story]) for r in recordings.values() if story in r.times]
            )
            outside = (stimulus.transcript.offsets < edges.min()) | (stimulus.transcript.onsets > edges.max())
            left_out += stimulus.transcript.left_out + Counter(
                {"words outside the recording": int(outside.sum())}
            )
    return left_out
