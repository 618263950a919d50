import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from told import WORDS, told

from stimdrive import geometry_rsa, geometry_spectrum
from stimdrive.encoders.features.model_specs import model_specs
from stimdrive.stimuli.transcript import write_transcript


def slow_rsa(x, y):
    return np.corrcoef(pdist(x, "correlation"), pdist(y, "correlation"))[0, 1]


def test_the_planted_layer_wins_from_files_to_report(rng, tmp_path, cli):
    layers = rng.normal(size=(3, 60, 12))
    brains = layers[1] + rng.normal(size=(4, 60, 12))
    np.save(tmp_path / "=net.npy", layers)
    np.savez(tmp_path / "people.npz", **dict(zip(["007", "b", "c", "d"], brains, strict=True)))
    out = tmp_path / "out"
    ran = cli(
        "geometry", "rsa", tmp_path / "=net.npy", "--brain", tmp_path / "people.npz", "--out", out, "--json"
    )
    summary = json.loads(ran.out)
    [best] = summary["best"]
    assert (best["layer"], best["p_corrected"], summary["cautions"]) == (1, 1 / 1001, [])
    assert best["similarity"] == pytest.approx(
        np.mean([slow_rsa(layers[1], one) for one in brains]), abs=1e-6
    )
    assert best["normalised"] == pytest.approx(1, abs=0.1)
    scores = pd.read_csv(out / "scores.csv")
    assert (scores.low > 0).tolist() == (scores.p_corrected < 0.05).tolist() == [False, True, False]
    each = pd.read_csv(out / "participants.csv").query("layer == 1 and participant == 'people:c'")
    assert each.similarity.item() == pytest.approx(slow_rsa(layers[1], brains[2]), abs=1e-6)
    pair = pd.read_csv(out / "similarity.csv").query("layer_a == 0 and layer_b == 2")
    assert pair.similarity.item() == pytest.approx(slow_rsa(layers[0], layers[2]), abs=1e-6)
    assert "<b>=net, layer 1</b>" in (out / "report.html").read_text(encoding="utf-8")


def test_a_matrix_of_distances_is_taken_as_it_is_and_a_tables_repeats_give_crossnobis(rng, tmp_path):
    repeats = rng.normal(size=(20, 6)) + rng.normal(size=(2, 20, 6))
    table = pd.DataFrame(np.vstack(repeats), columns=list("abcdef")).assign(
        sentence=[f"Item {at}." for at in range(20)] * 2
    )
    table.to_csv(tmp_path / "r.csv", index=False)
    own = [
        (repeats[0, i] - repeats[0, j]) @ (repeats[1, i] - repeats[1, j])
        for i, j in np.transpose(np.triu_indices(20, 1))
    ]
    given = pdist(repeats[0], "cityblock")
    found = geometry_rsa([squareform(given), tmp_path / "r.csv"], tmp_path / "out", distance="crossnobis").rsa
    assert found.scores[0].similarity == pytest.approx(np.corrcoef(given, own)[0, 1], abs=1e-6)


def test_a_ceiling_near_zero_is_named_and_divides_nothing(rng, tmp_path):
    result = geometry_rsa({"model": rng.normal(size=(50, 9))}, tmp_path, brain=rng.normal(size=(5, 50, 9)))
    assert "The ceiling is near zero" in str(result)
    assert "of the ceiling" not in str(result)
    assert pd.read_csv(tmp_path / "scores.csv").normalised.isna().all()


def test_a_table_of_responses_is_matched_by_sentence_and_a_failing_model_loses_no_other(
    tiny_model, sentences, rng, tmp_path
):
    texts = sentences[:40]
    states = model_specs(tiny_model())[0].load("cpu").sentences(texts, "last", [2])[0]
    rows = [
        (who, text, f"v{at}", value + rng.normal(0, 0.01))
        for who in ("01", "02")
        for text, own in zip(texts, states, strict=True)
        for at, value in enumerate(own)
    ]
    table = pd.DataFrame(rows[1:], columns=["participant", "sentence", "voxel", "beta"]).sample(
        frac=1, random_state=0
    )
    table.to_csv(tmp_path / "r.csv", index=False)
    (tmp_path / "empty").mkdir()
    inputs = [tmp_path / "empty", tiny_model(), tmp_path / "r.csv"]
    result = geometry_rsa(inputs, tmp_path / "out", stimuli=texts[::-1], pooling="last", permutations=99)
    [best] = result.rsa.best
    assert (best.layer, list(result.failed)) == (2, ["empty"])
    assert best.similarity > 0.98
    assert result.left_out == {"participants' targets with missing responses": 1}
    assert str(tmp_path) not in (tmp_path / "out" / "manifest.json").read_text(encoding="utf-8")


def test_knowing_only_the_passage_scores_nothing_once_passages_are_named(rng, tmp_path):
    passage = np.repeat(np.arange(30), 4)
    pd.DataFrame({"passage": passage}).to_csv(tmp_path / "s.csv", index=False)
    both = list(rng.normal(size=(2, 30, 20))[:, passage] + rng.normal(0, 0.5, (2, 120, 20)))
    plain = geometry_rsa(both, tmp_path / "plain", permutations=99).rsa
    assert plain.scores[0].similarity > 0.15
    assert "--gap or --group" in plain.cautions[0]
    [score] = geometry_rsa(both, tmp_path / "out", stimuli=tmp_path / "s.csv", group="passage").rsa.scores
    assert score.low < 0 < score.high
    assert score.p > 0.05


