"""The inputs of commands.py. Each function writes its files for a size `n` into a folder.

The text is GLUE's (Wang et al. 2019), on which no setting was chosen, and single sentences have 4 to 10 words.
Responses and times are drawn at random.
"""

import shutil
from functools import cache

import numpy as np
import pandas as pd
from common import DATA

MODEL = "EleutherAI/pythia-70m"
WORD_S = 0.4
CONDITIONS = ["drive", "suppress", "baseline"]
STUDY = """test = ["c"]
[recordings]
files = "{{participant}}.npz"
tr = {tr}
[stimuli]
transcript = "{{story}}.csv"
[bands.word_rate]
[bands.contextual]
model = "{model}"
layers = [3]
context = {context}
"""


@cache
def _pool():
    tables = [
        pd.read_csv(path, keep_default_na=False)
        for task in ("cola", "stsb", "mrpc", "rte")
        for path in sorted(DATA.glob(f"glue/{task}_*.csv.gz"))
    ]
    every = pd.concat(table[name] for table in tables for name in table if name.startswith("sentence"))
    plain = every[every.str.fullmatch(r"[A-Z][a-zA-Z',]*( [a-zA-Z',]+){3,19}[.?]")]
    return plain[~plain.str.lower().duplicated()].sample(frac=1, random_state=0).tolist()


def sentences(n, longest=10):
    found = [sentence for sentence in _pool() if len(sentence.split()) <= longest][:n]
    assert len(found) == n, f"there are only {len(found)} sentences"
    return found


def words(n, skip=0):
    return " ".join(_pool()).split()[skip : skip + n]


def corpus(folder, n):
    (folder / "corpus.txt").write_text("\n".join(sentences(n)) + "\n", encoding="utf-8")


def prose(folder, n):
    (folder / "story.txt").write_text(" ".join(words(n)) + "\n", encoding="utf-8")


def items(folder, n):
    table = pd.DataFrame({"sentence": sentences(n, 8), "condition": np.resize(CONDITIONS, n)})
    table.to_csv(folder / "items.csv", index=False)


def measurements(folder, n, people=10):
    rng, table = np.random.default_rng(0), pd.DataFrame({"sentence": sentences(n)})
    table["condition"] = np.resize(CONDITIONS, n)
    true = np.resize([0.3, -0.3, 0], n) + table["sentence"].str.len() / 50 + rng.normal(0, 0.3, n)
    each = [table.assign(participant=f"p{at}", response=true + rng.normal(0, 1, n)) for at in range(people)]
    pd.concat(each).to_csv(folder / "responses.csv", index=False)


def _versions(n=24):
    """Items of eight words, each in two conditions."""
    texts = [" ".join(words(8, 8 * at)) for at in range(n)]
    return pd.DataFrame({"item": np.repeat(range(n), 2), "condition": ["easy", "hard"] * n}).assign(
        sentence=np.repeat(texts, 2) + np.tile(["", " again"], n)
    )


def reading_items(folder, n):
    _versions().to_csv(folder / "items.csv", index=False)


def reading_times(folder, n):
    rng, versions = np.random.default_rng(0), _versions()
    shown = versions.assign(word=versions["sentence"].str.split()).explode("word").drop(columns="sentence")
    shown["position"] = shown.groupby(["item", "condition"]).cumcount() + 1
    hard, each = shown["condition"] == "hard", []
    for person in range(n):
        own = shown[(shown["item"] + person) % 2 == hard]
        log = rng.normal(5.8, 0.15) + 0.02 * own["word"].str.len() + rng.normal(0, 0.2, len(own))
        each.append(own.assign(participant=f"p{person}", rt=np.exp(log).round(1)))
    pd.concat(each).to_csv(folder / "times.csv", index=False)


def story(folder, n, name="story", skip=0):
    onsets = 1 + np.cumsum(np.random.default_rng(skip).uniform(0.7, 1.3, n) * WORD_S).round(3)
    table = pd.DataFrame({"word": words(n, skip), "onset": onsets, "offset": onsets + 0.6 * WORD_S})
    table.to_csv(folder / f"{name}.csv", index=False)
    return table


def _study(folder, n, *, tr, targets, context, lags):
    """Three stories of `n` words between them, and two people whose targets follow the word rate."""
    rng, people = np.random.default_rng(0), {"p1": {}, "p2": {}}
    for at, name in enumerate("abc"):
        onsets = story(folder, n // 3, name, at * n // 3)["onset"].to_numpy()
        count = int(onsets[-1] / tr) + 2
        rate = np.bincount((onsets / tr).astype(int), minlength=count).astype(float)
        signal = sum(np.roll(rate, lag) for lag in lags)
        for arrays in people.values():
            noise = rng.standard_normal((count, targets), np.float32)
            arrays[name] = noise + (2 * signal / signal.std())[:, None].astype(np.float32)
    for name, arrays in people.items():
        np.savez(folder / f"{name}.npz", **arrays)
    (folder / "study.toml").write_text(STUDY.format(tr=tr, model=MODEL, context=context), encoding="utf-8")


def fmri_study(folder, n):
    _study(folder, n, tr=2, targets=1000, context=64, lags=[2])


def ecog_study(folder, n):
    _study(folder, n, tr=0.02, targets=30, context=4, lags=range(10, 15))


def guesses(folder, n):
    """At `n` probes of the held-out story of the `fit study` case."""
    told = pd.read_csv(folder.with_name("fit_study") / "c.csv", keep_default_na=False)
    places = np.linspace(12, len(told) - 25, n).astype(int)
    rng, bare = np.random.default_rng(0), told["word"].str.strip(".,?'")
    sources = {name: rng.choice(bare, n) for name in ("spoken", "written", "model")}
    table = pd.DataFrame({"position": places + 1, "word": bare[places].to_numpy()} | sources)
    table.to_csv(folder / "guesses.csv", index=False)


def arrays(folder, n, units=500):
    """Two noisy views of one signal, whose spectrum falls as 1 / rank."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(n, units)) / np.sqrt(np.arange(1, units + 1))
    for name in "ab":
        np.save(folder / f"{name}.npy", signal + rng.normal(0, 0.02, signal.shape))


def copy_of(case):
    """For a command that changes the folder that it is given."""

    def copy(folder, n):
        shutil.copytree(folder.with_name(case) / "out", folder / "out")

    return copy


def played(folder, n):
    """A study of 150 sentences and its localiser, played by `n` simulated people."""
    import stimdrive

    items(folder, 150)
    stimdrive.make_fmri(folder / "items.csv", folder / "fmri", participants=n)
    stimdrive.make_localizer(None, folder / "localizer", participants=n)
    for study in ("fmri", "localizer"):
        stimdrive.run(folder / study, simulate=True)
