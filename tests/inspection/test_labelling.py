import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skbert
from skbert import ModelSearchCV
from skbert.inspection import rows_to_label, suspect_labels
from skbert.model_selection import _model_search
from tests.model_selection.test_abstaining import CASES, NEW, NOISY, X, Y, searched
from tests.models import TINY
from tests.topics import OFF_TOPIC, with_noise

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.DataWarning")


@pytest.mark.parametrize("case", ["ngrams", "frozen", "blend"])
def test_changed_labels_come_first(case):
    found, wrong = suspect_labels(searched(case), X, NOISY), with_noise(Y, 0.1)[1]
    assert sorted(found.row) == list(range(len(X)))
    assert found.suspicion.is_monotonic_decreasing
    top = found[: len(wrong)]
    assert np.isin(top.row, wrong).mean() > 0.85
    assert np.mean(top.predicted == Y[top.row]) > 0.85
    assert (found.nearest_label == NOISY[found.nearest_row]).all()
    assert (found.nearest_label != found.label).all()


def test_the_nearest_row_is_that_of_a_full_search():
    search = searched("frozen")
    found = suspect_labels(search, X, NOISY).sort_values("row")
    bert = skbert.BertLayerFeaturizer(TINY, layer=search.best_params_["layer"])
    vectors = bert.set_params(normalize=True).fit_transform(X)
    cosines = np.where(NOISY[:, None] != NOISY, vectors @ vectors.T, -1)
    assert_allclose(found.similarity, cosines.max(axis=1), atol=1e-5)


def test_a_class_that_is_never_predicted_is_not_listed_for_that(tmp_path):
    y, wrong = with_noise(Y, 0.05)
    y = y.astype(object)
    y[np.setdiff1d(np.arange(0, 240, 17), wrong)] = "rare"
    search = ModelSearchCV([TINY], kinds=["ngrams"]).fit(X, y)
    assert "rare" not in search.cv_predictions_
    top = suspect_labels(search, X, y)[:10]
    assert np.isin(top.row, wrong).all()
    skbert.report(search, X, y).write_html(tmp_path / "page.html")
    examples = (tmp_path / "page.html").read_text().partition('id="examples"')[2]
    assert "rare" not in "".join(examples.split("<tr>")[:12])


def test_duplicates_whose_labels_disagree():
    texts, y = [*X, X[0].upper(), X[0], X[1]], [*Y, "door", "train", Y[1]]
    search = ModelSearchCV([TINY], kinds=["ngrams"]).fit(texts, y)
    found = suspect_labels(search, texts, y)
    listed = {row.row: row.duplicates for row in found.itertuples() if row.duplicates}
    assert listed == {240: [0, 241], 0: [240], 241: [240]}
    assert found.row[0] == 240


def test_several_labels_and_numbers():
    for case, change in (("labels", ["coffee"]), ("numbers", 25.0)):
        y = list(CASES[case][1])
        y[5] = change
        search = ModelSearchCV([TINY], kinds=["ngrams"], task=searched(case).task).fit(X, y)
        found = suspect_labels(search, X, y)
        assert (found.row[0], found.label[0]) == (5, change)


def test_out_of_fold_probabilities_cover_the_rows_that_the_winner_was_not_tested_on(monkeypatch):
    search = searched("ngrams")
    assert (search.classes_[search.cv_probabilities_.argmax(1)] == search.cv_predictions_).all()
    refit_winner = _model_search.refit_winner

    def with_one_fold(context, **options):
        winner, fitted = refit_winner(context, **options)
        raw = type(winner.result.raw)(winner.result.raw.by_fold[:1], [1.0])
        context.kinds[winner.kind].record(winner, raw)
        return winner, fitted

    monkeypatch.setattr(_model_search, "refit_winner", with_one_fold)
    search = ModelSearchCV([TINY], kinds=["ngrams", "frozen"], time_limit=None).fit(X, Y)
    assert np.ma.count(search.cv_predictions_) == 48
    assert_allclose(search.cv_probabilities_.sum(axis=1), 1, atol=1e-5)


def test_rows_that_no_fold_tests_come_last():
    search = ModelSearchCV([TINY], kinds=["ngrams"]).fit(X, NOISY, time=np.arange(240))
    found = suspect_labels(search, X, NOISY)
    assert sorted(found.row[found.suspicion.isna()]) == list(range(120)) == sorted(found.row[120:])


def test_mistakes():
    search = searched("ngrams")
    with pytest.raises(ValueError, match="the search had 240"):
        suspect_labels(search, X[:9], NOISY[:9])
    with pytest.raises(ValueError, match="other classes"):
        suspect_labels(search, X, NOISY == "door")
    with pytest.raises(TypeError, match="fitted ModelSearchCV"):
        suspect_labels(search.best_estimator_, X, NOISY)
    with pytest.raises(ValueError, match="1 or more"):
        rows_to_label(search, X, 0)
    with pytest.raises(ValueError, match="one of skbert's featurizers"):
        rows_to_label(make_pipeline(CountVectorizer(), LogisticRegression()).fit(X, Y), NEW, 3)


@pytest.mark.parametrize("case", ["ngrams", "frozen", "tuned", "labels", "numbers"])
def test_the_rows_picked_are_unsure_and_varied(case):
    """Only texts without a keyword are in doubt. Each of four is there in four close versions."""
    doubtful = [text + "!" * k for k in range(4) for text in OFF_TOPIC]
    pool = [*NEW, *doubtful, *doubtful, "", " "]
    rows = rows_to_label(searched(case), pool, 4)
    assert len(set(rows)) == 4
    assert len({pool[row].rstrip("!") for row in rows} & set(OFF_TOPIC)) >= 3
    assert rows.tolist() == rows_to_label(searched(case), pool, 4).tolist()


def test_a_small_pool_gives_each_text_once():
    pool = ["my door", "", "My  door", "a train"]
    assert sorted(rows_to_label(searched("ngrams"), pool, 10)) == [0, 3]
