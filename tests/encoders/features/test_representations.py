import numpy as np
import pytest
import torch
import transformers
from comparisons import SENTENCES, last_word

from stimdrive import StimdriveError
from stimdrive.encoders.features.representations import model_specs

TEXTS = SENTENCES[:12]


def loaded(name, **settings):
    return model_specs(name, **settings)[-1].load("cpu")


@pytest.mark.parametrize("family", ["gpt2", "bert", "mamba"])
def test_sentences_match_transformers_and_words_never_see_ahead(tiny_model, family):
    folder = tiny_model(family)
    model, words = loaded(folder), TEXTS[0].split()
    tokenizer, module = (
        kind.from_pretrained(folder) for kind in (transformers.AutoTokenizer, transformers.AutoModel)
    )
    with torch.no_grad():
        states = module(tokenizer(TEXTS[3], return_tensors="pt").input_ids).last_hidden_state[0]
    own = states[1:-1] if family == "bert" else states
    np.testing.assert_allclose(model.sentences(TEXTS)[-1, 3], own.mean(0), atol=1e-4)
    whole, opening = model.words([words]), model.words([[*words[:3], "zebra"]])
    np.testing.assert_allclose(whole[:, :3], opening[:, :3], atol=1e-4)
    assert not np.allclose(whole[:, 3], opening[:, 3], atol=1e-2)


def test_untrained_twins_depend_on_their_seed_alone(tiny_model):
    state = torch.random.get_rng_state()
    trained, *twins = (spec.load("cpu").sentences(TEXTS) for spec in model_specs(tiny_model(), untrained=2))
    assert torch.equal(state, torch.random.get_rng_state())
    np.testing.assert_array_equal(twins[1], loaded(tiny_model(seed=1), untrained=1, seed=1).sentences(TEXTS))
    assert not np.allclose(twins[0], twins[1], atol=1e-3)
    assert not np.allclose(twins[0], trained, atol=1e-3)


def test_word_vectors_are_averaged_and_their_twin_is_random_for_each_word(tmp_path):
    (tmp_path / "v.txt").write_text("the 1 0\ncat 0 2\nsat 4 4\n")
    np.testing.assert_allclose(
        loaded(tmp_path / "v.txt").sentences(["The cat.", "sat"])[0], [[0.5, 1], [4, 4]]
    )
    [twin] = loaded(tmp_path / "v.txt", untrained=1).words([["cat", "dog", "Cat."]])
    np.testing.assert_array_equal(twin[0], twin[2])
    assert not np.allclose(twin[0], twin[1])


def test_a_function_in_a_file_is_given_the_text_up_to_each_word(tmp_path):
    (tmp_path / "mine.py").write_text("def count(texts):\n    return [len(text.split()) for text in texts]\n")
    model = loaded(f"{tmp_path / 'mine.py'}:count")
    assert model.words([list("abcd"), ["e"]], context=3).ravel().tolist() == [1, 2, 3, 3, 1]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda texts: np.ones((7, 2)), r"gave the shape \(7, 2\)"),
        (lambda texts: [np.nan] * len(texts), "not finite"),
    ],
)
def test_a_function_that_misbehaves_is_named(function, message):
    with pytest.raises(StimdriveError, match=message):
        loaded(function).sentences(TEXTS)


def test_checkpoints_make_a_series_with_one_twin_and_names_stay_distinct():
    specs = model_specs(
        ["lab/m@step100,step2000,step5", "a/same", "b/same", "a/same", last_word], untrained=1
    )
    assert [(spec.model, spec.step) for spec in specs if spec.seed is None] == [
        *[("m@step100", 100), ("m@step2000", 2000), ("m@step5", 5)],
        *[("a/same", None), ("b/same", None), ("last_word", None)],
    ]
    assert [spec.model for spec in specs if spec.seed == 0] == ["m@step2000", "a/same", "b/same"]
