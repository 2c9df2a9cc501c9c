import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import pearsonr
from sklearn.base import clone
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_validate

from skbert import BertFineTuneClassifier, BertLayerFeaturizer, BertMultitaskEstimator
from skbert.datasets import stack_tasks
from skbert.exceptions import DataWarning
from tests import text_contract
from tests.neural.helpers import Interrupt, Record, weights_of

TASKS = {"topic": "classification", "size": "regression", "same": "paraphrase", 7: "similarity"}
ONE_RATE = {"head_learning_rate": None, "lr_schedule": "constant", "warmup": 0.0}
WORDS = np.array(["train", "coffee", "door"])


def make_data(seed, scale=1):
    rng = np.random.default_rng(seed)

    def say(codes):
        fillers = ["the", "my", "this", "your"]
        return [" ".join([*rng.choice(fillers, rng.integers(1, 3)), WORDS[k]]) for k in codes]

    topic, size = rng.integers(3, size=20 * scale), rng.integers(3, size=12 * scale)
    a, b = rng.integers(2, size=(2, 30 * scale))
    c, d = rng.integers(2, size=(2, 16 * scale))
    return {
        "topic": (say(topic), WORDS[topic]),
        "size": (say(size), 1000.0 + 50 * size),
        "same": (list(zip(say(a), say(b), strict=True)), a == b),
        7: (list(zip(say(c), say(d), strict=True)), 1 + 4.0 * (c == d)),
    }


@pytest.fixture
def estimator(steady):
    options = {"layer": 2, "dropout": 0, "batch_size": 8, "max_epochs": 1, "learning_rate": 0.005}
    return BertMultitaskEstimator(TASKS, model=steady, **options, **ONE_RATE)


@pytest.fixture
def table():
    return stack_tasks(make_data(0))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"mix": "softmax"},
        {"schedule": "proportional", "mix": "free", "concat_embedding": True, "layer_decay": 0.9},
        {"pairs": True, "pooling": "cls"},
    ],
)
def test_one_model_learns_all_four_kinds(estimator, options):
    estimator.set_params(max_epochs=5, **options).fit(*stack_tasks(make_data(0, scale=5)))
    data = make_data(1)
    X, y = stack_tasks(data)
    scores = estimator.score_tasks(X, y)
    assert min(scores.values()) > 0.9
    assert estimator.score(X, y) == pytest.approx(np.mean(list(scores.values())))
    predicted = estimator.predict(X)
    for (name, (texts, labels)), kind in zip(data.items(), [str, float, bool, float], strict=True):
        alone = estimator.predict(texts, task=name)
        assert {type(value) for value in predicted[X.task == name]} == {kind}
        if kind is float:
            assert_allclose(predicted[X.task == name].astype(float), alone, rtol=1e-4)
            assert scores[name] == pytest.approx(pearsonr(labels, alone).statistic, abs=1e-5)
            assert np.abs(alone - labels).mean() < 0.4 * labels.std()
        else:
            assert scores[name] == accuracy_score(labels, estimator.predict(X[X.task == name]))
            probabilities = estimator.predict_proba(X, task=name)
            assert_array_equal(estimator.classes_[name][probabilities.argmax(axis=1)], alone)
    if "mix" in options:
        assert list(estimator.mix_weights_) == list(TASKS)
        assert len(np.unique(list(estimator.mix_weights_.values()), axis=0)) == 4


@pytest.mark.parametrize("check", text_contract.TEXT_CHECKS)
def test_one_task_passes_the_text_contract(check, bert, texts):
    model = BertMultitaskEstimator({"one": "regression"}, model=bert, layer=1, max_epochs=1)
    check(model, texts, np.arange(40) % 3)


def test_one_task_trains_as_the_classifier_does(bert, texts, labels):
    options = {"model": bert, "layer": 2, "pooling": "mean", "mix": "softmax", "max_epochs": 2}
    options |= {"learning_rate": 1e-3, "class_weight": "balanced"} | ONE_RATE
    expected = BertFineTuneClassifier.from_paper(**options).fit(texts, labels).predict_proba(texts)
    X, y = stack_tasks({"only": (texts, labels)})
    found = BertMultitaskEstimator({"only": "classification"}, **options).fit(X, y).predict_proba(X)
    assert_allclose(found, expected, atol=1e-4)


