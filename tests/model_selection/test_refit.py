import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import skbert
from skbert import BertLayerFeaturizer, LayerSearchCV, ModelSearchCV
from tests.model_selection.test_abstaining import CASES, NEW, NOISY, X, Y, searched
from tests.models import TINY
from tests.tickets import TEXT, inputs, tickets
from tests.topics import OFF_TOPIC

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.DataWarning")


@pytest.mark.parametrize("case", ["ngrams", "frozen", "tuned", "blend", "numbers"])
def test_on_the_same_rows_it_gives_the_searchs_model(case):
    search = searched(case)
    old, new = search.best_estimator_, skbert.refit(search, X, CASES[case][1], cv=search.cv)
    method = "predict" if case == "numbers" else "predict_proba"
    assert new is not old
    assert_allclose(getattr(new, method)(NEW), getattr(old, method)(NEW), atol=0.02)
    assert_allclose(new.off_topic_score(NEW), old.off_topic_score(NEW), atol=0.05, rtol=0.02)
    assert getattr(new, "target_accuracy", None) == search.target_accuracy
    assert new.training_id_ != old.training_id_


@pytest.mark.parametrize("case", ["ngrams", "frozen", "blend", "labels"])
def test_a_loaded_model_learns_a_new_class(case, tmp_path):
    skbert.save(searched(case).best_estimator_, tmp_path / "model")
    old = skbert.load(tmp_path / "model")
    more = [text.replace("door", "garden") for text in X if "door" in text]
    y = [*CASES[case][1], *[["garden"] if case == "labels" else "garden"] * len(more)]
    new = skbert.refit(old, [*X, *more], y, cv=3, target_accuracy=0.75)
    assert "garden" in new.classes_
    assert "garden" not in old.classes_
    assert "garden" in str(new.predict(["it was not in my garden you"])[0])
    assert new.target_accuracy == 0.75
    assert new.min_confidence < 1
    assert set(new.abstain_reason(OFF_TOPIC)) == {"off_topic"}
    skbert.export_onnx(new, tmp_path / "onnx")


def test_it_is_calibrated_for_the_new_labels():
    clean = skbert.refit(searched("ngrams"), X, Y)
    assert clean.predict_proba(NEW).max(axis=1).mean() > 0.97
    assert skbert.refit(clean, X, NOISY).predict_proba(NEW).max(axis=1).mean() < 0.92


def test_a_table_in_time_order():
    table = tickets(200)
    search = ModelSearchCV([TINY], text=TEXT, kinds=["ngrams"], time_limit=None)
    search.fit(inputs(table)[:100], table.team[:100])
    rows = inputs(table).to_dict("records")
    new = skbert.refit(search, rows, table.team, time=np.arange(200))
    test = tickets(200, seed=1)
    assert new.score(inputs(test), test.team) > 0.9


def test_a_layer_searchs_winner_and_a_plain_pipeline():
    search = LayerSearchCV(BertLayerFeaturizer(TINY), cv=3, baselines=False).fit(X[:60], Y[:60])
    new = skbert.refit(search, X, Y, target_accuracy=0.9)
    assert new.estimator_["features"].layer == search.best_layer_
    assert new.score(X, Y) > 0.95
    plain = make_pipeline(BertLayerFeaturizer(TINY), RidgeClassifier()).fit(X[:9], Y[:9])
    assert skbert.refit(plain, X, Y).score(X, Y) > 0.95
    with pytest.raises(ValueError, match="needs a calibrated model"):
        skbert.refit(plain, X, Y, target_accuracy=0.9)
