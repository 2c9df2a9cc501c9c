"""Both searches hand over probabilities that reflect the true class rates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, class_likelihood_ratios
from sklearn.model_selection import FixedThresholdClassifier, KFold, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline

import skbert
from skbert import BertLayerFeaturizer, LayerSearchCV, ModelSearchCV
from tests.data import read
from tests.model_selection.test_search import make_data, search
from tests.models import TINY

(X, Y), (X_NEW, Y_NEW) = read("rare-train"), read("rare-test")
IS_FAULT = Y_NEW == "fault"
pytestmark = [
    pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning"),
    pytest.mark.filterwarnings("ignore:The model was trained on"),
]


@pytest.fixture(scope="module")
def balanced():
    return ModelSearchCV([TINY], class_weight="balanced", time_limit=None, cv=3).fit(X, Y)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ngrams", "frozen", "tuned", "blend"])
def test_class_weights_move_the_decision_and_not_the_probabilities(balanced, kind):
    model = balanced.candidate(balanced.leaderboard().query("kind == @kind").name.iloc[0]).fit(X, Y)
    proba, predicted = model.predict_proba(X_NEW)[:, 0], model.predict(X_NEW)
    assert model.classes_[0] == "fault"
    assert proba.mean() == pytest.approx(IS_FAULT.mean(), abs=0.025)
    assert_array_equal(predicted == "fault", proba > (Y == "fault").mean())
    assert_array_equal(predicted == "fault", model.decision_function(X_NEW) < 0)
    assert skbert.evaluate(model, X_NEW, Y_NEW).to_dict()["worst_class_calibration_error"] < 0.04


def test_balanced_n_grams_match_a_balanced_logistic_regression():
    found = ModelSearchCV([TINY], kinds=["ngrams"], class_weight="balanced").fit(X, Y)
    peer = make_pipeline(TfidfVectorizer(), LogisticRegression(class_weight="balanced")).fit(X, Y)
    expected = balanced_accuracy_score(Y_NEW, peer.predict(X_NEW))
    assert balanced_accuracy_score(Y_NEW, found.predict(X_NEW)) > expected - 0.02
    assert found.best_score_ == pytest.approx(expected, abs=0.06)
    assert found.result()["beats_guessing"]


def test_the_worst_class_s_calibration_error_shows_what_the_confidence_hides():
    y = np.repeat(["a", "b", "c"], [50, 45, 5])
    model = skbert.CalibratedClassifier(LogisticRegression(), offsets=[0, -9, 2]).fit(
        0 * y[:, None].view(np.uint32), y
    )
    proba = model.predict_proba([[0]])[0]
    found = skbert.evaluate(model, np.zeros((100, 1)), y).to_dict()
    expected = np.abs(proba - [0.5, 0.45, 0.05])
    assert_allclose([row["calibration_error"] for row in found["per_class"]], expected)
    assert found["worst_class_calibration_error"] == pytest.approx(expected.max())
    assert found["calibration_error"] < 0.1 < 0.4 < expected.max()


@pytest.mark.parametrize(
    "options",
    [
        {"class_weight": "balanced"},
        {"class_weight": {"fault": 8}},
        {"probe": LogisticRegression(class_weight="balanced", max_iter=999)},
    ],
)
def test_a_weighted_layer_search_keeps_its_answers_and_corrects_its_probabilities(options):
    found = LayerSearchCV(BertLayerFeaturizer(TINY), layers=[1], cv=3, **options).fit(X, Y)
    plain = clone(found).set_params(calibrate=False).fit(X, Y)
    assert plain.predict_proba(X_NEW)[:, 0].mean() > 2 * IS_FAULT.mean()
    assert found.predict_proba(X_NEW)[:, 0].mean() == pytest.approx(IS_FAULT.mean(), abs=0.025)
    assert_array_equal(found.predict(X_NEW), plain.predict(X_NEW))


@pytest.mark.parametrize("target", ["multiclass", "binary", "multilabel"])
def test_a_layer_search_calibrates_by_default_and_changes_no_answer(target):
    X, y = make_data(target, 3000, strengths=[8])
    X = X if target == "multilabel" else X.repeat(4, axis=2)
    found = search(Cs=[0.003]).fit(X[:1000], y[:1000])
    plain = clone(found).set_params(calibrate=False).fit(X[:1000], y[:1000])
    before, after = (
        skbert.evaluate(one, X[1000:], y[1000:]).to_dict()["calibration_error"]
        for one in (plain, found)
    )
    assert after < 0.05 < 0.1 < before
    assert_array_equal(found.predict(X), plain.predict(X))
    assert type(found.best_estimator_) is Pipeline


@pytest.mark.parametrize("C", [1e-5, 1e-4, 5e-4])
def test_calibration_keeps_the_answers_of_a_heavily_regularized_probe(C):
    """Its logits hardly vary, so the calibration magnifies them and needs huge offsets."""
    X, y = make_data("multilabel", 1000, strengths=[3])
    found = search(Cs=[C]).fit(X, y)
    assert_array_equal(
        found.predict(X), clone(found).set_params(calibrate=False).fit(X, y).predict(X)
    )


def test_a_probe_with_its_own_rule_keeps_it():
    X, y = make_data("binary")
    probe = FixedThresholdClassifier(LogisticRegression(), threshold=0.9)
    found = search(probe=probe, layers=[1]).fit(X, y)
    assert_array_equal(found.predict(X), probe.fit(X[:, 1], y).predict(X[:, 1]))


@pytest.mark.parametrize("positive", [False, True])
def test_likelihood_ratios_are_about_the_positive_class(positive):
    X, y = make_data("binary")
    names, folds = ["positive_likelihood_ratio", "neg_negative_likelihood_ratio"], KFold(2)
    options = {"scoring": names, "refit": names[0], "positive": positive, "cv": folds}
    found = search(probe=LogisticRegression(), layers=[1], **options).fit(X, y)
    said = cross_val_predict(LogisticRegression(), X[:, 1], y, cv=folds)
    above, below = class_likelihood_ratios(y[:150] == positive, said[:150] == positive)
    assert [found.cv_results_[f"split0_test_{name}"][0] for name in names] == pytest.approx(
        [above, -below]
    )
    expected = class_likelihood_ratios(y == positive, found.predict(X) == positive)[0]
    assert found.score(X, y) == pytest.approx(expected)
    assert skbert.evaluate(found, X, y).to_dict()["scores"][names[0]] == pytest.approx(expected)
