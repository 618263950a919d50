import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
import soundfile
import torch
import transformers
from scans import tsv
from studies import (
    STORIES,
    column,
    noisy,
    rows_of,
    signals,
    silence,
    story,
    usual_bands,
    write_study,
    write_toml,
)
from time_courses import autocorrelated
from told import scans

from stimdrive import StimdriveError, fit_study
from stimdrive.analysis import study_jobs, study_responses
from stimdrive.analysis.hierarchy import hierarchy
from stimdrive.base.cluster import Cluster
from stimdrive.encoders import load_encoder
from stimdrive.encoders.features.bands import features
from stimdrive.encoders.story_fitting import Folds, Problem, usual_delays
from stimdrive.encoders.study import read_study_file
from stimdrive.encoders.study_files import open_study
from stimdrive.stats.paired_errors import Errors
from stimdrive.workflows import fit_study as workflow

RATE, STATIC, CONTEXTUAL, NOISE = (slice(at, at + 10) for at in range(0, 40, 10))
RATE_ONLY = {"bands": {"word_rate": {}}}
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def planted(tiny_model, tmp_path_factory):
    """Two people, with ten targets for each band and ten of noise."""
    folder, bands, rng = tmp_path_factory.mktemp("study"), usual_bands(tiny_model()), np.random.default_rng(0)
    stimuli = list(map(story, STORIES))
    parts = [signals(stimuli, band, table, 10) for band, table in bands.items()]
    clean = list(map(np.hstack, zip(*parts, silence(10), strict=True)))
    path = write_study(
        folder,
        {"007": noisy(clean, rng, 0.5), "<b>": noisy(clean, rng, 0.5)},
        test="e",
        bands=bands,
        partition=["word_rate", "static"],
        recordings={"aligned": True},
    )
    return fit_study(path, folder / "out", device="cpu")


@pytest.fixture
def simple(tmp_path, rng):
    """Call with settings: a study of word rate in three stories, with four targets."""
    clean = signals(list(map(story, STORIES[:3])), "word_rate", {}, 4)

    def write(responses=None, **settings):
        responses = responses or {"p1": noisy(clean, rng), "p2": noisy(clean, rng)}
        return write_study(tmp_path, responses, **{"test": "c"} | RATE_ONLY | settings)

    write.clean = clean
    return write


def test_each_target_is_traced_to_its_planted_band(planted):
    for one in planted.scores.people:
        significant, highest = one.models["all"].significant, one.hierarchy.highest
        assert significant[:30].all()
        assert significant[NOISE].sum() <= 1
        for level, (band, targets) in enumerate(
            {"word_rate": RATE, "static": STATIC, "contextual": CONTEXTUAL}.items(), 1
        ):
            assert (highest[targets] == level).mean() >= 0.8
            assert max(one.shares, key=lambda name: one.shares[name][targets].mean()) == band
        assert sum(one.shares.values()) == pytest.approx(one.models["all"].r2, abs=1e-4)
        assert one.partition["word_rate"][STATIC].mean() < 0.03 < 0.4 < one.partition["static"][STATIC].mean()


def test_the_hierarchy_runs_from_visual_to_contextual(tiny_model, tmp_path, rng):
    torch.manual_seed(0)
    eye = transformers.ViTConfig(
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        image_size=32,
        patch_size=8,
        initializer_range=0.3,
    )
    for part in (
        transformers.ViTModel(eye),
        transformers.ViTImageProcessorPil(size={"height": 32, "width": 32}),
    ):
        part.save_pretrained(tmp_path / "eye")
    # The order of the levels is not that of the file.
    bands = usual_bands(tiny_model()) | {"word_images": {"model": str(tmp_path / "eye")}}
    stimuli, rising = list(map(story, STORIES)), ["word_rate", "word_images", "static", "contextual"]
    rate, seen, *higher = (signals(stimuli, band, bands[band], 10) for band in rising)
    # Most of what a picture of a word adds up to is that there was a word.
    seen = [own - pace * (own * pace).mean(0) for own, pace in zip(seen, rate, strict=True)]
    clean = list(map(np.hstack, zip(rate, [own / own.std(0) for own in seen], *higher, strict=True)))
    path = write_study(tmp_path, {"p": noisy(clean, rng, 0.3)}, test="e", bands=bands, delays=[2, 3])
    result = fit_study(path, tmp_path / "out", device="cpu")
    assert result.scores.people[0].hierarchy.levels == ("baseline", "visual", "non-contextual", "contextual")
    levels = np.load(result.out / "participants" / "p" / "maps" / "level.npy").reshape(4, 10)
    assert (levels == np.arange(1, 5)[:, None]).mean(1).min() >= 0.8


