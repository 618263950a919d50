import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from stimdrive import geometry_spectrum
from stimdrive.analysis.geometry import exponents


def planted(rng, alpha, n=1000, width=40):
    """With its components turned away from the units, and a mean."""
    turn = np.linalg.qr(rng.normal(size=(width, width)))[0]
    return (5 + (rng.normal(size=(n, width)) * np.arange(1, width + 1) ** (-alpha / 2)) @ turn).astype(
        np.float32
    )


def test_planted_exponents_come_back_through_the_command(rng, tmp_path, cli):
    alphas = [0.5, 1, 1.5, 2]
    for alpha in alphas:
        np.save(tmp_path / f"{alpha}.npy", planted(rng, alpha, 3000, 200))
    ran = cli("geometry", "spectrum", *sorted(tmp_path.glob("*.npy")), "--out", tmp_path / "out", "--json")
    summary = json.loads(ran.out)
    found = {float(one["source"]): one["alpha"] for one in summary["ranking"]}
    assert found == pytest.approx({alpha: alpha for alpha in alphas}, abs=0.05)
    assert (summary["alpha"], list(found)[-1], summary["ranks"], summary["cautions"]) == (
        found[1],
        2,
        [4, 100],
        [],
    )

    again = geometry_spectrum(tmp_path / "out" / "spectra.csv", tmp_path / "again")
    assert again.alpha == pytest.approx(summary["uncorrected"], abs=1e-9)


def test_an_array_needs_no_torch(rng, tmp_path):
    np.save(tmp_path / "x.npy", planted(rng, 1, 200))
    code = "import stimdrive as s, sys; s.geometry_spectrum('x.npy', 'a'); s.geometry_rsa(['x.npy'] * 2, 'b')"
    subprocess.run(
        [sys.executable, "-c", f"{code}; sys.exit('torch' in sys.modules)"], cwd=tmp_path, check=True
    )


def test_stringers_exponents_are_reproduced(data, tmp_path):
    result = geometry_spectrum(data / "stringer2019" / "spectra.csv", tmp_path, ranks=(10, 500))
    found = {one.source: law.alpha for one, law in result.exponents.fits}
    theirs = pd.read_csv(data / "stringer2019" / "exponents.csv").query("n_neurons > 256")
    assert found == pytest.approx(
        {f"n_neurons {n}, window_ms {ms}": a for n, ms, a in theirs.itertuples(index=False)}, abs=1e-3
    )
    assert "Only 256 of its dimensions vary" in result.failed["n_neurons 256, window_ms 50"]


def test_a_failing_model_loses_no_other_and_layers_are_probed(tiny_model, sentences, tmp_path, monkeypatch):
    def broken(texts):
        raise KeyError("weights")

    def knows(texts):
        """Noise, whose second layer also tells long sentences from short."""
        noise = np.random.default_rng(len(texts[0])).normal(size=(len(texts), 2, 30))
        noise[:, 1, 0] = [len(text.split()) > 7 for text in texts]
        return noise

    labels = ["<long>" if len(one.split()) > 7 else "short" for one in sentences[:300]]
    pd.DataFrame({"sentence": sentences[:300], "kind": labels}).to_csv(tmp_path / "s.csv", index=False)
    monkeypatch.setattr("stimdrive.analysis.geometry.stimuli.SENTENCES_AT_ONCE", 128)
    monkeypatch.setattr(exponents, "MOST_BYTES", 50_000)
    inputs = {"<b>tiny": tiny_model(), "broken": broken, "knows": knows}
    result = geometry_spectrum(
        inputs, tmp_path / "out", stimuli=tmp_path / "s.csv", label="kind", device="cpu"
    )
    assert result.failed == {"broken": "KeyError: 'weights'"}
    table = pd.read_csv(tmp_path / "out" / "exponents.csv").set_index(["source", "layer"])
    assert table.loc["<b>tiny"].index.tolist() == [0, 1, 2, 3]
    assert table.accuracy["knows", 0] < 0.65 < 0.95 < table.accuracy["knows", 1]

    from stimdrive.encoders.features.model_specs import model_specs

    whole = model_specs(tiny_model())[0].load("cpu").sentences(sentences[:300], "mean", [3])[0]
    found = next(one for one, _ in result.exponents.ranking if one.source == "<b>tiny")
    np.testing.assert_allclose(
        found.spectrum.variances[:16], np.linalg.eigvalsh(np.cov(whole.T))[::-1][:16], rtol=1e-3
    )
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "<b>tiny" not in page
    assert "figures/accuracy.svg" in page


