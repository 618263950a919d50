"""A first reading of every participant's responses, before any fit: faults, memory and noise ceilings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stimdrive.base.arrays import Floats, Ints, chunks
from stimdrive.base.errors import StimdriveError
from stimdrive.base.progress import progress
from stimdrive.encoders.features.timing import edges_of
from stimdrive.encoders.ridge import memory_needed
from stimdrive.encoders.study_plan import Plan
from stimdrive.recordings.recording import Recording, Responses
from stimdrive.recordings.spaces import Space, common_targets
from stimdrive.stats.ceilings import repeat_ceilings

# Participants with the same samples are fitted together, up to this many targets, and share the factorisations.
# They also share the candidate penalties, so the stacks must be the same on a cluster.
MOST_STACKED = 5000
# Onsets differ a little from person to person. For a ceiling, samples are at the same moment within this share of
# a step, or these seconds if that is more; and this share of the held-out samples must be everyone's.
SAME_MOMENT, SAME_MOMENT_S, FEWEST_SHARED = 0.1, 0.0101, 0.8


@dataclass(frozen=True, eq=False)
class Participant:
    recording: Recording
    space: Space
    """Of the usable targets."""
    left_out: Counter[str]
    ceiling: Floats | None = None
    """For each target. NaN where another participant lacks it."""
    ceiling_from: str | None = None

    @property
    def name(self) -> str:
        return self.recording.participant


def stacks(recordings: Sequence[Recording]) -> list[list[Recording]]:
    found: list[list[Recording]] = []
    for one in recordings:
        fitting = (
            stack
            for stack in found
            if sum(len(other.space) for other in [*stack, one]) <= MOST_STACKED
            and _same_samples(stack[0], one, list(one.times | stack[0].times))
        )
        if (stack := next(fitting, None)) is None:
            found.append(stack := [])
        stack.append(one)
    return found


def check_memory(plan: Plan, stack: Sequence[Recording], limit: int, whose: str) -> None:
    """Refuse a fit that needs more than `limit` bytes."""
    first, targets = stack[0], sum(len(one.space) for one in stack)
    folds, widths = plan.folds(first), [band.width for band in plan.bands.values()]
    samples, tested = len(folds.stories), len(folds.segments)
    undelayed = sum(band.recipe.n_features or 0 for band in plan.bands.values())
    # Beside the solver's own: the features, the held-out responses, and their predictions.
    fitting = memory_needed(len(folds.training), widths, targets) + 4 * (
        samples * undelayed + 2 * tested * targets
    )
    repeats = sum(first.n_repeats[story] * len(first.times[story]) for story in _repeated(plan, first))
    if (needed := max(fitting, first.nbytes + 4 * repeats * len(first.space))) > limit:
        raise StimdriveError(
            f"{first.participant} needs about {needed / 1e9:.1f} GB of memory, and {whose} {limit / 1e9:.1f} GB: "
            f"{samples:,} samples, {sum(widths):,} delayed features and {targets:,} targets.\n"
            "Use a tighter mask or an atlas, fewer layers or delays, or --cluster slurm with a larger --memory."
        )


def read_participants(plan: Plan, recordings: Sequence[Recording], scratch: Path) -> list[Participant]:
    """One at a time, so that a whole-brain study never has two in memory."""
    rows, found = _shared_rows(plan, recordings), []
    comparable = (
        len(recordings) > 1
        and len(rows[0]) >= FEWEST_SHARED * max(len(plan.folds(one).segments) for one in recordings)
        and not all(_repeated(plan, one) for one in recordings)
        and common_targets([one.space for one in recordings]) is not None
    )
    copies = [scratch / f"heldout{number}.npy" for number in range(len(recordings))]
    with progress("Reading", len(recordings), "participants") as advance:
        for recording, own, copy in zip(recordings, rows, copies, strict=True):
            found.append(_read(plan, recording, own, copy if comparable else None))
            advance(1)
    if comparable:
        found = _with_shared_ceilings(found, copies)
        for copy in copies:
            copy.unlink()
    return found


def _shared_rows(plan: Plan, recordings: Sequence[Recording]) -> Ints:
    """Each participant's rows of the held-out moments that all have, shape (n_participants, n_moments)."""
    first, times = recordings[0], [one.times for one in recordings]
    reach, found = max(SAME_MOMENT * first.step, SAME_MOMENT_S), [np.empty((len(times), 0), int)]
    for story in plan.tested(first):
        if all(story in own for own in times):
            moments, rows, same = times[0][story], [], []
            for own in times:
                at = np.searchsorted(edges_of(own[story])[1:-1], moments)
                rows.append(at + sum(len(own[name]) for name in list(own)[: list(own).index(story)]))
                same.append(np.abs(own[story][at] - moments) <= reach)
            found.append(np.array(rows)[:, np.all(same, 0)])
    return np.hstack(found)


def _read(plan: Plan, recording: Recording, rows: Ints, copy: Path | None) -> Participant:
    responses = recording.load(_repeated(plan, recording))
    participant = Participant(recording, responses.space, responses.left_out)
    if copy:
        np.save(copy, responses.values[rows])
    elif responses.repeats:
        return replace(participant, ceiling=repeats_ceiling(responses), ceiling_from="repeats")
    return participant


def repeats_ceiling(responses: Responses) -> Floats:
    """Each target's, over the stories whose repeats were kept."""
    repeats = responses.repeats.values()
    each = [repeat_ceilings(story).mean for story in repeats]
    return np.asarray(np.average(each, 0, [story.shape[1] for story in repeats]))


def _with_shared_ceilings(people: list[Participant], copies: Sequence[Path]) -> list[Participant]:
    common = common_targets([one.space for one in people])
    if common is None:
        return people
    tested, shared = [np.load(copy, mmap_mode="r") for copy in copies], np.empty(len(common[0]))
    for part in chunks(len(shared), len(people) * len(tested[0]), 2**25):
        together = np.array([own[:, at[part]] for own, at in zip(tested, common, strict=True)])
        shared[part] = repeat_ceilings(together).single
    ceilings = [np.full(len(one.space), np.nan) for one in people]
    for ceiling, at in zip(ceilings, common, strict=True):
        ceiling[at] = shared
    return [
        replace(one, ceiling=ceiling, ceiling_from="participants")
        for one, ceiling in zip(people, ceilings, strict=True)
    ]


def _repeated(plan: Plan, recording: Recording) -> list[str]:
    """The held-out stories, if all were repeated. A ceiling from some would not be that of the score."""
    stories = plan.tested(recording)
    return stories if all(recording.n_repeats[story] > 1 for story in stories) else []


def _same_samples(one: Recording, other: Recording, stories: Sequence[str]) -> bool:
    a, b = one.times, other.times
    return all(story in a and story in b and np.array_equal(a[story], b[story]) for story in stories)
