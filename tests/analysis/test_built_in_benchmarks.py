"""The built-in benchmarks, on files that are laid out as the official ones are, and the downloading of files."""

import hashlib
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from comparisons import SENTENCES, last_word, noise, planted, row_of, word_table, write_assembly

from stimdrive import StimdriveError, compare
from stimdrive.analysis.comparison.benchmarks import find_benchmarks
from stimdrive.base.cache import Download

OF_PEOPLE = [
    "tuckute2024",
    "pereira2018-243",
    "pereira2018-384",
    "fedorenko2016",
    "blank2014",
    "futrell2018-encoding",
]


@pytest.fixture(scope="module")
def official(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("official"), np.random.default_rng(0)
    texts = SENTENCES[:400]

    rows = [
        pd.DataFrame({"sentence": texts, "response_target": own, "target_UID": who, "roi": roi, "cond": "B"})
        for roi, signal in [("lang_LH_netw", planted(texts, 1, 1, rng)[:, 0]), ("other", 0)]
        for who in (848, 853, 865, 875, 876, 797)
        for own in [signal + rng.standard_normal(400) * (100 if who == 797 else 2)]
    ]
    pd.concat(rows).assign(cond_approach="B", run_id=1).to_csv(folder / "t.csv", index=False)
    with tarfile.open(folder / "data.tar", "w:gz") as archive:
        archive.add(folder / "t.csv", "data/brain-lang-data_participant_20230728.csv")

    values = planted(texts, 150, 0.6, rng)
    values[:200, :30] = np.nan
    write_assembly(
        folder / "assy_Pereira2018_language" / "assy_Pereira2018_language.nc",
        values,
        {
            "stimulus": texts,
            "experiment": np.repeat(["243sentences", "384sentences"], 200),
            "passage_label": [f"topic{at % 200 // 4}" for at in range(400)],
        },
        {"subject": np.repeat(["018", "199", "215", "288", "289"], 30), "filter_strategy": [""] * 150},
    )
    words = word_table(96)["word"].tolist()[:560]
    values, people = planted(words, 100, 0.6, rng), np.repeat([1, 2, 3, 4, 5], 20)
    presentations = {"stimulus": words, "sentence_id": np.arange(560) // 8}
    write_assembly(folder / "assy_Fedorenko2016_language.nc", values, presentations, {"subject_UID": people})
    fragments = [f"{word} " if at % 50 != 9 else "" for at, word in enumerate(words)]
    presentations = {"stimulus": fragments, "story": np.repeat(list("ABCDEFGH"), 70)}
    write_assembly(
        folder / "assy_Blank2014_fROI.nc", values, presentations, {"subject_id": people.astype(str)}
    )
    times = 300 + 40 * planted(words, 1, 1, rng) + rng.normal(0, 90, (560, 12)) + rng.normal(0, 99, 12)
    times[rng.random(times.shape) < 0.3] = np.nan
    presentations = {"word": words, "story_id": np.arange(560) // 56 + 1}
    write_assembly(
        folder / "assy_Futrell2018.nc", times, presentations, {"subject_id": list("abcdefghijkl")}, "subject"
    )

    for benchmark in find_benchmarks(["glue", "wikitext2"], None):
        declared = benchmark.declared
        for name, part in zip(
            (declared.data, *declared.test), (SENTENCES[:300], SENTENCES[300:500]), strict=False
        ):
            value = last_word(part)[:, 0]
            columns = {column: part[::step] for column, step in zip(declared.text, (1, -1), strict=False)}
            label = value if declared.metric == "correlation" else (value > 0).astype(int)
            (folder / name).parent.mkdir(exist_ok=True)
            pd.DataFrame(columns | {"label": label, "idx": range(len(part))}).to_parquet(folder / name)
    return folder


def test_on_each_benchmark_of_people_noise_scores_nothing_and_the_true_model_about_the_ceiling(
    official, tmp_path
):
    result = compare([last_word, noise], tmp_path / "out", data=official, pooling="last")
    for name in OF_PEOPLE:
        assert abs(row_of(result, "noise", name).score) < 0.1
        assert row_of(result, "last_word", name).normalised == pytest.approx(1, abs=0.16), name
    about = {one.name: one for one in result.benchmarks}
    assert about["pereira2018-243"].left_out == {"targets without responses": 30}
    assert about["pereira2018-243"].ceiling.endswith("extrapolated from 4 participants")
    assert about["blank2014"].description == "560 samples of 100 targets; 8 folds of whole passages"
    assert about["futrell2018-surprisal"].cautions == [
        "assy_Futrell2018.nc differs from the published file",
        "not scored, for lack of next-word probabilities: last_word, noise",
    ]
    assert result.verdict == "last_word, by brain mean, clearly ahead of the rest"


def test_glue_and_wikitext_are_read_from_the_hubs_parquet_files(official, tmp_path, tiny_model):
    result = compare([last_word, noise], tmp_path / "out", benchmarks="glue", data=official)
    assert len(result.benchmarks) == 8
    for one in result.benchmarks:
        assert row_of(result, "last_word", one.name).score > 0.8
        assert row_of(result, "noise", one.name).score < 0.6
    result = compare(tiny_model(), tmp_path / "words", benchmarks="wikitext2", data=official)
    assert result.benchmarks[0].description == f"{len(' '.join(SENTENCES[:300]).split()):,} words"


def test_a_download_is_checked_kept_and_not_fetched_again(tmp_path):
    (tmp_path / "set.bin").write_bytes(b"responses" * 1000)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        site, digest = f"http://127.0.0.1:{server.server_port}", hashlib.sha1(b"responses" * 1000).hexdigest()
        try:
            with pytest.raises(StimdriveError, match=r"does not match its published checksum.*\nOr else"):
                Download(f"{site}/set.bin", "sha1:" + "0" * 40).fetch("Or else.")
            with pytest.raises(StimdriveError, match=r"could not be downloaded: HTTP Error 404"):
                Download(f"{site}/absent.bin", f"sha1:{digest}").fetch("")
            download = Download(f"{site}/set.bin", f"sha1:{digest}")
            download.fetch("").write_bytes(b"damaged")
            kept = download.fetch("")
        finally:
            server.shutdown()
    assert download.fetch("") == kept
    assert kept.read_bytes() == b"responses" * 1000
    assert [path.name for path in kept.parents[1].rglob("*.bin")] == ["set.bin"]
