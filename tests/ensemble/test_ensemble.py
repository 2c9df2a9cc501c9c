import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbert import BlendClassifier, BlendRegressor, CalibratedClassifier, LayerSearchCV
from skbert.utils.confidence import calibration_error

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4))
NOISY = X + RNG.normal(size=X.shape)


@parametrize_with_checks([BlendRegressor(Ridge(solver="svd"), Ridge(3, solver="svd"))])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_blend_and_a_temperature_are_the_arithmetic_that_they_name(n_classes):
    y, weights = np.array(list("abcd"))[NOISY[:, :n_classes].argmax(axis=1)], RNG.random(300)
    first, second = LogisticRegression(), GaussianNB()
    blend = BlendClassifier(first, second, weights=(0.25, 0.75))
    model = CalibratedClassifier(blend, temperature=0.5).fit(X, y, sample_weight=weights)
    logs = [part.fit(X, y, weights).predict_log_proba(X) for part in (first, second)]
    expected = special.softmax((0.25 * logs[0] + 0.75 * logs[1]) / 0.5, axis=1)
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    assert_array_equal(model.predict(X), first.classes_[expected.argmax(axis=1)])
    assert model.decision_function(X).shape == first.decision_function(X).shape


def test_offsets_and_thresholds_act_on_each_label():
    flags, inner = (NOISY[:, :2] > 0.5).astype(int), OneVsRestClassifier(RidgeClassifier())
    model = CalibratedClassifier(inner, temperature=0.5, offsets=[1, -1], thresholds=[0.9, 0.1])
    expected = special.expit(2 * inner.fit(X, flags).decision_function(X) + [1, -1])
    assert_allclose(model.fit(X, flags).predict_proba(X), expected)
    assert_array_equal(model.predict(X), expected > [0.9, 0.1])
    assert_array_equal(model.decision_function(X) > 0, model.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifier(GaussianNB(), temperature=0),
        CalibratedClassifier(GaussianNB(), thresholds=[0.5, 0.5, 0.5]),
        CalibratedClassifier(GaussianNB(), thresholds=[0.5, 0]),
        BlendClassifier(GaussianNB(), GaussianNB(), weights=(1, "2")),
    ],
)
def test_a_bad_number_is_named(model):
    with pytest.raises(ValueError, match=r"^(temperature|thresholds|weights) "):
        model.fit(X, X[:, 0] > 0)


@pytest.mark.parametrize("options", [{"Cs": [0.01]}, {"probe": "ridge"}])
def test_a_layer_search_calibrates_on_request(options):
    rng = np.random.default_rng(1)
    stack = rng.normal(size=(4000, 2, 5))
    y = (3 * stack[:, 1] + rng.gumbel(size=(4000, 5))).argmax(axis=1)
    plain, calibrated = (
        LayerSearchCV("precomputed", calibrate=on, **options).fit(stack[:1000], y[:1000])
        for on in (False, True)
    )
    predicted = plain.predict(stack[1000:])
    assert_array_equal(calibrated.predict(stack[1000:]), predicted)
    before = special.softmax(plain.decision_function(stack[1000:]), axis=1)
    errors = [
        calibration_error(proba.max(axis=1), predicted == y[1000:], np.ones(3000))
        for proba in (before, calibrated.predict_proba(stack[1000:]))
    ]
    assert errors[0] > 0.15
    assert errors[1] < 0.04