def test_drifts_beyond_the_gap_are_named(rng, tmp_path):
    walks = list(rng.normal(size=(2, 300, 10)).cumsum(1))
    assert "Remove slow drifts" in geometry_rsa(walks, tmp_path, gap=5, permutations=0).rsa.cautions[0]


@pytest.mark.parametrize(("gap", "fast"), [(10, 0), (50, 0), (10, 15)])
def test_two_drifting_series_get_no_p_or_interval(rng, tmp_path, gap, fast):
    brain, walk = rng.normal(size=(2, 200, 50)).cumsum(1) + rng.normal(0, fast, (2, 200, 50))
    layers = np.array([walk, rng.normal(size=walk.shape)])
    result = geometry_rsa([layers], tmp_path, brain=brain, gap=gap, permutations=99)
    drifting, steady = ([one.low, one.high, one.p, one.p_corrected] for one in result.rsa.scores)
    assert np.isnan(drifting).all()
    assert np.isfinite(steady).all()
    assert "no interval or p" in result.rsa.cautions[0]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"[ >\[]nan\b", str(result) + page)


def test_a_model_meets_a_study_at_its_delay_and_repeats_are_cross_validated(tiny_model, rng, tmp_path):
    from stimdrive.encoders.features.timing import word_weights

    model, arrays = model_specs(tiny_model())[0].load("cpu"), {}
    for story in [told(WORDS[:400], "one"), told(WORDS[400:800], "two")]:
        write_transcript(tmp_path / f"{story.name}.csv", story.transcript)
        times = np.arange(0, story.transcript.offsets[-1] + 1)
        signal = word_weights(story.transcript, times) @ model.words([story.transcript.words], None, [2])[0]
        arrays[story.name] = np.roll(signal, 3, axis=0) / signal.std(0)
    for name in ("ann", "bo"):
        np.savez(
            tmp_path / f"{name}.npz",
            **{key: one + rng.normal(0, 0.3, (2, *one.shape)) for key, one in arrays.items()},
        )
    study = """
    delays = [3]
    recordings = { files = "{participant}.npz", tr = 1, onset = 0, axes = ["repeat", "time", "target"] }
    stimuli.transcript = "{story}.csv"
    """
    (tmp_path / "study.toml").write_text(study)
    found = geometry_rsa([tiny_model(), tmp_path / "study.toml"], tmp_path / "out", permutations=199).rsa
    assert (found.pairs.kind, found.best[0].layer, found.best[0].p_corrected < 0.05) == ("series", 2, True)
    assert found.best[0].normalised > 0.85
    spectra = geometry_spectrum(tmp_path / "study.toml", tmp_path / "spectra").exponents.fits
    assert [(one.source, one.spectrum.cross_validated) for one, _ in spectra] == [("ann", True), ("bo", True)]


@pytest.mark.parametrize(
    ("shapes", "flags", "message"),
    [
        ([(30, 5), (31, 5)], [], "The stimuli do not match: 0 has 30, and 1 has 31"),
        ([(4, 5), (4, 5)], [], "4 stimuli are too few"),
        ([(30, 5)], [], "too little to compare"),
        ([(30, 5), (30, 1)], [], "Pass --distance euclidean"),
        ([(30, 5), (30, 5)], ["--gap", 10], "too few for a --gap of 10"),
        ([(30, 5), (30, 5)], ["--measure", "cka", "--distance", "cosine"], "defined on Euclidean"),
        ([(30, 5), (30, 5)], ["--distance", "crossnobis"], "needs repeats"),
        ([(30, 5), (30, 5)], ["--measure", "tau"], "--measure takes one of"),
        ([(300, 13, 5)], [], "would be 300 layers of 13 stimuli"),
        ([(2, 30, 5)], ["--layer", 7], "no layer 7"),
        ([(30, 5)], ["missing.npy"], "missing.npy does not exist"),
        ([(20_001, 3), (20_001, 3)], [], "the limit is 200,000,000"),
    ],
)
def test_bad_input_is_named_and_gives_no_number(rng, tmp_path, cli, shapes, flags, message):
    for at, shape in enumerate(shapes):
        np.save(tmp_path / f"{at}.npy", rng.normal(size=shape))
    ran = cli("geometry", "rsa", *sorted(tmp_path.glob("*.npy")), *flags, "--out", tmp_path / "out")
    assert (ran.status, ran.out, (tmp_path / "out").exists()) == (2, "", False)
    assert message in ran.err


def test_sentences_without_responses_are_named(sentences, rng, tmp_path, cli):
    table = pd.DataFrame(rng.normal(size=(20, 4)), columns=list("abcd")).assign(sentence=sentences[:20])
    table.to_csv(tmp_path / "r.csv", index=False)
    (tmp_path / "s.txt").write_text("\n".join(sentences[:22]), encoding="utf-8")
    ran = cli(
        "geometry", "rsa", tmp_path / "r.csv", "--stimuli", tmp_path / "s.txt", "--out", tmp_path / "out"
    )
    assert ran.status == 2
    assert "no response to 2 of the 22 sentences" in ran.err
