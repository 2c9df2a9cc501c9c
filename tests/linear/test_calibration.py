import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special
from sklearn.metrics import f1_score

from skbert.linear import fit_average, fit_logit_weights, fit_thresholds
from skbert.utils.confidence import calibration_error, threshold_for


def test_planted_weights_are_recovered_whatever_the_scale_and_the_rows_weights():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, 40_000, 4)) * np.array([0.01, 50])[:, None, None]
    y = (200 * scores[0] + 0.02 * scores[1] + rng.gumbel(size=(40_000, 4))).argmax(axis=1)
    weights = np.arange(40_000) % 2.0
    y[weights == 0] = 0
    found, offsets = fit_logit_weights(scores + 7, np.eye(4)[y], weights, is_multilabel=False)
    assert_allclose(found, [200, 0.02], rtol=0.04)
    assert not offsets.any()


def test_planted_offsets_are_recovered_and_thresholds_are_near_the_best():
    rng = np.random.default_rng(0)
    scores, ones = rng.normal(2, 1, size=(1, 40_000, 3)), np.ones(40_000)
    proba = special.expit(2 * scores[0] + [-4, -7, -9])
    Y = (rng.random(proba.shape) < proba) * 1.0
    found, offsets = fit_logit_weights(scores, Y, ones, is_multilabel=True)
    assert_allclose([*found, *offsets], [2, -4, -7, -9], rtol=0.03)
    for threshold, p, y in zip(fit_thresholds(proba, Y, ones), proba.T, Y.T, strict=True):
        best = max(f1_score(y, p > cut) for cut in np.linspace(0.1, 0.6, 11))
        assert f1_score(y, p > threshold) > best - 0.005


def test_rows_that_are_all_right_give_a_finite_confidence():
    Y = np.eye(2)[np.arange(20) % 2]
    (weight,), _ = fit_logit_weights(Y[None], Y, np.ones(20), is_multilabel=False)
    assert special.expit(weight) == pytest.approx(1 - 0.5 / 21, abs=1e-3)


def test_an_average_has_the_planted_share():
    a, b, c = three = np.random.default_rng(0).normal(size=(3, 50, 2))
    assert_allclose(fit_average(three[:2], 0.3 * a + 0.7 * b, np.ones(50)), [0.3, 0.7])
    assert fit_average(three[:2], 2 * a - b, np.ones(50)).tolist() == [1, 0]
    assert_allclose(fit_average(three, 0.9 * a + 0.8 * b - 0.7 * c, np.ones(50)), [0.9, 0.8, -0.7])


@given(st.lists(st.tuples(st.integers(1, 8), st.booleans()), min_size=1), st.floats(0.1, 1))
def test_the_threshold_is_the_least_that_is_enough(rows, accuracy):
    confidence, is_right = np.array([c / 8 for c, _ in rows]), np.array([r for _, r in rows])

    def is_enough(answers):
        margin = 1.5 * np.sqrt(accuracy * (1 - accuracy) / len(answers))
        return accuracy < 1 and answers.mean() - margin >= accuracy

    least = min((c for c in confidence if is_enough(is_right[confidence >= c])), default=np.inf)
    found = threshold_for(accuracy, confidence, is_right, np.ones(len(rows)))
    assert found == (least, pytest.approx((confidence >= least).mean()))


def test_the_calibration_error_by_hand():
    confidence, is_right = np.array([1.0, 0.96, 0.5, 0.5]), np.array([True, False, True, True])
    assert calibration_error(confidence, is_right, np.ones(4)) == pytest.approx(0.49)
