"""A winner's rule: its threshold, its off-topic detector, and how both are stored."""

import pickle
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import fractional_matrix_power
from sklearn.base import clone

import skbert
from skbert import ModelSearchCV
from skbert.ensemble import _distance, distances_of, fit_geometry, unit_rows
from skbert.exceptions import SkbertWarning
from skbert.export._folder import open_export
from skbert.utils.confidence import threshold_for
from skbert.utils.readings import readings_of
from tests.models import TINY
from tests.tickets import TEXT, inputs, tickets
from tests.topics import OFF_TOPIC, keyword_texts, with_noise

X, Y = keyword_texts(240)
NOISY = with_noise(Y, 0.1)[0]
NEW = keyword_texts(300, seed=1)[0]
LISTS = [[k, "any"][: 1 + (k == "door")] for k in Y.tolist()]
MANY = [text.split()[0] + k for text, k in zip(X, Y, strict=True)]
CASES = {
    "ngrams": ({"kinds": ["ngrams"], "target_accuracy": 0.8}, NOISY),
    "frozen": ({"kinds": ["frozen"], "target_accuracy": 0.8}, NOISY),
    "tuned": ({"kinds": ["tuned"], "cv": 2}, Y),
    "blend": ({"kinds": ["blend"], "class_weight": "balanced"}, NOISY),
    "labels": ({"kinds": ["frozen"], "target_accuracy": 0.7}, LISTS),
    "numbers": ({"kinds": ["blend"], "task": "regression"}, 10.0 * (Y == "door")),
    "many classes": ({"kinds": ["ngrams"], "cv": 2}, MANY),
}
pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.DataWarning")


@cache
def searched(case):
    options, y = CASES[case]
    return ModelSearchCV([TINY], **{"cv": 3, "time_limit": None} | options).fit(X, y)


@pytest.mark.parametrize("case", CASES)
def test_it_keeps_texts_like_its_own_and_no_others(case):
    search = searched(case)
    assert set(search.abstain_reason(OFF_TOPIC)) == {"off_topic"}
    scores = search.off_topic_score(NEW)
    assert np.mean(scores <= 1) > 0.89
    assert_array_equal(search.abstain_reason(NEW) == "off_topic", scores > 1)
    assert len(search.predict(OFF_TOPIC)) == len(OFF_TOPIC)


@pytest.mark.parametrize("case", CASES)
def test_the_rule_survives_saving_cloning_and_export(case, tmp_path):
    model, texts = searched(case).best_estimator_, [*NEW[:60], *OFF_TOPIC, "", "train " * 900]
    skbert.save(model, tmp_path / "model")
    skbert.export_onnx(model, tmp_path / "onnx")
    exported = open_export(tmp_path / "onnx")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(skbert.encoder.ResolvedSpec, "report_long_texts", lambda *arguments: None)
        expected = model.judge(texts)
        copies = skbert.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))
        for other in (*copies, clone(model).fit(X, CASES[case][1])):
            assert_allclose(other.off_topic_score(texts), expected.off_topic_score, atol=2e-3)
            assert_array_equal(other.abstain_reason(texts), expected.abstain_reason)
    assert_allclose(exported.judge(texts)[1], expected.off_topic_score, atol=2e-3, rtol=1e-3)
    assert_array_equal(exported.abstain_reason(texts), expected.abstain_reason)
    assert (case == "many classes") == (model.off_topic["confidence_weight"] > 0)


@pytest.mark.parametrize("case", ["frozen", "labels"])
def test_an_answer_below_the_least_confidence_is_uncertain(case, tmp_path):
    model = pickle.loads(pickle.dumps(searched(case).best_estimator_))
    assert model.min_confidence == searched(case).threshold(model.target_accuracy).confidence
    confidence = skbert.predict_table(model, NEW, min_confidence=0).confidence.to_numpy(float)
    least = np.sort(confidence)[100:102].mean()
    model.set_params(min_confidence=least, off_topic=None)
    expected = np.where(confidence < least, "uncertain", "")
    assert_array_equal(skbert.predict_table(model, NEW).abstain_reason, expected)
    skbert.export_onnx(model, tmp_path / "onnx")
    assert np.mean(open_export(tmp_path / "onnx").abstain_reason(NEW) == expected) > 0.99


