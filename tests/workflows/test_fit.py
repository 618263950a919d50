import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brains import POOL, planted, read_csv, write_csv
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from stimdrive import StimdriveError, fit
from stimdrive.encoders import load_encoder

SENTENCES = POOL[:200]
FIXED = {"layer": 2, "pooling": "last"}


@pytest.fixture(scope="module")
def truth(tiny_model):
    return planted(tiny_model(), SENTENCES, targets=2)


def test_the_search_finds_a_planted_layer_and_pooling(tiny_model, tmp_path, cli, rng):
    signal = planted(tiny_model(), SENTENCES, layer=1, pooling="mean")[:, 0]
    table = write_csv(tmp_path / "r.csv", Sentence=SENTENCES, beta=signal + rng.normal(0, 0.05, 200))
    ran = cli("fit", table, "--model", tiny_model(), "--out", tmp_path / "e", "--json")
    summary = json.loads(ran.out)
    assert (summary["layers"], summary["pooling"], summary["ceiling"]) == ([1], "mean", None)
    assert summary["heldout_r"] > 0.98 > 0.6 > summary["baseline_r"]
    assert len(read_csv(tmp_path / "e" / "layers.csv")) == 4 * 3
    assert np.corrcoef(load_encoder(tmp_path / "e").predict(SENTENCES)[:, 0], signal)[0, 1] > 0.99
    assert str(Path(tiny_model()).parent) not in (tmp_path / "e" / "manifest.json").read_text()


def test_noise_gives_an_r_of_about_zero_with_the_search_on(tiny_model, tmp_path, rng):
    results = [
        fit(
            write_csv(tmp_path / "r.csv", sentence=SENTENCES, y=rng.normal(size=200)),
            tmp_path / f"{n}",
            model=tiny_model(),
        )
        for n in range(16)
    ]
    best_after_the_fact = [read_csv(result.out / "layers.csv")["heldout_r"].max() for result in results]
    assert abs(np.mean([result.heldout_r for result in results])) < 0.07 < np.mean(best_after_the_fact)
    assert "may predict nothing" in str(min(results, key=lambda result: result.heldout_r))


def test_a_long_table_with_the_official_columns_equals_its_means(tiny_model, truth, tmp_path, rng):
    values = truth + rng.normal(size=(4, 200, 2))
    person, item, roi = np.indices(values.shape).reshape(3, -1)
    long = write_csv(
        tmp_path / "long.csv",
        response_target=values.ravel(),
        roi=np.array(["lang_LH_netw", "md"])[roi],
        target_UID=800 + person,
        item_id=item,
        sentence=np.array(SENTENCES)[item],
        cond="B",
        encoding_model_pred=0.1,
        response_target_non_norm=values.ravel() + 1,
    )
    wide = write_csv(
        tmp_path / "wide.csv",
        item=range(200),
        text=SENTENCES,
        **dict(zip("ab", values.mean(0).T, strict=True)),
    )
    one, other = (
        fit(path, tmp_path / path.stem, model=tiny_model(), **FIXED).encoder for path in (long, wide)
    )
    assert (one.targets, other.targets) == (("lang_LH_netw", "md"), ("a", "b"))
    np.testing.assert_allclose(one.predict(POOL[-20:]), other.predict(POOL[-20:]), atol=1e-4)
    assert one.validation.ceiling == pytest.approx(0.8**0.5, abs=0.04)
    assert one.support.noise_sd == pytest.approx([1, 1], abs=0.1)


