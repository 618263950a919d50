"""Fit a sentence encoder to tables of responses."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import langcodes
import numpy as np

from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.outputs import MANIFEST, atomic_folder, claim
from stimdrive.base.provenance import describe_inputs, stamp, versions, write_json
from stimdrive.base.summary import aligned, counted
from stimdrive.base.tables import ReadOptions, read_table, write_table
from stimdrive.base.tables.options import DEFAULTS
from stimdrive.base.text import Paths, as_list, as_paths
from stimdrive.encoders.encoder import Encoder
from stimdrive.encoders.recipe import POOLINGS, parse_layers
from stimdrive.encoders.storage import FILE, save_encoder
from stimdrive.recordings.sentence_responses import sentence_responses
from stimdrive.recordings.sentence_tables import Columns
from stimdrive.recordings.simulated import CAUTION, SIMULATED, has_simulated_rows
from stimdrive.workflows.selected_rows import selected_rows


@dataclass(frozen=True)
class FitResult:
    encoder: Encoder
    out: Path
    chosen: tuple[str, ...]
    """What cross-validation chose: any of layer, pooling and penalty."""
    left_out: dict[str, int]
    unused_columns: list[str]

    @property
    def heldout_r(self) -> float:
        return self.encoder.validation.heldout_r.value

    def summary(self) -> dict[str, Any]:
        recipe, validation = self.encoder.bands[0].recipe, self.encoder.validation
        return {
            "out": self.out,
            "model": recipe.model,
            "revision": recipe.revision,
            "layers": recipe.layers,
            "pooling": recipe.pooling,
            "chosen_by_cross_validation": self.chosen,
            "heldout_r": self.heldout_r,
            "heldout_r_interval": [validation.heldout_r.low, validation.heldout_r.high],
            "baseline_r": validation.baseline_r.value,
            "ceiling": validation.ceiling,
            "sentences": validation.n_sentences,
            "participants": validation.n_participants,
            "targets": dict(zip(self.encoder.targets, self.encoder.support.heldout_r.tolist(), strict=True)),
            "simulated": validation.simulated,
            "left_out": self.left_out,
            "unused_columns": self.unused_columns,
        }

    def __str__(self) -> str:
        validation, targets = self.encoder.validation, self.encoder.targets
        scope = f"{validation.n_folds} folds, {validation.n_sentences:,} sentences"
        cautions = [CAUTION] * validation.simulated
        cautions += ["The interval includes 0, so this encoder may predict nothing."] * (
            validation.heldout_r.low <= 0
        )
        return aligned(
            f"Encoder  {self.encoder}",
            {
                "target": quoted(targets[0])
                if len(targets) == 1
                else f"the mean over {len(targets):,} targets: {listed(targets)}",
                "held-out r": f"{validation.heldout_r:z.2f}   {scope}",
                "baseline r": f"{validation.baseline_r:z.2f}   length and word frequency alone",
                "ceiling": "not available: it takes several responses a sentence, in every table"
                if validation.ceiling is None
                else f"{validation.ceiling:.2f}",
                "chosen": f"{', '.join(self.chosen)}: inside each fold" if self.chosen else None,
                "caution": "\n".join(cautions),
                "left out": counted(self.left_out),
                "not used": f"columns {listed(self.unused_columns)}" if self.unused_columns else None,
                "written": f"{self.out}; open {self.out / 'report.html'}",
            },
        )


def fit(
    responses: Paths,
    out: str | Path,
    *,
    text: str | None = None,
    response: str | Sequence[str] = (),
    participant: str | None = None,
    target_column: str | None = None,
    group: str | None = None,
    where: str | Sequence[str] = (),
    model: str = "openai-community/gpt2",
    layer: int | str | None = None,
    pooling: str | None = None,
    alpha: float | None = None,
    language: str = "en",
    credit: str = "",
    options: ReadOptions = DEFAULTS,
    device: str = "auto",
    seed: int = 0,
    overwrite: bool = False,
) -> FitResult:
    """Fit ridge from a language model's hidden states to responses, and write an encoder folder to `out`.

    Several tables are joined on their sentences. `layer` is a number, or a range such as "5-15". Whatever of
    `layer`, `pooling` and `alpha` is not given is chosen by nested cross-validation.
    """
    paths, out = as_paths(responses), Path(out)
    if any(path.suffix.lower() == ".toml" for path in paths):
        raise StimdriveError("In Python, a study of stories is fitted by stimdrive.fit_study.")
    response, where = as_list(response), as_list(where)
    layers = None if layer is None else parse_layers(layer)
    how = next((name for name in POOLINGS if name == pooling), None)
    if how != pooling:
        raise StimdriveError(f"--pooling takes {', '.join(POOLINGS)}, not {quoted(str(pooling))}.")
    if alpha is not None and not 0 < alpha < np.inf:
        raise StimdriveError(f"--alpha must be above 0, not {alpha}.")
    if not langcodes.tag_is_valid(language):
        raise StimdriveError(f"--language takes a code such as en, de or zh, not {quoted(language)}.")
    language = langcodes.standardize_tag(language)

    with claim(out, folder=True, overwrite=overwrite, inputs=paths):
        inputs = describe_inputs(paths)
        columns = Columns(text, response, participant, target_column, group)
        tables = [read_table(path, options) for path in paths]
        kept = selected_rows(tables, where)
        data = sentence_responses(kept, columns)
        left_out = data.left_out | {"rows outside --where": sum(map(len, tables)) - sum(map(len, kept))}

        # Slow to import, so a mistake in the table is reported first.
        from stimdrive.encoders.fitting import fit_encoder
        from stimdrive.models.language_model import load_model
        from stimdrive.reports.fit import write_fit_report

        fitted = fit_encoder(
            data,
            load_model(model),
            layers=layers,
            pooling=how,
            alpha=alpha,
            language=language,
            credit=credit,
            device=device,
            seed=seed,
        )
        validation = fitted.encoder.validation.model_copy(update={"simulated": has_simulated_rows(kept)})
        fitted = replace(fitted, encoder=replace(fitted.encoder, validation=validation))
        unused = [name for name in data.unused_columns if name != SIMULATED]
        given = {"layer": layer, "pooling": pooling, "penalty": alpha}
        chosen = tuple(name for name, value in given.items() if value is None)
        result = FitResult(fitted.encoder, out, chosen, {why: n for why, n in left_out.items() if n}, unused)

        with atomic_folder(out) as draft:
            save_encoder(fitted.encoder, draft / FILE)
            rows, targets = np.nonzero(~np.isnan(data.values))
            held_out = {
                "sentence": np.array(data.sentences, object)[rows],
                "target": np.array(data.targets, object)[targets],
                "fold": fitted.folds[rows] + 1,
                "measured": data.values[rows, targets],
                "predicted": fitted.predicted[rows, targets],
            }
            write_table(draft / "heldout.csv", held_out)
            curve = {
                "layer": [recipe.layer_name for recipe in fitted.curve],
                "pooling": [recipe.pooling for recipe in fitted.curve],
                "heldout_r": list(fitted.curve.values()),
            }
            write_table(draft / "layers.csv", curve)
            write_fit_report(draft, fitted, data, chosen, grouped=group is not None)
            settings = {
                "columns": asdict(columns),
                "where": where,
                "language": language,
                "seed": seed,
            } | given
            record = {
                "inputs": inputs,
                "settings": settings,
                "versions": versions(),
                "penalties": fitted.alphas,
            }
            write_json(
                draft / MANIFEST,
                stamp("fit", 1)
                | record
                | {
                    "result": result.summary()
                    | {"out": out.name, "model": fitted.encoder.bands[0].recipe.published().model}
                },
            )
        return result
