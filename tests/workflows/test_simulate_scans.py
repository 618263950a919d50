import json
import shutil

import pytest
from brains import OFFLINE, POOL, read_csv, write_lines
from simulated_scans import played_studies

import stimdrive
from stimdrive.encoders import load_encoder


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    return played_studies(tmp_path_factory.mktemp("studies"), 2, 36, trials_per_run=36, attention=2)


@pytest.fixture(scope="module")
def measured(studies):
    scans = studies[0].with_name("scans")
    stimdrive.simulate_scans(studies, scans, peaks={"baseline": 1.5}, noise=0.02)
    return stimdrive.responses(
        scans, scans.with_name("measured.csv"), events=studies, parcels=scans / "parcels.nii.gz"
    )


def test_responses_recovers_what_was_planted(measured):
    planted = read_csv(measured.out.with_name("scans") / "planted.csv")
    found = read_csv(measured.out).query("target == 'network'").merge(planted, validate="1:1")
    assert len(found) == 72
    assert found["response_raw"].to_numpy() == pytest.approx(found["planted"].to_numpy(), abs=0.06)
    means = planted.groupby("condition")["planted"].mean().to_dict()
    assert means == pytest.approx({"baseline": 1.5, "drive": 0.75, "suppress": 0.45}, abs=0.14)


def test_scans_are_known_as_simulated_wherever_their_events_lie(measured, studies, tmp_path):
    scans = measured.out.with_name("scans")
    for root in [scans, *(study / "data" / "bids.simulated" for study in studies)]:
        shutil.copytree(root / "sub-sim001", tmp_path / "bids" / "sub-sim001", dirs_exist_ok=True)
    assert stimdrive.responses(
        tmp_path / "bids", tmp_path / "r.csv", parcels=scans / "parcels.nii.gz"
    ).simulated
    assert read_csv(tmp_path / "r.csv")["simulated"].all()


@pytest.mark.parametrize("marked", [True, False])
def test_the_mark_reaches_every_later_result(measured, marked, tiny_model, tmp_path):
    table, rules = tmp_path / "r.csv", write_lines(tmp_path / "rules.toml", [OFFLINE])
    read_csv(measured.out).assign(simulated=marked).to_csv(table, index=False)
    tested = stimdrive.analyze_control(table, tmp_path / "control", where="target=network")
    fitted = stimdrive.fit(
        table, tmp_path / "encoder", where="target=network", model=tiny_model(), layer=1, pooling="last"
    )
    corpus = write_lines(tmp_path / "corpus.txt", POOL[100:400])
    chosen = stimdrive.design(
        corpus, tmp_path / "set", encoder=fitted.out, rules=rules, no_match="all", per_condition=5
    )
    assert load_encoder(fitted.out).validation.simulated == marked
    assert ("simulated" in read_csv(tested.out / "contrasts.csv")) == marked
    for result in (tested, fitted, chosen):
        assert ("simulated" in str(result)) == marked
        for file in (result.out / "report.html", *result.out.glob("figures/*.svg")):
            assert ("Simulated data" in file.read_text(encoding="utf-8")) == marked, file


def test_the_seed_decides_the_scans_and_real_ones_are_never_replaced(studies, tmp_path, cli):
    def first_scan(*flags):
        ran = cli("simulate-scans", studies[0], "--out", tmp_path / "s", "--overwrite", "--json", *flags)
        assert json.loads(ran.out)["participants"] == ["sim001", "sim002"]
        return min(tmp_path.glob("s/**/*_bold.nii.gz")).read_bytes()

    assert first_scan() == first_scan() != first_scan("--seed", 1)
    real = write_lines(tmp_path / "s" / "sub-sim001" / "sub-sim001_T1w.nii.gz", ["real"])
    ran = cli("simulate-scans", studies[0], "--out", tmp_path / "s", "--overwrite")
    assert (ran.status, "other files than simulated scans" in ran.err, real.exists()) == (2, True, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("localizer", "A localiser alone"),
        ("fmri --peak driv=1", '"driv" is not a condition'),
        ("fmri --peak drive", "CONDITION=PERCENT"),
        ("fmri --peak drive=nan", "from -20 to 20"),
        ("fmri --noise -1", "from 0 to 20"),
    ],
)
def test_a_mistake_is_named(studies, arguments, message, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(studies[0].parent)
    ran = cli("simulate-scans", *arguments.split(), "--out", tmp_path / "s")
    assert (ran.status, message in ran.err) == (2, True), ran.err


def test_a_study_that_nobody_played_is_refused(tmp_path):
    stimdrive.make_fmri(write_lines(tmp_path / "a.txt", POOL[:20]), tmp_path / "fmri", participants=1)
    with pytest.raises(stimdrive.StimdriveError, match="--simulate"):
        stimdrive.simulate_scans(tmp_path / "fmri", tmp_path / "scans")
