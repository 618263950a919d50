"""How kinds of score go together across models, ours or a published table's."""

import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import pearsonr, spearmanr

from stimdrive.base.errors import StimdriveError, listed, quoted
from stimdrive.base.tables import ReadOptions, read_table
from stimdrive.recordings.sentence_tables import label_codes

KINDS = ("next-word", "task", "brain", "behaviour")
FEWEST_MODELS = 4
_KIND_IN_NAME = {"next-word": "wikitext|perplexity", "task": "glue", "behaviour": "futrell|reading"}


def read_scores(path: Path, options: ReadOptions, left_out: dict[str, int]) -> pd.DataFrame:
    """A row for each benchmark, model and role, with its best layer's score."""
    table = read_table(path, options)

    def labels(name: str) -> pd.Series[str]:
        codes, distinct = label_codes(table, table.require(name, flag="that header"))
        return pd.Series(np.array(distinct, object)[codes], dtype=str)

    def optional(name: str, otherwise: pd.Series[str]) -> pd.Series[str]:
        return labels(name).str.lower() if table.find(name, flag="that header") else otherwise

    benchmark, model = labels("benchmark"), labels("model")
    rows = pd.DataFrame(
        {
            "benchmark": benchmark,
            "kind": optional("kind", benchmark.map(_kind_of)).replace("behavior", "behaviour"),
            "metric": optional("metric", benchmark.str[:0]),
            "model": model.str.removesuffix("-untrained"),
            "role": optional(
                "role", model.map(lambda one: "untrained" if one.endswith("-untrained") else "trained")
            ),
            "score": table.numbers(table.require("score", flag="that header")),
        }
    )
    if unknown := set(rows["kind"]) - set(KINDS):
        raise StimdriveError(f"{path}: a `kind` is one of {listed(KINDS)}, not {quoted(min(unknown))}.")
    loss = rows["kind"] == "next-word"
    # No model is so bad that its log perplexity passes 20, so these are perplexities.
    if rows["score"][loss & (rows["role"] == "trained")].median() > 20:
        raise StimdriveError(
            f"{path}: next-word scores must be log perplexities, and these look like perplexities."
        )
    left_out["rows without a score"] = int(rows["score"].isna().sum())
    rows = rows[rows["score"].notna() & (rows["metric"] != "mean")]
    best_first = rows.loc[rows["score"].where(~loss, -rows["score"]).sort_values(ascending=False).index]
    return best_first.drop_duplicates(["benchmark", "model", "role"]).sort_index().reset_index(drop=True)


def _kind_of(benchmark: str) -> str:
    return next((kind for kind, words in _KIND_IN_NAME.items() if re.search(words, benchmark, re.I)), "brain")


def model_means(scores: pd.DataFrame, published: bool) -> pd.DataFrame:
    """A row for each trained model and a column for each kind: its mean, where it has every benchmark of the kind.

    The `published` way, that of Schrimpf et al., cuts people's scores off at 1.
    """
    trained = scores[(scores["role"] == "trained") & (scores["metric"] != "mean")]
    means = {}
    for kind, own in trained.groupby("kind"):
        fitted = own[own["metric"] != "surprisal"]
        wide = (fitted if len(fitted) else own).pivot(index="model", columns="benchmark", values="score")
        wide = wide.clip(upper=1) if published and kind in ("brain", "behaviour") else wide
        means[kind] = wide.mean(axis=1, skipna=False)
    return pd.DataFrame(means).reindex(columns=[kind for kind in KINDS if kind in means])


def correlations(means: pd.DataFrame, published: bool) -> pd.DataFrame:
    """Between each two kinds, with next-word scores turned so that more is better."""
    if "next-word" in means:
        means = means.assign(
            **{"next-word": -(np.exp(means["next-word"]) if published else means["next-word"])}
        )
    rows = []
    for first, second in combinations(means.columns, 2):
        x, y = means[[first, second]].dropna().to_numpy().T
        if len(x) >= FEWEST_MODELS and np.ptp(x) and np.ptp(y):
            test = pearsonr(x, y)
            rows.append(
                [
                    first,
                    second,
                    len(x),
                    test.statistic,
                    *test.confidence_interval(),
                    test.pvalue,
                    spearmanr(x, y)[0],
                ]
            )
    return pd.DataFrame(
        rows, columns=pd.Index(["first", "second", "models", "r", "low", "high", "p", "spearman"])
    )
