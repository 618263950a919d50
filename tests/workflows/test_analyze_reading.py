import json

import numpy as np
import pandas as pd
import pytest
from simulated_reading import study

from stimdrive import analyze_reading, make_reading, run
from stimdrive.experiments import simulation
from stimdrive.experiments.responses import ResponseOptions

MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def table(rng, tmp_path):
    """Of 12 readers, p0 fails the questions, p1 holds the key down, and p2 has faulty times and a wrong answer."""
    rows = study(rng, 12, 12, words=4, conditions=("easy", MARKUP), effects=[0, 0.3]).rename(
        columns={"value": "rt"}
    )
    rows["correct"] = ((rows["participant"] != "p0") | (rows["item"].astype(int) < 8)).astype(int)
    rows.loc[rows["participant"] == "p1", "rt"] /= 10
    own = rows.index[rows["participant"] == "p2"]
    rows.loc[own[:6], "rt"] = [99, 100, 3000, 3001, 5000, np.nan]
    rows.loc[own[-4:], "correct"] = 0
    rows.to_csv(tmp_path / "times.csv", index=False)
    return tmp_path / "times.csv"


def test_every_response_is_kept_or_counted_under_one_rule(cli, table, tmp_path):
    ran = cli(
        "analyze", "reading", table, "--out", tmp_path / "out", "--no-surprisal", "--drop-wrong", "--json"
    )
    summary = json.loads(ran.out)
    assert {problem["kind"]: problem["rows"] for problem in summary["problems"]} == {
        "accuracy below 75%": 48,
        "over 25% of times out of range": 48,
        "wrong answer": 4,
        "missing": 1,
        "too short": 1,
        "too long": 2,
    }
    assert summary["responses"] == len(pd.read_csv(tmp_path / "out/responses.csv")) == 12 * 48 - 104
    people = pd.read_csv(tmp_path / "out/participants.csv").dropna(subset="excluded")
    assert people["participant"].tolist() == ["p0", "p1"]
    assert summary["contrasts"][0]["p_corrected"] < 0.05
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert MARKUP not in page
    assert "&lt;script&gt;" in page
    assert "p0 (67%)" in page


def test_from_make_through_simulation_the_planted_slopes_come_back(sentences, tiny_model, tmp_path):
    (tmp_path / "items.txt").write_text("\n".join(sentences[:80]), encoding="utf-8")
    make_reading(tmp_path / "items.txt", tmp_path / "study", participants=12)
    run(tmp_path / "study", simulate=True, model=tiny_model(), device="cpu")
    result = analyze_reading(tmp_path / "study", tmp_path / "out", model=tiny_model(), device="cpu")
    planted = [simulation.MS_PER_BIT, simulation.MS_PER_PREVIOUS_BIT, 0]
    assert [slope.value for slope in result.surprisal.slopes] == pytest.approx(planted, abs=0.6)
    assert result.surprisal.gain.low > 0
    assert result.surprisal.r.value == pytest.approx(result.surprisal.ceiling, abs=0.05)
    assert "12 simulated participants" in str(result)
    assert "Simulated data. What affects" in (tmp_path / "out/report.html").read_text(encoding="utf-8")

    analyze_reading(tmp_path / "study", tmp_path / "out", model=None, overwrite=True)
    assert not (tmp_path / "out/figures/surprisal.svg").exists()
    assert pd.read_csv(tmp_path / "out/surprisal.csv").empty


def test_another_measure_has_no_bounds_and_no_logarithm(rng, tmp_path):
    rows = study(rng, 10, 12, words=3, effects=[0, -0.3])
    rows["N400"] = 10 * np.log(rows.pop("value") / 350)
    rows.to_csv(tmp_path / "erp.csv")
    result = analyze_reading(
        tmp_path / "erp.csv", tmp_path / "out", measure="N400", model=None, baseline="easy"
    )
    assert result.responses.problems == []
    effect = result.experiments[0].regions[0].contrasts[0].effect
    easy, hard = rows.query("region == 'verb'").groupby("condition")["N400"].mean()
    assert effect.value == pytest.approx(hard - easy)
    assert effect.high < 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--min-accuracy", "80"], "share from 0 to 1"),
        (["--min-time", "0.1", "--max-time", "3"], "Nearly every value is outside"),
        (["--min-time", "4000"], "must be below --max-time"),
        (["--baseline", "medium"], '"medium" is not a condition'),
        (["--column", "speed=rt"], 'no role "speed"'),
        (["--measure", "gaze"], 'no column "gaze"'),
        (["--simulated"], "no participant is simulated"),
        (["--spillover", "9"], "from 0 to 5"),
        (["--condition-pattern", "("], "not a regular expression"),
    ],
)
def test_a_mistake_gives_one_message_and_writes_nothing(cli, table, tmp_path, flags, message):
    ran = cli("analyze", "reading", table, "--out", tmp_path / "out", "--no-surprisal", *flags)
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err
    assert not (tmp_path / "out").exists()


def test_results_never_go_into_the_folder_of_the_responses(cli, table):
    assert "is also an input" in cli("analyze", "reading", table, "--out", table.parent, "--overwrite").err


@pytest.mark.slow
def test_surprisal_slows_the_readers_of_a_natural_story(data, tmp_path):
    options = ResponseOptions({"rt": "meanItemRT"}, where="item=1")
    found = analyze_reading(
        data / "naturalstories/processed_wordinfo.tsv.gz", tmp_path / "out", options=options
    )
    assert found.surprisal.gain.value > 0
    assert found.surprisal.total.low > 0
