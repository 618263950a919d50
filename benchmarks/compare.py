"""`compare` beside a plain script, the time of a ceiling, and planted ceilings: python benchmarks/compare.py [PART...]

The parts are `layers`, `ceiling`, `planted` and `stories`. The plain script reads one sentence at a time, and fits
scikit-learn's RidgeCV for each layer and fold. Neither side is timed importing libraries.
"""

import itertools
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from common import DATA, RESPONSES
from scipy.optimize import curve_fit
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from stimdrive import compare
from stimdrive.analysis.comparison.ceilings import measured_ceiling, pool_curves
from stimdrive.analysis.comparison.layout import Layout
from stimdrive.analysis.comparison.samples import Samples
from stimdrive.encoders.ridge import ALPHAS
from stimdrive.models.hub import model_folder

MODEL = "openai-community/gpt2"
EXAMPLES = Path(__file__).resolve().parents[1] / "examples" / "benchmarks.toml"


def plain_script(table):
    """Each layer's held-out r."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = (kind.from_pretrained(model_folder(MODEL)) for kind in (AutoTokenizer, AutoModel))
    with torch.inference_mode():
        each = (
            model(**tokenizer(one, return_tensors="pt"), output_hidden_states=True)
            for one in table["Sentence"]
        )
        layers = np.array(
            [[state[0].mean(0).numpy() for state in one.hidden_states] for one in each]
        ).swapaxes(0, 1)
    y, ridge = table["EffectSize"].to_numpy(), make_pipeline(StandardScaler(), RidgeCV(ALPHAS))
    folds = list(KFold(5, shuffle=True, random_state=0).split(y))
    return [
        np.mean([np.corrcoef(ridge.fit(X[a], y[a]).predict(X[b]), y[b])[0, 1] for a, b in folds])
        for X in layers
    ]


def fresh(models, benchmarks, **settings):
    """With an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["STIMDRIVE_CACHE"] = folder
        return compare(models, Path(folder) / "out", benchmarks=benchmarks, data=DATA, **settings)


def timed(work, *arguments, **settings):
    started = time.perf_counter()
    return work(*arguments, **settings), time.perf_counter() - started


def layers():
    table = pd.read_csv(RESPONSES).query("cond == 'B'")
    fresh("EleutherAI/pythia-14m", f"{EXAMPLES}:tuckute")
    plain_script(table[:10])
    theirs, slow = timed(plain_script, table)
    print(f"{len(table):,} sentences, plain script: {slow:.1f} s, best r {max(theirs):.3f}")
    for precision in ("auto", "float32"):
        ours, fast = timed(fresh, MODEL, f"{EXAMPLES}:tuckute", precision=precision)
        print(
            f"  {precision}: {fast:.1f} s, {slow / fast:.1f} times as fast, best r {ours.layers['score'].max():.3f}"
        )


def simulated(n, people, targets, dimensions, ceiling, rng):
    """Passages of four samples. Each target is a mix of shared signals, with that correlation, and noise."""
    shared = rng.standard_normal((n, dimensions)) @ rng.standard_normal((dimensions, people * targets))
    values = ceiling * shared / shared.std(0) + np.sqrt(1 - ceiling**2) * rng.standard_normal(shared.shape)
    passage, spans = np.arange(n) // 4, np.array([np.arange(n), np.arange(n) + 1])
    owners = np.arange(people).repeat(targets)
    samples = Samples(
        [["word"] * 4] * (n // 4), passage, values.astype(np.float32), passage, spans, participants=owners
    )
    return Layout.of(samples, "passages", 5, 0)


def ceiling():
    shapes = {
        "Pereira": (384, 9, 1350),
        "Fedorenko": (416, 5, 20),
        "Blank": (1316, 5, 12),
        "Alice": (360, 27, 6),
    }
    for name, shape in shapes.items():
        layout = simulated(*shape, 5, 0.4, np.random.default_rng(0))
        print(f"A ceiling at the size of {name}: {timed(measured_ceiling, layout, 0)[1]:.1f} s")


def planted():
    errors, settings = [], list(itertools.product((5, 9), (5, 20, 100), (3, 10), (0.25, 0.4, 0.55)))
    for seed, (*shape, truth) in enumerate(settings, start=100):
        rng = np.random.default_rng(seed)
        layout = simulated(400, *shape, truth, rng)
        if not np.isnan(ours := measured_ceiling(layout, 0).divisor):
            sizes, r, _ = pool_curves(layout, layout.samples.participants, rng)
            curve = np.mean([[one.value for one in own] for own in r], 0)
            (theirs, _), _ = curve_fit(
                lambda n, v, t: v * (1 - np.exp(-n / t)), sizes + 1, curve, bounds=(0, [1, np.inf])
            )
            errors.append([ours - truth, theirs - truth])
    print(f"{len(errors)} of {len(settings)} planted ceilings were fit to divide by")
    for name, own in zip(("ours", "Brain-Score's curve"), np.transpose(errors), strict=True):
        print(
            f"  {name}: mean error {own.mean():+.3f}, mean size {np.abs(own).mean():.3f}, worst {np.abs(own).max():.3f}"
        )


def stories():
    """Brain-Score gives distilgpt2 a raw r of 0.310. The times moved by one word are nearly those of May 2025."""
    table = pd.read_csv(
        DATA / "naturalstories/processed_wordinfo.tsv.gz", sep="\t", quoting=3, keep_default_na=False
    )
    table = table.sort_values(["item", "zone"])
    keys = {
        "metric": "surprisal",
        "text": "word",
        "response": "time",
        "passage": "item",
        "brain_score_ceiling": 0.858,
    }
    with tempfile.TemporaryDirectory() as folder:
        for shift in (0, 1):
            times = table.groupby("item")["meanItemRT"].shift(shift)
            table.assign(time=times).to_parquet(path := Path(folder) / "times.parquet")
            scores = fresh("distilbert/distilgpt2", keys | {"data": path}, protocol="brain-score").scores
            row = scores[scores["role"] == "trained"].iloc[0]
            print(f"Times moved {shift:+} words: r {row['score']:.4f}, normalised {row['normalised']:.4f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["layers", "ceiling", "planted", "stories"]:
        {work.__name__: work for work in (layers, ceiling, planted, stories)}[part]()