def test_a_level_that_adds_nothing_is_not_found_beside_one_that_adds_much(rng):
    signal, noise, *useless = rng.normal(size=(4, 300, 2000))
    measured, blocks = signal + noise, np.arange(300) // 10
    ladder = {str(at): Errors.of(signal + 0.01 * own, measured, blocks) for at, own in enumerate(useless)}
    variance = Errors.of(measured, measured, blocks).product
    found = hierarchy(ladder, variance, np.ones(2000, bool), level=0.05, cross_fitted=False)
    assert (found.highest == 1).sum() >= 1999


def test_the_ceiling_over_participants_is_the_planted_one(planted):
    ceiling = planted.scores.people[0].participant.ceiling
    assert ceiling[:30].mean() == pytest.approx((1 / 1.25) ** 0.5, abs=0.02)
    assert ceiling[NOISE].mean() < 0.25
    assert planted.scores.at_significant[1] == pytest.approx((1 / 1.25) ** 0.5, abs=0.04)
    assert "at the significant targets" in str(planted)


@pytest.mark.parametrize(("jitter", "expected"), [(0.03, (1 / 2) ** 0.5), (1, None)])
def test_a_ceiling_over_participants_needs_the_same_moments_not_the_same_rows(
    jitter, expected, simple, tmp_path, rng
):
    late = [np.vstack([np.zeros((3, 4)), own[:-2]]) for own in simple.clean]
    for name, onset in {"p": 0, "q": 6 + jitter}.items():
        tsv(tmp_path / f"{name}.tsv", onset=[onset])
    recordings = {"aligned": True, "events": "{participant}.tsv", "files": "{participant}.npz", "tr": 2}
    tables = read_study_file(simple({"p": noisy(simple.clean, rng), "q": noisy(late, rng)})).settings
    path = write_toml(tmp_path / "s.toml", tables.model_dump(exclude_unset=True) | {"recordings": recordings})
    ceiling = fit_study(path, tmp_path / "out").summary()["participants"]["q"]["ceiling"]
    assert ceiling == pytest.approx(expected, abs=0.06)


