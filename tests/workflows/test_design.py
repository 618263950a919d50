import json
import subprocess
import sys
import time
from collections import Counter
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from brains import OFFLINE, POOL, read_csv, spliced, write_csv, write_lines

from stimdrive import design, review
from stimdrive.base.tables import read_table
from stimdrive.encoders import load_encoder
from stimdrive.encoders.fluency import beyond_frequency
from stimdrive.stimuli.properties import words_of


@pytest.fixture
def offline(tmp_path):
    return write_lines(tmp_path / "rules.toml", [OFFLINE])


def largest_difference(stimuli, values):
    groups = [own for _, own in pd.Series(values).groupby(stimuli["condition"].to_numpy())]
    return max(
        abs(a.mean() - b.mean()) / (((a.var() + b.var()) / 2) ** 0.5 or 1) for a, b in combinations(groups, 2)
    )


def means(stimuli, column="predicted"):
    return stimuli.groupby("condition")[column].mean()


def test_raw_gives_the_float32_extremes_without_duplicates(tiny_encoder, tmp_path, cli):
    corpus = write_lines(
        tmp_path / "a.txt", [*POOL[:1500], *(line.upper() for line in POOL[:40]), *POOL[:60]]
    )
    ran = cli("design", corpus, "--encoder", tiny_encoder(), "--raw", "--out", tmp_path / "s", "--json")
    stimuli, summary = read_csv(tmp_path / "s" / "stimuli.csv"), json.loads(ran.out)
    assert (summary["per_condition"], summary["rejected"], summary["starter_pool"]) == (
        75,
        {"duplicate": 100},
        False,
    )
    assert list(stimuli)[:4] == ["item", "condition", "sentence", "predicted"]
    assert stimuli["sentence"].nunique() == stimuli["item"].nunique() == 225

    exact = pd.Series(load_encoder(tiny_encoder()).predict(POOL[:1500])[:, 0], POOL[:1500]).sort_values()
    assert stimuli["sentence"][:150].tolist() == [*exact.index[::-1][:75], *exact.index[:75]]
    np.testing.assert_allclose(stimuli["predicted"], exact[stimuli["sentence"]], atol=1e-4)
    assert [POOL[line - 1] for line in stimuli["line"]] == stimuli["sentence"].tolist()


def test_the_default_set_is_screened_matched_and_varied(tiny_encoder, tmp_path, offline):
    result = design(out=tmp_path / "s", encoder=tiny_encoder(), rules=offline, per_condition=100)
    stimuli = read_csv(tmp_path / "s" / "stimuli.csv")
    assert "model-written starter pool" in str(result)
    assert not set(stimuli["sentence"]) & set(POOL[-400:])
    for values in (stimuli["sentence"].str.len(), stimuli["sentence"].str.count(r"[^\w ]")):
        assert largest_difference(stimuli, values) < 0.1
    words = [words_of(sentence) for sentence in stimuli["sentence"]]
    assert max(len(set(a) & set(b)) / min(len(set(a)), len(set(b))) for a, b in combinations(words, 2)) < 0.6
    assert (
        max(Counter(zip(stimuli["condition"], (tuple(own[:2]) for own in words), strict=True)).values()) <= 4
    )
    assert result.contrast_kept > 0.85

    rejected = pd.read_parquet(tmp_path / "s" / "rejected.parquet")
    assert rejected["reason"].value_counts().to_dict() == result.summary()["rejected"]
    assert set(rejected.loc[rejected["reason"] == "training sentence", "sentence"]) == set(POOL[-400:])


def test_the_seed_decides_the_set(tiny_encoder, tmp_path, offline):
    sets = [
        design(
            out=tmp_path / str(at), encoder=tiny_encoder(), rules=offline, per_condition=20, seed=seed
        ).stimuli
        for at, seed in enumerate([0, 0, 1])
    ]
    assert sets[0].equals(sets[1])
    assert len(set(sets[0]["sentence"][40:]) & set(sets[2]["sentence"][40:])) < 5


def test_the_guard_rejects_what_is_far_from_the_training_data_or_not_fluent(tiny_encoder, tmp_path):
    rules = write_lines(tmp_path / "r.toml", [OFFLINE, "[guard]", "distance = 0.6", "fluency = 0.6"])
    result = design(out=tmp_path / "s", encoder=tiny_encoder(), rules=rules, per_condition=20)
    support, chosen = (
        load_encoder(tiny_encoder()).support,
        pd.read_parquet(tmp_path / "s" / "shortlist.parquet").query("item != ''"),
    )
    assert chosen["distance"].max() <= support.distance[120]
    excess = beyond_frequency(chosen["surprisal"].to_numpy(), chosen["sentence"].tolist(), "en")
    assert excess.max() <= support.surprisal[120]
    assert {"far from training data", "not fluent"} <= set(result.summary()["rejected"])


