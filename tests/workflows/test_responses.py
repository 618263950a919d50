import json
import os
import shutil

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scans import AFFINE, gifti, nifti
from simulated_scans import beside_truth, played_studies, read_events, simulate

import stimdrive
from stimdrive import StimdriveError
from stimdrive.recordings import trial_responses

FIRST = "sub-sim001/ses-1/func/sub-sim001_ses-1_task-sentences_run-01"
BOLD = "_space-MNI152NLin2009cAsym_desc-preproc_bold"


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    studies = played_studies(folder, 3, 60, visits=2, trials_per_run=30, attention=2, jitter=1, max_rate=9)
    return simulate(folder, studies, own=0.3, shared=0.03)


@pytest.fixture(scope="module")
def result(scans):
    return stimdrive.responses(
        scans.bids, scans.bids.with_name("responses.csv"), events=scans.studies, parcels=scans.parcels
    )


@pytest.fixture
def own(scans, tmp_path):
    """A copy of the first participant, with the events among the scans."""
    for root in [scans.bids, *(study / "data" / "bids.simulated" for study in scans.studies)]:
        shutil.copytree(root / "sub-sim001", tmp_path / "bids" / "sub-sim001", dirs_exist_ok=True)
    return tmp_path / "bids"


def first_person(result):
    return pd.read_csv(result.out).query("participant == 'sim001'")


def rewrite(path, change, **settings):
    nifti(path, change(nib.load(path).get_fdata()), **settings)


def test_planted_regions_and_amplitudes_come_back(scans, result):
    for person, planted in scans.regions.items():
        image = nib.load(result.regions / f"sub-{person}_regions.nii.gz")
        np.testing.assert_array_equal(image.get_fdata(), planted)
        np.testing.assert_array_equal(image.affine, AFFINE)
    overlap = nib.load(result.regions / "group_overlap.nii.gz").get_fdata()
    np.testing.assert_allclose(
        np.nan_to_num(overlap), np.mean([one > 0 for one in scans.regions.values()], 0)
    )

    table = beside_truth(result.out, scans)
    assert len(table) == len(scans.truth) == 3 * 60 * 2
    assert np.corrcoef(table["planted"], table["response_raw"])[0, 1] > 0.95
    assert np.polyfit(table["planted"], table["response_raw"], 1) == pytest.approx([1, 0], abs=0.05)
    assert (result.method, result.left_out) == ("ridge", {})
    assert result.localizer_effect == pytest.approx(0.9, abs=0.05)


def test_responses_are_z_scored_within_visit_and_the_network_is_the_mean(result):
    table = pd.read_csv(result.out)
    raw = table.groupby(["participant", "visit", "target"])["response_raw"]
    assert raw.ngroups == 3 * 2 * 3
    np.testing.assert_allclose(
        table["response"], raw.transform(lambda x: (x - x.mean()) / x.std(ddof=0)), atol=1e-4
    )
    wide = table.pivot_table("response_raw", ["participant", "item"], "target")
    np.testing.assert_allclose(wide["network"], (wide["IFG"] + wide["PostTemp"]) / 2, atol=1e-5)
    assert str(result.regions.parent) not in (result.regions / "manifest.json").read_text()


def test_fit_and_analyze_control_take_the_table_as_it_is(cli, result, scans, tiny_model, tmp_path):
    fitted = stimdrive.fit(result.out, tmp_path / "encoder", model=tiny_model(), layer=1, pooling="last")
    heldout = (fitted.out / "heldout.csv").read_text(encoding="utf-8")
    assert all(name in heldout for name in ["network", "IFG", "PostTemp", "=1+1, he said"])
    assert cli("analyze", "control", result.out, "--out", tmp_path / "plain").status == 0
    flags = [
        "--design",
        scans.studies[0],
        "--response",
        "response_raw",
        "--unnormalised",
        "--where",
        "target=network",
    ]
    assert cli("analyze", "control", result.out, "--out", tmp_path / "raw", *flags).status == 0
    measured = pd.read_csv(tmp_path / "raw" / "items.csv").groupby("condition")["measured"].mean()
    planted = pd.read_csv(scans.studies[0] / "stimuli.csv").groupby("condition")["amplitude"].mean()
    np.testing.assert_allclose(measured, planted, atol=0.04)