def test_events_that_give_the_onset_are_not_moved_by_it_again(tmp_path, rng):
    onsets = np.sort(rng.choice(np.arange(12, 580, 2), 80, replace=False))
    tsv(tmp_path / "run.tsv", onset=[10, *onsets], duration=[0] * 81, trial_type=["story"] + ["flash"] * 80)
    flashes = np.isin(np.arange(300), onsets // 2 + 1)
    np.save(tmp_path / "run.npy", flashes[:, None] + 0.1 * rng.normal(size=(300, 2)))

    def fitted(**clock):
        recordings = {"files": "run.npy", "tr": 2} | clock
        tables = {"delays": [1], "recordings": recordings, "stimuli": {"events": "run.tsv"}}
        return fit_study(write_toml(tmp_path / "s.toml", tables), tmp_path / "out")

    with pytest.raises(StimdriveError, match=r"began 10 s into the scan(.|\n)*onset = 0"):
        fitted(events="run.tsv")
    assert fitted(onset=0).heldout_r > 0.9


def test_one_participant_is_too_few_for_a_test_of_regions(simple, tmp_path, rng):
    np.save(tmp_path / "atlas.npy", [1, 1, 2, 2])
    path = simple({"p": noisy(simple.clean, rng)}, recordings={"atlas": "atlas.npy"})
    assert "Too few participants" in str(fit_study(path, tmp_path / "out"))


def test_the_stored_encoder_gives_the_reported_scores(planted):
    folder = planted.out / "participants" / "007"
    encoder, stimulus = load_encoder(folder), story("e")
    assert (encoder.stories, encoder.step) == (STORIES[:4], 2)
    measured = np.load(planted.out.parent / "007.npz")["e"]
    predicted = np.zeros(measured.shape)
    for band in encoder.bands:
        z = band.standardise(features([band.recipe], [stimulus], [scans(stimulus)], "cpu")[0][0])
        for delay, weights in zip(band.delays, band.weights, strict=True):
            predicted[delay:] += z[:-delay] @ weights
    r = [np.corrcoef(x, y)[0, 1] for x, y in zip(predicted.T, measured.T, strict=True)]
    assert r == pytest.approx(column(folder / "targets.csv", "r"), abs=2e-3)
    with pytest.raises(StimdriveError, match="an encoder for each of"):
        load_encoder(planted.out)


def test_a_story_encoder_of_format_version_2_opens():
    encoder = load_encoder(Path(__file__).parents[1] / "fixtures" / "story-encoder-v2.safetensors")
    (band,) = encoder.bands
    assert (str(band.recipe), band.weights.shape, encoder.stories) == ("word rate", (4, 1, 4), ("a", "b"))


def test_tables_and_report_keep_names_as_text_and_say_that_two_people_are_too_few(planted):
    assert {row["participant"] for row in rows_of(planted.out / "scores.csv")} == {"007", "<b>"}
    page = (planted.out / "report.html").read_text(encoding="utf-8")
    assert "<td>&lt;b&gt;</td>" in page
    assert "Too few participants" in page
    assert "Too few participants" in str(planted)
    each = [one.models["all"].r for one in planted.scores.people]
    assert column(planted.out / "group" / "targets.csv", "r") == pytest.approx(np.mean(each, 0), abs=1e-5)


@pytest.mark.parametrize("held_out", [{"test": "e"}, {}], ids=["test story", "nested"])
def test_false_positives_stay_at_their_level_on_autocorrelated_noise(held_out, tmp_path, rng):
    for name, own in zip(STORIES, silence(1), strict=True):
        np.save(tmp_path / f"{name}.npy", autocorrelated(rng, (len(own), 20), 0.7))
    bands = {"array": {"file": "{story}.npy", "delays": [1]}}
    path = write_study(tmp_path, {"p": noisy(silence(1500), rng)}, bands=bands, permutations=300, **held_out)
    result = fit_study(path, tmp_path / "out", device="cpu")
    scores = result.scores.people[0].models["all"]
    assert 0.015 < (scores.p < 0.05).mean() < 0.065
    assert scores.significant.sum() <= 1
    assert scores.mean_r.low < 0 < scores.mean_r.high


def test_test_responses_do_not_reach_the_weights(simple, tmp_path, rng):
    arrays, weights = noisy(simple.clean, rng), []
    for last in (arrays[2], -arrays[2]):
        out = fit_study(simple({"p": [*arrays[:2], last]}), tmp_path / "out", overwrite=True).out
        weights.append(load_encoder(out).bands[0].weights)
    assert np.array_equal(*weights)


def test_repeats_give_the_ceiling(simple, tmp_path, rng):
    simple()
    for name, clean, count in zip(STORIES, simple.clean, (1, 1, 4), strict=False):
        for repeat in range(count):
            np.save(tmp_path / f"p_{name}_{repeat}.npy", noisy([clean], rng)[0])
    path = simple(recordings={"files": "{participant}_{story}_{repeat}.npy"})
    summary = fit_study(path, tmp_path / "out").summary()["participants"]["p"]
    assert summary["ceiling"] == pytest.approx((1 / 1.25) ** 0.5, abs=0.03)
    assert summary["heldout_r"] == pytest.approx(summary["ceiling"], abs=0.04)


def test_the_command_and_dictionaries_agree_and_layers_get_a_curve(
    simple, tiny_model, cli, tmp_path, monkeypatch
):
    layers = {"lm": {"kind": "contextual", "model": tiny_model(), "layers": "0-1", "separate": True}}
    path = simple(bands=layers)
    ran = cli("fit", path, "--out", tmp_path / "out", "--device", "cpu", "--json")
    assert ran.status == 0, ran.err
    assert list(json.loads(ran.out)["bands"]) == ["lm_0", "lm_1"]
    assert (tmp_path / "out" / "figures" / "layers.svg").exists()
    monkeypatch.chdir(tmp_path)
    tables = read_study_file(path).settings.model_dump(exclude_unset=True)
    assert fit_study(tables, "again", device="cpu").heldout_r == json.loads(ran.out)["heldout_r"]

    (tmp_path / "out" / "notes.txt").write_text("mine")
    assert cli("fit", simple(), "--out", tmp_path / "out").status == 2
    assert cli("fit", simple(), "--out", tmp_path / "out", "--overwrite").status == 0
    assert not (tmp_path / "out" / "figures" / "layers.svg").exists()
    assert (tmp_path / "out" / "notes.txt").exists()


@pytest.fixture
def fits(monkeypatch):
    """The ridge fits so far. The one numbered `fits.fatal` is interrupted."""
    record, fit = SimpleNamespace(done=[], fatal=None), Problem.fit

    def watched(self, names, *arguments):
        if len(record.done) == record.fatal:
            raise KeyboardInterrupt
        record.done.append(names)
        return fit(self, names, *arguments)

    monkeypatch.setattr(study_jobs.Problem, "fit", watched)
    return record


def test_an_interrupted_fit_resumes_to_the_same_files(simple, fits, tmp_path):
    path = simple(bands={"word_rate": {}, "position": {}})
    whole = fit_study(path, tmp_path / "whole").out
    every, fits.done, fits.fatal = fits.done, [], 2
    with pytest.raises(KeyboardInterrupt):
        fit_study(path, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    fits.fatal = None
    out = fit_study(path, tmp_path / "out").out
    assert fits.done == every
    for name in ("scores.csv", "participants/p2/targets.csv", "participants/p2/encoder.safetensors"):
        assert (out / name).read_bytes() == (whole / name).read_bytes()
    assert not list(tmp_path.glob(".*.partial"))


def test_work_on_responses_that_have_since_changed_is_not_resumed(simple, fits, tmp_path):
    fits.fatal = 1
    with pytest.raises(KeyboardInterrupt):
        fit_study(simple(), tmp_path / "out")
    fits.done, fits.fatal = [], None
    fit_study(simple(), tmp_path / "out")
    assert len(fits.done) == 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning")  # submitit never waits for its local processes.
def test_participants_as_jobs_equal_a_local_run(simple, tmp_path, monkeypatch):
    monkeypatch.setattr(study_responses, "MOST_STACKED", 4)
    path = simple(bands={"word_rate": {}, "position": {}})
    local = fit_study(path, tmp_path / "local", device="cpu").out
    jobs = fit_study(path, tmp_path / "jobs", device="cpu", cluster=Cluster("local")).out
    for name in ("r", "p"):
        found = [column(out / "participants" / "p2" / "targets.csv", name) for out in (local, jobs)]
        assert found[0] == pytest.approx(found[1], abs=1e-4)


def test_faulty_targets_are_named_before_any_fit_and_left_out(simple, fits, cli, tmp_path, rng):
    arrays = noisy(simple.clean, rng)
    arrays[0][5, 1], arrays[2][:, 3] = np.nan, 7
    path, fits.fatal = simple({"p": arrays}), 0
    assert "p: left out 1 " in cli("fit", path, "--out", tmp_path / "out").err
    fits.fatal = None
    result = fit_study(path, tmp_path / "out")
    assert sorted(result.left_out.values()) == [1, 1]
    assert len(load_encoder(result.out).targets) == 2
    first, second = result.scores.people[0].maps["r"]
    found = np.load(result.out / "participants" / "p" / "maps" / "r.npy")
    np.testing.assert_allclose(found, [first, np.nan, second, np.nan], rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"recordings": {"tr": 1}}, "the length does not fit"),
        ({"train": ["a", "c"]}, '"c" cannot be in both `train` and `test`'),
        ({"test": ["a", "b", "c"]}, "none is left to train on"),
        ({"test": "z"}, 'no stimulus for "z"'),
        ({"folds": 3}, "cannot go with `test`"),
        ({"tests": "c"}, "Did you mean `test`?"),
        ({"recordings": {"test": "c"}}, "in [recordings], `test` is out of place"),
        ({"recordings": {"tr": "two"}}, "in [recordings], `tr` should be"),
        ({"recordings": {"bids": "."}}, "in [recordings], give either"),
        ({"delays": [1.5]}, "`delays` should be a valid integer"),
        ({"delays": [2000]}, "count samples of the recording"),
        ({"block": 100}, "too short for a test"),
        ({"bands": {"gpt": {}}}, "in [bands.gpt], `kind` must be one of"),
        ({"bands": {"contextual": {"layer": 2}}}, "Did you mean `layers`?"),
        ({"bands": {"../x": {"kind": "position"}}}, "a band cannot be called"),
        ({"bands": {"mel": {}}}, "[bands.mel]: A band needs the audio"),
        ({"partition": ["word_rate", "other"]}, '`partition` names "other"'),
        ({"stimuli": {"transcript": "a.csv"}, "train": "a"}, "needs {story}"),
        ({"stimuli": {"transcript": "{story}.TextGrid"}}, "No file fits"),
    ],
)
def test_bad_input_is_named_before_any_fit(settings, message, simple, fits, cli, tmp_path):
    ran = cli("fit", simple(**settings), "--out", tmp_path / "out")
    assert (ran.status, message in ran.err, fits.done) == (2, True, []), ran.err
    assert not list(tmp_path.glob("*out")) + list(tmp_path.glob(".*.partial"))


