import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from comparisons import SENTENCES, declare, last_word, noise, row_of, word_table

from stimdrive import StimdriveError, compare
from stimdrive.analysis.comparison.responses import ResponseScorer
from stimdrive.base.cluster import Cluster

EXAMPLES = Path(__file__).parents[2] / "examples" / "benchmarks.toml"


@pytest.fixture
def lab(tmp_path):
    word_table().to_csv(tmp_path / "words.csv", index=False)
    (tmp_path / "text.txt").write_text("\n".join(SENTENCES[:20]), encoding="utf-8")
    words = 'data = "words.csv"\ntext = "word"\npassage = "story"\n'
    (tmp_path / "lab.toml").write_text(
        f'[erp]\n{words}ceiling = 0.6\n[times]\n{words}kind = "behaviour"\nmetric = "surprisal"\n'
        '[text]\ndata = "text.txt"\nmetric = "perplexity"\n'
    )
    return tmp_path / "lab.toml"


def test_the_command_scores_checkpoints_and_twins_and_survives_a_model_that_fails(
    cli, lab, tiny_model, tmp_path
):
    steps = [shutil.copytree(tiny_model(seed=k), tmp_path / "run" / f"checkpoint-{10**k}") for k in range(4)]
    (tmp_path / "bad.py").write_text("def broken(texts):\n    return 1 / 0\n")
    masked, out = shutil.copytree(tiny_model("bert"), tmp_path / "<masked>"), tmp_path / "out"
    ran = cli(
        "compare", *steps, masked, f"{tmp_path / 'bad.py'}:broken", tmp_path / "absent.vec",
        "--benchmark", lab, "--untrained", 2, "--out", out, "--json",
    )  # fmt: skip
    summary = json.loads(ran.out)
    assert summary["failed"]["broken on erp"] == "ZeroDivisionError: division by zero"
    assert "absent.vec" in summary["failed"]
    scores = pd.read_csv(out / "scores.csv")
    assert scores.groupby("benchmark")["role"].apply(lambda own: own.value_counts()["trained"]).to_dict() == {
        "erp": 5, "text": 4, "times": 4,
    }  # fmt: skip
    erp = scores[scores["benchmark"] == "erp"]
    np.testing.assert_allclose(erp["normalised"], erp["score"] / 0.6)
    assert erp["seeds"].dropna().tolist() == [2, 2]
    assert summary["best"] == erp["model"][erp["role"] == "trained"].iloc[0]
    assert len(summary["correlations"]) == 3
    figures = {path.stem for path in (out / "figures").iterdir()}
    assert figures == {"leaderboard", "layers", "untrained", "checkpoints", "across"}
    assert "<masked>" not in (out / "report.html").read_text(encoding="utf-8")
    assert str(tmp_path) not in json.dumps(
        json.loads((out / "manifest.json").read_bytes()) | {"failed": None}
    )

    again = compare([], tmp_path / "again", scores=out / "scores.csv")
    pd.testing.assert_frame_equal(again.correlations, pd.read_csv(out / "correlations.csv"))


def test_perplexity_is_per_word_and_surprisal_is_correlated_as_it_is(lab, tiny_model, tmp_path):
    folder, text = tiny_model(max_position_embeddings=512), " ".join(SENTENCES[:20])
    ids = torch.tensor([[0, *transformers.AutoTokenizer.from_pretrained(folder).encode(text)]])
    with torch.no_grad():
        loss = transformers.AutoModelForCausalLM.from_pretrained(folder)(ids, labels=ids).loss.item()
    row = next(compare(folder, tmp_path / "a", benchmarks=f"{lab}:text").scores.itertuples())
    assert row.perplexity == pytest.approx(np.exp(loss * (ids.shape[1] - 1) / len(text.split())), rel=1e-3)

    from stimdrive.models.words import WordModel

    bits = WordModel(folder).surprisal([sentence.split() for sentence in SENTENCES[:40]]).surprisal
    falling = declare(word_table().assign(response=9 - bits), tmp_path / "n.csv", metric="surprisal", sign=-1)
    assert row_of(
        compare(folder, tmp_path / "b", benchmarks=falling), Path(folder).name
    ).score == pytest.approx(1)


def test_scores_are_cached_until_the_data_the_model_or_the_method_changes(tiny_model, tmp_path, monkeypatch):
    calls, score = [], ResponseScorer.score
    monkeypatch.setattr(ResponseScorer, "score", lambda *given: calls.append(1) or score(*given))

    def computed(model, seed, **settings):
        calls.clear()
        declared = declare(word_table(seed=seed), tmp_path / f"copy{len(list(tmp_path.iterdir()))}.csv")
        return compare(model, tmp_path / "out", benchmarks=declared, overwrite=True, **settings).scores, len(
            calls
        )

    first, again = computed(tiny_model(), 71), computed(tiny_model(), 71)
    assert (first[1], again[1]) == (1, 0)
    pd.testing.assert_frame_equal(first[0], again[0])
    assert computed(tiny_model(), 72)[1] == computed(tiny_model(seed=1), 71)[1] == 1
    assert computed(tiny_model(), 71, context=4)[1] == 1


