"""Whatever takes stacked layers reports their numbers, and not their positions."""

import copy
import pickle

import joblib
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

import skbert
from skbert import (
    BertLayerFeaturizer,
    BiLSTMClassifier,
    DiscriminabilityScorer,
    LayerMixTransformer,
    LayerSearchCV,
    SiameseFeaturizer,
    plot,
)

LAYERS = [4, 1, 3]
Y = np.arange(40) % 2


@pytest.fixture
def featurizer(bert):
    return BertLayerFeaturizer(bert, layer=LAYERS)


@pytest.fixture
def stack(featurizer, texts):
    """Only layer 3 tells the classes apart."""
    stack = featurizer.fit_transform(texts)
    stack[:, 2] += 9 * Y[:, None]
    return stack


def numbers(X):
    return LayerMixTransformer("mean").fit(X).layers_.tolist()


def bar_places(estimator):
    display = plot.MixWeightsDisplay.from_estimator(estimator, ax=Figure().subplots())
    return [round(bar.get_center()[0]) for bar in display.bars_[0]]


def test_the_scorer(featurizer, texts, labels, stack):
    scorer = make_pipeline(featurizer, DiscriminabilityScorer()).fit(texts, labels)[-1]
    assert scorer.best_layer_ == LAYERS[scorer.score_.argmax()]
    scorer = DiscriminabilityScorer().fit(stack, Y)
    assert (scorer.best_layer_, scorer.layers_.tolist()) == (3, LAYERS)
    assert scorer.worst_samples(stack, Y, layer=4).equals(
        DiscriminabilityScorer().worst_samples(stack[:, 0], Y)
    )
    assert DiscriminabilityScorer(layers=[7, 8, 9]).fit(stack, Y).best_layer_ == 9
    display = plot.DiscriminabilityDisplay.from_features(stack, Y, ax=Figure().subplots())
    assert display.line_.get_xdata().tolist() == [1, 3, 4]


@pytest.mark.parametrize("pooling", ["mean", None])
def test_the_mix(featurizer, texts, pooling):
    mix = LayerMixTransformer([1, 0, 1])
    make_pipeline(featurizer.set_params(pooling=pooling), mix).fit(texts)
    assert (mix.layers_.tolist(), mix.center_of_gravity_) == (LAYERS, 3.5)
    assert bar_places(mix) == LAYERS


def test_negative_and_repeated_layers(bert, texts):
    assert numbers(BertLayerFeaturizer(bert, layer=[-1, -3]).fit_transform(texts)) == [4, 2]
    assert numbers(BertLayerFeaturizer(bert, layer=[3, 3]).fit_transform(texts)) == [0, 1]
    assert type(BertLayerFeaturizer(bert, layer="all").fit_transform(texts)) is np.ndarray


def test_pairs(featurizer, texts):
    pairs = list(zip(texts[:20], texts[20:], strict=True))
    assert numbers(SiameseFeaturizer(featurizer).fit_transform(pairs)) == LAYERS


def test_a_net_over_tokens(featurizer, texts):
    states = featurizer.set_params(pooling=None).fit_transform(texts)
    net = BiLSTMClassifier(2, mix="softmax", max_epochs=1).fit(states[:20], Y[:20])
    assert net.layers_.tolist() == bar_places(net) == LAYERS
    assert bar_places(net.fit(list(states), Y)) == [0, 1, 2]


def test_a_search_and_its_report(stack):
    search = LayerSearchCV("precomputed", probe="ridge", cv=2, baselines=False).fit(stack, Y)
    summary = search.summary()
    assert (search.best_layer_, summary.layer.tolist()) == (3, [1, 3, 4])
    assert_allclose(summary.relative_cost, [0.25, 0.75, 1])
    assert_allclose(search.best_estimator_[0].transform(stack), stack[:, 2])
    assert skbert.report(search, stack, Y).to_dict()["best_layer"] == 3
    assert search.set_params(layers=[-1, 1]).fit(stack, Y).summary().layer.tolist() == [1, 4]
    with pytest.raises(ValueError, match=r"X holds the layers \[4, 1, 3\]"):
        search.set_params(layers=[2]).fit(stack, Y)


def test_the_report_draws_each_layer_from_its_own_vectors(stack):
    from skbert.reporting._layers_page import _stack

    assert_array_equal(_stack(LayerSearchCV("precomputed"), stack, [1, 3]), stack[:, 1:])


def test_the_numbers_follow_the_layers(stack, tmp_path):
    joblib.dump(stack, tmp_path / "stack")
    kept = [stack[5:], stack[Y == 1], stack[[3, 1], ...], stack[:, :, :4], stack[..., :4]]
    kept += [stack.copy(), stack.astype(float), 2 * stack - stack.mean(axis=0)]
    kept += [copy.copy(stack), copy.deepcopy(stack), pickle.loads(pickle.dumps(stack))]
    kept += [joblib.load(tmp_path / "stack")]
    assert list(map(numbers, kept)) == [LAYERS] * len(kept)
    assert numbers(stack[:, ::-1]) == [3, 1, 4]
    assert numbers(stack[:, [2, 0]]) == [3, 4]
    assert numbers(stack[:, np.array([False, True, True])]) == [1, 3]


def test_what_may_move_the_layers_forgets_their_numbers(stack):
    cube = stack[:3, :, :3]
    moved = [cube.transpose(1, 0, 2), np.roll(cube, 1, axis=1), cube.take([2, 1, 0], axis=1)]
    moved += [cube + cube[:, ::-1], cube[[[0], [1]], [2, 1, 0]], np.asarray(cube)]
    assert list(map(numbers, moved)) == [[0, 1, 2]] * len(moved)
    assert [type(item) for item in (cube[0], cube[:, 0], cube.mean(axis=1))] == [np.ndarray] * 3
    assert type(cube.sum()) is np.float32


def test_folds_and_saved_files_keep_the_numbers(stack, tmp_path):
    pipeline = make_pipeline(LayerMixTransformer("mean"), RidgeClassifier())
    folds = cross_validate(pipeline, stack, Y, cv=2, return_estimator=True)["estimator"]
    skbert.save(folds[0], tmp_path / "model")
    for fitted in (*folds, skbert.load(tmp_path / "model")):
        assert fitted[0].layers_.tolist() == LAYERS
