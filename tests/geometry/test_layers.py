from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skbert.exceptions import TokenizerWarning
from skbert.geometry import anisotropy, layer_cka, layer_correlations
from tests.models import TINY, load_reference, reference_states, reference_vectors, states_of_ids


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2", "t5"])
@pytest.mark.parametrize("special_tokens", [True, False])
def test_layer_correlations(model_folder, family, special_tokens, texts):
    model = model_folder(family)

    def states(text):
        if special_tokens:
            return reference_states(model, text, special_tokens=False)
        ids = load_reference(model)[0](text, add_special_tokens=False)["input_ids"]
        return states_of_ids(model, input_ids=ids)

    word = " the" if family in ("roberta", "gpt2") else "the"  # as in the middle of a sentence
    for given, listed in (("the", [word]), ([*texts[:4], ""], texts[:4])):
        expected = np.mean([np.corrcoef(t) for text in listed for t in states(text)], axis=0)
        found = layer_correlations(model, given, special_tokens=special_tokens)
        assert_allclose(found, expected, atol=1e-5)


def test_anisotropy_is_the_mean_over_all_pairs_from_different_texts(bert, texts):
    states = [reference_states(bert, text, special_tokens=False) for text in texts[:6]]
    units = [item / np.linalg.norm(item, axis=2, keepdims=True) for item in states]
    cosines = [np.einsum("ald,bld->abl", *pair).reshape(-1, 5) for pair in combinations(units, 2)]
    assert_allclose(
        anisotropy(bert, [*texts[:6], texts[0], ""]), np.vstack(cosines).mean(0), atol=1e-5
    )


@pytest.mark.parametrize("other", [None, TINY])
def test_cka_equals_the_formula_on_centred_kernels(bert, texts, other):
    def kernels(model):
        centring = np.eye(len(texts)) - 1 / len(texts)
        layers = reference_vectors(model, texts).astype(float).swapaxes(0, 1)
        centred = [centring @ X @ X.T @ centring for X in layers]
        return np.array([K.ravel() / np.linalg.norm(K) for K in centred])

    assert_allclose(
        layer_cka(bert, texts, other=other), kernels(bert) @ kernels(other or bert).T, atol=1e-4
    )


def test_a_constant_layer_has_no_cka(bert, texts):
    is_missing = layer_cka(bert, texts, pooling="cls").isna().to_numpy()
    assert is_missing[0].all()
    assert not is_missing[1:, 1:].any()


@pytest.mark.parametrize("family", ["bert", "t5"])
@pytest.mark.parametrize("analysis", [layer_correlations, anisotropy, layer_cka])
def test_unknown_tokens_are_never_silent(model_folder, family, analysis):
    with pytest.raises(ValueError, match="knows no token"):
        analysis(model_folder(family), ["猫", "🦄", "😀 😀"])
    with pytest.warns(TokenizerWarning, match=r"2 of \d+ tokens are unknown"):
        analysis(model_folder(family), ["the 猫", "🦄 and", "you"])


def test_texts_that_cannot_be_measured(bert):
    for call, message in [
        (lambda: layer_correlations(bert, " "), "no tokens"),
        (lambda: layer_correlations(bert, "🦄"), "knows no token"),
        (lambda: anisotropy(bert, ["same", "same"]), "two or more"),
        (lambda: layer_cka(bert, ["a", "b"]), "three different"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
