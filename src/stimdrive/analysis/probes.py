"""Linear probes: how well labels can be read from a model's features."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from stimdrive.analysis.layer_choice import Chosen, choose_layer, nest, standardised
from stimdrive.base.arrays import Floats, Ints
from stimdrive.base.errors import StimdriveError
from stimdrive.encoders.ridge.folded import minus_error
from stimdrive.stats.splits import assign_folds, splits_of

FOLDS, FEWEST_SAMPLES = 5, 30


def probe(
    layers: Sequence[Floats | Callable[[], Floats]],
    Y: Floats,
    judge: Callable[[Floats, Ints], float | Sequence[float]],
    n_test: int = 0,
    groups: Ints | None = None,
    seed: int = 0,
    device: str = "cpu",
) -> tuple[Chosen, Ints]:
    """Ridge from each layer to `Y`, and the samples that were predicted: the last `n_test`, or else all in turn.

    For classes, `Y` has a column of 0 and 1 for each. Samples of one of `groups` share a fold.
    """
    n_train = len(Y) - n_test
    groups = np.arange(n_train) if groups is None else groups[:n_train]
    if n_train < FEWEST_SAMPLES or len(np.unique(groups)) < FOLDS:
        raise StimdriveError(
            f"{n_train} labelled samples in {len(np.unique(groups))} groups are too few for a probe, "
            f"which needs {FEWEST_SAMPLES} in {FOLDS}."
        )
    inner = splits_of(assign_folds(groups, FOLDS, np.random.default_rng(seed)))
    folds = nest([(np.arange(n_train), np.arange(n_train, len(Y)))] if n_test else inner, inner, Y.shape[1])
    tested = np.concatenate([fold.test for fold in folds])

    def features(layer: Floats | Callable[[], Floats]) -> Floats:
        return standardised(layer() if callable(layer) else layer)

    prepared = [partial(features, layer) for layer in layers]
    return choose_layer(prepared, Y, folds, lambda p: judge(p, tested), minus_error, device), tested


def probe_accuracy(
    layers: Sequence[Floats], labels: Ints, groups: Ints | None = None, seed: int = 0, device: str = "cpu"
) -> Floats:
    """Each layer's cross-validated accuracy, from features of shape (n_samples, width) and labels counted from 0."""

    def accuracy(predicted: Floats, rows: Ints) -> float:
        return float((predicted.argmax(1) == labels[rows]).mean())

    return probe(layers, np.eye(labels.max() + 1)[labels], accuracy, 0, groups, seed, device)[0].curve