def test_the_command_needs_no_flags_when_the_events_are_among_the_scans(cli, own, tmp_path, scans):
    ran = cli("responses", own, "--out", tmp_path / "r.csv.gz", "--json")
    summary = json.loads(ran.out)
    assert (summary["targets"], summary["trials"]) == (["language"], 60)
    assert "Without --parcels" in summary["cautions"][0]
    found = nib.load(tmp_path / "r_regions" / "sub-sim001_regions.nii.gz").get_fdata() > 0
    assert found[scans.regions["sim001"] > 0].all()
    assert found.sum() < 45
    assert "already exists" in cli("responses", own, "--out", tmp_path / "r.csv.gz").err


def test_blocks_are_estimated_without_shrinkage(tmp_path):
    studies = played_studies(tmp_path, 1, 45, block_size=5, max_rate=9)
    blocked = simulate(tmp_path, studies, own=0.05, shared=0)
    found = stimdrive.responses(blocked.bids, tmp_path / "r.csv", events=studies, parcels=blocked.parcels)
    table = beside_truth(found.out, blocked)
    assert found.method == "lsa"
    assert np.corrcoef(table["planted"], table["response_raw"])[0, 1] > 0.98


def test_sessions_and_runs_may_be_labelled_otherwise_than_the_study_counts_them(scans, result, own, tmp_path):
    for path in sorted(own.rglob("sub-*_*")):
        name = str(path).replace("run-0", "run-")
        name = name.replace("ses-1", "ses-loc") if "langloc" in name else name.replace("ses-", "ses-0")
        path.unlink() if "events" in name else os.renames(path, name)
    found = stimdrive.responses(
        own, tmp_path / "r.csv", events=scans.studies, parcels=scans.parcels, participant="sub-sim001"
    )
    pd.testing.assert_frame_equal(first_person(found), first_person(result))


def test_a_labs_own_events_may_list_fixations_and_keep_conditions_apart(scans, result, own, tmp_path):
    for path in own.rglob("*task-sentences*_events.tsv"):
        events = read_events(path)
        cue = events["trial_type"] == "attention"
        events["condition"] = events["trial_type"].mask(cue, "n/a")
        events["trial_type"] = np.where(cue, "attention", "sentence")
        rests = events.assign(onset=events["onset"] + events["duration"], trial_type="fixation", sentence="+")
        pd.concat([events, rests.assign(duration=1)]).to_csv(path, sep="\t", index=False)
    found = stimdrive.responses(own, tmp_path / "r.csv", parcels=scans.parcels)
    pd.testing.assert_frame_equal(first_person(found), first_person(result).drop(columns="simulated"))


def test_surfaces_give_the_responses_that_volumes_give(scans, result, own, tmp_path):
    labels = nib.load(scans.parcels).get_fdata()
    for path in own.rglob(f"*{BOLD}.nii.gz"):
        for side, label in zip("LR", (1, 2), strict=True):
            stem = path.name.replace(f"{BOLD}.nii.gz", f"_hemi-{side}_space-fsaverage5_bold")
            gifti(path.with_name(f"{stem}.func.gii"), nib.load(path).get_fdata()[labels == label].T)
            gifti(tmp_path / f"parcels.{side}.gii", np.ones((1, 200)))
            shutil.copy(str(path).replace(".nii.gz", ".json"), path.with_name(f"{stem}.json"))
    found = stimdrive.responses(
        own, tmp_path / "r.csv", parcels=tmp_path / "parcels.{hemi}.gii", space="fsaverage5"
    )
    np.testing.assert_allclose(first_person(found)["response"], first_person(result)["response"], atol=1e-3)
    right = nib.load(found.regions / "sub-sim001_regions_hemi-R.func.gii").agg_data()
    np.testing.assert_array_equal(right, scans.regions["sim001"][labels == 2])