def test_an_image_model_and_its_twin_read_a_folder_of_labelled_pictures(rng, tmp_path):
    import transformers

    config = transformers.ViTConfig(
        hidden_size=24,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=24,
        image_size=16,
        patch_size=8,
    )
    transformers.ViTModel(config).save_pretrained(tmp_path / "vit")
    settings = {"image_processor_type": "ViTImageProcessor", "size": {"height": 16, "width": 16}}
    (tmp_path / "vit" / "preprocessor_config.json").write_text(json.dumps(settings))
    for name, level in [("dark", 0), ("light", 100)]:
        (tmp_path / "pictures" / name).mkdir(parents=True)
        for at in range(50):
            pixels = level + rng.integers(150, size=(16, 16, 3), dtype=np.uint8)
            Image.fromarray(pixels).convert("L" if at % 2 else "RGBA").save(
                tmp_path / "pictures" / name / f"{at}.png"
            )
    (tmp_path / "pictures" / "notes.txt").touch()
    result = geometry_spectrum(
        tmp_path / "vit", tmp_path / "out", stimuli=tmp_path / "pictures", untrained=1, layer=-1
    )
    found = {one.label: one.accuracy for one, _ in result.exponents.fits}
    assert found == {"vit, layer 1": 1, "vit (untrained, seed 0), layer 1": 1}
    assert len({law.alpha for _, law in result.exponents.fits}) == 2
    assert result.left_out == {"files that are not pictures": 1}


def with_nan(values):
    values[700, 3] = np.nan
    return values


@pytest.mark.parametrize(
    ("make", "flags", "message"),
    [
        (lambda rng: planted(rng, 1, n=60), [], "60 stimuli are too few"),
        (lambda rng: planted(rng, 1, width=8), [], "8 dimensions are too few"),
        (lambda rng: planted(rng, 1)[:, :5] @ rng.normal(size=(5, 40)), [], "Only 5 of its dimensions vary"),
        (lambda rng: np.full((200, 40), 0.1), [], "Only 0 of its dimensions vary"),
        (lambda rng: with_nan(planted(rng, 1)), [], "stimulus 701 in unit 4 is NaN"),
        (lambda rng: rng.normal(size=(2, 500, 100)), [], "repeats share too little signal"),
        (lambda rng: np.ones(500), [], "(stimuli, units)"),
        (lambda rng: np.array([["a"]]), [], "real numbers"),
        (lambda rng: np.array([{}]), [], "is not an array of numbers"),
        (lambda rng: planted(rng, 1), ["--ranks", 11, 500], "too few to fit ranks 11 to 500"),
        (lambda rng: planted(rng, 1), ["--ranks", 9, 3], "--ranks needs"),
        (lambda rng: planted(rng, 1), ["--label", "kind"], "Give that table as --stimuli"),
        (lambda rng: planted(rng, 1), ["gpt2"], "needs stimuli"),
    ],
)
def test_bad_input_is_named_and_gives_no_number(rng, tmp_path, cli, make, flags, message):
    np.save(tmp_path / "x.npy", make(rng))
    ran = cli("geometry", "spectrum", tmp_path / "x.npy", *flags, "--out", tmp_path / "out")
    assert (ran.status, ran.out, (tmp_path / "out").exists()) == (2, "", False)
    assert message in ran.err


@pytest.mark.slow
def test_a_real_image_model_reads_a_film(data, tmp_path):
    film = data / "sintel" / "sintel_trailer.mp4"
    result = geometry_spectrum("facebook/dinov2-small", tmp_path, stimuli=film, layer=[0, -1])
    first, last = (law.alpha for _, law in result.exponents.fits)
    assert first > last > 0