def test_the_encoder_runs_once_for_the_answer_and_the_reason(work, tmp_path):
    skbert.save(searched("frozen").best_estimator_, tmp_path / "model")
    model = skbert.load(tmp_path / "model", cache=None)
    work.clear()
    assert "abstain_reason" in skbert.predict_table(model, NEW[:7])
    assert len(work) == 7


@pytest.mark.parametrize("pooling", ["max", "mean_max"])
@pytest.mark.parametrize("long_texts", ["truncate", "chunk"])
def test_the_detector_reads_the_mean_of_a_model_that_pools_by_maximum(
    pooling, long_texts, tmp_path
):
    tuner = skbert.BertFineTuneClassifier(TINY, layer=0, pooling=pooling, long_texts=long_texts)
    model = skbert.refit(skbert.CalibratedClassifier(tuner.set_params(max_length=8)), X, Y, cv=2)
    model.estimator_.save_pretrained(tmp_path / "tuned")
    mean = skbert.BertLayerFeaturizer(
        str(tmp_path / "tuned"), layer=0, pooling="mean", long_texts=long_texts, max_length=8
    )
    assert_allclose(readings_of(model, NEW)[0].vectors, mean.fit_transform(NEW), atol=1e-5)
    assert_allclose(model.judge(NEW).proba, model.predict_proba(NEW), atol=1e-5)
    skbert.export_onnx(model, tmp_path / "onnx")
    found = open_export(tmp_path / "onnx").judge(NEW)[1]
    assert_allclose(found, model.off_topic_score(NEW), atol=2e-3, rtol=1e-3)


def test_a_tuned_models_threshold_comes_from_texts_that_it_never_saw(demo):
    """With few rows, tuning draws each class's own rows close together."""
    search = ModelSearchCV([TINY], kinds=["tuned"], cv=3, time_limit=None)
    search.fit(demo.text[:75], demo.label[:75])
    assert np.mean(search.off_topic_score(demo.text[75:]) <= 1) > 0.88


@pytest.mark.parametrize("kinds", [["ngrams"], ["frozen"]])
def test_it_keeps_about_95_of_100_new_texts(demo, kinds):
    rows = demo.sample(frac=1, random_state=0)
    search = ModelSearchCV([TINY], kinds=kinds).fit(rows.text[:300], rows.label[:300])
    assert 0.91 < np.mean(search.off_topic_score(rows.text[300:]) <= 1) < 0.99


def test_a_table_and_pairs():
    table = tickets(150)
    for pairs in (False, True):
        search = ModelSearchCV([TINY], text=TEXT, pairs=pairs, kinds=["ngrams"], time_limit=None)
        search.fit(inputs(table), table.team)
        odd = inputs(table)[:4].assign(summary=OFF_TOPIC, description=OFF_TOPIC[::-1])
        assert set(search.abstain_reason(odd)) == {"off_topic"}


@pytest.mark.parametrize(("n_rows", "target"), [(100, 0.8), (400, 0.9), (3000, 0.95)])
def test_the_promised_accuracy_holds_nine_times_in_ten(n_rows, target):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 2001)
    held, coverages = [], []
    for _ in range(400):
        confidence = 1 - 0.7 * rng.random(n_rows) ** 2
        found = threshold_for(target, confidence, rng.random(n_rows) < confidence, np.ones(n_rows))
        population = 1 - 0.7 * grid**2
        accepted = population[population >= found.confidence]
        held.append(not len(accepted) or accepted.mean() >= target)
        coverages.append(found.coverage)
    assert 0.87 < np.mean(held) < 0.97
    assert np.mean(coverages) > 0.3


def test_a_few_heavy_rows_count_as_few():
    confidence, is_right = np.linspace(0.5, 1, 200), np.ones(200, dtype=bool)
    assert threshold_for(0.95, confidence, is_right, np.ones(200)).coverage == 1
    heavy = np.r_[np.full(197, 1e-6), np.ones(3)]
    assert threshold_for(0.95, confidence, is_right, heavy).coverage < 1e-3