@pytest.mark.parametrize("kind", ["hdf5", "mat", "nii.gz"])
def test_glmsingles_trials_are_averaged_over_the_same_regions(scans, own, tmp_path, rng, kind):
    planted = {}
    for visit, path in enumerate(sorted(own.rglob("*task-sentences*_events.tsv")), 1):
        events = read_events(path)
        # One lab models the cues too.
        events = events if kind == "mat" else events[events["trial_type"] != "attention"]
        values = rng.normal(size=(*scans.regions["sim001"].shape, len(events))).astype(np.float32)
        planted |= dict(zip(events["sentence"], values[scans.regions["sim001"] == 2].mean(0), strict=True))
        if kind == "nii.gz":
            nifti(tmp_path / f"sim001_{visit}.nii.gz", values)
            continue
        with h5py.File(tmp_path / f"sim001_{visit}.{kind}", "w", userblock_size=512) as file:
            file.update(
                {"modelmd": values.T} if kind == "mat" else {"betasmd": values, "pcnum": h5py.Empty("f")}
            )
    settings = {"parcels": scans.parcels, "glmsingle": tmp_path / f"{{participant}}_{{visit}}.{kind}"}
    found = stimdrive.responses(own, tmp_path / "r.csv", **settings)
    table = beside_truth(found.out, scans).query("target == 'PostTemp'")
    assert len(table) == 60
    np.testing.assert_allclose(table["response_raw"], table["sentence"].map(planted), atol=1e-5)
    with pytest.raises(StimdriveError, match="trials, but the events of its 2 runs have 60 sentences"):
        stimdrive.responses(
            own, tmp_path / "s.csv", **settings | {"glmsingle": tmp_path / f"sim001_1.{kind}"}
        )


def test_faulty_voxels_and_a_short_scan_lose_only_what_they_must(scans, own, tmp_path):
    region = np.argwhere(scans.regions["sim001"] == 1)

    def damage(values):
        values[(*region[0], 5)], values[tuple(region[1])], values[scans.regions["sim001"] == 2] = np.nan, 0, 7
        return values[..., :-12]

    rewrite(own / f"{FIRST}{BOLD}.nii.gz", damage)
    confounds = own / f"{FIRST}_desc-confounds_timeseries.tsv"
    confounds.write_text("\n".join(confounds.read_text().splitlines()[:-12]))
    with pytest.raises(StimdriveError, match=r"(?s)length does not fit.*--slack"):
        stimdrive.responses(own, tmp_path / "r.csv", parcels=scans.parcels)
    found = stimdrive.responses(own, tmp_path / "r.csv", parcels=scans.parcels, slack=30)
    lost = found.left_out["trials outside their scan"]
    assert 1 <= lost <= 3
    assert found.left_out == {
        "trials outside their scan": lost,
        "responses of regions without a usable signal": 30 - lost,
        "voxels with NaN": 1,
        "constant or empty voxels": 21,
    }
    table = beside_truth(found.out, scans)
    assert np.corrcoef(table["planted"], table["response_raw"])[0, 1] > 0.93


def test_scans_that_do_not_respond_are_pointed_out(scans, own, tmp_path):
    for path in own.rglob(f"*{BOLD}.nii.gz"):
        rewrite(path, lambda values: 2 * values.mean(-1, keepdims=True) - values)
    nifti(own / "p.nii.gz", scans.regions["sim001"])
    stale = nifti(tmp_path / "r_regions" / "sub-other_regions.nii.gz", np.ones((2, 2, 2)))
    found = stimdrive.responses(own, tmp_path / "r.csv", parcels=own / "p.nii.gz", top=100, overwrite=True)
    assert not stale.exists()
    assert "Do the events belong to these scans?" in str(found)
    assert 'The regions of "sim001" do not prefer sentences' in str(found)


