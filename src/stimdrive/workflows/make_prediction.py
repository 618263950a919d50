"""`make prediction`: a next-word prediction study from a story."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from stimdrive.base.errors import StimdriveError, check_range, quoted
from stimdrive.base.summary import aligned, counted, plural
from stimdrive.base.tables import ReadOptions, read_table, write_table
from stimdrive.base.tables.options import DEFAULTS
from stimdrive.experiments.item_files import story_queries
from stimdrive.experiments.items import Item
from stimdrive.experiments.prediction import (
    AUDIO,
    MARGIN_S,
    Modality,
    Story,
    prediction_sessions,
    prediction_texts,
)
from stimdrive.experiments.probe_table import given_lists
from stimdrive.experiments.questions import Asker
from stimdrive.experiments.session import Display
from stimdrive.experiments.study import new_study, write_study
from stimdrive.stimuli.audio import write_audio
from stimdrive.stimuli.properties import base_language
from stimdrive.stimuli.spoken import bare, read_words
from stimdrive.stimuli.story import read_recording, story_files
from stimdrive.stimuli.transcript import read_transcript, write_transcript

MODALITIES: dict[str, list[Modality]] = {
    "both": ["spoken", "written"],
    "spoken": ["spoken"],
    "written": ["written"],
}
PER_GROUP = 50  # Participants for each list and modality.
MOST_PARTICIPANTS = 10_000
WORDS_PER_PROBE = 25
TYPICAL_GUESS_S = 5
LIMITS = {
    "participants": (1, MOST_PARTICIPANTS),
    "lists": (1, 100),
    "per-list": (1, 10_000),
    "spacing": (1, 10_000),
    "context": (1, 1000),
    "time-limit": (1, 600),
    "margin": (0, 0.5),
}


@dataclass(frozen=True)
class PredictionStudy:
    out: str
    story: str
    words: int
    story_seconds: float
    lists: dict[str, int]
    """The number of probes in each."""
    quadrants: dict[str, int]
    """Empty if the probes were given."""
    heard: float | None
    """The median share of the word before a probe that listeners hear."""
    not_probes: dict[str, int]
    left_out: dict[str, int]
    modalities: list[Modality]
    participants: int
    model: str | None
    aligner: str | None
    no_audio: bool
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        sizes = ", ".join(map(str, self.lists.values()))
        source = f"chosen with {self.model}" if self.model else "as given"
        minutes = (self.story_seconds + TYPICAL_GUESS_S * max(self.lists.values())) / 60
        return aligned(
            f"Prediction study  {self.out}",
            {
                "story": f"{self.story}: {self.words:,} words in {self.story_seconds / 60:.1f} min",
                "timed by": self.aligner,
                "left out": counted(self.left_out),
                "probes": f"{plural(len(self.lists), 'list')} of {sizes}, {source}",
                "quadrants": "\n".join(f"{count:,} {name}" for name, count in self.quadrants.items()),
                "cuts": None
                if self.heard is None
                else f"listeners hear a median {self.heard:.0%} of the word before a probe",
                "not probes": counted(self.not_probes),
                "participants": f"{self.participants:,}, {' or '.join(self.modalities)}",
                "session": f"about {max(minutes, 1):.0f} min, at {TYPICAL_GUESS_S} s a guess",
                "warning": "\n".join(self.warnings),
                "next": f"stimdrive run {self.out} --simulate"
                if self.no_audio
                else "read its probes.csv and edit its texts/ folder, then `stimdrive run` or `export` it",
            },
        )


@dataclass(frozen=True)
class _Probes:
    lists: dict[str, list[int]]
    cells: dict[int, dict[str, Any]] = field(default_factory=dict)  # More columns of probes.csv, by word.
    not_probes: Counter[str] = field(default_factory=Counter)
    settings: dict[str, Any] = field(default_factory=dict)


def make_prediction(
    path: str | Path,
    out: str | Path,
    *,
    audio: str | Path | None = None,
    no_audio: bool = False,
    transcript: str | Path | None = None,
    text: str | Path | None = None,
    tier: str | None = None,
    probes: str | Path | None = None,
    participants: int | None = None,
    modality: str = "both",
    lists: int | None = None,
    per_list: int | None = None,
    spacing: int = 10,
    time_limit: float = 15.0,
    margin: float = MARGIN_S,
    model: str = "openai-community/gpt2",
    context: int = 100,
    embeddings: str | None = None,
    language: str = "en",
    stop_words: str | Path | None = None,
    questions: str | Path | None = None,
    display: Display | None = None,
    seed: int = 0,
    device: str = "auto",
    options: ReadOptions = DEFAULTS,
    overwrite: bool = False,
) -> PredictionStudy:
    """Write a study in which a story, heard or read, stops before each probe for one typed guess.

    `path` is the story's transcript or its audio. `text` restores a transcript's punctuation. `probes` is a
    table of the user's own probes. The sound stops at least `margin` seconds before each one. With `no_audio`,
    the spoken sessions have no sound, and can only be simulated.
    """
    out = Path(out)
    audio, transcript, text, probes, stop_words, questions = (
        None if file is None else Path(file)
        for file in (audio, transcript, text, probes, stop_words, questions)
    )
    _check_limits(participants, lists, per_list, spacing, context, time_limit, margin)
    modalities = MODALITIES.get(modality)
    if modalities is None:
        raise StimdriveError(f"--modality takes both, spoken or written, not {quoted(modality)}.")
    if probes and per_list:
        raise StimdriveError(
            "--per-list is for probes that the model chooses, so it cannot go with --probes."
        )
    language = base_language(language)
    if language != "en" and not (probes or stop_words):
        raise StimdriveError(
            "In a language other than English, pass --stop-words and a --model, or --probes."
        )
    spoken = "spoken" in modalities
    audio, transcript = story_files(Path(path), audio, transcript, needs_audio=spoken and not no_audio)
    if no_audio and (audio or not spoken):
        raise StimdriveError("--no-audio is for a spoken version from a transcript alone.")
    inputs = [file for file in (audio, transcript, text, probes, stop_words, questions) if file]

    with new_study(out, overwrite=overwrite) as draft:
        table, asked = (
            read_table(file, ReadOptions(options.encoding)) if file else None for file in (probes, questions)
        )
        name = (audio or transcript).stem
        told = Item(name, "", (), queries=() if asked is None else story_queries(asked))
        quiz = list(Asker(feedback=False, rng=np.random.default_rng(seed)).questions(told))
        stop = read_words(stop_words, options.encoding, Counter()) if stop_words else None
        warnings = ["There is no sound, so this study can only be simulated."] * no_audio
        aligner = None
        if audio is None:
            timed = read_transcript(transcript, options, text=text, tier=tier)
        else:
            recording = read_recording(
                audio,
                transcript,
                options,
                text=text,
                tier=tier,
                language=language,
                spoken=spoken,
                device=device,
            )
            timed, warnings, aligner = recording.transcript, recording.warnings, recording.aligner
            if spoken:
                (draft / AUDIO).parent.mkdir()
                write_audio(draft / AUDIO, recording.audio)
        story = Story(name, timed, spoken, margin if spoken else 0, time_limit)

        if table is not None:
            chosen = _Probes(given_lists(table, story, lists, spacing))
        else:
            chosen = _choose(
                story, lists or 3, per_list, spacing, model, context, embeddings, language, stop, seed, device
            )
        groups = len(chosen.lists) * len(modalities)
        participants = participants or min(PER_GROUP * groups, MOST_PARTICIPANTS)
        if participants % groups:
            warnings.append(
                f"The {groups} groups (lists by modalities) are unequal with --participants {participants}. "
                f"With {participants + -participants % groups} they would be balanced."
            )

        sessions = prediction_sessions(
            story, chosen.lists, modalities, participants, quiz, display or Display()
        )
        write_transcript(draft / "transcript.csv", timed)
        write_table(draft / "probes.csv", columns := _probe_columns(story, chosen))
        settings = {
            "modality": modality,
            "participants": participants,
            "lists": len(chosen.lists),
            "spacing": spacing,
            "time_limit": time_limit,
            "margin": story.margin,
            "no_audio": no_audio,
            "tier": tier,
            "aligner": aligner,
            "seed": seed,
        }
        texts = prediction_texts(modalities, time_limit, questions=bool(quiz))
        write_study(draft, sessions, texts=texts, inputs=inputs, settings=settings | chosen.settings)
    return PredictionStudy(
        out=str(out),
        story=story.name,
        words=len(timed),
        story_seconds=float(timed.offsets[-1] - timed.onsets[0]),
        lists={name: len(own) for name, own in chosen.lists.items()},
        quadrants=dict(sorted(Counter(cells["quadrant"] for cells in chosen.cells.values()).items())),
        heard=float(np.median(columns["heard"])) if spoken else None,
        not_probes=dict(chosen.not_probes),
        left_out=dict(timed.left_out),
        modalities=modalities,
        participants=participants,
        model=chosen.settings.get("model"),
        aligner=aligner,
        no_audio=no_audio,
        warnings=warnings,
    )


def _check_limits(*values: float | None) -> None:
    for (flag, (least, most)), value in zip(LIMITS.items(), values, strict=True):
        check_range(flag, value, least, most)


def _choose(
    story: Story,
    lists: int,
    per_list: int | None,
    spacing: int,
    model: str,
    context: int,
    embeddings: str | None,
    language: str,
    stop_words: list[str] | None,
    seed: int,
    device: str,
) -> _Probes:
    from stimdrive.experiments import probes
    from stimdrive.experiments.predictability import predictability
    from stimdrive.models.meaning import meaning_model
    from stimdrive.models.words import WordModel

    words = story.transcript.words
    indices, not_probes = probes.content_words(
        words, story.stoppable, stop_words or probes.english_stop_words(), language, first=spacing
    )
    if len(indices) < lists:
        raise probes.too_few(lists)
    scorer, embeddings = WordModel(model, device=device), embeddings or meaning_model(language)
    scores = predictability(words, indices, scorer, context, embeddings, device)
    quadrants = probes.quadrants_of(scores.accuracy, scores.entropy)
    not_probes["between quadrants"] = int((quadrants < 0).sum())

    wanted = per_list or max(len(words) // WORDS_PER_PROBE, 1)
    drawn = probes.sample_lists(indices, quadrants, lists, wanted, spacing, np.random.default_rng(seed))
    if per_list and len(drawn[0]) < per_list:
        raise StimdriveError(
            f"Only {len(drawn[0])} probes were found for each of {lists} lists, not --per-list {per_list}.\n"
            "Lower that, --lists or --spacing."
        )
    cells = {
        int(indices[at]): {
            "quadrant": probes.QUADRANTS[quadrants[at]],
            "accuracy": round(scores.accuracy[at], 4),
            "entropy": round(scores.entropy[at], 4),
            "likeliest": " ".join(scores.likeliest[at]),
        }
        for at in np.searchsorted(indices, np.ravel(drawn))
    }
    settings = {
        "per_list": len(drawn[0]),
        "model": scorer.model.name,
        "revision": scorer.model.revision,
        "context": context,
        "embeddings": embeddings,
        "language": language,
    }
    return _Probes({str(n): own for n, own in enumerate(drawn, start=1)}, cells, +not_probes, settings)


def _probe_columns(story: Story, chosen: _Probes) -> dict[str, list[Any]]:
    timed = story.transcript
    rows = [
        {
            "list": name,
            "position": index + 1,
            "word": bare(timed.words[index]),
            "onset": round(timed.onsets[index], 4),
            "stop": story.stop_before(index, "spoken" if story.spoken else "written"),
            **({"heard": round(story.share_heard(index - 1), 2)} if story.spoken else {}),
            **chosen.cells.get(index, {}),
            "preceding": " ".join(timed.words[max(index - 10, 0) : index]),
        }
        for name, own in chosen.lists.items()
        for index in own
    ]
    return {column: [row[column] for row in rows] for column in rows[0]}
