"""The `simulate-scans` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stimdrive.base.errors import StimdriveError, quoted
from stimdrive.cli import common


def simulate_scans(
    studies: Annotated[
        list[Path],
        Argument(metavar="DIR...", help="An fMRI study and its localiser, after `run --simulate`."),
    ],
    out: common.OutFolder,
    peak: Annotated[
        list[str] | None,
        Option(
            metavar="CONDITION=PERCENT",
            help="A condition's mean response. May be repeated. Default: drive=0.75, suppress=0.45, and 0.6.",
        ),
    ] = None,
    noise: Annotated[float, Option(metavar="PERCENT", help="The SD of each voxel's noise.")] = 1.0,
    seed: common.Seed = 0,
    overwrite: common.Overwrite = False,
    as_json: common.Json = False,
) -> None:
    """Make up scans for simulated participants, to try an analysis."""
    from stimdrive.workflows import simulate_scans as workflow

    peaks = dict(map(_peak, peak or ()))
    result = workflow.simulate_scans(studies, out, peaks=peaks, noise=noise, seed=seed, overwrite=overwrite)
    common.show(result, as_json)


def _peak(setting: str) -> tuple[str, float]:
    condition, _, percent = setting.rpartition("=")
    try:
        return condition.strip(), float(percent)
    except ValueError:
        raise StimdriveError(
            f"--peak takes CONDITION=PERCENT, such as drive=0.8, not {quoted(setting)}."
        ) from None