def test_similarity_alone_is_sentence_bert(steady, tmp_path):
    pairs, y = make_data(0)[7]
    model = BertMultitaskEstimator({"sts": "similarity"}, model=steady, learning_rate=1e-3)
    model.fit(pairs, y).save_pretrained(tmp_path)
    u, v = (BertLayerFeaturizer(tmp_path).fit_transform(side) for side in zip(*pairs, strict=True))
    cosines = (u * v).sum(axis=1) / np.linalg.norm(u, axis=1) / np.linalg.norm(v, axis=1)
    assert_allclose(model.predict(pairs), 1 + 4 * cosines.clip(0), atol=1e-4)
    assert_allclose(model.embed([a for a, _ in pairs]), u, atol=1e-4)


def test_a_row_of_weight_zero_changes_nothing(steady):
    pairs, y = make_data(0)[7]
    model = BertMultitaskEstimator({"sts": "similarity"}, model=steady, layer=1, max_epochs=1)
    expected = clone(model).fit(pairs, y).predict(pairs)
    model.fit([*pairs, ("a", "b")], [*y, -999], sample_weight=[1] * len(y) + [0])
    assert_allclose(model.predict(pairs), expected)


def test_a_paraphrase_has_no_direction(estimator, table):
    pairs = make_data(1)["same"][0]
    swapped = estimator.fit(*table).predict_proba([(b, a) for a, b in pairs], task="same")
    assert_allclose(swapped, estimator.predict_proba(pairs, task="same"), atol=1e-5)


def test_schedules(estimator, table):
    def counts(schedule):
        record = Record()
        estimator.set_params(schedule=schedule, callbacks=[record]).fit(*table)
        rows = [row for batch, _ in record.batches_ for row in batch.inputs]
        assert len({id(row) for row in rows}) == 78
        return [np.bincount(y[:, 0].int(), minlength=4).tolist() for _, y in record.batches_]

    assert counts("sum") == [[8] * 4] * 3 + [[6] * 4]
    in_order = [(0, 8), (0, 8), (0, 4), (1, 8), (1, 4), *[(2, 8)] * 3, (2, 6), (3, 8), (3, 8)]
    sequential = counts("sequential")
    assert sequential == [[size * (k == task) for k in range(4)] for task, size in in_order]
    proportional = counts("proportional")
    assert proportional != sequential
    assert sorted(proportional) == sorted(sequential)