def test_a_test_story_under_another_name_is_refused(simple, tmp_path):
    path = simple()
    shutil.copy(tmp_path / "a.csv", tmp_path / "c.csv")
    with pytest.raises(StimdriveError, match=r'"a" and "c" share .* both training and test'):
        fit_study(path, tmp_path / "out")


def test_a_sound_under_another_name_is_refused(simple, tmp_path, rng):
    for name, seed in {"a": 0, "b": 1, "c": 0}.items():
        soundfile.write(tmp_path / f"{name}.wav", np.random.default_rng(seed).normal(0, 0.1, 16000), 16000)
    settings = {"stimuli": {"audio": "{story}.wav"}, "recordings": {"slack": 1000}}
    with pytest.raises(StimdriveError, match=r"a\.wav and .*c\.wav are the same"):
        open_study(read_study_file(simple(**settings)))
    assert not open_study(read_study_file(simple(**settings, test="b"))).notes


@pytest.mark.parametrize("given", [{"MEM_PER_NODE": "2"}, {"MEM_PER_CPU": "1", "CPUS_ON_NODE": "2"}])
def test_within_a_slurm_job_its_memory_is_the_limit(given, simple, tmp_path, monkeypatch):
    for name, value in given.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    path = simple({"p": silence(2000)[:3]})
    with pytest.raises(StimdriveError, match="this Slurm job has"):
        fit_study(path, tmp_path / "out")


