"""The solvers against scikit-learn, fold by fold."""

import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from skbert.linear import (
    _logistic,
    _quasi_newton,
    logistic_folds,
    logistic_label_folds,
    ridge_folds,
)
from skbert.utils.sklearn_versions import logistic_regression


@st.composite
def problems(draw):
    """Correlated columns of many scales, weights, and folds that may repeat rows."""
    rng = np.random.default_rng(draw(st.integers(0, 2**30)))
    n_rows, width = draw(st.sampled_from([(120, 1), (120, 12), (60, 40), (40, 70)]))
    y = np.arange(n_rows) % draw(st.sampled_from([2, 3, 7]))
    X = rng.normal(size=(n_rows, width)) + rng.normal(size=(7, width))[y] / 2
    X = (X + rng.normal(size=(n_rows, 1))) * 10 ** rng.uniform(-1, 1, width)
    X += draw(st.sampled_from([0, 1000]))
    quirk = draw(st.sampled_from(["none", "constant", "one row differs", "all constant"]))
    if quirk != "none":
        X[int(quirk == "one row differs") :, : width if quirk == "all constant" else 1] = 0.5
    counts = np.array([np.arange(n_rows) // 7 % 4 != fold for fold in range(4)], dtype=float)
    if draw(st.booleans()):
        counts *= rng.integers(1, 3, size=counts.shape)
    weights = rng.uniform(0.2, 3, n_rows) if draw(st.booleans()) else np.ones(n_rows)
    return X.astype(draw(st.sampled_from([np.float32, np.float64]))), y, counts, weights


def outputs(X, solution):
    return X @ solution[:, :-1].T + solution[:, -1]


def indicators(y):
    return np.eye(y.max() + 1)[y][:, int(y.max() == 1) :]


@given(problems())
def test_ridge(problem):
    X, y, counts, weights = problem
    alphas, Y, exact = [30, 0.1], np.eye(y.max() + 1)[y], X.astype(float)
    for alpha, solutions in zip(alphas, ridge_folds(X, Y, counts * weights, alphas), strict=True):
        for fold, solution in zip(counts, solutions, strict=True):
            rows = np.repeat(np.arange(len(X)), fold.astype(int))
            model = Ridge(alpha).fit(exact[rows], Y[rows], sample_weight=weights[rows])
            assert_allclose(outputs(X, solution), model.predict(exact), atol=1e-6)


@given(problems())
def test_logistic(problem):
    X, y, counts, weights = problem
    assert_near_the_optimum(X, y, counts, weights, [1, 0.01], atol=5e-3)


@pytest.mark.parametrize("factor", [1.5, 1e9])
@pytest.mark.parametrize("width", [10, 300])
def test_nothing_from_a_test_fold_reaches_the_solution(factor, width):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    X = rng.normal(size=(200, width)) + np.eye(3, width)[y]
    counts = np.array([np.arange(200) % 5 != fold for fold in range(5)], dtype=float)
    held_out = counts[0] == 0
    other_X, other_y = X.copy(), y.copy()
    other_X[held_out] = factor * rng.normal(size=(40, width))
    other_y[held_out] = 0
    for solve, tolerance in [
        (lambda X, Y: ridge_folds(X, Y, counts, [1.0]), 1e-10),
        (lambda X, Y: logistic_folds(X, Y, counts, counts, [0.1]), 1e-3),
    ]:
        with np.errstate(all="raise", under="ignore"):
            changed = solve(other_X, indicators(other_y))[0, 0]
        assert_allclose(changed, solve(X, indicators(y))[0, 0], atol=tolerance)


def test_a_fit_that_runs_out_of_steps_warns(monkeypatch):
    monkeypatch.setattr(_quasi_newton, "_MAX_STEPS", 1)
    X, ones = np.arange(10.0)[:, None], np.ones((1, 10))
    with pytest.warns(ConvergenceWarning, match="smaller Cs"):
        logistic_folds(X, (X > 4) * 1.0, ones, ones, [100])


def assert_near_the_optimum(X, y, counts, weights, Cs, atol):
    exact = X.astype(float)
    path = logistic_folds(X, indicators(y), counts, counts * weights, Cs)
    for C, solutions in zip(Cs, path, strict=True):
        for fold, solution in zip(counts, solutions, strict=True):
            rows = np.repeat(np.arange(len(X)), fold.astype(int))
            scaled = StandardScaler().fit(exact[rows]).transform(exact)
            model = logistic_regression(C, tol=1e-10, max_iter=9999)
            expected = model.fit(scaled[rows], y[rows], weights[rows]).predict_proba(scaled)
            logits = outputs(X, solution)
            found = expit(logits * [-1, 1]) if y.max() == 1 else softmax(logits, axis=1)
            assert_allclose(found, expected, atol=atol)


def like_states(n_rows, width, n_classes, decay=0.5):
    """Classes in clusters, with a few strong directions and many weak ones."""
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, width)) + rng.normal(size=(n_classes, width))[y] / 2
    X = X * np.arange(1, width + 1) ** -decay @ np.linalg.qr(rng.normal(size=(width, width)))[0]
    counts = np.array([np.arange(n_rows) // n_classes % 3 != fold for fold in range(3)])
    return X, y, counts.astype(float), rng.uniform(0.2, 3, n_rows)


@pytest.mark.parametrize(
    ("n_rows", "width", "n_classes", "decay"),
    [
        pytest.param(150, 200, 5, 0.5, id="fewer rows than columns"),
        pytest.param(40, 200, 4, 0.5, id="each fold in its span"),
        pytest.param(900, 200, 2, 0.5, id="blocks of rows, two classes"),
        pytest.param(900, 200, 4, 1.5, id="blocks of rows, a steep spectrum"),
        pytest.param(3300, 170, 3, 0.5, id="a spectrum from a sample"),
        pytest.param(540, 4, 180, 0.5, id="folds in several groups"),
    ],
)
def test_logistic_in_each_shape_that_has_a_shortcut(n_rows, width, n_classes, decay):
    problem = like_states(n_rows, width, n_classes, decay)
    with threadpool_limits(1):  # scikit-learn is far quicker so
        assert_near_the_optimum(*problem, [0.1, 0.001, 0.01, 0.01], atol=5e-3)


def test_logistic_where_the_columns_repeat_a_few():
    X, *others = like_states(300, 10, 3)
    assert_near_the_optimum(np.tile(X, 20), *others, [0.01, 1], atol=5e-3)


def test_logistic_with_a_class_that_weighs_nothing():
    X, y, counts, weights = like_states(120, 12, 4)
    weights[y == 2] = 0
    assert_near_the_optimum(X, y, counts, weights, [0.01, 1], atol=5e-3)


def test_the_logistic_solver_needs_no_memory_for_pairs_of_classes():
    def peak(n_classes):
        X, y, _, _ = like_states(2000, 4, n_classes)
        Y, ones = np.eye(n_classes, dtype=bool)[y], np.ones((1, len(y)))
        tracemalloc.start()
        try:
            logistic_folds(X, Y, ones, ones, [0.01])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2000) < 4.2 * peak(500)


DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available()


@pytest.mark.parametrize("device", DEVICES)
@given(problems())
def test_tensors_give_numpys_solutions(device, problem):
    X, y, counts, weights = problem
    Y, weights = indicators(y), counts * weights
    for solve, tolerance in [
        (lambda X: ridge_folds(X, Y, weights, [30, 0.1]), 1e-6),
        (lambda X: logistic_folds(X, Y, counts, weights, [0.1, 0.01]), 0.02),
        (lambda X: logistic_label_folds(X, Y, counts, lambda label: weights, [0.1]), 0.02),
    ]:
        features, expected = torch.tensor(X, device=device), solve(X)
        with torch.device("meta"):  # a tensor that is not made on the features' device then fails
            found = solve(features)
        ones = np.column_stack([X, np.ones(len(X))])
        assert_allclose(found @ ones.T, expected @ ones.T, atol=tolerance)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", [(3300, 170, 3), (40, 200, 4), (540, 4, 180)])
def test_tensors_in_the_shapes_that_have_shortcuts(device, shape):
    X, y, counts, weights = like_states(*shape)
    found, expected = (
        logistic_folds(features, indicators(y), counts, counts * weights, [0.01])[0, 0]
        for features in (torch.tensor(X, device=device), X)
    )
    assert_allclose(outputs(X, found), outputs(X, expected), atol=0.02)


@pytest.mark.parametrize("at_once", [1, 2**23])
def test_labels_share_one_design_and_get_the_solutions_that_each_has_alone(monkeypatch, at_once):
    X, y, counts, weights = like_states(300, 20, 5)
    Y = np.column_stack([y == 0, y < 3, y < 0, y >= 0, (y == 1) & (counts[0] == 0)])

    def weights_of(label):
        return counts * weights * np.where(Y[:, label], 1 + label, 1)

    alone = [logistic_folds(X, Y[:, [k]], counts, weights_of(k), [0.01, 0.1]) for k in range(5)]
    designs, design = [], _logistic.Design
    monkeypatch.setattr(_logistic, "Design", lambda *a: designs.append(a) or design(*a))
    monkeypatch.setattr(_logistic, "_WEIGHTS_AT_ONCE", at_once)
    together = logistic_label_folds(X, Y, counts, weights_of, [0.01, 0.1])
    assert len(designs) == 1
    assert_allclose(together, np.concatenate(alone, axis=2), atol=1e-3)


def test_ridge_with_an_alpha_that_is_lost_in_rounding():
    X, y, counts, _ = like_states(120, 5, 3)
    twice, Y = np.tile(X, 2), indicators(y)
    found, expected = ridge_folds(twice, Y, counts, [1e-300]), ridge_folds(X, Y, counts, [1e-9])
    assert_allclose(outputs(twice, found[0, 0]), outputs(X, expected[0, 0]), atol=1e-6)
