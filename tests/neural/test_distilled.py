import pickle
import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import skbert
from skbert import (
    BertFineTuneClassifier,
    BertFineTuneRegressor,
    DistilledClassifier,
    DistilledRegressor,
)
from skbert.neural import RowsOnDisk
from skbert.text import made_up_rows
from skbert.training import LOSSES
from skbert.utils.target import Task
from tests.export.helpers import assert_exports
from tests.text_contract import TEXT_CHECKS
from tests.topics import KEYWORDS, keyword_texts

X, Y = keyword_texts(9)
MORE, _ = keyword_texts(600, seed=1)
TEST, TRUTH = keyword_texts(90, seed=2)


def words(model=None, **options):
    return make_pipeline(CountVectorizer(**options), model or LogisticRegression(C=100))


def knowing(model=None):
    """Return a teacher that reads only the keywords."""
    return words(model, vocabulary=KEYWORDS)


def student(bert, kind=BertFineTuneClassifier, **options):
    return kind(bert, layer=0, **{"learning_rate": 0.03} | options)


class Constant(ClassifierMixin, BaseEstimator):
    def __init__(self, proba):
        self.proba = proba

    def fit(self, X, y):
        self.classes_ = np.unique(y)[::-1]
        return self

    def predict_proba(self, X):
        return np.tile(self.proba[::-1], (len(X), 1))


@pytest.mark.parametrize("check", TEXT_CHECKS)
def test_the_text_contract(check, bert, texts, labels):
    teacher = BertFineTuneClassifier(bert, layer=0, max_epochs=1)
    check(DistilledClassifier(teacher, clone(teacher), augment=True), texts[:20], labels[:20])


def test_unlabelled_texts_teach_what_the_labels_alone_do_not(bert):
    alone = student(bert).fit(X, Y).score(TEST, TRUTH)
    model = DistilledClassifier(knowing(), student(bert)).fit(X, Y, unlabelled=MORE)
    assert model.score(TEST, TRUTH) >= 0.98 > alone + 0.1
    assert (model.n_unlabelled_, model.n_made_up_) == (len(set(MORE)), 0)


@pytest.mark.parametrize(
    ("class_weight", "expected"), [(None, [0.1, 0.3, 0.6]), ({"coffee": 11}, [0.55, 0.15, 0.3])]
)
@pytest.mark.filterwarnings("ignore:The model gives its training texts one class")
def test_it_learns_probabilities_and_not_the_likeliest_class(bert, class_weight, expected):
    pupil = student(bert, class_weight=class_weight)
    model = DistilledClassifier(Constant([0.1, 0.3, 0.6]), pupil).fit(X, Y, unlabelled=MORE)
    found = Task.CLASSES.proba(model.decision_function(TEST))
    assert_allclose(found.mean(axis=0), expected, atol=0.04)


def test_a_teacher_that_is_sure_trains_the_same_weights_as_its_labels_would(bert):
    """The slow way: one ordinary fit on all rows, in the same order."""
    settings = {"head_init": "random", "pooling": "mean", "max_epochs": 2, "loss": "head"}
    pupil = student(bert, embedding_learning_rate=0.01, batch_size=8, **settings)
    teacher = make_pipeline(CountVectorizer(vocabulary=KEYWORDS), LogisticRegression(C=1e12, tol=0))
    model = DistilledClassifier(teacher, pupil).fit(X, Y, unlabelled=MORE[:50])
    digests = skbert.text.digests_of([(text,) for text in X])
    _, more = skbert.text.read_unlabelled(MORE[:50], lambda X: list(zip(X)), digests)
    more = [text for (text,) in more]
    plain = clone(pupil).fit([*X, *more], [*Y, *teacher.fit(X, Y).predict(more)])
    assert_allclose(model.predict_proba(TEST), plain.predict_proba(TEST), atol=1e-3)


@given(st.integers(0, 1000))
def test_the_loss_of_probabilities_is_the_expected_loss_of_classes(seed):
    rng, loss = np.random.default_rng(seed), LOSSES[Task.CLASSES]()
    logits, proba = torch.tensor(rng.normal(size=(4, 3))), torch.tensor(rng.dirichlet([1] * 3, 4))
    by_class = torch.stack([loss(logits, torch.full((4,), k)) for k in range(3)], dim=1)
    assert_allclose(loss(logits, proba), (proba * by_class).sum(dim=1))