def test_a_request_too_large_for_memory_is_refused_before_reading(simple, fits, tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    monkeypatch.setattr(workflow, "read_participants", None)
    with pytest.raises(StimdriveError, match="GB of memory"):
        fit_study(simple(), tmp_path / "out")


def test_flags_that_would_be_ignored_are_refused(simple, cli, tmp_path):
    assert "--layer is for tables" in cli("fit", simple(), "--out", tmp_path / "o", "--layer", "3").err
    assert (
        "--cluster is for a study" in cli("fit", "r.csv", "--out", tmp_path / "o", "--cluster", "local").err
    )


def test_a_table_by_sample_puts_each_word_in_its_row(tmp_path):
    lines = [
        "story;TR;Text",
        *(f"s;{row};" + {1: "null {cg} 1984", 19: "end"}.get(row, "") for row in range(20)),
    ]
    (tmp_path / "text.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    recordings = {"files": "{participant}.npz", "tr": 2, "onset": -9}
    path = write_toml(tmp_path / "s.toml", {"recordings": recordings, "stimuli": {"table": "text.csv"}})
    np.savez(tmp_path / "p.npz", s=np.eye(20))
    words = open_study(read_study_file(path)).stimuli["s"].transcript
    assert words.words == ["null", "1984", "end"]
    assert (words.onsets.tolist(), words.offsets.tolist()) == ([10, 11, 46], [11, 12, 48])
    np.savez(tmp_path / "p.npz", s=np.eye(21))
    with pytest.raises(StimdriveError, match=r"has 20 rows .* 21 samples"):
        open_study(read_study_file(path))


@pytest.mark.parametrize("lengths", [[50, 60, 70, 80], [200, 130], [300]])
def test_nested_folds_test_each_sample_once_and_keep_a_gap(lengths):
    folds = Folds(np.array(lengths), 0, None, 7)
    assert sorted(np.concatenate([test for _, test in folds.outer])) == list(range(sum(lengths)))
    for train, test in folds.outer:
        same = folds.stories[train][:, None] == folds.stories[test]
        assert (np.abs(train[:, None] - test)[same] > 7).all()
        assert not set(folds.segments[train]) & set(folds.segments[test])
    assert len(set(zip(folds.blocks(10), folds.segments, strict=True))) == folds.blocks(10).max() + 1


def test_usual_delays_follow_the_sampling_rate():
    assert [usual_delays(step) for step in (2.0045, 1.5, 0.5, 0.02)] == [
        (1, 2, 3, 4),
        (1, 2, 3, 4, 5),
        (4, 8, 12, 16),
        (0, 5, 10, 15, 20, 25),
    ]


def example(name, data, folder, **changes):
    """A study of examples/, beside its data."""
    shutil.copytree(data / name, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    folder.chmod(0o700)
    tables = read_study_file(EXAMPLES / f"{name}.toml").settings.model_dump(mode="json", exclude_unset=True)
    return write_toml(folder / "study.toml", tables | changes)


def test_haxby_goes_from_nifti_to_a_map(data, tmp_path):
    path = example("haxby2001", data, tmp_path)
    result = fit_study(path, tmp_path / "out")
    mask, found = map(nibabel.load, [tmp_path / "mask.nii.gz", result.out / "participants/1/maps/r.nii.gz"])
    assert np.array_equal(np.isfinite(found.get_fdata()), mask.get_fdata() > 0)
    assert np.allclose(found.affine, mask.affine)
    assert np.nanmax(found.get_fdata()) > 0.5
    assert result.scores.people[0].models["all"].significant.sum() > 100
    assert (result.out / "figures" / "map_1.svg").exists()

    nibabel.save(
        nibabel.Nifti1Image(mask.get_fdata(), mask.affine @ np.diag([2, 2, 2, 1])), mask.get_filename()
    )
    with pytest.raises(StimdriveError, match="space"):
        fit_study(path, tmp_path / "other")


def test_sherlock_runs_from_its_descriptions(data, tiny_model, tmp_path):
    path = example(
        "sherlock", data, tmp_path, bands={"static": {"model": tiny_model()}}, permutations=100, folds=3
    )
    result = fit_study(path, tmp_path / "out", device="cpu")
    assert len(result.scores.people) == 5
    assert "in both training and test" in result.notes[0]  # Both runs open with one cartoon.
    assert result.heldout_r > 0.02
    assert len(rows_of(result.out / "group" / "targets.csv")) == 481


def test_lebel_word_rate_reaches_the_known_scores(data, tmp_path):
    path = example("lebel2023", data, tmp_path, **RATE_ONLY, permutations=100)
    found = [one.models["all"].mean_r.value for one in fit_study(path, tmp_path / "out").scores.people]
    assert found == pytest.approx([0.034, 0.058, 0.060], abs=0.01)
