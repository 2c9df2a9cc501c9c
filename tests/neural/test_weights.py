"""Class weights move the decision but not the probabilities, and no unit changes a result."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss, recall_score

import skbert
from skbert import (
    BertFineTuneClassifier,
    BertFineTuneRegressor,
    BertMultitaskEstimator,
    ShallowClassifier,
)
from skbert.datasets import stack_tasks
from skbert.neural import outputs_by_depth
from tests.models import TINY

X, Y = make_classification(4000, weights=[0.9], class_sep=0.5, random_state=0)
TRAIN, TEST = slice(1000), slice(1000, None)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 20}, {0: 1e-3, 1: 2e-2}])
@pytest.mark.parametrize("max_epochs", [5, 30])
def test_probabilities_keep_the_true_rate_while_weights_move_the_decision(class_weight, max_epochs):
    model = ShallowClassifier(32, max_epochs=max_epochs, class_weight=class_weight)
    proba = model.fit(X[TRAIN], Y[TRAIN]).predict_proba(X[TEST])[:, 1]
    logits, predicted = model.decision_function(X[TEST]), model.predict(X[TEST])
    assert proba.mean() == pytest.approx(Y[TEST].mean(), abs=0.02)
    assert special.expit(logits).mean() > 1.5 * Y[TEST].mean()
    assert log_loss(Y[TEST], proba) < log_loss(Y[TEST], special.expit(logits))
    assert_array_equal(predicted, logits > 0)
    assert recall_score(Y[TEST], predicted) > recall_score(Y[TEST], proba > 0.5) + 0.2
    assert_allclose(proba, special.expit(logits + np.diff(model.proba_offsets_)), atol=1e-6)


def test_each_of_several_labels_keeps_its_rate():
    flags = np.column_stack([Y, X[:, 0] + X[:, 1] > 2, np.zeros(len(Y))]).astype(int)
    model = ShallowClassifier(32, class_weight="balanced").fit(X[TRAIN], flags[TRAIN])
    proba, logits = model.predict_proba(X[TEST]), model.decision_function(X[TEST])
    assert_allclose(proba.mean(axis=0), flags[TEST].mean(axis=0), atol=0.02)
    assert_allclose(proba, special.expit(logits + model.proba_offsets_))
    assert_array_equal(model.predict(X[TEST]), logits > 0)


def test_rates_count_sample_weights_and_classes_of_weight_zero(case):
    estimator, X, y = case
    weights = np.where(y == 1, 0.2, 1.0)
    estimator.set_params(class_weight={0: 0, 1: 30}).fit(X, y, weights)
    found = np.average(estimator.predict_proba(X), axis=0, weights=weights)
    assert_allclose(found, np.bincount(y, weights) / weights.sum(), atol=0.01)
    assert 0 not in estimator.predict(X)


def test_offsets_are_stored_and_a_fit_without_class_weights_has_none(case, tmp_path):
    estimator, X, y = case
    expected = estimator.set_params(class_weight={1: 9}).fit(X, y).predict_proba(X)
    skbert.save(estimator, tmp_path / "model")
    for loaded in (pickle.loads(pickle.dumps(estimator)), skbert.load(tmp_path / "model")):
        assert_allclose(loaded.predict_proba(X), expected, atol=1e-6)
    assert estimator.set_params(class_weight=None).fit(X, y).proba_offsets_ is None
    assert_allclose(
        estimator.predict_proba(X), special.softmax(estimator.decision_function(X), 1), atol=1e-6
    )


def test_a_model_stored_without_offsets_keeps_its_probabilities():
    model = ShallowClassifier(4, class_weight="balanced").fit(X[TRAIN], Y[TRAIN])
    state = model.__getstate__() | {"_skbert_state_version": 2}
    del state["proba_offsets_"]
    loaded = ShallowClassifier()
    loaded.__setstate__(state)
    assert_allclose(loaded.predict_proba(X)[:, 1], special.expit(model.decision_function(X)))


def test_tuned_encoders_keep_the_rate_of_a_rare_class(demo):
    texts, y = demo.text[:600].tolist(), (demo.label == demo.label[0])[:600].to_numpy()
    y = y ^ (np.arange(600) % 25 == 0)
    options = {"model": TINY, "layer": 0, "max_epochs": 1, "class_weight": "balanced"}
    single = BertFineTuneClassifier(**options).fit(texts[:300], y[:300])
    assert single.predict_proba(texts[300:])[:, 1].mean() == pytest.approx(y.mean(), abs=0.04)
    pairs = list(zip(texts, texts[::-1], strict=True))
    tasks = {"one": "classification", "two": "paraphrase", "size": "regression"}
    data = {"one": (texts, y), "two": (pairs, y), "size": (texts, np.arange(600))}
    multitask = BertMultitaskEstimator(tasks, **options)
    multitask.fit(*stack_tasks({name: (a[:300], b[:300]) for name, (a, b) in data.items()}))
    assert list(multitask.proba_offsets_) == ["one", "two"]
    for name in ("one", "two"):
        found = multitask.predict_proba(data[name][0][300:], task=name)[:, 1]
        assert found.mean() == pytest.approx(y.mean(), abs=0.04)


@pytest.mark.parametrize("kind", ["classes", "labels", "numbers", "tasks"])
def test_the_scale_of_the_weights_changes_nothing(bert, texts, labels, kind):
    lengths, weights = np.array([len(text) for text in texts]), np.tile([0.2, 1, 0, 3], 10)
    classifier = BertFineTuneClassifier(bert, layer=1, class_weight="balanced")
    model, y = {
        "classes": (classifier, labels),
        "labels": (classifier, np.column_stack([lengths % 2, lengths % 3 == 0])),
        "numbers": (BertFineTuneRegressor(bert, layer=1), lengths),
        "tasks": (BertMultitaskEstimator({"a": "regression"}, model=bert, layer=1), lengths),
    }[kind]
    method = "predict_proba" if model is classifier else "predict"
    expected, *others = (
        getattr(clone(model).fit(texts, y, weights * factor), method)(texts)
        for factor in (1, 1 / weights.sum(), 1e6)
    )
    assert_allclose(others, [expected] * 2, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", ["regressor", "by depth", "regression", "similarity"])
def test_the_units_of_a_target_change_nothing(bert, texts, kind):
    pairs = list(zip(texts, texts[1:] + texts[:1], strict=True))
    y = np.array([len(text) for text in texts]) / 10

    def predicted(y):
        regressor = BertFineTuneRegressor(bert, layer=1)
        if kind == "regressor":
            return regressor.fit(texts, y).predict(texts)
        if kind == "by depth":
            return outputs_by_depth(regressor, [1, 2], texts, y, None, texts)[0]
        model = BertMultitaskEstimator({"a": kind}, model=bert, layer=1)
        return model.fit(pairs, y).predict(pairs)

    expected = predicted(y)
    assert expected.std() > 0.02
    assert_allclose(
        [predicted(y + 2e7) - 2e7, predicted(y * 1e-5) * 1e5], [expected] * 2, atol=1e-3
    )