def test_the_loss_is_the_weighted_sum_of_the_tasks_losses(estimator):
    data = {name: (X[:12], y[:12]) for name, (X, y) in make_data(0).items()}
    factors = {"topic": 2, "size": 0.5, "same": 1, 7: 3}
    estimator.set_params(learning_rate=0, task_weights={"topic": 2, "size": 0.5, 7: 3})
    estimator.fit(*stack_tasks(data))
    expected = 0
    for name, (X, y) in data.items():
        if name in estimator.classes_:
            expected += factors[name] * log_loss(y, estimator.predict_proba(X, task=name))
        else:
            expected += (
                factors[name] * np.mean((estimator.predict(X, task=name) - y) ** 2) / y.var()
            )
    assert estimator.history_[0, "train_loss"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.slow
def test_it_is_a_real_estimator(estimator, table):
    X, y = table
    text_contract.check_constructor_only_stores(estimator, X, y)
    text_contract.check_unfitted_raises(estimator, X, y)
    text_contract.check_fit_changes_neither_parameters_nor_data(estimator, X, y)
    scores = cross_validate(estimator, X, y, cv=2, error_score="raise")["test_score"]
    grid = {"layer": [1, 2], "mix": [None, "softmax"]}
    search = GridSearchCV(estimator, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)
    assert search.cv_results_["mean_test_score"][2] == pytest.approx(scores.mean(), abs=1e-3)
    assert cross_val_predict(estimator, X, y, cv=2).shape == y.shape
    by_task = [(np.arange(len(y)), np.flatnonzero(X.task == name)) for name in TASKS]
    joined = cross_val_predict(estimator, X, y, cv=by_task)
    assert list(map(type, joined)) == list(map(type, y))
    stored = pickle.dumps(search.best_estimator_)
    assert b"skbert." not in stored
    assert pickle.loads(stored).score_tasks(X, y) == search.best_estimator_.score_tasks(X, y)
    reread = X.fillna("").set_axis(X.index[::-1] * 2)[["text_b", "task", "text_a"]]
    assert_array_equal(weights_of(clone(estimator).fit(reread, y)), weights_of(estimator.fit(X, y)))


def test_early_stopping_and_checkpoints(estimator, table, tmp_path):
    estimator.set_params(max_epochs=3, early_stopping=True, validation_fraction=0.2, mix="softmax")
    expected = weights_of(clone(estimator).fit(*table))
    with pytest.raises(KeyboardInterrupt):
        estimator.set_params(checkpoint=tmp_path, callbacks=[Interrupt(2)]).fit(*table)
    record = Record()
    assert_array_equal(weights_of(estimator.set_params(callbacks=[record]).fit(*table)), expected)
    assert record.epochs_ == [2, 3]


def test_scores_of_the_tasks_present_and_of_weighted_rows(estimator, table):
    X, y = table
    fitted, repeats = estimator.fit(X, y), np.arange(len(y)) % 3
    assert list(fitted.score_tasks(X[X.task != "size"], y[X.task != "size"])) == [
        "topic",
        "same",
        7,
    ]
    rows = np.repeat(X.index, repeats)
    assert fitted.score(X, y, repeats) == pytest.approx(
        fitted.score(X.loc[rows], y[rows]), abs=1e-4
    )
    few = [X.task.tolist().index(name) for name in ("topic", "size")]
    with pytest.warns(DataWarning, match="'size' are equal"):
        assert fitted.score(X.loc[few], y[few]) in (0, 1)


@pytest.mark.parametrize(
    ("task", "column", "value", "message"),
    [
        ("topic", "task", "other", "Unknown task 'other' in {place}"),
        ("same", "text_b", None, "'same', {place}: text_b is missing"),
        (7, "text_b", np.nan, "7, {place}: text_b is missing"),
        ("size", "text_a", pd.NA, "'size', {place}: text_a is missing"),
        ("size", "text_a", 12, "'size', {place}: text_a is not text"),
        ("size", "y", "large", "'size', {place}: 'regression' needs a finite number"),
        (7, "y", np.inf, "7, {place}: 'similarity' needs a finite number"),
        ("topic", "y", 2, "'topic', {place}: 'classification' needs labels"),
        ("topic", "y", None, "'topic', {place}: the label is missing"),
        ("same", "y", 0.4, "'same', {place}: 'paraphrase' needs labels"),
        ("same", "y", 2, "'same', {place}: 'paraphrase' takes two labels"),
    ],
)
def test_errors_name_the_task_and_the_row(estimator, table, task, column, value, message):
    both = table[0].assign(y=table[1])
    row = both.index[both.task == task][3]
    both.loc[row, column] = value
    both.index += 100
    with pytest.raises(ValueError, match=message.format(place=rf"row {row} \(index {row + 100}\)")):
        estimator.fit(both.drop(columns="y"), both.y)


def test_other_mistakes(estimator, table):
    X, y = table
    for wrong, message in [
        ({"tasks": TASKS | {"absent": "regression"}}, "'absent' has no rows"),
        ({"tasks": {"topic": "ranking"}}, "kind 'ranking'"),
        ({"tasks": ["topic"]}, "dict of names and kinds"),
        ({"task_weights": {"topics": 1}}, "keys among"),
        ({"task_weights": {"topic": -1}}, "0 or more"),
        ({"class_weight": {"size": "balanced"}}, "keys among"),
        ({"schedule": "mean"}, "schedule must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(estimator).set_params(**wrong).fit(X, y)
    fitted = estimator.set_params(mix="free").fit(X, y)
    for call, message in [
        (lambda: fitted.predict(["a"]), "pass task="),
        (lambda: fitted.predict(["a"], task="none"), "no task 'none'"),
        (lambda: fitted.predict(["a"], task="same"), "text_b is missing"),
        (lambda: fitted.predict([("a", "b")], task="topic"), "fitted on single texts"),
        (lambda: fitted.predict_proba(X), "Choose one with task="),
        (lambda: fitted.predict_proba(X, task=7), "not probabilities"),
        (lambda: fitted.score(X, y.mask(X.task == "topic", 1)), r"'topic', row \d.*all strings"),
        (lambda: fitted.embed(["a"]), "its own mix"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
