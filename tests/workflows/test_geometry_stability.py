import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from stimdrive import geometry_stability


@pytest.fixture
def story(sentences, tmp_path):
    (tmp_path / "story.txt").write_text("\n".join(sentences[:12]), encoding="utf-8")
    return tmp_path / "story.txt"


def slow_states(folder, sentences, before):
    """Layer 2 at the last token of each word of the sentences from the third on, one text at a time."""
    import torch
    import transformers

    model, tokenizer = (
        transformers.AutoModel.from_pretrained(folder),
        transformers.AutoTokenizer.from_pretrained(folder),
    )
    states = []
    for at in range(2, len(sentences)):
        words = " ".join(sentences[at - before : at + 1]).split()
        pieces = [tokenizer.encode(f" {word}", add_special_tokens=False) for word in words]
        ids = [0, *np.concatenate(pieces).tolist(), *[0] * (model.config.model_type == "bert")]
        with torch.no_grad():
            hidden = model(torch.tensor([ids]), output_hidden_states=True).hidden_states[2][0].numpy()
        states.append(hidden[np.cumsum(list(map(len, pieces)))[-len(sentences[at].split()) :]])
    return np.vstack(states)


@pytest.mark.parametrize(("family", "measure"), [("gpt2", "pearson"), ("bert", "rowwise")])
def test_stability_matches_a_text_at_a_time(tiny_model, sentences, story, tmp_path, family, measure):
    geometry_stability(
        tiny_model(family), tmp_path / "out", stimuli=story, context=2, measure=measure, device="cpu"
    )
    rdms = [pdist(slow_states(tiny_model(family), sentences[:12], before), "cosine") for before in range(3)]
    rows = [[one] if measure == "pearson" else squareform(one) for one in rdms]
    slow = [
        np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(rows[k], rows[k + 1], strict=True)]) for k in (0, 1)
    ]
    found = pd.read_csv(tmp_path / "out" / "stability.csv").query("layer == 2")
    np.testing.assert_allclose(found.stability, slow, atol=1e-5)
    np.testing.assert_allclose(found.change, [np.nan, slow[1] - slow[0]], atol=1e-5)
    assert max(slow) < 0.99


def test_models_without_context_have_a_stability_of_exactly_one(
    tiny_model, sentences, story, tmp_path, rng, cli
):
    words = {word.strip(".,?!") for one in sentences[:12] for word in one.split()}
    lines = [" ".join([word, *map(str, rng.normal(size=8))]) for word in sorted(words)]
    (tmp_path / "glove.txt").write_text("\n".join(lines), encoding="utf-8")
    (tmp_path / "mine.py").write_text(
        "def spelling(texts):\n    return [[ord(c) for c in (text.split()[-1] + '#$%')[:4]] for text in texts]\n"
        "def broken(texts):\n    return 1 / 0\n"
    )
    models = [
        f"{tmp_path}/mine.py:broken",
        f"{tiny_model()}:static",
        tmp_path / "glove.txt",
        f"{tmp_path}/mine.py:spelling",
    ]
    ran = cli(
        "geometry",
        "stability",
        *models,
        "--stimuli",
        story,
        "--context",
        3,
        "--out",
        tmp_path / "out",
        "--json",
    )
    summary = json.loads(ran.out)
    assert [one["stability"] for one in summary["stability"]] == [1.0] * 9
    assert list(summary["failed"]) == ["broken"]


def test_a_context_never_reaches_into_another_story(sentences, tmp_path):
    seen = []

    def model(texts):
        seen.extend(texts)
        return [[len(text), len(text.split()[-1]), 1] for text in texts]

    names = ["aaa"] * 8 + ["bbb"] * 8
    texts = [f"{name} {text}" for name, text in zip(names, sentences, strict=False)]
    pd.DataFrame({"story": names, "sentence": texts}).to_csv(tmp_path / "s.csv", index=False)
    result = geometry_stability(
        model, tmp_path / "out", stimuli=tmp_path / "s.csv", group="story", context=2, words=80
    )
    assert {(text.count("aaa"), text.count("bbb")) for text in seen} == {
        (0, 0),
        *[(n, 0) for n in (1, 2, 3)],
        *[(0, n) for n in (1, 2, 3)],
    }
    assert 60 < result.stability.n_words <= 80
    assert result.left_out["opening sentences, which serve only as context"] == 4


def test_planted_senses_are_told_apart_in_a_table_and_in_wics_layout(rng, tmp_path):
    def model(texts):
        """Layer 0 knows the word, and layer 1 the word before it too."""
        vectors = [
            [np.random.default_rng(list(word.encode())).normal(size=30) for word in text.split()[-2:]]
            for text in texts
        ]
        return [[word, word + before] for before, word in vectors]

    same = rng.random(80) < 0.5
    rows = [
        (f"w{at}", f"river w{at}, yes", f"the {'river' if one else 'money'} w{at}.", "FT"[int(one)])
        for at, one in enumerate(same)
    ]
    pd.DataFrame(rows, columns=["word", "sentence1", "sentence2", "label"]).to_csv(
        tmp_path / "p.csv", index=False
    )
    lines = [
        f"{word}\tN\t1-2\t{one.replace(',', ' ,')}\t{other.replace('.', ' .')}"
        for word, one, other, _ in rows
    ]
    (tmp_path / "a.data.txt").write_text("\n".join(lines))
    (tmp_path / "a.gold.txt").write_text("\n".join(row[3] for row in rows))
    table, wic = (
        geometry_stability(model, tmp_path / name[0], pairs=tmp_path / name).stability
        for name in ("p.csv", "a.data.txt")
    )
    assert table.senses == wic.senses
    assert [one.stability == 1 for one in table.steps] == [True, False]
    assert table.senses[0].low < 0.5 < table.senses[0].high
    assert table.senses[1].accuracy == 1


@pytest.mark.parametrize(
    ("name", "text", "flags", "message"),
    [
        ("s.txt", "One two three.\n" * 7, ["--stimuli"], "6 words in 2 sentences"),
        ("s.txt", f"{'Word ' * 40}ends.\n" * 12, ["--lines", "--stimuli"], "tokens are too many"),
        ("p.txt", "bank\tN\t0-9\tBank it .\tThe bank .\n", ["--pairs"], "no word at position 9"),
        ("p.txt", "The bank.\n", ["--pairs"], "line 1 is not as in WiC"),
        ("p.csv", "word,sentence1,sentence2\nbank,A bank.,Two banks.\n", ["--pairs"], 'has "bank" 0 times'),
        ("p.csv", "word,sentence1,sentence2\nbank,A bank.,The bank.\n", ["--pairs"], "it takes 30"),
        ("s.npy", "", [], "Pass either --stimuli"),
    ],
)
def test_bad_input_is_named_and_gives_no_number(tiny_model, tmp_path, cli, name, text, flags, message):
    (tmp_path / name).write_text(text)
    ran = cli("geometry", "stability", tiny_model(), *flags, tmp_path / name, "--out", tmp_path / "out")
    assert (ran.status, ran.out, (tmp_path / "out").exists()) == (2, "", False)
    assert message in ran.err


@pytest.mark.slow
def test_a_real_masked_model_tells_senses_apart_on_wic(data, tmp_path):
    name = "distilbert/distilbert-base-uncased"
    found = geometry_stability(
        [name, f"{name}:static"], tmp_path, pairs=data / "wic" / "dev.data.txt"
    ).stability
    contextual, static = (found.best_senses[f"distilbert-base-uncased{ending}"] for ending in ("", ":static"))
    assert contextual.low > max(0.6, static.high)
    assert found.steps[-1].stability == 1