def test_groups_stop_passages_from_leaking(tiny_model, tmp_path, rng):
    sentences = [
        f"{word} {base}" for base in POOL[:30] for word in ("So", "And", "But", "Yet", "Then", "Now")
    ]
    table = write_csv(
        tmp_path / "r.csv", sentence=sentences, y=rng.normal(size=30).repeat(6), story=np.arange(180) // 6
    )
    settings = {"model": tiny_model(), "layer": 1, "pooling": "mean"}
    leaky, whole = (fit(table, tmp_path / str(group), group=group, **settings) for group in (None, "story"))
    assert leaky.heldout_r > whole.heldout_r + 0.2
    assert read_csv(whole.out / "heldout.csv").groupby(np.arange(180) // 6)["fold"].nunique().max() == 1


def test_old_and_new_tables_are_fitted_together(tiny_model, truth, tmp_path):
    old = write_csv(tmp_path / "old.csv", Sentence=SENTENCES[:120], EffectSize=truth[:120, 0])
    new = write_csv(tmp_path / "new.csv", sentence=SENTENCES[100:], response=truth[100:, 0])
    whole = write_csv(tmp_path / "all.csv", sentence=SENTENCES, response=truth[:, 0])
    both, one = (
        fit(paths, tmp_path / name, model=tiny_model(), **FIXED)
        for name, paths in [("a", [old, new]), ("b", whole)]
    )
    np.testing.assert_allclose(both.encoder.predict(POOL[-20:]), one.encoder.predict(POOL[-20:]), atol=1e-4)


def test_a_curly_apostrophe_makes_no_second_sentence(tiny_model, tmp_path):
    sentences = [*SENTENCES[:198], "It's raining again.", "It’s raining again."]
    result = fit(
        write_csv(tmp_path / "r.csv", sentence=sentences, y=Y), tmp_path / "e", model=tiny_model(), **FIXED
    )
    assert result.encoder.validation.n_sentences == 199


def test_tables_of_different_regions_are_not_averaged(tmp_path):
    paths = [
        write_csv(tmp_path / f"{roi}.csv", sentence=SENTENCES, roi=roi, beta=Y) for roi in ("lang", "MD")
    ]
    with pytest.raises(StimdriveError, match="shares no target"):
        fit(paths, tmp_path / "e")


def test_another_commands_folder_is_not_overwritten(tiny_model, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures" / "design-v1", tmp_path / "s")
    before, table = (
        (folder / "manifest.json").read_bytes(),
        write_csv(tmp_path / "r.csv", sentence=SENTENCES, y=Y),
    )
    with pytest.raises(StimdriveError, match="another command"):
        fit(table, folder, model=tiny_model(), overwrite=True, **FIXED)
    assert (folder / "manifest.json").read_bytes() == before


def test_a_spreadsheets_csv_equals_a_clean_one(tiny_model, truth, tmp_path):
    frame = pd.DataFrame({" SENTENCE ": SENTENCES, "Beta": truth[:, 0]})
    (tmp_path / "odd.csv").write_bytes(
        ("\ufeffMy study\r\n\r\n" + frame.to_csv(sep=";", decimal=",", index=False)).encode()
    )
    frame.to_csv(tmp_path / "clean.csv", index=False)
    odd, clean = (
        fit(tmp_path / f"{n}.csv", tmp_path / n, model=tiny_model(), **FIXED) for n in ("odd", "clean")
    )
    assert odd.heldout_r == pytest.approx(clean.heldout_r)


Y = list(np.linspace(0, 1, 200))


@pytest.mark.parametrize(
    ("columns", "flags", "message"),
    [
        ({"sentence": SENTENCES}, [], "r.csv has no column of responses"),
        ({"sentence": SENTENCES, "y": Y}, ["--response", "z"], '"z"'),
        ({"first": SENTENCES, "second": SENTENCES, "y": Y}, [], "--text"),
        ({"sentence": SENTENCES, "y": [*Y[:10], "see notes", *Y[11:]]}, [], 'r.csv, row 12: "see notes"'),
        ({"sentence": SENTENCES * 2, "fROI": ["lang"] * 200 + ["MD"] * 200, "y": Y * 2}, [], 'column "fROI"'),
        ({"sentence": SENTENCES * 2, "parcel": [1] * 200 + [2] * 200, "beta": Y * 2}, [], 'column "parcel"'),
        ({"sentence": SENTENCES, "y": Y}, ["--language", "English"], "takes a code"),
        ({"sentence": SENTENCES, "y": 0.5}, [], "is constant"),
        ({"sentence": SENTENCES[:9], "y": Y[:9]}, [], "too few rows"),
        ({"sentence": [*SENTENCES[:-1], "word " * 200], "y": Y}, [], "r.csv, row 201"),
        ({"sentence": SENTENCES, "y": Y}, ["--layer", "9"], "layers 0 to 3"),
        ({"sentence": SENTENCES, "y": Y}, ["--pooling", "max"], "last, mean, both"),
        ({"sentence": SENTENCES, "y": Y}, ["--model", "no/such/model"], "neither a folder nor a model"),
        ({"sentence": SENTENCES, "y": Y, "g": ["a", "b"] * 100}, ["--group", "g"], "2 groups"),
    ],
)
def test_bad_input_gives_one_message_and_no_output(tiny_model, tmp_path, cli, columns, flags, message):
    ran = cli(
        "fit",
        write_csv(tmp_path / "r.csv", **columns),
        "--model",
        tiny_model(),
        *flags,
        "--out",
        tmp_path / "e",
    )
    assert (ran.status, message in ran.err, "Traceback" in ran.err) == (2, True, False), ran.err
    assert not (tmp_path / "e").exists()


def test_a_damaged_or_newer_encoder_is_refused(tiny_encoder, tmp_path):
    file = Path(shutil.copytree(tiny_encoder(), tmp_path / "e")) / "encoder.safetensors"
    whole, arrays = file.read_bytes(), load_file(file)
    with safe_open(file, "numpy") as opened:
        record = json.loads(opened.metadata()["stimdrive"])
    for damaged in (b"", whole[:-100], whole[:-100] + bytes([whole[-100] ^ 1]) + whole[-99:]):
        file.write_bytes(damaged)
        with pytest.raises(StimdriveError, match="damaged"):
            load_encoder(file.parent)
    save_file(arrays, file, {"stimdrive": json.dumps(record | {"format_version": 99})})
    with pytest.raises(StimdriveError, match="format version 99"):
        load_encoder(file.parent)


def test_an_encoder_refuses_another_model(tiny_encoder, tiny_model):
    with pytest.raises(StimdriveError, match="not those that the encoder was fitted on"):
        load_encoder(tiny_encoder(), model=tiny_model(seed=1)).predict(["A sentence."])


@pytest.mark.slow
def test_gpt2_reaches_the_known_r_on_real_brains(data, tmp_path):
    result = fit(
        data / "tuckute2024" / "responses.csv", tmp_path / "e", where="cond=B", layer=6, pooling="last"
    )
    assert result.heldout_r == pytest.approx(0.42, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "held_out"), [("gpt2", 0.42), ("gpt2-medium", 0.47)])
def test_built_in_encoders_predict_sentences_that_they_never_saw(data, name, held_out):
    encoder, table = load_encoder(name), pd.read_csv(data / "tuckute2024" / "responses.csv")
    unseen = table[table["cond"] != "B"][::3]
    assert encoder.validation.heldout_r.value >= held_out
    assert np.corrcoef(encoder.predict(unseen["Sentence"].tolist())[:, 0], unseen["EffectSize"])[0, 1] > 0.3


def test_where_applies_to_the_tables_that_have_its_column(tiny_model, truth, tmp_path, cli):
    old = write_csv(tmp_path / "old.csv", sentence=SENTENCES[:100], beta=truth[:100, 0], cond=["B", "D"] * 50)
    new = write_csv(tmp_path / "new.csv", sentence=SENTENCES[100:], beta=truth[100:, 0])
    flags = ["--model", tiny_model(), "--layer", 2, "--pooling", "last", "--out", tmp_path / "e", "--json"]
    refused = cli("fit", old, new, "--where", "cnod=B", *flags)
    assert (refused.status, 'no column "cnod"' in refused.err) == (2, True)
    ran = cli("fit", old, new, "--where", "cond=B", *flags)
    assert (json.loads(ran.out)["sentences"], "keeps all its rows" in ran.err) == (150, True)


def test_means_beside_single_responses_have_no_ceiling(tiny_model, truth, tmp_path, rng):
    means = write_csv(tmp_path / "means.csv", sentence=SENTENCES[:150], beta=truth[:150, 0])
    single = write_csv(
        tmp_path / "single.csv",
        sentence=SENTENCES[150:] * 8,
        participant=np.repeat(range(8), 50),
        beta=np.tile(truth[150:, 0], 8) + rng.normal(0, 1.5, 400),
    )
    alone, joined = (
        fit(tables, tmp_path / str(len(tables)), model=tiny_model(), **FIXED).encoder.validation
        for tables in ([single], [means, single])
    )
    assert (alone.ceiling > 0.7, joined.ceiling) == (True, None)
