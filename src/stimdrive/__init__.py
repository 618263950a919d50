"""Model-guided language neuroscience. Each command is a function here, loaded on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stimdrive.base.errors import StimdriveError

# Each function has the module of its own name in `workflows`.
if TYPE_CHECKING:
    from stimdrive.workflows.align import align
    from stimdrive.workflows.analyze_control import analyze_control
    from stimdrive.workflows.analyze_lags import analyze_lags
    from stimdrive.workflows.analyze_prediction import analyze_prediction
    from stimdrive.workflows.analyze_reading import analyze_reading
    from stimdrive.workflows.analyze_substitution import analyze_substitution
    from stimdrive.workflows.compare import compare
    from stimdrive.workflows.design import design
    from stimdrive.workflows.export import export
    from stimdrive.workflows.fit import fit
    from stimdrive.workflows.fit_study import fit_study
    from stimdrive.workflows.geometry_rsa import geometry_rsa
    from stimdrive.workflows.geometry_spectrum import geometry_spectrum
    from stimdrive.workflows.geometry_stability import geometry_stability
    from stimdrive.workflows.make_fmri import make_fmri
    from stimdrive.workflows.make_localizer import make_localizer
    from stimdrive.workflows.make_prediction import make_prediction
    from stimdrive.workflows.make_reading import make_reading
    from stimdrive.workflows.responses import responses
    from stimdrive.workflows.review import review
    from stimdrive.workflows.run import run
    from stimdrive.workflows.score import score
    from stimdrive.workflows.simulate_scans import simulate_scans
    from stimdrive.workflows.speech import speech
    from stimdrive.workflows.surprisal import surprisal

__all__ = [
    "StimdriveError",
    "align",
    "analyze_control",
    "analyze_lags",
    "analyze_prediction",
    "analyze_reading",
    "analyze_substitution",
    "compare",
    "design",
    "export",
    "fit",
    "fit_study",
    "geometry_rsa",
    "geometry_spectrum",
    "geometry_stability",
    "make_fmri",
    "make_localizer",
    "make_prediction",
    "make_reading",
    "responses",
    "review",
    "run",
    "score",
    "simulate_scans",
    "speech",
    "surprisal",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'stimdrive' has no attribute {name!r}")
    return getattr(import_module(f"stimdrive.workflows.{name}"), name)
