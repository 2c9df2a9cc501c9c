"""The kind "distilled": its folds are honest, and its winner ships like any other."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import skbert
from skbert import ModelSearchCV
from skbert.encoder import _encoder
from skbert.exceptions import DataWarning
from skbert.model_selection import _model_search, _vectors
from skbert.model_selection.kinds import _distilled, _ngrams, _tuned
from tests.export.helpers import assert_exports
from tests.models import TINY
from tests.topics import KEYWORDS, OFF_TOPIC, keyword_texts

X, Y = keyword_texts(45)
MORE, _ = keyword_texts(150, seed=1)
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)
pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")


@pytest.fixture(autouse=True)
def latencies(monkeypatch):
    """A block takes 1 ms. N-grams take 3, so that a limit can leave only the lowest layers."""
    monkeypatch.setattr(_tuned.Tuned, "_latency", lambda _, candidate: 0.2 + candidate.layer)
    monkeypatch.setattr(_ngrams, "measure_latencies", lambda *arguments: [3.0])
    monkeypatch.setattr(
        _vectors,
        "measure_latencies",
        lambda models, *rest: [0.2 + model[0].layer for model in models],
    )


def search(model, kinds=("ngrams", "distilled"), **options):
    fixed = {"cv": FOLDS, "time_limit": None, "max_latency_ms": 0.5, "error_score": "raise"}
    return ModelSearchCV([model], kinds=kinds, **fixed | options)


@pytest.mark.parametrize("teacher", ["ngrams", "frozen", "tuned"])
@pytest.mark.parametrize("unlabelled", [MORE, None])
def test_its_folds_and_its_refit_are_those_of_the_plain_estimator(bert, teacher, unlabelled):
    found = search(bert, [teacher, "distilled"], max_latency_ms=None, calibrate=False)
    found.fit(X, Y, unlabelled=unlabelled)
    row = found.leaderboard().set_index("kind").loc[["distilled"]].query("layer == 0").iloc[0]
    plain = found.candidate(row["name"])
    params = {"unlabelled": unlabelled} if unlabelled else None
    expected = cross_val_predict(plain, X, Y, cv=FOLDS, params=params)
    assert row.score == pytest.approx(np.mean(expected == Y))


def test_a_slow_candidate_teaches_and_the_student_ships(tmp_path):
    found = search(TINY, target_accuracy=0.6).fit(X, Y, unlabelled=MORE)
    board, model = found.leaderboard().set_index("kind"), found.best_estimator_
    assert board.loc["ngrams"].status == "scored"
    assert found.best_params_["teacher"] == board.loc["ngrams"]["name"]
    assert (found.best_params_["layer"], found.best_params_["n_texts"]) == (0, len(MORE))
    assert "taught by ngrams/" in skbert.report(found).recommendation
    plain = found.candidate(found.best_name_).fit(X, Y, unlabelled=MORE)
    assert_allclose(model.predict_proba(MORE), plain.predict_proba(MORE), atol=1e-5)
    assert set(model.abstain_reason(OFF_TOPIC)) == {"off_topic"}
    assert_exports(model, tmp_path / "onnx", MORE)
    skbert.save(found, tmp_path / "search")
    assert_allclose(skbert.load(tmp_path / "search").predict_proba(X), model.predict_proba(X))
    assert len(skbert.inspection.explain(model, X[:2]))


def test_no_teacher_or_student_meets_a_text_of_its_test_fold(bert, monkeypatch):
    fitted, taught = [], []
    fit, teach = _distilled.fit_weighted, skbert.DistilledClassifier.fit

    def fit_teacher(model, X, target):
        fitted.append(X)
        return fit(model, X, target)

    def fit_student(self, X, y, sample_weight=None, *, unlabelled):
        taught.append([text for (text,) in unlabelled.texts])
        return teach(self, X, y, sample_weight, unlabelled=unlabelled)

    monkeypatch.setattr(_distilled, "fit_weighted", fit_teacher)
    monkeypatch.setattr(skbert.DistilledClassifier, "fit", fit_student)
    search(bert, cache=None).fit(X, Y, unlabelled=[*(text.upper() for text in X), *MORE])
    assert fitted == [*([X[row] for row in train] for train, _ in FOLDS.split(X, Y)), X]
    assert len(taught) == 4
    assert all(sorted(texts) == sorted(MORE) for texts in taught)


@pytest.mark.slow
def test_shuffled_labels_score_chance_even_with_near_copies(demo):
    """A teacher that had seen the test rows would pass their labels on through the copies."""
    texts, y = demo.text[:300].tolist(), np.random.default_rng(0).permutation(300) % 2
    copies = [f"{text} {end}" for text in texts for end in "!?."]
    assert abs(search(TINY).fit(texts, y, unlabelled=copies).best_score_ - 0.5) < 0.08


@pytest.mark.parametrize("cache", ["auto", None])
def test_a_text_meets_a_frozen_teacher_once_and_is_not_kept(bert, monkeypatch, cache):
    computed, compute = Counter(), _encoder._Request.compute

    def counting(request, rows, bar):
        computed.update(request._texts[row][0] for row in rows)
        compute(request, rows, bar)

    skbert.clear_cache()
    monkeypatch.setattr(_encoder._Request, "compute", counting)
    found = search(bert, ["frozen", "distilled"], cache=cache).fit(X, Y, unlabelled=MORE)
    assert {computed[text] for text in MORE} == {1}
    skbert.BertLayerFeaturizer(bert, layer="all").fit_transform(MORE)
    assert {computed[text] for text in MORE} == {2}
    assert (found.leaderboard().query("kind == 'frozen'").status == "scored").all()


def test_students_have_the_lowest_the_deepest_fast_and_the_teachers_depth(bert, monkeypatch):
    def depths(**options):
        found = search(bert, ["frozen", "distilled"], **options).fit(X, Y, unlabelled=MORE[:20])
        rows = found.leaderboard().query("kind == 'distilled' and n_scored > 0")
        teacher = found.candidate(rows["name"].iloc[0]).get_params()
        return set(rows.layer), teacher["estimator__teacher__estimator__features__layer"]

    found, own = depths(max_latency_ms=None, label_names=None)
    assert found == {0, 1, own}
    found, own = depths(max_latency_ms=3.7, label_names=None)
    assert found == {0, 1, 3, own} - {4}


@pytest.mark.parametrize(("n_texts", "is_tried"), [(0, False), (4, False), (5, True)])
def test_all_kinds_include_it_only_with_enough_texts(bert, monkeypatch, n_texts, is_tried):
    def stop(context, spares):
        raise InterruptedError(
            "distilled" in context.leaderboard.kinds, context.leaderboard.scores_slow
        )

    monkeypatch.setattr(_model_search, "score_candidates", stop)
    with pytest.raises(InterruptedError) as stopped:
        search(bert, "all").fit(X, Y, unlabelled=MORE[:n_texts])
    assert stopped.value.args == (is_tried, is_tried)


@pytest.mark.parametrize(
    ("y", "options"),
    [
        (np.searchsorted(np.sort(KEYWORDS), Y) * 1e3, {"task": "regression"}),
        ([[k, "x"] if k != "door" else [k] for k in Y], {"task": "multilabel"}),
        ([["rare"], *([k, "x"] for k in Y[1:-1]), []], {"task": "multilabel"}),
        (np.r_[["rare"], Y[1:]], {"class_weight": "balanced"}),  # a fold lacks a class
    ],
)
@pytest.mark.filterwarnings("ignore::skbert.exceptions.SkbertWarning", "ignore:The least popul")
def test_other_targets(bert, tmp_path, y, options):
    found = search(bert, cv=3, **options).fit(X, y, unlabelled=MORE)
    assert found.best_params_["kind"] == "distilled"
    assert_exports(found.best_estimator_, tmp_path, MORE[:20])
    assert len(skbert.refit(found, X, y, unlabelled=MORE, cv=3).predict(MORE)) == len(MORE)


def test_a_table_needs_only_the_texts_of_its_unlabelled_rows(tmp_path):
    texts, keywords = keyword_texts(90)
    table = pd.DataFrame({"a": texts, "b": texts[::-1], "shop": np.resize(["A", "B"], 90)})
    y, more = np.char.add(keywords, table.shop.tolist()), pd.DataFrame({"b": MORE, "a": MORE})
    found = search(TINY, text=["a", "b"], pairs=True, max_latency_ms=None, kinds=["distilled"])
    found.fit(table, y, unlabelled=more)
    assert found.best_name_.startswith("distilled/")
    assert "column_model" in found.best_params_
    assert_exports(found.best_estimator_, tmp_path, table.to_dict("records"))
    again = skbert.refit(found, table, y, unlabelled=more[:40], cv=2)
    assert again.estimator_.estimator_.n_unlabelled_ == 40


def test_a_refit_learns_new_classes_and_misses_its_unlabelled_texts(bert):
    found = search(bert).fit(X, Y, unlabelled=MORE)
    y = np.where(np.arange(len(Y)) < 9, "new", Y)
    model = skbert.refit(found, X, y, unlabelled=[*X, *MORE[:30]], cv=3)
    assert "new" in model.classes_
    assert model.estimator_.n_unlabelled_ == 30
    with pytest.warns(DataWarning, match="learned from 150 unlabelled texts"):
        skbert.refit(found, X, Y, cv=3)


@pytest.mark.slow
def test_workers_agree(bert):
    one, two = (search(bert, n_jobs=n, cache=None).fit(X, Y, unlabelled=MORE) for n in (1, 2))
    assert_allclose(one.cv_probabilities_, two.cv_probabilities_, atol=1e-3)


@pytest.mark.slow
def test_it_takes_as_many_texts_as_the_time_allows(bert, monkeypatch):
    monkeypatch.setattr(_tuned.Pace, "seconds", lambda _, depth, n_rows, *rest: n_rows / 10)
    more = keyword_texts(20_000, seed=3, n_words=9)[0]
    sizes = [
        search(bert, time_limit=limit).fit(X, Y, unlabelled=more).best_params_["n_texts"]
        for limit in (600, 2400)
    ]
    assert len(X) < sizes[0] < sizes[1] / 3 < len(more) / 3


def test_the_recommendation_names_the_fast_alternative(bert):
    result = search(bert, max_latency_ms=None).fit(X, Y, unlabelled=MORE).result()
    ngrams, student = (
        next(row for row in result["leaderboard"] if row["kind"] == kind and not row["layer"])
        for kind in ("ngrams", "distilled")
    )
    ngrams |= {"score": 0.95, "gap_to_best": 0, "latency_ms": 8.0}
    student |= {"score": 0.93, "gap_to_best": 0.02, "on_frontier": True}
    result |= {"leaderboard": [ngrams, student], "best_name": ngrams["name"]}
    advice = f"is {student['name']}: it scores 0.020 lower, and is 40 times faster. To get it, "
    assert advice + "fit again with max_latency_ms=0.28." in skbert.report(result).recommendation
    student["gap_to_best"] = 0.4
    assert "alternative" not in skbert.report(result).recommendation