def test_a_confounded_column_is_matched_at_a_cost(tiny_encoder, tmp_path, offline, rng):
    rating = load_encoder(tiny_encoder()).predict(POOL)[:, 0] + rng.normal(size=len(POOL))
    corpus = write_csv(
        tmp_path / "a.csv", sentence=POOL, Rating=np.where(np.arange(len(POOL)) == 7, np.nan, rating)
    )
    settings = {"encoder": tiny_encoder(), "rules": offline, "per_condition": 40}
    free = design(corpus, tmp_path / "free", **settings)
    matched = design(corpus, tmp_path / "matched", match=["Rating", "frequency,surprisal"], **settings)
    ratings = [rating[one.stimuli["line"] - 2] for one in (free, matched)]
    assert (
        largest_difference(free.stimuli, ratings[0])
        > 1
        > 0.1
        > largest_difference(matched.stimuli, ratings[1])
    )
    assert (
        max(largest_difference(matched.stimuli, matched.stimuli[name]) for name in ("frequency", "surprisal"))
        < 0.1
    )
    assert 0.3 < matched.contrast_kept < free.contrast_kept


def test_objectives_lower_or_hold_another_target(tiny_encoder, tmp_path, offline):
    settings = {"encoder": tiny_encoder(("a", "b")), "rules": offline, "per_condition": 30, "target": "a"}
    lowered, held = (
        design(out=tmp_path / flag, **settings, **{flag: "b"}).stimuli for flag in ("lower", "hold")
    )
    for stimuli in (lowered, held):
        stimuli["b"] = load_encoder(settings["encoder"]).predict(stimuli["sentence"].tolist())[:, 1]
        assert means(stimuli)["drive"] > means(stimuli)["suppress"] + 1
    assert means(lowered, "b")["drive"] < means(lowered, "b")["suppress"] - 1
    assert largest_difference(held, held["b"]) < 0.1


@pytest.mark.parametrize("disagree", [False, True])
def test_two_encoders_agree_or_disagree_as_asked(tiny_encoder, tmp_path, offline, disagree):
    encoders = [tiny_encoder(), tiny_encoder(family="bert", seed=1)]
    stimuli = design(
        out=tmp_path / "s", encoder=encoders, disagree=disagree, rules=offline, per_condition=20
    ).stimuli
    second = load_encoder(encoders[1]).predict(stimuli["sentence"].tolist())[:, 0]
    np.testing.assert_allclose(stimuli["predicted_2"], second, atol=1e-4)
    assert means(stimuli)["drive"] > means(stimuli)["suppress"] + 1
    assert (second[:20].mean() - second[20:40].mean()) * (-1 if disagree else 1) > 1


def test_users_text_stays_text(tiny_encoder, tmp_path):
    lines = ["=1+1", "<script>alert(1)</script>", "None", "$x^2$ {{ y }}", '"So," 北京', "@home"]
    design(
        write_lines(tmp_path / "a.txt", lines),
        tmp_path / "s",
        encoder=tiny_encoder(),
        raw=True,
        per_condition=2,
        prose=False,
    )
    assert sorted(read_table(tmp_path / "s" / "stimuli.csv").text("sentence")) == sorted(lines)
    assert ",=1+1" not in (tmp_path / "s" / "stimuli.csv").read_text(encoding="utf-8")
    assert "<script>" not in (tmp_path / "s" / "report.html").read_text(encoding="utf-8")


SAME_OPENING = [f"We saw {line[0].lower()}{' '.join(line.split()[:4])[1:]}." for line in POOL[:300]]


@pytest.mark.parametrize(
    ("columns", "flags", "message"),
    [
        ({"sentence": POOL[:50]}, ["--per-condition", 20], "need 60 candidates"),
        ({"sentence": POOL[:50]}, ["--words", "9-12"], "50 length"),
        ({"sentence": SAME_OPENING}, ["--per-condition", 10], "may share an opening"),
        (
            {"sentence": POOL[:12], "size": 10.0 ** np.arange(12)},
            ["--match", "size", "--no-match", "all", "--per-condition", 2],
            'matched on "size"',
        ),
        ({"sentence": POOL[:50]}, ["--match", "valence"], 'no column "valence"'),
        ({"sentence": POOL[:50], "Frequency": 1.5}, ["--match", "frequency"], "Rename the column"),
        ({"sentence": POOL[:50]}, ["--words", "9-3"], "--words takes"),
        ({"sentence": POOL[:50]}, ["--disagree"], "two encoders"),
        ({"sentence": POOL[:50]}, ["--per-condition", 10**6], "takes 1 to 2,000"),
    ],
)
def test_an_impossible_request_names_its_cause(tiny_encoder, tmp_path, cli, offline, columns, flags, message):
    corpus = write_csv(tmp_path / "a.csv", **columns)
    ran = cli(
        "design", corpus, "--encoder", tiny_encoder(), "--rules", offline, *flags, "--out", tmp_path / "s"
    )
    assert (ran.status, message in ran.err) == (2, True), ran.err
    assert not (tmp_path / "s").exists()
    assert not (tmp_path / ".s.partial").exists()


