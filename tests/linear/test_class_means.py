import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbert import ClassMeansClassifier


@parametrize_with_checks([ClassMeansClassifier()])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def direction(X, weights):
    mean = np.average(X, axis=0, weights=weights)
    return mean / np.linalg.norm(mean)


@given(st.integers(0, 1000), st.integers(2, 5), st.booleans())
def test_a_score_is_the_product_with_the_direction_of_a_mean(seed, n_classes, is_sparse):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.normal(size=(30, 4)), np.arange(30) % n_classes, rng.random(30) + 0.1
    scores = np.column_stack([X @ direction(X[y == k], weights[y == k]) for k in range(n_classes)])
    model = ClassMeansClassifier().fit(sparse.csr_array(X) if is_sparse else X, y, weights)
    assert_allclose(model.decision_function(X), scores if n_classes > 2 else scores @ [-1, 1])
    assert_array_equal(model.predict(X), scores.argmax(axis=1))


def test_each_of_several_labels_is_compared_with_the_rows_without_it():
    X = np.random.default_rng(0).random((40, 4))
    flags = X[:, :2] > 0.5
    scores = np.column_stack(
        [X @ (direction(X[f], None) - direction(X[~f], None)) for f in flags.T]
    )
    model = ClassMeansClassifier().fit(X, flags.astype(int))
    assert_allclose(model.decision_function(X), scores)
    assert_array_equal(model.predict(X), scores > 0)
