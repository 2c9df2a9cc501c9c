import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import zscore
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbert import BertLayerFeaturizer, LayerMixTransformer, TokenStates


def plant(seed, layer, *, n_rows=400, width=16, task="classification"):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 7, width))
    y = rng.integers(3, size=n_rows)
    if task == "regression":
        return X, 500 * (X[:, layer, :4].sum(axis=1) + rng.normal(size=n_rows))
    X[:, layer, :3] += 2 * np.eye(3)[y]
    return X, y


@parametrize_with_checks(
    [LayerMixTransformer(weights, layers=[0]) for weights in ("softmax", "free", "mean", "concat")]
    + [LayerMixTransformer(layers=[0], task="regression", concat_embedding=True)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@given(
    seed=st.integers(0, 999),
    layer=st.integers(0, 6),
    weights=st.sampled_from(["softmax", "free"]),
    task=st.sampled_from(["classification", "regression"]),
    shape=st.sampled_from([(400, 16), (300, 64), (1000, 8)]),
    spread=st.sampled_from([0, 2]),
)
def test_a_planted_layer_is_found_at_any_scale(seed, layer, weights, task, shape, spread):
    X, y = plant(seed, layer, n_rows=shape[0], width=shape[1], task=task)
    X = (X + 20) * 10 ** np.random.default_rng(seed).uniform(-spread, spread, (7, 1))
    mix = LayerMixTransformer(weights, task=task, layers=range(2, 9)).fit(X.astype("f4"), y)
    assert mix.weights_[layer] > 0.9
    assert mix.center_of_gravity_ == pytest.approx(layer + 2, abs=0.5)
    assert np.abs(mix.weights_).sum() == pytest.approx(1)


def test_the_weights_minimise_the_heads_loss():
    rng = np.random.default_rng(0)
    X = zscore(rng.normal(size=(900, 2, 5)))
    y = 2 * X[:, 0, 0] + 0.6 * X[:, 1, 0] + X[:, 1, 1] + rng.normal(size=900)

    def loss(share):
        features = share * X[:, 0] + (1 - share) * X[:, 1]
        features /= features.std()
        head = Ridge(alpha=10 * 900**0.5).fit(features, y)
        return ((head.predict(features) - y) ** 2).sum() + head.alpha * (head.coef_**2).sum()

    best = min(np.linspace(0, 1, 201), key=loss)
    assert 0.05 < best < 0.95
    mix = LayerMixTransformer(task="regression").fit(X, y)
    assert mix.weights_[0] == pytest.approx(best, abs=0.01)


def test_free_weights_subtract_and_the_head_sees_the_embedding():
    X = np.random.default_rng(0).normal(size=(50_000, 3, 4))
    free = LayerMixTransformer("free", task="regression").fit(X, 2 * X[:, 0, 0] - X[:, 2, 0])
    assert_allclose(free.weights_, [2 / 3, 0, -1 / 3], atol=0.03)
    beside = LayerMixTransformer(concat_embedding=True, task="regression")
    y = 2 * X[:, 0, 0] + X[:, 2, 1]
    assert LayerMixTransformer(task="regression").fit(X, y).weights_[2] < 0.1
    assert beside.fit(X, y).weights_[2] > 0.9


def test_weights_count_as_repeats_and_the_fit_repeats_exactly():
    X, y = plant(0, 2)
    X[:, 4, :3] += 2 * np.eye(3)[y]
    counts = np.arange(400) % 3
    weighted = LayerMixTransformer().fit(X, y, sample_weight=counts).weights_
    repeated = LayerMixTransformer().fit(X.repeat(counts, axis=0), y.repeat(counts)).weights_
    assert min(weighted[[2, 4]]) > 0.3
    assert_allclose(weighted, repeated, atol=1e-7)
    shares = LayerMixTransformer().fit(X, y, sample_weight=np.full(400, 1 / 400)).weights_
    assert_allclose(shares, LayerMixTransformer().fit(X, y).weights_, atol=1e-7)
    assert_array_equal(weighted, LayerMixTransformer().fit(X, y, sample_weight=counts).weights_)


@pytest.mark.parametrize("weights", ["softmax", "free"])
@pytest.mark.parametrize("signal", [0, 0.4])
@pytest.mark.parametrize("shape", [(500, 13, 128), (200, 4, 64), (60, 5, 100), (2000, 13, 8)])
def test_noise_and_equally_good_layers_stay_uniform(weights, signal, shape):
    y = np.arange(shape[0]) % 2
    for seed in range(3):
        X = np.random.default_rng(seed).normal(size=shape)
        X[..., :5] += signal * y[:, None, None]
        assert_allclose(LayerMixTransformer(weights).fit(X, y).weights_, 1 / shape[1], rtol=0.05)


def test_a_constant_layer_gets_no_weight():
    X, y = plant(0, 3)
    X[:, 0] = 0.1
    assert LayerMixTransformer().fit(X, y).weights_[0] == 0
    assert_allclose(LayerMixTransformer().fit(0 * X, y).weights_, 1 / 7)


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("concat_embedding", [False, True])
@pytest.mark.parametrize("weights", ["softmax", "free", "mean", "concat", [1, 0, 2, 0, 0, 0, -3]])
def test_the_output_is_the_formula(weights, concat_embedding, layer_norm):
    X, y = plant(0, 1)
    mix = LayerMixTransformer(weights, concat_embedding=concat_embedding, layer_norm=layer_norm)
    found = mix.fit_transform(X, y)
    layers = zscore(X, axis=2) if layer_norm else X
    applied = [1 / 7] * 7 if weights == "mean" else weights
    applied = mix.gamma_ * mix.weights_ if weights in ("softmax", "free") else applied
    expected = layers.reshape(400, -1) if weights == "concat" else np.array(applied) @ layers
    expected = np.hstack([layers[:, 0], expected]) if concat_embedding else expected
    assert_allclose(found, expected, atol=1e-12)
    assert len(set(mix.get_feature_names_out())) == found.shape[1]
    tokens = mix.transform(TokenStates([X[:3], X[:0], X[3:5]]))
    assert_allclose(np.concatenate(list(tokens)), expected[:5], atol=1e-5)


def test_token_states_and_tables_learn_what_pooled_arrays_do(bert, demo):
    def fit(pooling, output="default", **options):
        featurizer = BertLayerFeaturizer(bert, layer=[0, 2, 4], pooling=pooling)
        pipe = make_pipeline(featurizer, LayerMixTransformer(**options))
        return pipe.set_output(transform=output).fit_transform(demo.text, demo.label)

    expected = fit("mean")
    assert_allclose([item.mean(axis=0) for item in fit(None)], expected, atol=1e-2)
    assert_allclose(fit("mean", "pandas", layers=[0, 2, 4]), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, lambda X, y: (X[:, 0], y), "layer='all'"),
        ({}, lambda X, y: (TokenStates([X[0]] * 400), y), "layer='all'"),
        ({}, lambda X, y: (X, None), "requires y"),
        ({}, lambda X, y: (X, X[:, 0, 0]), "task='regression'"),
        ({}, lambda X, y: (X, y[1:]), "400 rows"),
        ({"weights": "max"}, lambda X, y: (X, y), "'softmax', 'free'"),
        ({"weights": [1, 2]}, lambda X, y: (X, y), "7 finite numbers"),
        ({"layers": [1, 2]}, lambda X, y: (X, y), "names 2 layers"),
    ],
)
def test_bad_input(options, change, message):
    with pytest.raises(ValueError, match=message):
        LayerMixTransformer(**options).fit(*change(*plant(0, 0)))


@pytest.mark.parametrize("part", [np.s_[:, :6], np.s_[..., :15]])
def test_other_layers_or_another_width_are_refused(part):
    X, y = plant(0, 0)
    with pytest.raises(ValueError, match=r"6 layers|15 features"):
        LayerMixTransformer().fit(X, y).transform(X[part])
