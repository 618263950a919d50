"""`analyze lags`: when, around each word's onset, its vector predicts the response."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stimdrive.analysis.lags import (
    CONTRASTS,
    CONTROLLED,
    KINDS,
    MODELS,
    Curve,
    LagModels,
    Lags,
    ParticipantLags,
    Words,
    check_enough,
    group_curves,
    lag_correlations,
    spans,
)
from stimdrive.base.arrays import Mask
from stimdrive.base.devices import find_devices
from stimdrive.base.errors import StimdriveError
from stimdrive.base.outputs import MANIFEST, atomic_folder, claim
from stimdrive.base.progress import progress
from stimdrive.base.provenance import describe_inputs, stamp, versions, write_json
from stimdrive.base.summary import aligned, counted, plural
from stimdrive.base.tables import write_table
from stimdrive.encoders.features.bands import word_vectors
from stimdrive.encoders.features.recipes import Contextual, Static, WordRecipe
from stimdrive.encoders.features.stimulus import Stimulus
from stimdrive.encoders.features.words import pin_words
from stimdrive.encoders.study import Study, parse_study, read_study_file
from stimdrive.encoders.study_files import open_study
from stimdrive.recordings.recording import Recording

# Lags times targets, over all participants.
MOST_VALUES = 2_000_000
# Each word's scrambled context is a pass of its own through the model, so the usual 512 tokens would be slow.
CONTEXT = 64


@dataclass(frozen=True)
class LagsResult:
    lags: Lags
    curves: dict[str, Curve]
    """The group's, for each model and contrast."""
    participants: list[ParticipantLags]
    out: Path
    cautions: list[str]
    left_out: dict[str, int]

    def summary(self) -> dict[str, Any]:
        def describe(curve: Curve) -> dict[str, Any]:
            at = curve.peak
            return {
                "peak_lag": self.lags.seconds[at],
                "peak_r": curve.value[at],
                "low": curve.low[at],
                "high": curve.high[at],
                "significant_lags": self.lags.seconds[curve.clear],
                "before_onset": self.lags.seconds[curve.clear & self.lags.before_onset],
            }

        return {
            "curves": {name: describe(curve) for name, curve in self.curves.items()},
            "participants": len(self.participants),
            "words": max(one.n_words for one in self.participants),
            "cautions": self.cautions,
            "left_out": self.left_out,
            "out": self.out,
        }

    def __str__(self) -> str:
        rows: dict[str, str | None] = {}
        for name in (*KINDS, *CONTRASTS):
            curve = self.curves[name]
            at, clear = curve.peak, spans(self.lags, curve.clear)
            peak = f"{curve.value[at]:.3f}  [{curve.low[at]:.3f}, {curve.high[at]:.3f}] at {self.lags.seconds[at]:g} s"
            rows[name] = f"{peak}; above 0 at {clear or 'no lag'}"
        if self.lags.before_onset.any():
            early = {
                name: spans(self.lags, self.curves[name].clear & self.lags.before_onset) for name in MODELS
            }
            rows[f"before onset, to {self.lags.seconds[self.lags.before_onset][-1]:g} s"] = "\n".join(
                f"{kind}: {early[kind] or 'nothing'}; with neighbours removed: {early[kind + CONTROLLED] or 'nothing'}"
                for kind in KINDS[:2]
            )
        people, words = len(self.participants), max(one.n_words for one in self.participants)
        return aligned(
            f"Lags  peak held-out r, {words:,} words, {plural(people, 'participant')}",
            rows
            | {
                "caution": "\n".join(self.cautions),
                "left out": counted(self.left_out),
                "written": f"{self.out}; open {self.out / 'report.html'}",
            },
        )