def test_an_interrupted_run_goes_on_with_the_next_participant(scans, result, tmp_path, monkeypatch):
    fitted, fit = [], trial_responses.trial_amplitudes

    def failing(*arguments, **settings):
        fitted.append(None)
        if len(fitted) == 3:
            raise KeyboardInterrupt
        return fit(*arguments, **settings)

    monkeypatch.setattr(trial_responses, "trial_amplitudes", failing)
    with pytest.raises(KeyboardInterrupt):
        stimdrive.responses(scans.bids, tmp_path / "r.csv", events=scans.studies, parcels=scans.parcels)
    assert not (tmp_path / "r.csv").exists()
    stimdrive.responses(scans.bids, tmp_path / "r.csv", events=scans.studies, parcels=scans.parcels)
    assert len(fitted) == 4
    assert (tmp_path / "r.csv").read_bytes() == result.out.read_bytes()


def _wrong_tr(bids, tr):
    rewrite(bids / f"{FIRST}{BOLD}.nii.gz", np.asarray, tr=tr)
    (bids / f"{FIRST}{BOLD}.json").write_text(json.dumps({"RepetitionTime": tr}))


def _repeat_event(bids):
    path = bids / f"{FIRST}_events.tsv"
    path.write_text(path.read_text() + path.read_text().splitlines()[1] + "\n")


def _delete(pattern):
    return lambda bids: [path.unlink() for path in list(bids.rglob(pattern))]


@pytest.mark.parametrize(
    ("damage", "flags", "message"),
    [
        (lambda bids: _wrong_tr(bids, 1.5), [], "the length does not fit"),
        (lambda bids: _wrong_tr(bids, 2.5), [], "the length does not fit"),
        (None, ["--tr", 1.5], "the TR does not fit"),
        (lambda bids: nifti(bids / "p.nii", np.ones((9, 9, 9))), ["--parcels", "p.nii"], "in another space"),
        (lambda bids: rewrite(bids / f"{FIRST}{BOLD}.nii.gz", lambda v: v[1:]), [], "in another space"),
        (lambda bids: rewrite(bids / f"{FIRST}{BOLD}.nii.gz", lambda v: v * np.nan), [], "NaN or constant"),
        (lambda bids: rewrite(bids / f"{FIRST}{BOLD}.nii.gz", lambda v: v - v[..., :1]), [], "--no-percent"),
        (_repeat_event, [], "listed twice"),
        (_delete("*ses-2*events.tsv"), [], "has no events"),
        (_delete("*events.tsv"), [], "--events"),
        (_delete("*langloc*"), [], "sim001 has no localiser"),
        (None, ["--localizer", "langloc", "--contrast", "S", "N"], 'has no "S", only'),
        (None, ["--localizer", "langloc", "--task", "langloc"], "cannot also be a --task"),
        (None, ["--participant", "p9"], 'no scans of "p9"'),
        (None, ["--space", "T1w"], 'no runs in the space "T1w"'),
        (None, ["--confound", "csf"], 'no confound "csf"'),
        (None, ["--high-pass", 0.008], "a period in seconds"),
        (lambda bids: np.save(bids / "TYPED.npy", {}), ["--glmsingle", "TYPED.npy"], "wanthdf5"),
    ],
)
def test_bad_input_gives_one_message_and_writes_nothing(
    cli, own, tmp_path, monkeypatch, damage, flags, message
):
    monkeypatch.chdir(own)
    if damage:
        damage(own)
    ran = cli("responses", ".", "--out", tmp_path / "out" / "r.csv", *flags)
    assert ran.status == 2
    assert message in ran.err
    assert not [path for path in (tmp_path / "out").glob("*") if path.suffix != ".lock"]
