"""Where a test fold lacks a class, scores are those of the pooled out-of-fold predictions."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsRestClassifier

from skbert import LayerSearchCV
from skbert.exceptions import DataWarning

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")
FOLDS = KFold(10, shuffle=True, random_state=0)
PROBE = LogisticRegression(class_weight="balanced")


def make_data(*sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(0).normal(size=(len(y), 1, 3)) + y[:, None, None], y


def fit(X, y, sample_weight=None, says="pooled out-of-fold", **options):
    search = LayerSearchCV("precomputed", **{"cv": FOLDS, "probe": PROBE} | options)
    with pytest.warns(DataWarning, match=says):
        return search.fit(X, y, sample_weight=sample_weight)


@pytest.mark.parametrize("scoring", ["balanced_accuracy", "roc_auc"])
@pytest.mark.parametrize("probe", ["ridge", "logistic"])
def test_guessing_the_majority_scores_a_half(scoring, probe):
    X, y = make_data(196, 4)
    search = fit(X, y, cv=10, probe=probe, scoring=scoring)
    assert search.baselines_["majority"] == pytest.approx(0.5)
    expected = metrics.balanced_accuracy_score(y, search.cv_predictions_)
    assert search.summary().balanced_accuracy[0] == pytest.approx(expected)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("sizes", [(196, 4), (100, 96, 4)])
def test_scores_equal_those_of_cross_val_predict(sizes, is_weighted):
    X, y = make_data(*sizes)
    weighted = {"sample_weight": 0.5 + np.arange(200) % 2} if is_weighted else {}
    chances = cross_val_predict(
        PROBE, X[:, 0], y, cv=FOLDS, method="predict_proba", params=weighted
    )
    predicted, ranked = chances.argmax(axis=1), chances[:, 1] if len(sizes) == 2 else chances
    expected = {
        "f1_macro": metrics.f1_score(y, predicted, average="macro", **weighted),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted, **weighted),
        "roc_auc_ovr": metrics.roc_auc_score(y, ranked, multi_class="ovr", **weighted),
        "neg_log_loss": -metrics.log_loss(y, chances, **weighted),
    }
    search = fit(X, y, **weighted, scoring=list(expected), refit="f1_macro", baselines=False)
    assert search.summary().iloc[0][list(expected)].to_dict() == pytest.approx(expected)
    assert search.best_score_ == pytest.approx(expected["f1_macro"])


@pytest.mark.filterwarnings("ignore:Number of classes in training fold")
def test_a_class_that_a_training_fold_lacks_too():
    X, y = make_data(30, 1, 29)
    chances = cross_val_predict(PROBE, X[:, 0], y, cv=FOLDS, method="predict_proba")
    expected = metrics.roc_auc_score(y, chances, multi_class="ovr")
    assert fit(X, y, scoring="roc_auc_ovr", baselines=False).best_score_ == pytest.approx(expected)
    for probe in ("logistic", "ridge"):
        search = fit(X, y, probe=probe, scoring="f1_macro")
        expected = metrics.f1_score(y, search.cv_predictions_, average="macro")
        assert search.best_score_ == pytest.approx(expected)


def test_leave_one_out_has_the_usual_standard_error():
    X, y = make_data(10, 10)
    right = cross_val_predict(PROBE, X[:, 0], y, cv=LeaveOneOut()) == y
    row = fit(X, y, cv=LeaveOneOut(), baselines=False).summary().iloc[0]
    assert row.balanced_accuracy == pytest.approx(right.mean())
    assert row.balanced_accuracy_se == pytest.approx(right.std(ddof=1) / 20**0.5, rel=0.1)


def test_accuracy_and_callables_stay_fold_by_fold():
    def own(model, X, y):
        return model.decision_function(X).max()

    X, y = make_data(196, 4)
    results = fit(X, y, scoring=own, baselines=False).cv_results_
    for name, scoring in (("score", own), ("accuracy", "accuracy")):
        expected = cross_val_score(PROBE, X[:, 0], y, cv=FOLDS, scoring=scoring)
        assert [results[f"split{k}_test_{name}"][0] for k in range(10)] == pytest.approx(expected)


@pytest.mark.parametrize("n_positives", [1, 3])
def test_a_rare_label_is_named(n_positives):
    X, y = make_data(30, 30)
    Y = np.column_stack([y, np.arange(60) >= 60 - n_positives]).astype(int)
    says = rf"fewer positives than the 10 folds \('1' has {n_positives}\).*pooled"
    search = fit(X, Y, says=says, probe="ridge", alphas=[1.0], scoring="roc_auc")
    outputs = np.zeros(Y.shape)
    for train, test in FOLDS.split(X):
        outputs[test] = RidgeClassifier().fit(X[train, 0], Y[train]).decision_function(X[test, 0])
    assert search.best_score_ == pytest.approx(metrics.roc_auc_score(Y, outputs), abs=0.01)
    assert search.baselines_["majority"] == pytest.approx(0.5)
    for probe in ("logistic", OneVsRestClassifier(PROBE)):
        search = fit(X, Y, says=says, probe=probe)
        expected = metrics.f1_score(Y, search.cv_predictions_, average="macro", zero_division=0)
        assert search.summary().f1_macro[0] == pytest.approx(expected)
