"""Folds that skbert makes never train on a duplicate of a text that they test."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import KFold

import skbert
from skbert import BertLayerFeaturizer, LayerSearchCV, ModelSearchCV
from skbert.exceptions import DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")


@pytest.fixture
def thrice(demo):
    """Random labels, so that only a copy of a text can tell its label."""
    texts, y = demo.text[:150], np.random.default_rng(0).integers(2, size=150)
    return [*texts, *texts.str.upper(), *(" " + texts.str.replace(" ", "\t "))], np.tile(y, 3)


def searches(bert, **options):
    yield ModelSearchCV([bert], kinds=["ngrams"], **options)
    yield LayerSearchCV(BertLayerFeaturizer(bert, pooling="max"), layers=[0], **options)


@pytest.mark.parametrize("has_groups", [False, True])
def test_copies_do_not_inflate_the_score(bert, thrice, has_groups):
    groups = np.random.default_rng(1).integers(30, size=450) if has_groups else None
    models, layers = (search.fit(*thrice, groups=groups) for search in searches(bert, cv=5))
    for score in (models.best_score_, layers.best_score_, layers.baselines_["tfidf"]):
        assert score == pytest.approx(0.5, abs=0.12)
    assert models.threshold(0.95).coverage < 0.05


def test_the_standard_error_counts_each_text_once(bert, thrice):
    error = next(searches(bert)).fit(*thrice).leaderboard().std_error[0]
    assert error == pytest.approx(0.5 / 150**0.5, rel=0.3)


def test_the_user_s_splitter_stays_as_it_is(bert, thrice):
    for search in searches(bert, cv=KFold(3)):
        with pytest.warns(DataWarning, match="450 of 450 rows are tested on while a duplicate"):
            search.fit(*thrice)
    assert search.baselines_["tfidf"] > 0.95


def test_too_few_distinct_texts_are_named(bert):
    for search in searches(bert, cv=5):
        with pytest.raises(InputError, match=r"only 4 distinct text.*lower cv=5"):
            search.fit(["good", "bad", "fine", "poor"] * 20, [0, 1] * 40)


class Spy(DummyClassifier):
    trained = []  # noqa: RUF012

    def fit(self, X, y):
        self.trained.append(X[:, 0].tolist())
        return super().fit(X, y)


@pytest.mark.filterwarnings("ignore::skbert.exceptions.DataWarning")
@given(st.lists(st.integers(0, 40), min_size=30, max_size=90), st.integers(2, 4))
def test_each_row_is_tested_once_with_its_copies_and_classes_are_spread(values, n_folds):
    X, y = np.array(values, float)[:, None, None], np.array(values) % 2
    assume(min(len({v for v in values if v % 2 == k}) for k in (0, 1)) >= n_folds)
    Spy.trained.clear()
    LayerSearchCV("precomputed", probe=Spy(), cv=n_folds, baselines=False, refit=False).fit(X, y)
    tested = [set(values) - set(trained) for trained in Spy.trained]
    assert sorted(value for fold in tested for value in fold) == sorted(set(values))
    for trained, fold in zip(Spy.trained, tested, strict=True):
        assert trained == [value for value in values if value not in fold]
    for label in (0, 1):
        assert np.ptp([sum(value % 2 == label for value in fold) for fold in tested]) <= 1


def test_evaluate_knows_a_training_text_in_another_case(bert, demo):
    for search in searches(bert, cv=2):
        search.fit(demo.text[:100], demo.label[:100])
        texts = [*demo.text[100:150], demo.text[0].upper(), f" {demo.text[1]}\n"]
        with pytest.warns(DataWarning, match=r"trained on 2 of these 52 texts"):
            skbert.evaluate(search, texts, [*demo.label[100:150], *demo.label[:2]])
