"""Lists of label names give what their 0/1 matrix gives, under their names."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import average_precision_score, f1_score, make_scorer
from sklearn.model_selection import ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MultiLabelBinarizer

import skbert
from skbert import LayerSearchCV, ModelSearchCV
from skbert.exceptions import DataWarning, InputError
from skbert.utils.target import Target

NAMES = np.array(["late", "lost", "wet"])
STACK = np.random.default_rng(0).normal(size=(60, 2, 3))
FLAGS = (STACK[:, 1] > 0).astype(int)


def named(flags):
    return [NAMES[row == 1].tolist() for row in np.asarray(flags)]


def search(**options):
    return LayerSearchCV("precomputed", **{"cv": 2, "baselines": False} | options)


ESTIMATORS = {
    "logistic": search(scoring="average_precision"),
    "ridge": search(probe="ridge", scoring="f1_macro"),
    "calibrated": search(calibrate=True),
    "own probe": search(probe=KNeighborsClassifier(3, algorithm="brute")),
    "net": skbert.ShallowClassifier(4, max_epochs=2, random_state=0),
    "blend": skbert.BlendClassifier(RidgeClassifier(), KNeighborsClassifier(3, algorithm="brute")),
    "temperature": skbert.CalibratedClassifier(RidgeClassifier()),
    "wrapper": skbert.NamedLabelsClassifier(RidgeClassifier()),
}


@given(st.lists(st.sets(st.sampled_from(["a", "b c", "10", "9", "é"])), max_size=8))
def test_any_lists_are_read_as_scikit_learn_binarizes_them(rows):
    rows = [["a", "9"], *map(sorted, rows)]
    binarizer = MultiLabelBinarizer().fit(rows)
    for y in (rows, pd.Series(rows), list(map(set, rows)), pd.Series(rows).map(np.array)):
        target = Target.read(y, len(rows), "classification")
        assert target.names.tolist() == binarizer.classes_.tolist()
        assert target.y.tolist() == binarizer.transform(rows).tolist()
        assert target.as_given(target.y).tolist() == list(map(sorted, rows))


def test_a_column_of_classes_is_not_taken_for_lists():
    assert Target.read([["a"], ["b"]], 2, "classification").is_single_label
    assert Target.read([["a"], ["b"]], 2, "multilabel").is_multilabel
    with pytest.raises(ValueError, match="a list of names for each"):
        Target.read(["a", "b"], 2, "multilabel")


@pytest.mark.parametrize("name", ESTIMATORS)
def test_names_give_what_the_matrix_gives(name, tmp_path):
    estimator = ESTIMATORS[name]
    X = STACK if isinstance(estimator, LayerSearchCV) else STACK[:, 1]
    plain, model = (clone(estimator).fit(X, y) for y in (FLAGS, named(FLAGS)))
    skbert.save(model, tmp_path / "model")
    for each in (model, skbert.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert each.classes_.tolist() == NAMES.tolist()
        assert each.predict(X).tolist() == named(plain.predict(X))
    assert model.score(X, named(FLAGS)) == pytest.approx(plain.score(X, FLAGS))
    if name != "own probe" and hasattr(plain, "predict_proba"):
        assert_allclose(model.predict_proba(X), plain.predict_proba(X))
    if isinstance(estimator, LayerSearchCV):
        assert model.cv_predictions_.tolist() == named(plain.cv_predictions_)
        again = clone(model.best_estimator_).fit(X, named(FLAGS))
        assert again.predict(X).tolist() == model.predict(X).tolist()


def test_a_result_is_restored_and_reported_with_untested_rows(tmp_path):
    options = {"probe": "ridge", "cv": ShuffleSplit(2, test_size=0.3, random_state=0)}
    first = search(**options).fit(STACK, named(FLAGS))
    result = json.loads(json.dumps(first.result()))
    assert (result["task"], result["classes"]) == ("multilabel", NAMES.tolist())
    assert None in result["cv_predictions"]
    second = search(**options).restore(result, STACK, named(FLAGS))
    assert second.cv_predictions_.tolist() == result["cv_predictions"]
    skbert.report(result, STACK, named(FLAGS)).write_html(tmp_path / "page.html")
    tested = [k for k, row in enumerate(result["cv_predictions"]) if row is not None]
    said = ["wet" in result["cv_predictions"][k] for k in tested]
    row = (tmp_path / "page.html").read_text().partition("<bdi>wet</bdi>")[2].partition("</tr>")[0]
    assert (
        f"<td>{f1_score(FLAGS[tested, 2], said):.3f}</td><td>{FLAGS[tested, 2].sum()}</td>" in row
    )


def test_rows_that_lack_a_label_or_have_a_new_one_are_scored_by_name():
    model = search(probe="ridge").fit(STACK, named(FLAGS))
    rows = np.flatnonzero(FLAGS[:, 0] == 0)[:10]
    X, y = STACK[rows], model.predict(STACK[rows]).tolist()
    assert model.score(X, y) == 1
    y[0] = [*y[0], "broken"]
    assert model.score(X, y) == pytest.approx(0.9)
    with pytest.warns(DataWarning, match=r"never saw the label\(s\) 'broken'. Their 1 row"):
        found = skbert.evaluate(model, X, y).to_dict()
    assert (found["task"], found["scores"]["accuracy"]) == ("multilabel", pytest.approx(0.9))
    with pytest.raises(ValueError, match="was not fitted on such"):
        skbert.evaluate(search(probe="ridge").fit(STACK, FLAGS), STACK, named(FLAGS))


@pytest.mark.filterwarnings("ignore::skbert.exceptions.SkbertWarning")
@pytest.mark.parametrize("kind", ["ngrams", "frozen", "tuned"])
def test_the_model_search_names_its_labels_up_to_the_export(kind, bert, demo, tmp_path):
    X = demo.text[:60]
    options = {"kinds": [kind], "cv": 2, "time_limit": None, "calibrate": False}
    model = ModelSearchCV([bert], **options).fit(X, named(FLAGS))
    assert model.classes_.tolist() == model.best_estimator_.classes_.tolist() == NAMES.tolist()
    predicted = model.predict(X).tolist()
    assert model.candidate(model.best_name_).fit(X, named(FLAGS)).predict(X).tolist() == predicted
    flags = MultiLabelBinarizer(classes=NAMES).fit_transform(predicted)
    expected = f1_score(FLAGS, flags, average="macro", zero_division=0)
    assert model.score(X, named(FLAGS)) == pytest.approx(expected)
    check = skbert.export_onnx(model, tmp_path / "out", check_texts=X, check_labels=named(FLAGS))
    assert check.exported_score == pytest.approx(expected)
    assert json.loads((tmp_path / "out/config.json").read_text())["classes"] == NAMES.tolist()


@pytest.mark.parametrize("positive", ["ham", "spam"])
def test_the_positive_class_is_what_the_scorers_are_about(positive):
    y = np.where(STACK[:, 1, 0] + STACK[:, 0, 1] > 0.7, "spam", "ham")
    scorers = {
        "f1": make_scorer(f1_score, pos_label=positive),
        "average_precision": make_scorer(
            average_precision_score, response_method="decision_function", pos_label=positive
        ),
    }
    for name, scorer in scorers.items():
        found = search(scoring=name, positive=positive).fit(STACK, y)
        assert found.best_score_ == pytest.approx(search(scoring=scorer).fit(STACK, y).best_score_)
    model = LogisticRegression().fit(STACK[:, 1], y)
    scores = skbert.evaluate(model, STACK[:, 1], y, positive=positive).to_dict()["scores"]
    for name, scorer in scorers.items():
        assert scores[name] == pytest.approx(scorer(model, STACK[:, 1], y))
    with pytest.raises(InputError, match=r"no class 'eggs'. Set positive= to 'ham' or 'spam'"):
        search(scoring="f1", positive="eggs").fit(STACK, y)
    with pytest.raises(InputError, match="needs two classes"):
        search(positive="late").fit(STACK, named(FLAGS))