def test_a_target_that_no_threshold_reaches(tmp_path):
    search = ModelSearchCV([TINY], kinds=["ngrams"], target_accuracy=0.999)
    with pytest.warns(SkbertWarning, match="No confidence is enough.*0.999.*target_accuracy"):
        search.fit(X, NOISY)
    assert "" not in search.abstain_reason(NEW)
    assert "No confidence is enough to be 99.9% right" in skbert.report(search).recommendation
    skbert.export_onnx(search, tmp_path / "onnx")
    assert "" not in open_export(tmp_path / "onnx").abstain_reason(NEW)


def test_a_class_that_is_never_answered_is_named():
    y = np.where(Y == "door", "story", np.where(np.arange(len(Y)) % 5 < 3, "bug", "task"))
    search = ModelSearchCV([TINY], kinds=["ngrams"], target_accuracy=0.93).fit(X, y)
    with pytest.warns(SkbertWarning, match="trained on"):
        reports = skbert.report(search), skbert.evaluate(search, X, y)
    rows = {row["class"]: row for row in reports[0].to_dict()["per_class"]}
    assert rows["story"]["coverage"] > 0.9 > 0.1 > rows["bug"]["coverage"]
    assert rows["story"]["answered_accuracy"] == 1
    is_answered = search.abstain_reason(X) == ""
    for row in reports[1].to_dict()["per_class"]:
        assert row["coverage"] == pytest.approx(is_answered[y == row["class"]].mean())
    assert "'task', so no row would be routed there" in reports[0].recommendation
    assert "coverage" in str(reports[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_accuracy": 1}, "above 0 and below 1"),
        ({"target_accuracy": "high"}, "above 0 and below 1"),
        ({"target_accuracy": 0.9, "task": "regression"}, "Numbers have no accuracy"),
        ({"target_accuracy": 0.9, "calibrate": False}, "needs calibrated probabilities"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        ModelSearchCV([TINY], **options).fit(X, Y)


def test_too_few_rows_for_a_detector():
    search = ModelSearchCV([TINY], kinds=["ngrams"], cv=3).fit(X[:15], Y[:15])
    assert search.abstain_reason(OFF_TOPIC).tolist() == [""] * 4
    with pytest.raises(ValueError, match="no off-topic detector"):
        search.off_topic_score(OFF_TOPIC)


@given(seed=st.integers(0, 999), n_rows=st.integers(12, 80), n_classes=st.integers(1, 4))
def test_the_distance_is_mahalanobis(seed, n_rows, n_classes):
    rng, groups = np.random.default_rng(seed), np.arange(n_rows) % n_classes
    vectors, new = (rng.normal(size=(n, 12)) * np.arange(1, 13) + 5 for n in (n_rows, 5))
    units = unit_rows(vectors)
    means = np.array([units[groups == k].mean(axis=0) for k in range(n_classes)])
    residuals = unit_rows(units - means[groups])
    variances, directions = np.linalg.eigh(residuals.T @ residuals)
    n_rest = 12 - min(n_rows // 4, 6)
    variances = np.r_[np.ones(n_rest), variances[n_rest:] / variances[:n_rest].mean()]
    metric = fractional_matrix_power(directions * variances @ directions.T, -_distance._POWER).real
    gaps = unit_rows(new)[:, None] - means
    expected = np.einsum("nkd,de,nke->nk", gaps, metric, gaps).min(axis=1)
    assert_allclose(distances_of(new, fit_geometry(vectors, groups)), expected, atol=1e-4)


def test_no_single_texts_vector_is_stored():
    """Not that of a class's only text, of its many copies, nor of an outlier."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(60, 200)) + 3 * np.eye(200)[0]
    vectors[50], vectors[51:] = 100 * np.eye(200)[1], vectors[51]
    groups = np.r_[np.arange(49) % 2, 2, 0, np.full(9, 3)]
    geometry = fit_geometry(vectors, groups)
    stored = unit_rows(np.vstack([geometry["basis"].T, geometry["pulls"].T]))
    assert geometry["pulls"].shape[1] == 2
    assert np.abs(stored @ unit_rows(vectors).T).max() < 0.7
