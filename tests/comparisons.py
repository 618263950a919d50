"""Small benchmarks with planted responses, and models that are plain functions."""

import zlib

import numpy as np
import pandas as pd

from stimdrive.stimuli.corpus import STARTER

SENTENCES = STARTER.read_text(encoding="utf-8").splitlines()


def hashed(text, width=8, salt=0):
    return np.random.default_rng([zlib.crc32(text.encode()), salt]).standard_normal(width)


def last_word(texts):
    """Knows a text's last word, and nothing else."""
    return np.array([hashed(text.split()[-1]) for text in texts])


def noise(texts):
    """Three layers that know nothing."""
    return np.array([hashed(text, 60, 1).reshape(3, 20) for text in texts])


def buried(texts):
    """Only layer 1 knows the last word."""
    layers = noise(texts)[:, :, :8].copy()
    layers[:, 1] = last_word(texts)
    return layers


def planted(words, n_targets, signal, rng):
    """Responses of variance 1 that correlate by `signal` with what `last_word` knows."""
    clean = last_word(words) @ rng.standard_normal((8, n_targets))
    return signal * clean / clean.std(0) + np.sqrt(1 - signal**2) * rng.standard_normal(clean.shape)


def word_table(n_passages=40, signal=0.6, seed=0):
    """A row for each word of so many sentences."""
    rows = [(f"p{p:03}", at, word) for p in range(n_passages) for at, word in enumerate(SENTENCES[p].split())]
    table = pd.DataFrame(rows, columns=["story", "place", "word"])
    return table.assign(response=planted(table["word"], 1, signal, np.random.default_rng(seed))[:, 0])


def declare(table, path, **keys):
    table.to_csv(path, index=False)
    return {"data": path, "text": "word", "passage": "story", "order": "place"} | keys


def write_assembly(path, values, presentations, others, dim="neuroid"):
    """As Brain-Score packages one: a compressed variable "data", with a coordinate for each level of its indexes."""
    import xarray

    coordinates = {name: ("presentation", list(own)) for name, own in presentations.items()}
    coordinates |= {name: (dim, list(own)) for name, own in others.items()}
    array = xarray.DataArray(values, coordinates, ("presentation", dim))
    path.parent.mkdir(parents=True, exist_ok=True)
    array.to_dataset(name="data").to_netcdf(path, encoding={"data": {"zlib": True}})
    return path


def row_of(result, model, benchmark=None, role="trained"):
    scores = result.scores
    own = scores[(scores["model"] == model) & (scores["role"] == role)]
    [row] = own[own["benchmark"] == (benchmark or scores["benchmark"].iloc[0])].itertuples()
    return row
