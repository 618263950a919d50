"""A study's stories as stimuli: each sample of the recording is one, and models are brought onto that clock."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from stimdrive.analysis.geometry.sources import Batch, Source
from stimdrive.analysis.geometry.spectra import halves_of
from stimdrive.analysis.geometry.stimuli import Stimuli
from stimdrive.base.arrays import Floats
from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.encoders.features.timing import FAST_STEP_S, delayed, word_weights
from stimdrive.encoders.study import read_study_file
from stimdrive.encoders.study_files import band_files, open_study
from stimdrive.recordings.cleaning import standardise
from stimdrive.recordings.recording import Recording

# Samples closer than this share a haemodynamic response, or in a fast recording a word's.
SLOW_GAP_S, FAST_GAP_S = 20, 2


class Timeline:
    """The stories that everyone has, for as long as everyone has them."""

    def __init__(self, path: Path, left_out: Counter[str]) -> None:
        self.study, self.left_out = read_study_file(path), left_out
        self.files = open_study(self.study)
        people = list(self.files.recordings.values())
        self.times: dict[str, Floats] = {}
        for story in self.files.stimuli:
            if not all(story in one.times for one in people):
                left_out["stories that some participant lacks"] += 1
                continue
            clocks = sorted((one.times[story] for one in people), key=len)
            if not all(
                np.allclose(one[: len(clocks[0])], clocks[0], 0, self.files.step / 4) for one in clocks
            ):
                raise StimdriveError(
                    f"{path}: the participants' samples of {quoted(story)} are at different times, so they cannot be "
                    "matched. Set `trim` under [recordings] alike, or list some as `participants`."
                )
            left_out["samples past the end of someone's recording"] += len(clocks[-1]) - len(clocks[0])
            self.times[story] = clocks[0]
        if not self.times:
            raise StimdriveError(f"{path} has no story that everyone has. List some as `participants`.")
        self.stories = [self.files.stimuli[story] for story in self.times]
        self.gap = round((FAST_GAP_S if self.files.step < FAST_STEP_S else SLOW_GAP_S) / self.files.step)
        sizes = list(map(len, self.times.values()))
        self.stimuli = Stimuli(
            str(path), "samples", sum(sizes), group_sizes=sizes, files=(path, *self.files.files)
        )

    def people(self, *, repeats: bool) -> list[Source]:
        """With `repeats`, whoever heard some stories more than once gives two halves of those alone."""
        sources = []
        for name, one in self.files.recordings.items():
            again = [story for story in self.times if repeats and one.n_repeats[story] > 1]
            count = sum(len(self.times[story]) for story in again or self.times)
            sources.append(
                Source(name, partial(self._responses, one, again), count, n_repeats=2 if again else 1)
            )
        return sources

    def _responses(self, recording: Recording, again: list[str]) -> list[Batch]:
        loaded = recording.load(again)
        self.left_out += loaded.left_out
        if again:
            return [{None: halves_of(loaded.repeats[story][:, : len(self.times[story])])} for story in again]
        return [
            {None: loaded.values[loaded.rows[story]][: len(times)]} for story, times in self.times.items()
        ]

    def from_words(self, story: int, vectors: Floats) -> Floats:
        """From a vector for each word of a story to one for each of its samples."""
        stimulus = self.stories[story]
        return self._as_measured(
            word_weights(stimulus.words(), self.times[stimulus.name], "lanczos") @ vectors
        )

    def band(self, name: str, device: str) -> Source:
        if name not in self.study.bands:
            raise StimdriveError(
                f"The study has no band {quoted(name)} (--band). It has {listed(self.study.bands)}."
            )

        def batches() -> Iterator[Batch]:
            from stimdrive.encoders.features.bands import features

            band = self.study.bands[name]
            [stories] = features([band.recipe], self.stories, list(self.times.values()), device)
            return ({None: self._as_measured(one, band.delays)} for one in stories)

        return Source(
            name,
            batches,
            files=tuple(path for path in band_files(self.study, list(self.times)) if path.is_file()),
        )

    def _as_measured(self, features: Floats, delays: Sequence[int] | None = None) -> Floats:
        """Z-scored like the responses, and averaged over the delays, since there are no weights to fit to them."""
        if not (delays := delays or self.study.settings.delays):
            from stimdrive.encoders.story_fitting import usual_delays

            delays = usual_delays(self.files.step)
        values = np.array(features, np.float32)
        standardise(values)
        # Samples before the first delay would be 0 in every unit, and so have no correlation distance.
        padded = np.pad(values, ((reach := max(map(abs, delays)),) * 2, (0, 0)), mode="edge")
        means = delayed(padded, delays).reshape(len(padded), len(delays), -1).mean(1)
        return np.asarray(means[reach : reach + len(values)])
