import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from skbert import BoostedTreesClassifier, BoostedTreesRegressor

RNG = np.random.default_rng(0)
X, NEW = RNG.integers(0, 6, size=(2, 200, 4)) / 2
NEW = NEW + RNG.choice([0, 0.25], NEW.shape)  # some lie on a threshold
WEIGHTS, SIGNAL = RNG.random(200), X[:, :3] * X[:, 3:] + RNG.normal(size=(200, 3))
SETTINGS = {"max_iter": 15, "max_depth": 4, "min_samples_leaf": 10, "l2_regularization": 1.0}


def theirs(kind, y):
    return kind(**SETTINGS).fit(X, y, WEIGHTS)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classes_are_as_in_scikit_learn(n_classes):
    y = np.array(list("abc"))[SIGNAL[:, :n_classes].argmax(axis=1)]
    model = BoostedTreesClassifier(max_iter=15).fit(sparse.csr_matrix(X), y, WEIGHTS)
    expected = theirs(HistGradientBoostingClassifier, y).predict_proba(NEW)
    assert_allclose(model.predict_proba(sparse.csr_matrix(NEW)), expected)


def test_several_labels_with_two_that_never_vary():
    Y = np.column_stack([SIGNAL[:, 0] > 1, np.ones(200), np.zeros(200)]).astype(int)
    proba = BoostedTreesClassifier(max_iter=15).fit(X, Y, WEIGHTS).predict_proba(NEW)
    expected = theirs(HistGradientBoostingClassifier, Y[:, 0]).predict_proba(NEW)[:, 1]
    assert_allclose(proba, np.column_stack([expected, Y[:, 1:]]), atol=1e-9)


def test_numbers_are_as_in_scikit_learn(monkeypatch):
    monkeypatch.setattr("skbert.ensemble._trees._NODES_AT_ONCE", 1000)
    expected = [theirs(HistGradientBoostingRegressor, y).predict(NEW) for y in SIGNAL.T]
    model = BoostedTreesRegressor(max_iter=15)
    assert_allclose(model.fit(X, SIGNAL, WEIGHTS).predict(NEW), np.transpose(expected))
    assert_allclose(model.fit(X, SIGNAL[:, 0], WEIGHTS).predict(NEW), expected[0])