@pytest.mark.slow
def test_a_search_killed_at_random_moments_resumes_to_the_same_set(tiny_encoder, tmp_path, offline, rng):
    corpus, flags = (
        write_lines(tmp_path / "a.txt", spliced(80_000)),
        ["--per-condition", "15", "--rules", offline],
    )
    command = [
        sys.executable,
        "-m",
        "stimdrive",
        "design",
        corpus,
        "--encoder",
        tiny_encoder(),
        *flags,
        "--json",
        "--out",
    ]
    whole = json.loads(subprocess.run([*command, tmp_path / "whole"], capture_output=True, check=True).stdout)
    assert whole["rounds"] > 0
    assert whole["scored"] < whole["candidates"] / 2

    def saved():
        return set(tmp_path.glob(".s.partial/*/[!.]*.safetensors"))

    for _ in range(4):
        before, steps = saved(), rng.integers(1, 3)
        with subprocess.Popen([*command, tmp_path / "s"], stderr=subprocess.DEVNULL) as process:
            while len(saved()) < len(before) + steps and process.poll() is None:
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.05))
            process.kill()
        assert (saved() > before, (tmp_path / "s").exists()) == (True, False)
    subprocess.run([*command, tmp_path / "s"], capture_output=True, check=True)
    assert (tmp_path / "s" / "stimuli.csv").read_bytes() == (tmp_path / "whole" / "stimuli.csv").read_bytes()


@pytest.mark.slow
def test_the_default_guard_rejects_common_words_in_a_wrong_order(tmp_path):
    good = ["We went back to the house.", "His claim for asylum was rejected.", "The tide had begun to ebb."]
    bad = ["They that is want I want.", "We house to back went it.", "He was the time of said."]
    rules = write_lines(tmp_path / "r.toml", [OFFLINE, "opening_share = 1.0"])
    result = design(write_lines(tmp_path / "a.txt", bad + good), tmp_path / "s", rules=rules, no_match="all")
    assert set(result.stimuli["sentence"]) == set(good)
    assert set(result.summary()["rejected"]) == {"not fluent"}


@pytest.mark.slow
def test_paraphrases_do_not_share_a_set(tiny_encoder, tmp_path):
    same = ["The children played in the garden.", "Kids were playing in the yard."]
    rules = write_lines(
        tmp_path / "r.toml", ["[guard]\nenabled = false\n[variety]\nmeaning = 0.55\nopening_share = 1.0"]
    )
    corpus = write_lines(tmp_path / "a.txt", [*same, "Taxes rose again after the war."])
    settings = {"encoder": tiny_encoder(), "no_match": "all"}
    with pytest.raises(Exception, match="1 too like another"):
        design(corpus, tmp_path / "s", rules=rules, **settings)
    assert (
        len(
            design(
                corpus,
                tmp_path / "s",
                rules=write_lines(rules, ["[guard]\nenabled = false", OFFLINE]),
                **settings,
            ).stimuli
        )
        == 3
    )


@pytest.mark.slow
def test_edits_are_minimal_pairs_that_move_the_prediction(tmp_path):
    result = design(
        write_lines(tmp_path / "a.txt", POOL[:200]), tmp_path / "s", edit=True, edits=2, per_condition=5
    )
    pairs = result.stimuli.pivot(index="pair", columns="condition")
    assert (pairs["predicted"][["suppress", "baseline", "drive"]].diff(axis=1).iloc[:, 1:] > 0).all(axis=None)
    for _, sentences in pairs["sentence"].iterrows():
        for condition in ("drive", "suppress"):
            words = zip(sentences["baseline"].split(), sentences[condition].split(), strict=True)
            assert 1 <= sum(a != b for a, b in words) <= 2
    assert sorted(set(review(tmp_path / "s", items="drive-2").stimuli["pair"])) == [1, 3, 4, 5]
