"""Samples from a study: recordings of people who heard the same stories."""

from collections import Counter
from pathlib import Path

import numpy as np
from scipy.sparse import block_diag

from stimdrive.analysis.comparison.samples import Samples
from stimdrive.analysis.study_responses import SAME_MOMENT, repeats_ceiling
from stimdrive.base.arrays import slices_of
from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.encoders.features.timing import edges_of, word_weights
from stimdrive.encoders.story_fitting import usual_delays
from stimdrive.encoders.study import Study
from stimdrive.encoders.study_files import open_study

MOST_VALUES = 200_000_000


def study_samples(study: Study, cautions: list[str]) -> tuple[Samples, list[Path]]:
    """Everyone's targets side by side, and the files that were read. The study's bands play no part."""
    files, test = open_study(study), study.settings.test
    people = list(files.recordings.values())
    heard = {story: [one.times[story] for one in people if story in one.times] for story in files.stimuli}
    times = {story: max(own, key=len) for story, own in heard.items() if own}
    rows = dict(zip(times, slices_of(map(len, times.values())), strict=True))
    n_samples, n_targets = sum(map(len, times.values())), sum(len(one.space) for one in people)
    if n_samples * n_targets > MOST_VALUES:
        raise StimdriveError(
            f"{n_samples:,} samples of {n_targets:,} targets are too many for a benchmark, which holds up to "
            f"{MOST_VALUES:,} values. Give the study a `mask` or an `atlas`."
        )

    values, ceilings, left_out, moved = [], [], Counter(files.left_out), 0.0
    for one in people:
        tested = [story for story in one.times if story in test or not test]
        responses = one.load(tested if all(one.n_repeats[story] > 1 for story in tested) else ())
        values.append(np.full((n_samples, len(responses.kept)), np.nan, np.float32))
        for story, own in one.times.items():
            nearest = np.searchsorted(edges_of(own), times[story]) - 1
            inside = (nearest >= 0) & (nearest < len(own))
            values[-1][rows[story]][inside] = responses.values[responses.rows[story]][nearest[inside]]
            moved = max(moved, np.abs(own[nearest[inside]] - times[story][inside]).max(initial=0))
        ceilings.append(repeats_ceiling(responses) if responses.repeats else np.full(1, np.nan))
        left_out += responses.left_out
    if moved > SAME_MOMENT * files.step:
        cautions.append(f"participants' samples were moved by up to {moved:.2g} s, to put them on one clock")
    cautions += files.notes

    transcripts = {story: files.stimuli[story].words() for story in times}
    weights = [word_weights(transcripts[story], own) for story, own in times.items()]
    for story, own in zip(times, weights, strict=True):
        if not own.nnz:
            raise StimdriveError(
                f"The stimuli do not match: no word of {quoted(story)} lies within its recording."
            )
    passage = np.repeat(np.arange(len(times)), list(map(len, times.values())))
    samples = Samples(
        [list(own.words) for own in transcripts.values()],
        passage,
        np.hstack(values),
        passage,
        timing=block_diag(weights, "csr"),
        times=np.concatenate(list(times.values())),
        delays=study.settings.delays or usual_delays(files.step),
        test=np.isin(list(times), test)[passage] if test else None,
        participants=np.repeat(np.arange(len(people)), [own.shape[1] for own in values]),
        reliability=float(np.concatenate(ceilings).mean()),
        left_out=dict(left_out),
    )
    return samples, files.files