def analyze_lags(
    study: str | Path | Mapping[str, Any],
    out: str | Path,
    *,
    start: float | None = None,
    stop: float | None = None,
    every: float | None = None,
    window: float | None = None,
    components: int = 50,
    neighbours: int = 4,
    folds: int = 10,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> LagsResult:
    """Predict the response at each lag from contextual, static and scrambled-context vectors, and write to `out`.

    `study` is what `fit_study` takes. Its first contextual and first static band give the vectors, and all of its
    stories are used. Lags and `window` are in seconds. The control removes the `neighbours` words before each word.
    """
    for name, value, least in [
        ("components", components, 1),
        ("neighbours", neighbours, 1),
        ("folds", folds, 5),
    ]:
        if value < least:
            raise StimdriveError(f"--{name} must be at least {least}, got {value}.")
    out = Path(out)
    read = parse_study(study, Path()) if isinstance(study, Mapping) else read_study_file(Path(study))
    find_devices(device)
    with claim(out, folder=True, overwrite=overwrite):
        files = open_study(read)
        stimuli, recordings = list(files.stimuli.values()), list(files.recordings.values())
        onsets = [stimulus.words().onsets for stimulus in stimuli]
        lags = Lags.of(files.step, start, stop, every, window)
        if (size := len(lags.seconds) * sum(len(one.space) for one in recordings)) > MOST_VALUES:
            raise StimdriveError(
                f"Lags times targets come to {size:,} over all participants, and the limit is {MOST_VALUES:,}.\n"
                "Give an `atlas` or a smaller `mask` under [recordings], or fewer lags."
            )
        covered = [_covered(one, stimuli, lags) for one in recordings]
        for one, kept in zip(recordings, covered, strict=True):
            check_enough(one.participant, int(kept.sum()), components, neighbours, folds)

        recipes = _recipes(read, stimuli, seed)
        vectors = dict(zip(KINDS, word_vectors(recipes, stimuli, device), strict=True))
        words, models = Words.of(onsets, vectors, components, neighbours), None
        people, left_out = [], Counter(files.left_out)
        with progress("Lags", len(recordings), "participants") as advance:
            for one, kept in zip(recordings, covered, strict=True):
                if models is None or not np.array_equal(models.kept, kept):
                    models = LagModels(words, kept, folds, lags.step)
                responses = one.load()
                heard = {
                    at: (one.times[story], responses.values[responses.rows[story]])
                    for at, story in enumerate(files.stimuli)
                    if story in one.times
                }
                r = lag_correlations(models, words, lags, heard)
                people.append(
                    ParticipantLags.of(one.participant, responses.space.names, int(kept.sum()), r, lags)
                )
                left_out += responses.left_out
                advance(1)
        outside = left_out.pop("words outside the recording", 0)
        left_out["words that nobody's recording covers at every lag"] = max(
            int((~np.any(covered, 0)).sum()), outside
        )

        cautions = _cautions(stimuli, recordings)
        result = LagsResult(lags, group_curves(people, lags), people, out, cautions, dict(+left_out))
        settings = {"components": components, "neighbours": neighbours, "folds": folds, "seed": seed}
        _write(result, dict(zip(KINDS, recipes, strict=True)), settings, files.files)
    return result


def _covered(recording: Recording, stimuli: Sequence[Stimulus], lags: Lags) -> Mask:
    """Which words of all the stories this person's recording covers at every lag."""
    return np.concatenate(
        [
            lags.inside(one.words().onsets, recording.times[one.name])
            if one.name in recording.times
            else np.zeros(len(one.words()), bool)
            for one in stimuli
        ]
    )


def _recipes(study: Study, stimuli: Sequence[Stimulus], seed: int) -> list[WordRecipe]:
    """Contextual, static and scrambled. Without a static band, it is the contextual model's input embeddings."""
    bands = [band.recipe for band in study.bands.values()]
    contextual = next(
        (one for one in bands if isinstance(one, Contextual) and not one.scrambled), Contextual()
    )
    static = next((one for one in bands if isinstance(one, Static)), None)
    static = static or Static(model=contextual.model, revision=contextual.revision)
    contextual = contextual.pinned(context=contextual.context or CONTEXT)
    stories = [one.words().words for one in stimuli]
    return [
        pin_words(one, stories) for one in (contextual, static, contextual.pinned(scrambled=True, seed=seed))
    ]


def _cautions(stimuli: Sequence[Stimulus], recordings: Sequence[Recording]) -> list[str]:
    notes = Counter(note for one in recordings for note in one.notes)
    cautions = [
        f"For {'everyone' if n == len(recordings) else f'{n} of {len(recordings)} participants'}: {note}."
        for note, n in notes.items()
    ]
    measured = np.concatenate([one.words().measured & (not one.words().rough) for one in stimuli])
    if not measured.all():
        cautions.append(
            f"{(~measured).sum():,} of the {len(measured):,} onsets are estimates, which blurs the curves and can "
            "move a response to before the onset. `stimdrive align` measures them."
        )
    return cautions


def _write(
    result: LagsResult, recipes: dict[str, WordRecipe], settings: dict[str, int], inputs: list[Path]
) -> None:
    from stimdrive.reports.lags import write_lags_report

    def rows(curves: Mapping[str, Curve], targets: list[str] | None = None) -> dict[str, Any]:
        """A row for each model, lag and target."""
        shape = (len(curves), len(result.lags.seconds), len(targets or [None]))
        model, lag, target = np.indices(shape).reshape(3, -1)
        columns = {"target": np.array(targets, object)[target]} if targets else {}
        columns |= {"model": np.array(list(curves), object)[model], "lag": result.lags.seconds[lag]}
        for column, field in {"r": "value", "low": "low", "high": "high", "q": "q"}.items():
            columns[column] = np.ravel([getattr(curve, field) for curve in curves.values()])
        return columns

    def of_everyone(tables: list[dict[str, Any]]) -> dict[str, Any]:
        names = np.array([one.name for one in result.participants], object)
        columns = {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}
        return {"participant": names.repeat([len(table["r"]) for table in tables])} | columns

    people, lags = result.participants, result.lags
    with atomic_folder(result.out) as draft:
        write_table(draft / "curves.csv", rows(result.curves))
        write_table(
            draft / "participants.csv", of_everyone([rows(group_curves([one], lags)) for one in people])
        )
        write_table(draft / "targets.parquet", of_everyone([rows(one.each, one.targets) for one in people]))
        write_lags_report(
            draft, lags, result.curves, people, recipes, settings, result.cautions, result.left_out
        )
        # Folders are left out, since a manifest is made to be published.
        described = {
            kind: {"description": str(one)} | one.model_dump(mode="json", exclude={"model", "vectors"})
            for kind, one in recipes.items()
        }
        record = {"inputs": describe_inputs(inputs), "vectors": described, "lags": lags, "settings": settings}
        write_json(
            draft / MANIFEST,
            stamp("lags", 1) | record | {"versions": versions(), "left_out": result.left_out},
        )
