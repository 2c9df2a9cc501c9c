"""LayerSearchCV on ready arrays, against GridSearchCV."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics, model_selection
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skbert import DiscriminabilityScorer, LayerSearchCV
from skbert.exceptions import BaselineWarning, DataWarning
from skbert.utils.sklearn_versions import logistic_regression

FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def search(**options):
    return LayerSearchCV("precomputed", **{"cv": 5, "baselines": False} | options)


def make_data(target="multiclass", n_rows=300, strengths=(0.2, 1.0, 1.1, 0.5)):
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(n_rows, 3)) + np.array([0.7, 0, -0.3])
    X = rng.normal(size=(n_rows, len(strengths), 8))
    X[..., :3] += hidden[:, None] * np.array(strengths)[:, None]
    y = {
        "multiclass": np.array(["c", "a", "b"])[hidden.argmax(axis=1)],
        "binary": hidden[:, 0] > 0,
        "multilabel": (hidden > 0).astype(int),
        "regression": (10 * hidden[:, 0]).round(),
        "several numbers": hidden,
    }[target]
    return (X * np.arange(1, 9)).astype(np.float32), y


def slow_model(probe, target, strength, class_weight=None):
    if target in ("regression", "several numbers"):
        return Ridge(strength)
    if probe == "ridge":
        return RidgeClassifier(strength, class_weight=class_weight)
    model = logistic_regression(strength, class_weight=class_weight, tol=1e-9, max_iter=9999)
    return make_pipeline(
        StandardScaler(), OneVsRestClassifier(model) if target == "multilabel" else model
    )


@pytest.mark.parametrize(
    ("probe", "target"),
    [(p, t) for p in ("logistic", "ridge") for t in ("multiclass", "binary", "multilabel")]
    + [("ridge", "regression"), ("ridge", "several numbers")],
)
def test_every_score_and_prediction_is_scikit_learns(probe, target):
    X, y = make_data(target)
    is_numeric = target in ("regression", "several numbers")
    found = search(probe=probe, task="regression" if is_numeric else "classification").fit(X, y)
    folds = FOLDS if y.ndim == 1 and not is_numeric else KFold(5, shuffle=True, random_state=0)
    results = pd.DataFrame(found.cv_results_)
    assert len(results) == 20
    expected = [
        cross_val_score(slow_model(probe, target, strength), X[:, layer].astype(float), y, cv=folds)
        for layer, strength in map(dict.values, results.params)
    ]
    gaps = np.abs(results.filter(regex=r"split\d_test_score").to_numpy() - expected)
    # Two iterative solvers may part over a logit of 1e-5: here, over one row of the 6,000.
    assert gaps.sum() < (probe == "logistic") / 60 + 1e-5
    assert found.best_score_ == results.mean_test_score.max()
    assert results.rank_test_score[found.best_index_] == 1
    layer, strength = found.best_params_.values()
    model = slow_model(probe, target, strength)
    same = (lambda a, b: assert_allclose(a, b, atol=1e-3)) if is_numeric else assert_array_equal
    same(found.cv_predictions_, cross_val_predict(model, X[:, layer], y, cv=folds))
    same(found.predict(X), model.fit(X[:, layer], y).predict(X[:, layer]))
    assert found.score(X, y) == pytest.approx(model.score(X[:, layer], y), abs=1e-5)
    assert (is_regressor if is_numeric else is_classifier)(found)
    assert hasattr(found, "predict_proba") == (probe == "logistic")


@pytest.mark.parametrize("probe", ["logistic", "ridge", DecisionTreeClassifier(random_state=0)])
@pytest.mark.parametrize("class_weight", [None, "balanced", {"b": 4}])
@pytest.mark.parametrize("weighted", [False, True])
def test_weights_and_the_usual_metrics(probe, class_weight, weighted):
    X, y = make_data()
    weights = np.random.default_rng(0).uniform(0, 3, 300) * (1 + (y == "a")) if weighted else None
    options = {"logistic": {"Cs": [0.1]}, "ridge": {"alphas": [0.1]}}.get(probe, {})
    found = search(probe=probe, layers=[1], class_weight=class_weight, **options)
    found.fit(X, y, sample_weight=weights)
    model = slow_model(probe, "multiclass", 0.1, class_weight) if options else clone(probe)
    model = model if options else model.set_params(class_weight=class_weight)
    name = "logisticregression__sample_weight" if probe == "logistic" else "sample_weight"
    params = {name: weights / weights.mean()} if weighted else {}
    predicted = cross_val_predict(model, X[:, 1], y, cv=FOLDS, params=params)
    assert_array_equal(found.cv_predictions_, predicted)
    assert_array_equal(found.predict(X), model.fit(X[:, 1], y, **params).predict(X[:, 1]))
    test = next(FOLDS.split(X, y))[1]
    fold = {"y_true": y[test], "y_pred": predicted[test]}
    fold["sample_weight"] = weights[test] if weighted else None
    for metric, expected in {
        "accuracy": metrics.accuracy_score(**fold),
        "balanced_accuracy": metrics.balanced_accuracy_score(**fold),
        "adjusted_balanced_accuracy": metrics.balanced_accuracy_score(**fold, adjusted=True),
    }.items():
        assert found.cv_results_[f"split0_test_{metric}"][0] == pytest.approx(expected)


@pytest.mark.parametrize("probe", ["logistic", "ridge"])
def test_several_labels_with_weights_equal_repeated_rows(probe):
    X, y = make_data("multilabel")
    counts = 1 + np.arange(300) % 3
    folds = [(np.arange(200), np.arange(200, 300))]
    repeated = [tuple(rows.repeat(counts[rows]) for rows in folds[0])]
    # The search halves these weights, to a mean of 1, so the same model has half the penalty.
    name, strengths, half = (
        ("Cs", np.array([0.001, 0.03]), 2)
        if probe == "logistic"
        else ("alphas", np.array([1.0, 1000]), 0.5)
    )
    found = search(probe=probe, cv=folds, baselines=True, **{name: half * strengths})
    found.fit(X, y, sample_weight=counts)
    expected = search(probe=probe, cv=repeated, **{name: strengths}).fit(X, y)
    # The scaler sees no weights, so a few predictions may differ.
    assert_allclose(*(s.cv_results_["mean_test_f1_macro"] for s in (found, expected)), atol=0.02)
    assert found.predict(X).shape == y.shape


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ("multiclass", ["neg_log_loss", "f1_macro", "roc_auc_ovr"]),
        ("binary", ["roc_auc", "neg_brier_score", "f1"]),
        ("multilabel", ["average_precision", "f1_micro"]),
    ],
)
def test_several_scorers(target, names):
    X, y = make_data(target)
    folds = KFold(4)
    found = search(scoring=names, refit=names[0], Cs=[0.1], layers=[2], cv=folds, calibrate=False)
    found.fit(X, y)
    model = slow_model("logistic", target, 0.1)
    expected = model_selection.cross_validate(model, X[:, 2], y, scoring=names, cv=folds)
    for name in names:
        value = expected[f"test_{name}"].mean()
        assert found.cv_results_[f"mean_test_{name}"][0] == pytest.approx(value, abs=1e-3)
    assert found.best_score_ == found.cv_results_[f"mean_test_{names[0]}"][0]
    expected = metrics.get_scorer(names[0])(model.fit(X[:, 2], y), X[:, 2], y)
    assert found.score(X, y) == pytest.approx(expected, abs=1e-3)


def test_discriminability_selects_the_layer_and_accuracy_the_strength():
    X, y = make_data()
    scorer = DiscriminabilityScorer("h_score")
    found = search(scoring=scorer, baselines=True).fit(X, y)
    layer = found.best_layer_
    expected = np.mean([scorer.score(X[test, layer], y[test]) for _, test in FOLDS.split(X, y)])
    assert found.best_score_ == pytest.approx(expected)
    assert found.best_params_ == search(layers=[layer]).fit(X, y).best_params_
    assert found.baselines_ == {"majority": pytest.approx(np.mean(y == "c"), abs=0.01)}


@pytest.mark.parametrize("probe", ["logistic", "ridge"])
@pytest.mark.parametrize("n_common", [2, 3])
def test_a_class_that_a_training_fold_lacks(probe, n_common):
    X, y = make_data()
    y = np.where((y == "b") & (n_common == 2), "a", y)
    y[0] = "0"
    options = {"Cs" if probe == "logistic" else "alphas": [1]}
    with pytest.warns(DataWarning, match=r"fewer members than the 5 folds \('0' has 1\)"):
        found = search(probe=probe, layers=[1], cv=KFold(5), **options).fit(X, y)
    model = slow_model(probe, "multiclass", 1)
    assert_array_equal(found.cv_predictions_, cross_val_predict(model, X[:, 1], y, cv=KFold(5)))


@pytest.mark.parametrize("target", ["multiclass", "regression"])
def test_an_int_cv_keeps_groups_together(target):
    X, y = make_data(target)
    groups = np.arange(300) // 10
    task = "regression" if target == "regression" else "classification"
    found = search(probe="ridge", task=task, alphas=[1], layers=[1]).fit(X, y, groups=groups)
    kind = (
        model_selection.GroupKFold
        if target == "regression"
        else model_selection.StratifiedGroupKFold
    )
    folds = kind(5, shuffle=True, random_state=0)
    expected = cross_val_score(slow_model("ridge", target, 1), X[:, 1], y, groups=groups, cv=folds)
    assert found.best_score_ == pytest.approx(expected.mean(), abs=1e-5)


def test_rows_that_no_fold_tests_are_masked():
    X, y = make_data()
    found = search(cv=model_selection.ShuffleSplit(1, test_size=60, random_state=0)).fit(X, y)
    assert found.cv_predictions_.count() == 60
    assert found.summary().tied_with_best.all()


def test_tolerance_takes_the_lowest_layer_that_is_close_enough():
    X, y = make_data(strengths=(0, 0.9, 1.2, 3))
    table = search().fit(X, y).summary()
    assert table.score.is_monotonic_increasing
    assert table.tied_with_best.tolist() == [False, False, False, True]
    assert table.relative_cost.tolist() == pytest.approx([0, 1 / 3, 2 / 3, 1])
    found = search(tolerance=table.score[3] - table.score[1]).fit(X, y)
    assert (found.best_layer_, found.best_score_) == (1, pytest.approx(table.score[1]))
    assert found.cv_results_["params"][found.best_index_] == found.best_params_
    assert found.summary().chosen.tolist() == [False, True, False, False]
    assert np.mean(found.cv_predictions_ == y) == pytest.approx(found.best_score_)
    assert_array_equal(found.best_estimator_["features"].transform(X), X[:, 1])


def test_equal_layers_are_tied_and_one_se_takes_a_cheaper_one():
    X, y = make_data(strengths=[1] * 13)
    found = search(cv=10, tolerance="one_se").fit(X, y)
    table = found.summary()
    top = table.loc[table.score.idxmax()]
    assert table.tied_with_best.sum() > 13 / 2
    assert found.best_layer_ == table.layer[table.score >= top.score - top.score_se].min()
    folds = pd.DataFrame(found.cv_results_).filter(regex=r"split\d_test_score")
    assert table.score_se[found.best_layer_] == pytest.approx(folds.iloc[found.best_index_].sem())
    own = pd.DataFrame(found.cv_results_).mean_test_score.groupby(found.cv_results_["param_layer"])
    scores = folds.loc[own.idxmax()].reset_index(drop=True)
    gaps = scores.loc[top.layer] - scores
    assert table.tied_with_best.tolist() == (gaps.mean(axis=1) <= gaps.sem(axis=1) + 1e-9).tolist()


def test_noise_is_reported_as_no_better_than_guessing():
    X, _ = make_data(strengths=[0, 0])
    with pytest.warns(BaselineWarning, match="Always guessing the majority scores 0.900"):
        search(baselines=True).fit(X, np.arange(300) % 10 == 0)


def test_a_constant_last_layer_makes_no_duplicates(recwarn):
    X, y = make_data()
    X[:, -1] = 1
    assert search().fit(X, y).best_layer_ in (1, 2)
    assert not recwarn


@pytest.mark.slow
def test_workers_nesting_and_refit():
    X, y = make_data()
    expected = search().fit(X, y)
    found = search(n_jobs=2, refit=False).fit(X, y)
    assert_array_equal(*(s.cv_results_["mean_test_score"] for s in (found, expected)))
    with pytest.raises(NotFittedError, match="refit=True"):
        found.predict(X)
    by_hand = [
        search().fit(X[train], y[train]).score(X[test], y[test])
        for train, test in StratifiedKFold(3).split(X, y)
    ]
    assert_allclose(cross_val_score(search(), X, y, cv=3), by_hand)


@pytest.mark.parametrize(
    ("options", "fit", "message"),
    [
        ({"probe": "svm"}, {}, "'logistic', 'ridge' or an estimator"),
        ({"task": "regression"}, {}, "probe='ridge'"),
        ({"task": "regression", "probe": "ridge"}, {}, "needs numbers"),
        ({"alphas": [1]}, {}, "alphas is for probe='ridge'"),
        ({"Cs": [0]}, {}, "positive numbers"),
        ({"layers": [4]}, {}, "layers 0 to 3"),
        ({"tolerance": -1}, {}, "tolerance"),
        ({"scoring": ["f1_macro", "accuracy"]}, {}, "refit must name"),
        ({"probe": Ridge()}, {}, "does not do task='classification'"),
        ({"probe": "ridge", "scoring": "neg_log_loss"}, {}, "such as probabilities"),
        ({"scoring": "f1"}, {}, "'f1' does not fit these labels"),
        ({"class_weight": {"a": -1}}, {}, "negative"),
        ({}, {"sample_weight": np.arange(300) < 2}, "zero on one side"),
        ({}, {"y": np.eye(300, 3) * 2 - 1}, "must hold 0 and 1"),
        ({}, {"y": [["a"], ["a", 1]] * 150}, "MultiLabelBinarizer"),
        ({"scoring": "acuracy"}, {}, "not a valid scoring"),
        ({"scoring": metrics.f1_score}, {}, "make_scorer"),
        ({"scoring": lambda model, X, y: np.nan}, {}, "NaN for every layer"),
        ({"class_weight": {"typo": 2}}, {}, "not in class_weight"),
        ({"probe": KNeighborsClassifier(), "class_weight": "balanced"}, {}, "no class_weight"),
        ({"probe": KNeighborsClassifier()}, {"sample_weight": np.ones(300)}, "no sample_weight"),
        ({}, {"sample_weight": -np.ones(300)}, "negative"),
        ({}, {"X": np.zeros((300, 8))}, r"\(n, n_layers, d\)"),
        ({}, {"y": np.linspace(0, 1, 300)}, "task='regression'"),
        ({}, {"y": ["a"] * 299 + [np.nan]}, "row 299 is missing"),
        ({}, {"y": ["a"] * 300}, "one class only"),
        ({"cv": KFold(2)}, {"y": np.arange(300) // 150}, "fold 0 hold one class"),
    ],
)
def test_bad_input(options, fit, message):
    with pytest.raises(ValueError, match=message):
        search(**options).fit(**dict(zip("Xy", make_data(), strict=True)) | fit)
