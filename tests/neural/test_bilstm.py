import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from torch.nn.utils.rnn import PackedSequence

from skbert import (
    BertLayerFeaturizer,
    BiLSTMClassifier,
    LayerSearchCV,
    ShallowClassifier,
    TokenStates,
)
from skbert.neural._lstm import last_outputs, pack
from tests import text_contract
from tests.neural.helpers import sequences


@given(st.lists(st.integers(1, 7), min_size=1, max_size=6), st.integers(1, 3), st.integers(0, 99))
def test_outputs_and_gradients_equal_torchs_on_each_sequence_alone(lengths, n_layers, seed):
    rng = np.random.default_rng(seed)
    items = [rng.normal(size=(n, 3)).astype(np.float32) for n in sorted(lengths, reverse=True)]
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        lstm = torch.nn.LSTM(3, 4, n_layers, bidirectional=True).double()
    scale = torch.ones(3, dtype=torch.float64, requires_grad=True)
    data, batch_sizes = pack(items)
    found = last_outputs(lstm, PackedSequence(data * scale, batch_sizes))
    alone = [lstm(torch.tensor(item) * scale)[0] for item in items]
    expected = torch.stack([torch.cat([outputs[-1, :4], outputs[0, 4:]]) for outputs in alone])
    torch.testing.assert_close(found, expected)
    direction, inputs = torch.tensor(rng.normal(size=found.shape)), [scale, *lstm.parameters()]
    torch.testing.assert_close(
        *(torch.autograd.grad(x, inputs, direction) for x in (found, expected))
    )
    # What a GPU runs.
    torch.testing.assert_close(
        found, torch.cat(list(lstm(PackedSequence(data * scale, batch_sizes))[1][0][-2:]), dim=1)
    )


@pytest.mark.parametrize(
    "check",
    [
        text_contract.check_constructor_only_stores,
        text_contract.check_unfitted_raises,
        text_contract.check_fit_changes_neither_parameters_nor_data,
        text_contract.check_rows_are_independent,
        text_contract.check_refit_forgets,
        text_contract.check_pickle,
        text_contract.check_workers_agree,
    ],
)
@pytest.mark.parametrize(("mix", "shape"), [(None, (8,)), ("softmax", (3, 8))])
def test_sequence_contract(check, mix, shape):
    X, y = sequences(0, shape=shape)
    check(BiLSTMClassifier(8, mix=mix, max_epochs=2), TokenStates(X), y)


def test_containers_agree_and_empty_sequences_are_welcome():
    X, y = sequences(0)
    X[3] = X[3][:0]
    estimator = BiLSTMClassifier(8, max_epochs=2)
    expected = clone(estimator).fit(X, y).predict_proba(X)
    objects = np.asarray(TokenStates(X), dtype=object)
    gaps = pd.Series(objects, index=np.arange(60)[::-1] * 2)
    for container in (TokenStates(X), objects, gaps, [item.astype(float) for item in X]):
        assert_array_equal(estimator.fit(container, y).predict_proba(container), expected)
    assert_allclose(estimator.predict_proba(X[3:4]), expected[3:4], atol=1e-6)
    block = np.stack([X[0], X[0] + 1])
    assert_array_equal(estimator.predict_proba(block), estimator.predict_proba(list(block)))


def test_it_learns_from_order():
    rng = np.random.default_rng(0)
    X = [np.eye(6)[rng.permutation(rng.integers(2, 7))] for _ in range(400)]
    y = [item[:, 0].argmax() < item[:, 1].argmax() for item in X]
    fitted = BiLSTMClassifier(16, learning_rate=0.02).fit(X[:300], y[:300])
    assert fitted.score(X[300:], y[300:]) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("mix", ["softmax", "free"])
@pytest.mark.parametrize("concat_embedding", [False, True])
def test_the_mix_finds_a_planted_layer_at_the_default_rates(mix, concat_embedding):
    X, y = sequences(0, 500, shape=(5, 8))
    options = {"batch_size": 64, "max_epochs": 12, "concat_embedding": concat_embedding}
    fitted = BiLSTMClassifier(64, mix=mix, **options).fit(X, y)
    assert np.abs(fitted.mix_weights_).sum() == pytest.approx(1)
    assert fitted.mix_weights_[2] > (0.9 if mix == "softmax" else 0.75)
    mixed = [np.einsum("l,tld->td", fitted.mix_gamma_ * fitted.mix_weights_, item) for item in X]
    inside = fitted.net_.module_._represent(torch.tensor(X[0])).detach()
    assert_allclose(inside, np.hstack([X[0][:, 0]] * concat_embedding + mixed[:1]), atol=1e-5)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.ones((4, 8)), {}, "pooling=None"),
        (list("abcd"), {}, "pooling=None"),
        ([], {}, "no sequences"),
        ([np.ones((2, 8))] * 3 + [np.ones((2, 7))], {}, "alike but for the tokens"),
        ([np.ones((2, 8))] * 3 + [np.full((2, 8), np.nan)], {}, "row 3 holds NaN"),
        ([np.ones((2, 3, 8))] * 4, {}, "3 layers. Set mix"),
        ([np.ones((2, 8))] * 4, {"mix": "softmax"}, "layer='all'"),
        ([np.ones((2, 8))] * 4, {"concat_embedding": True}, "Set mix"),
    ],
)
def test_bad_input_names_the_fix(X, options, message):
    with pytest.raises(ValueError, match=message):
        BiLSTMClassifier(4, **options).fit(X, [0, 1, 0, 1])


def test_another_width_is_refused():
    fitted = BiLSTMClassifier(4, max_epochs=1).fit(*sequences(0))
    with pytest.raises(ValueError, match=r"\(7,\), but in fit it had \(8,\)"):
        fitted.predict([np.ones((2, 7))])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pooling", "net"), [("mean", ShallowClassifier(8)), (None, BiLSTMClassifier(4, max_epochs=2))]
)
def test_searches_over_the_layer_agree_and_cost_one_pass(bert, demo, pooling, net, work):
    X, y = demo.text[:60], np.arange(60) % 3
    featurizer = BertLayerFeaturizer(bert, pooling=pooling)
    options = {"cv": StratifiedKFold(3, shuffle=True, random_state=0), "scoring": "neg_log_loss"}
    pipe = Pipeline([("bert", featurizer), ("net", net)])
    grid = GridSearchCV(pipe, {"bert__layer": [0, 2, 3]}, error_score="raise", **options)
    expected = grid.fit(X, y).cv_results_["mean_test_score"]
    assert sum(work) == 3 * len(X)
    search = LayerSearchCV(featurizer, probe=net, layers=[0, 2, 3], baselines=False, **options)
    search.set_params(calibrate=False)
    assert_allclose(search.fit(X, y).cv_results_["mean_test_score"], expected, atol=1e-5)
    assert search.score(X, y) == pytest.approx(grid.score(X, y), abs=1e-5)
    assert_allclose(
        grid.set_params(n_jobs=2).fit(X, y).cv_results_["mean_test_score"], expected, atol=1e-4
    )