def test_a_paired_test_tells_a_planted_model_from_noise_but_not_from_its_double(lab, tmp_path):
    def double(texts):
        return last_word(texts) + 0.05 * noise(texts)[:, 0, :8]

    result = compare([last_word, double, noise], tmp_path / "out", benchmarks=f"{lab}:erp")
    q = {frozenset((pair.better, pair.worse)): pair.q for pair in result.pairs.itertuples()}
    assert q[frozenset(("last_word", "noise"))] < 1e-3
    assert q[frozenset(("last_word", "double"))] > 0.05
    assert "not clearly ahead of" in str(result)


@pytest.mark.slow
def test_cluster_jobs_give_the_same_scores_and_one_that_dies_loses_no_other(
    lab, tiny_model, tmp_path, monkeypatch
):
    (tmp_path / "bad.py").write_text("import os\nos._exit(1)\n")
    monkeypatch.setattr("stimdrive.base.cluster.ATTEMPTS", 1)
    models, settings = (
        [f"{tmp_path / 'bad.py'}:dies", tiny_model(seed=5)],
        {"benchmarks": f"{lab}:erp", "device": "cpu"},
    )
    there = compare(models, tmp_path / "a", cluster=Cluster("local", jobs=1), **settings)
    monkeypatch.setenv("STIMDRIVE_CACHE", str(tmp_path / "cache"))
    pd.testing.assert_frame_equal(
        there.scores, compare(models[1], tmp_path / "b", **settings).scores, atol=1e-4
    )
    assert list(there.failures) == ["dies"]


def test_when_every_model_fails_nothing_is_written(lab, tmp_path):
    with pytest.raises(StimdriveError, match=r"No model got a score\.\nlambda: TypeError"):
        compare(lambda: None, tmp_path / "out", benchmarks=f"{lab}:erp")
    assert not (tmp_path / "out").exists()


def test_schrimpf_et_als_correlations_are_recomputed_from_their_table(data, tmp_path):
    table = data / "published_scores" / "schrimpf2021.csv"
    found = compare([], tmp_path / "out", scores=table, protocol="brain-score").correlations.set_index(
        ["first", "second"]
    )
    assert found["r"]["brain", "behaviour"] == pytest.approx(0.65, abs=0.005)
    assert found["r"]["next-word", "brain"] == pytest.approx(0.44, abs=0.02)
    assert found["low"]["task", "brain"] < 0 < found["high"]["task", "brain"]


@pytest.mark.slow
def test_on_real_data_a_small_model_beats_the_baselines_and_noise_scores_nothing(data, tmp_path):
    result = compare(
        ["EleutherAI/pythia-14m", noise],
        tmp_path / "out",
        benchmarks=f"{EXAMPLES}:tuckute,alice,n400,stories-encoding",
        data=data,
    )
    for one in result.benchmarks:
        assert abs(row_of(result, "noise", one.name).score) < 0.06
    assert row_of(result, "pythia-14m", "n400").low > row_of(result, "position", "n400", "baseline").high
    assert 0.15 < row_of(result, "noise", "alice").ceiling < 0.4


def test_a_model_with_one_weight_changed_is_not_taken_from_the_cache(lab, tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model(), tmp_path / "ablated")
    before = compare(folder, tmp_path / "a", benchmarks=f"{lab}:text").scores["score"][0]
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    model.transformer.h[0].mlp.c_fc.weight.data[1, 3] += 9
    model.save_pretrained(folder)
    assert compare(folder, tmp_path / "b", benchmarks=f"{lab}:text").scores["score"][0] != before


def test_flags_say_how_to_read_a_bare_table_and_a_constant_model_fails(cli, tmp_path, rng):
    table = pd.DataFrame({"sentence": [f"Café {one}" for one in SENTENCES[:40]], "response": rng.random(40)})
    table.to_csv(tmp_path / "t.csv", index=False, encoding="cp1252")
    (tmp_path / "beside_flat.py").write_text("LEVEL = 2\n")
    (tmp_path / "m.py").write_text(
        "from beside_flat import LEVEL\nflat = lambda texts: [LEVEL] * len(texts)\n"
    )
    ran = cli(
        "compare",
        f"{tmp_path / 'm.py'}:flat",
        "--benchmark",
        tmp_path / "t.csv",
        "--encoding",
        "cp1252",
        "--out",
        tmp_path / "o",
    )
    assert ran.status == 2
    assert "flat: It gives the same vector for every sample." in ran.err
