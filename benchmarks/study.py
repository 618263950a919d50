"""`fit STUDY.toml` and `analyze substitution` at full size.

python benchmarks/study.py [lebel substitution sherlock haxby whole_brain]
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import CACHE, DATA, command
from scipy.signal import lfilter

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
REFERENCE = {"UTS01": 0.113, "UTS02": 0.162, "UTS03": 0.194}
PROBES_A_STORY = 100


def fitted(example):
    """Fit a study of examples/ beside a copy of its data."""
    folder = CACHE / example
    folder.mkdir(parents=True, exist_ok=True)
    for file in [*(DATA / example).iterdir(), EXAMPLES / f"{example}.toml"]:
        shutil.copyfile(file, folder / file.name)
    summary, seconds, gb = command(
        "fit", folder / f"{example}.toml", "--out", folder / example, "--overwrite"
    )
    print(f"{example}: mean held-out r {summary['heldout_r']:.3f}, {seconds:.0f} s, {gb:.1f} GB")
    for name, own in summary["participants"].items():
        alone = ", ".join(f"{band} {r:.3f}" for band, r in own["alone"].items())
        print(f"  {name}: {own['heldout_r']:.3f}, {own['significant']} of {own['targets']} targets; {alone}")
    return summary["participants"]


def lebel():
    for name, own in fitted("lebel2023").items():
        print(f"  {name}: {own['heldout_r'] / REFERENCE[name] - 1:+.1%} against the reference")
        assert own["heldout_r"] >= REFERENCE[name]
        assert own["alone"]["contextual"] > own["alone"]["static"] > own["alone"]["word_rate"]


def sherlock():
    assert all(own["significant"] for own in fitted("sherlock").values())


def haxby():
    assert all(own["significant"] for own in fitted("haxby2001").values())


def substitution():
    """True words, GPT-2's guesses and random words, on the responses of `lebel`. Nobody's guesses are public."""
    from wordfreq import zipf_frequency

    from stimdrive.encoders.study import read_study_file
    from stimdrive.encoders.study_files import open_study
    from stimdrive.experiments.predictability import context_starts
    from stimdrive.models.words import WordModel

    folder = CACHE / "lebel2023"
    if not (folder / "lebel2023").exists():
        lebel()
    study, model, rows = read_study_file(folder / "lebel2023.toml"), WordModel(), []
    stimuli = open_study(study).stimuli
    for story in study.settings.test:
        words = stimuli[story].transcript.words
        content = [at for at, word in enumerate(words) if at >= 10 and 3 < zipf_frequency(word, "en") < 5.5]
        probes = np.sort(np.random.default_rng(0).choice(content, PROBES_A_STORY, replace=False))
        contexts = [
            " ".join(words[start:at]) for start, at in zip(context_starts(probes, 100), probes, strict=True)
        ]
        guesses, _ = model.guesses(contexts, 1, lambda done: None)
        rows += [(story, at + 1, words[at], own[0].lower()) for at, own in zip(probes, guesses, strict=True)]
    pd.DataFrame(rows, columns=["story", "position", "word", "model"]).to_csv(
        folder / "guesses.csv", index=False
    )
    inputs = folder / "lebel2023", folder / "guesses.csv"
    summary, seconds, gb = command(
        "analyze", "substitution", *inputs, "--out", folder / "swapped", "--overwrite"
    )
    print(f"substitution: {len(rows)} probes, {seconds:.0f} s, {gb:.1f} GB")
    print(
        pd.DataFrame(summary["sources"]).to_string(), pd.DataFrame(summary["contrasts"]).to_string(), sep="\n"
    )
    each = pd.read_csv(folder / "swapped" / "participants.csv", dtype={"first": str, "second": str})
    check = each.query("probes == 'all' and first == 'true' and second == 'random'")
    print(check.to_string())
    assert (check["difference"] < 0).all()


def whole_brain(stories=30, length=300, voxels=80_000, width=768, planted=200):
    """9,000 TRs by 80,000 voxels of autocorrelated noise, 200 of which follow the features. One story is the test."""
    folder, rng = CACHE / "whole_brain", np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    weights = rng.standard_normal((width, planted)) / np.sqrt(width)
    for story in range(stories):
        features = rng.standard_normal((length, width), np.float32)
        noise = lfilter(
            np.float32([0.87]), np.float32([1, -0.5]), rng.standard_normal((voxels, length), np.float32)
        )
        noise[:planted, 2:] += (features[:-2] @ weights).T
        np.save(folder / f"features_{story}.npy", features)
        np.save(folder / f"bold_{story}.npy", noise.T.astype(np.float16))
    (folder / "study.toml").write_text(
        f"train = {list(range(1, stories))}\ntest = 0\n"
        '[recordings]\nfiles = "bold_{story}.npy"\ntr = 2\n'
        '[bands.array]\nfile = "features_{story}.npy"\n'
    )
    _, seconds, gb = command("fit", folder / "study.toml", "--out", folder / "fit", "--overwrite")
    found = pd.read_csv(next((folder / "fit").glob("participants/*/targets.csv")))
    hits, others = (found["q"][part] <= 0.05 for part in (slice(planted), slice(planted, None)))
    level = (found["p"][planted:] < 0.05).mean()
    print(
        f"whole brain: {seconds:.0f} s, {gb:.1f} GB; {hits.sum()} of {planted} planted voxels found, ", end=""
    )
    print(f"and {others.sum()} others; p < 0.05 in {level:.1%} of the noise")
    shutil.rmtree(folder)
    assert gb < 12
    assert hits.mean() > 0.9


if __name__ == "__main__":
    for part in sys.argv[1:] or ["lebel", "substitution", "sherlock", "haxby", "whole_brain"]:
        globals()[part]()
