"""Every fast path gives transformers' hidden states."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import skbert
from skbert import BertLayerFeaturizer
from skbert.encoder import _forward, _planning
from skbert.utils.process import PROCESS
from tests.models import FAMILIES, N_BLOCKS, POOL, TINY, reference_states, reference_vectors

ODD_TEXTS = ["a", " ", "a <pad> typed </s> here", "nul\0byte", "naïve 😀", "a"]
PATHS = dict.fromkeys(FAMILIES, "EarlyExitRunner") | {"xlnet": "PlainRunner"}
PATHS |= dict.fromkeys(["bert", "distilbert", "roberta", "xlm-roberta", "minilm"], "PackedRunner")
PATHS |= {"mpnet": "PackedRunner", "modernbert": "ModernBertRunner"}


def last_runner():
    return list(PROCESS.runners.values())[-1]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_layer_and_pooling(model_folder, family, texts):
    name, X = model_folder(family), texts[:10] + ODD_TEXTS
    expected = [reference_states(name, text) for text in X]
    featurizer = BertLayerFeaturizer(name, layer="all", cache=None)
    for pooling, pool in POOL.items():
        found = featurizer.set_params(pooling=pooling).fit_transform(X)
        assert found.dtype == np.float32
        assert_allclose(found, [pool(states) for states in expected], atol=1e-4)
    tokens = featurizer.set_params(pooling=None).fit_transform(X)
    assert_allclose(np.concatenate(list(tokens)), np.concatenate(expected), atol=1e-4)
    assert type(last_runner()).__name__ == PATHS[family]


@pytest.mark.parametrize("cache", [None, "auto"])
@pytest.mark.parametrize("family", FAMILIES)
def test_early_exit_and_resuming(model_folder, family, cache, texts, work):
    name, X = model_folder(family), texts[:8]
    expected = reference_vectors(name, X)
    for layer in range(N_BLOCKS + 1):
        found = BertLayerFeaturizer(name, layer=layer, cache=cache).fit_transform(X)
        assert_allclose(found, expected[:, layer], atol=1e-4)
    if cache and family != "xlnet":
        assert sum(work) == N_BLOCKS * len(X)


@pytest.mark.parametrize("family", FAMILIES)
def test_pairs(model_folder, family, texts):
    name, X = model_folder(family), [(a[:60], b[:40]) for a, b in pairwise(texts[:6])]
    found = BertLayerFeaturizer(name, layer="all", pairs=True).fit_transform(X)
    assert_allclose(found, reference_vectors(name, X), atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "mpnet"])
@pytest.mark.parametrize("pooling", POOL)
def test_without_special_tokens(model_folder, family, pooling, texts):
    name = model_folder(family)
    featurizer = BertLayerFeaturizer(name, layer="all", pooling=pooling, special_tokens=False)
    expected = reference_vectors(name, texts, pooling, special_tokens=pooling in ("cls", "last"))
    assert_allclose(featurizer.fit_transform(texts), expected, atol=1e-4)


@pytest.mark.parametrize("pooling", POOL)
@pytest.mark.parametrize("X", [[""], ["", "the train", ""]])
def test_a_text_with_no_tokens_is_a_zero_vector(model_folder, pooling, X, work):
    for layer in (1, 2):
        featurizer = BertLayerFeaturizer(
            model_folder("gpt2"), layer=layer, pooling=pooling, normalize=True
        )
        norms = np.linalg.norm(featurizer.fit_transform(X), axis=1)
        assert_allclose(norms, [bool(text) for text in X], atol=1e-6)


@given(
    X=st.lists(st.text(max_size=40), min_size=1, max_size=12),
    budget=st.integers(1, 80),
    layers=st.lists(st.integers(-3, 2), min_size=1, max_size=4),
)
@pytest.mark.filterwarnings("ignore::skbert.exceptions.TokenizerWarning")
def test_a_real_model_whatever_the_companions_and_batches(X, budget, layers):
    with pytest.MonkeyPatch.context() as patch:
        for module in (_forward, _planning):
            patch.setattr(module, "batch_tokens", lambda device: budget)
        found = BertLayerFeaturizer(TINY, layer=layers, cache=None).fit_transform(X)
    assert_allclose(found, reference_vectors(TINY, X)[:, layers], atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_only_the_blocks_needed_are_held(model_folder, family, texts):
    skbert.clear_cache()
    BertLayerFeaturizer(model_folder(family), layer=2).fit_transform(texts)
    if family == "bert":
        assert len(last_runner()._blocks) == 2
    else:
        sizes = [sum(p.numel() for p in block.parameters()) for block in last_runner()._model.h]
        assert [size > 0 for size in sizes] == [True, True, False, False]


@pytest.mark.parametrize("family", ["bert", "modernbert", "t5"])
@pytest.mark.parametrize(("precision", "error"), [("bfloat16", 0.03), ("float16", 0.004)])
def test_reduced_precision_is_close(model_folder, family, precision, error, texts):
    name = model_folder(family)
    found = BertLayerFeaturizer(name, precision=precision).fit_transform(texts[:8])
    expected = reference_vectors(name, texts[:8])[:, -1]
    assert found.dtype == np.float32
    assert 1e-5 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < error


def test_the_callers_torch_state_is_neither_used_nor_changed(bert, texts):
    skbert.clear_cache()
    generator = torch.get_rng_state()
    with torch.autocast("cpu"), torch.inference_mode():
        found = BertLayerFeaturizer(bert, cache=None).fit_transform(texts)
    assert torch.equal(torch.get_rng_state(), generator)
    assert_allclose(found, reference_vectors(bert, texts)[:, -1], atol=1e-4)
    assert_allclose(BertLayerFeaturizer(bert, cache=None).fit_transform(texts), found, atol=1e-6)


@pytest.mark.parametrize("family", ["bert", "mpnet"])
def test_an_accelerator_gives_the_cpus_numbers(model_folder, family, texts):
    if not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        pytest.skip("needs CUDA or MPS")
    name = model_folder(family)
    expected = reference_vectors(name, texts)
    for layer in range(N_BLOCKS + 1):
        found = BertLayerFeaturizer(name, layer=layer, precision="float32").fit_transform(texts)
        assert_allclose(found, expected[:, layer], atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta"])
def test_one_text_of_any_length(model_folder, family):
    name, X = model_folder(family), [" ".join(["a"] * n) for n in range(0, 60, 3)]
    featurizer = BertLayerFeaturizer(name, layer="all", cache=None).fit(X)
    found = [featurizer.transform([text])[0] for text in X]
    assert_allclose(found, reference_vectors(name, X), atol=1e-4)


def test_a_rising_grid_does_not_load_the_model_for_every_layer(model_folder, texts):
    skbert.clear_cache()
    depths = []
    for layer in range(1, N_BLOCKS + 1):
        BertLayerFeaturizer(model_folder("bert"), layer=layer).fit_transform(texts[:3])
        depths.append(last_runner().depth)
    assert depths[:4] == [1] + [min(4, N_BLOCKS)] * len(depths[1:4])