@pytest.mark.parametrize("as_lists", [True, False])
def test_several_labels(bert, tmp_path, as_lists):
    def labels(keywords):
        lists = [[k, "x"] if k != "door" else [k] for k in keywords]
        return lists if as_lists else np.c_[keywords[:, None] == KEYWORDS, keywords != "door"] * 1

    model = DistilledClassifier(
        knowing(OneVsRestClassifier(LogisticRegression(C=100))), student(bert)
    )
    model.fit(X, labels(Y), unlabelled=MORE)
    assert model.score(TEST, labels(TRUTH)) > 0.95
    assert_exports(model, tmp_path, TEST)


@pytest.mark.parametrize("scales", [1.0, np.array([1.0, -1e3])])
def test_regression_in_the_targets_own_units(bert, tmp_path, scales):
    def values(keywords):
        return np.multiply.outer(5000 + 100 * np.searchsorted(np.sort(KEYWORDS), keywords), scales)

    model = DistilledRegressor(knowing(Ridge(1e-3)), student(bert, BertFineTuneRegressor))
    assert model.fit(X, values(Y), unlabelled=MORE).score(TEST, values(TRUTH)) > 0.9
    assert_exports(model, tmp_path, TEST)


@pytest.mark.parametrize("unlabelled", [None, list(zip(MORE, MORE[::-1], strict=True))])
def test_pairs_and_a_blend_as_the_teacher(bert, unlabelled):
    parts = [
        skbert.TokenNgramVectorizer(bert, pairs=True),
        skbert.SiameseFeaturizer(skbert.BertLayerFeaturizer(bert)),
    ]
    teacher = skbert.BlendClassifier(*(make_pipeline(p, LogisticRegression()) for p in parts))
    model = DistilledClassifier(teacher, student(bert, pairs=True), augment=True)
    pairs = pd.DataFrame({"a": X, "b": X[::-1]})
    model.fit(pairs, Y, unlabelled=unlabelled)
    assert model.n_unlabelled_ + model.n_made_up_ == (600 if unlabelled else 72)
    assert model.predict_proba(pairs).shape == (9, 3)
    assert skbert.metadata_of(model).takes == "pairs"


@pytest.mark.parametrize("has_unlabelled", [True, False])
def test_a_student_keeps_the_other_columns_of_its_teacher(bert, tmp_path, has_unlabelled):
    def table(texts, keywords):
        shops = np.resize(["A", "B"], len(texts))
        return pd.DataFrame({"text": texts, "shop": shops}), np.char.add(keywords, shops)

    rows, y = table(*keyword_texts(60))
    columns = make_pipeline(skbert.ColumnEncoder(), LogisticRegression(C=100))
    teacher = skbert.TableClassifier(knowing(), "text", column_model=columns)
    more = table(MORE, KEYWORDS[0])[0].sample(frac=1, random_state=0) if has_unlabelled else None
    model = DistilledClassifier(teacher, student(bert), augment=True).fit(rows, y, unlabelled=more)
    test, truth = table(TEST, TRUTH)
    assert model.score(test, truth) > 0.9  # the texts alone allow a half
    assert_exports(model, tmp_path, test.to_dict("records"))
    assert skbert.metadata_of(model).feature_columns == ["shop"]


@pytest.mark.parametrize("freeze", [FrozenEstimator, lambda fitted: fitted])
def test_only_the_student_is_stored(bert, tmp_path, freeze):
    folder = shutil.copytree(bert, tmp_path / "teacher")
    frozen = make_pipeline(skbert.BertLayerFeaturizer(folder), LogisticRegression())
    teacher = skbert.BlendClassifier(frozen, BertFineTuneClassifier(bert)).fit(X, Y)
    model = DistilledClassifier(freeze(teacher), student(bert)).fit(X, Y, unlabelled=MORE[:50])
    assert len(pickle.dumps(model)) < len(pickle.dumps(model.student_)) + 5000
    skbert.save(model, tmp_path / "both", include_encoder=True)
    skbert.save(model.student_, tmp_path / "student")
    assert (tmp_path / "both").stat().st_size < (tmp_path / "student").stat().st_size + 5000
    shutil.rmtree(folder)
    assert_allclose(skbert.load(tmp_path / "both").predict_proba(TEST), model.predict_proba(TEST))


def test_wrappers_and_cross_validation_pass_the_texts_on(bert):
    model = DistilledClassifier(knowing(), student(bert), augment=False)
    blend = skbert.BlendClassifier(words(), model)
    outer = skbert.CalibratedClassifier(skbert.TableClassifier(blend, "text"), min_confidence=0.5)
    outer.fit([{"text": text} for text in X], Y, unlabelled=pd.DataFrame({"text": MORE[:30]}))
    assert outer.estimator_.estimator_.second_.n_unlabelled_ == 30
    assert cross_val_score(model, X, Y, cv=3, params={"unlabelled": MORE}).mean() == 1


def test_copies_of_labelled_texts_and_duplicates_are_left_out(bert):
    more = [X[0].upper(), f" {X[1]} ", "a door", "A  door", "a train"]
    model = DistilledClassifier(knowing(), student(bert), augment=False)
    assert model.fit(X, Y, unlabelled=more).n_unlabelled_ == 2
    assert model.fit(X, Y, unlabelled=[]).n_unlabelled_ == 0
    assert_allclose(model.predict_proba(TEST), student(bert).fit(X, Y).predict_proba(TEST))


@pytest.mark.parametrize(("teacher", "is_kept"), [(knowing(), True), (Constant([1, 0, 0]), False)])
def test_made_up_texts_are_kept_only_where_the_folds_gain(bert, teacher, is_kept):
    model = DistilledClassifier(teacher, student(bert)).fit(*keyword_texts(24))
    assert model.n_made_up_ == 8 * 24 * is_kept


@given(st.lists(st.text("ab 東", max_size=12), min_size=1, max_size=5), st.integers(1, 9))
def test_made_up_texts_hold_only_the_words_of_their_own_column(texts, n_rows):
    sources, rows = made_up_rows([(text, "x y") for text in texts], n_rows)
    assert len(rows) == len(sources) == n_rows
    assert all(set(first) <= set("ab 東") and set(second) <= set("xy ") for first, second in rows)


def test_a_checkpoint_belongs_to_its_unlabelled_texts(bert, tmp_path):
    plain = DistilledClassifier(knowing(), student(bert))
    resumed = clone(plain).set_params(student__checkpoint=tmp_path)
    for more in (MORE[:40], MORE[40:80], MORE[:40]):
        expected = plain.fit(X, Y, unlabelled=more).predict_proba(TEST)
        assert_allclose(resumed.fit(X, Y, unlabelled=more).predict_proba(TEST), expected, atol=1e-6)


def test_early_stopping_and_sample_weights(bert):
    rows, y = keyword_texts(30)
    pupil, weights = student(bert, early_stopping=True), np.r_[0, np.ones(29)]
    model = DistilledClassifier(knowing(), pupil).fit(rows, y, weights, unlabelled=MORE)
    assert model.student_.best_epoch_ >= 1
    assert model.score(TEST, TRUTH) > 0.95


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The model gives its training texts one class")
def test_memory_holds_neither_the_tokens_nor_the_answers(bert):
    def peak(n_texts):
        more, y = keyword_texts(n_texts, n_words=40)[0], np.arange(400) % 200
        pupil = student(bert, max_epochs=1, batch_size=128, head_init="random")
        tracemalloc.start()
        DistilledClassifier(Constant(np.full(200, 0.005)), pupil).fit(
            MORE[:400], y, unlabelled=more
        )
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(10)
    assert (peak(19_600) - peak(3600)) / 16_000 < 150  # a text's answers alone take 800 bytes


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4))
def test_rows_on_disk_read_as_an_array(sizes):
    rows, expected = RowsOnDisk(3), np.random.default_rng(0).random((sum(sizes), 3), np.float32)
    for part in np.split(expected, np.cumsum(sizes)[:-1]):
        rows.append(part)
        assert_allclose(rows[np.array([len(rows) - 1, 0])], [part[-1], expected[0]])
    assert_allclose(pickle.loads(pickle.dumps(rows)), expected)


@pytest.mark.parametrize(
    ("changes", "unlabelled", "message"),
    [
        ({"teacher": words(LinearSVC())}, MORE, "has no predict_proba"),
        ({"student": words()}, MORE, "student must be a BertFineTuneClassifier"),
        ({"student__loss": "contrastive"}, MORE, "loss='head'"),
        ({"augment": "yes"}, None, "augment"),
        ({"teacher": FrozenEstimator(words().fit(X[:2], Y[:2]))}, MORE, "the same classes"),
        ({}, ["a", None], "unlabelled must hold.*row 1 is missing"),
        ({}, "a text", "unlabelled must hold.*single string"),
        ({}, [("a", "b")], "unlabelled must hold.*2 columns"),
    ],
)
def test_bad_input_names_its_cause(bert, changes, unlabelled, message):
    model = DistilledClassifier(knowing(), student(bert)).set_params(**changes)
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(X, Y, unlabelled=unlabelled)
