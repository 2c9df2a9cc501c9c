"""What all the neural estimators share."""

import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks
from skorch import NeuralNet
from skorch.callbacks import (
    Callback,
    EarlyStopping,
    EpochScoring,
    GradientNormClipping,
    LRScheduler,
)

from skbert import ShallowClassifier
from skbert.exceptions import SkbertWarning
from skbert.training._rows import Rows
from tests.neural.helpers import Interrupt, Record, weights_of


@parametrize_with_checks([ShallowClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_shallow_net_trains_as_a_plain_loop_does():
    X, y = make_classification(150, n_classes=3, n_informative=5, random_state=0)
    record = Record()
    fitted = ShallowClassifier(max_epochs=5, callbacks=[record]).fit(X, y)
    plain = torch.nn.Sequential(torch.nn.Linear(20, 384), torch.nn.CELU(), torch.nn.Linear(384, 3))
    plain.double().load_state_dict(
        dict(zip(plain.state_dict(), record.first_.values(), strict=True))
    )
    optimizer = torch.optim.Adam(plain.parameters(), 2**-8)
    for batch, codes in record.batches_:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(plain(torch.tensor(batch.inputs)), codes).backward()
        optimizer.step()
    assert_allclose(fitted.decision_function(X), plain(torch.tensor(X)).detach(), atol=1e-9)

    assert [len(batch) for batch, _ in record.batches_] == [64, 64, 22] * 5
    epochs = np.concatenate([batch.inputs[:, 0] for batch, _ in record.batches_]).reshape(5, 150)
    assert_array_equal(np.sort(epochs), np.tile(np.sort(X[:, 0]), (5, 1)))
    assert len(np.unique([*epochs, X[:, 0]], axis=0)) == 6


@pytest.mark.parametrize(
    "names", [["b", "a", "c"], [7, -1, 3], [True, False, True], pd.Categorical(["x", "y", "z"])]
)
def test_labels_of_any_type(case, names):
    estimator, X, codes = case
    y = pd.Series(names).iloc[codes]
    fitted = estimator.fit(X, y)
    probabilities = fitted.predict_proba(X)
    assert fitted.classes_.tolist() == sorted(set(y))
    assert_array_equal(fitted.predict(X), fitted.classes_[probabilities.argmax(axis=1)])
    assert_allclose(probabilities.sum(axis=1), 1)
    logits = fitted.decision_function(X)
    odds = logits if len(fitted.classes_) == 2 else logits[:, 1] - logits[:, 0]
    assert_allclose(odds, np.log(probabilities[:, 1] / probabilities[:, 0]), atol=1e-5)
    assert isinstance(fitted.net_, NeuralNet)
    assert fitted.history_[:, "epoch"] == [1, 2, 3]


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_several_labels_a_row(case, class_weight):
    estimator, X, y = case
    Y = np.column_stack([y != 0, y != 1, y > 5])
    fitted = estimator.set_params(max_epochs=25, class_weight=class_weight).fit(X, Y)
    assert fitted.predict(X).dtype == bool
    assert_array_equal(fitted.predict(X), fitted.predict_proba(X) > 0.5)
    assert fitted.score(X, Y) > 0.85


def test_the_seed_alone_decides_the_result(case):
    estimator, X, y = case
    before = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    expected = weights_of(clone(estimator).fit(X, y))
    assert torch.equal(torch.get_rng_state(), before[0])
    assert_array_equal(np.random.get_state()[1], before[1])  # noqa: NPY002
    with torch.random.fork_rng(), torch.inference_mode():
        torch.manual_seed(5)
        assert_array_equal(weights_of(estimator.fit(X, y)), expected)
    with ThreadPoolExecutor(3) as pool:
        for found in pool.map(lambda _: weights_of(clone(estimator).fit(X, y)), range(3)):
            assert_array_equal(found, expected)
    assert not np.allclose(weights_of(estimator.set_params(random_state=1).fit(X, y)), expected)


def test_weights_of_rows_and_of_classes(case):
    estimator, X, y = case
    y = np.random.default_rng(0).permutation(y)
    weights = np.where(y == 1, 5.0, 1.0)
    weighted = clone(estimator).fit(X, y, weights)
    by_class = clone(estimator).set_params(class_weight={1: 5}).fit(X, y)
    assert_array_equal(weights_of(by_class), weights_of(weighted))
    assert_array_equal(
        weights_of(clone(estimator).fit(X, y, weights * 2**-40)), weights_of(weighted)
    )
    plain = clone(estimator).fit(X[:30], y[:30])
    dropped = clone(estimator).fit(X, y, np.arange(len(y)) < 30)
    assert_array_equal(weights_of(dropped), weights_of(plain))
    unweighted = estimator.fit(X, y).predict_proba(X)[:, 1].mean()
    assert weighted.predict_proba(X)[:, 1].mean() > unweighted + 0.1


def test_balanced_weights_find_a_rare_class():
    X, y = make_classification(600, weights=[0.95], class_sep=0.4, random_state=0)
    recalls = [
        recall_score(y, ShallowClassifier(8, class_weight=weight).fit(X, y).predict(X))
        for weight in (None, "balanced")
    ]
    assert recalls[1] > recalls[0] + 0.4


def test_early_stopping_restores_the_best_epoch(case):
    estimator, X, y = case
    y = np.random.default_rng(0).permutation(y)
    estimator.set_params(early_stopping=True, validation_fraction=0.3, max_epochs=60, patience=3)
    fitted = clone(estimator).fit(X, y)
    losses = fitted.history_[:, "valid_loss"]
    assert fitted.best_epoch_ == np.argmin(losses) + 1 == len(losses) - 3
    at_best = estimator.set_params(max_epochs=fitted.best_epoch_).fit(X, y)
    assert_array_equal(weights_of(fitted), weights_of(at_best))


def test_held_out_rows_are_stratified_and_never_trained_on():
    y = np.repeat([0, 1, 2], [150, 49, 1])
    X = np.column_stack([np.linspace(0, 1, 200), y])
    record = Record()
    fitted = ShallowClassifier(early_stopping=True, validation_fraction=0.2, callbacks=[record])
    fitted.fit(X, y)
    held = ~np.isin(X[:, 0], np.concatenate([b.inputs[:, 0] for b, _ in record.batches_]))
    assert np.bincount(y[held], minlength=3).tolist() == [30, 10, 0]
    loss = log_loss(y[held], fitted.predict_proba(X[held]), labels=[0, 1, 2])
    assert min(fitted.history_[:, "valid_loss"]) == pytest.approx(loss)
    with pytest.raises(ValueError, match=r"too few.*early_stopping=False"):
        Rows(X[:2], y[:2], strata=np.arange(2)).split(0.1, seed=0)


def test_ctrl_c_stops_the_fit_and_the_search_and_keeps_the_old_model(case):
    estimator, X, y = case
    fitted = clone(estimator).fit(X, y)
    expected = fitted.predict(X)
    with pytest.raises(KeyboardInterrupt):
        fitted.set_params(callbacks=[Interrupt(2)]).fit(X, y + 10)
    assert_array_equal(fitted.predict(X), expected)
    estimator.set_params(callbacks=[EarlyStopping("train_loss"), Interrupt(1, at_end=True)])
    with pytest.raises(KeyboardInterrupt):
        GridSearchCV(estimator, {"max_epochs": [2, 3]}, cv=2).fit(X, y)
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, y)
    with pytest.raises(NotFittedError):
        estimator.predict(X)


def test_skorchs_callbacks_work(case):
    estimator, X, y = case
    callbacks = [
        EpochScoring("accuracy", on_train=True, name="train_accuracy", lower_is_better=False),
        EpochScoring("roc_auc", lower_is_better=False),
        GradientNormClipping(1.0),
        EarlyStopping("train_loss", patience=2, threshold=0.99),
    ]
    with pytest.raises(ValueError, match="EpochScoring needs held-out rows"):
        estimator.set_params(callbacks=callbacks, max_epochs=20).fit(X, y)
    estimator.set_params(early_stopping=True, validation_fraction=0.3, patience=20)
    history = estimator.fit(X, y == 1).history_
    assert history[-1, "roc_auc"] > 0.5
    assert len(history) < 20
    assert 0.2 < history[-1, "train_accuracy"] <= 1


def test_a_loss_that_turns_nan_names_the_fix(case):
    estimator, X, y = case
    with pytest.raises(ValueError, match=r"NaN or infinite in epoch \d. Lower learning_rate"):
        estimator.set_params(learning_rate=1e38).fit(X, y)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_one_weight_that_the_last_step_spoils_is_an_error(value):
    class Spoil(Callback):
        def on_epoch_end(self, net, **datasets):
            next(net.module_.parameters()).data[3, 2] = value

    X, y = make_classification(30, random_state=0)
    with pytest.raises(ValueError, match="The weights turned NaN or infinite"):
        ShallowClassifier(max_epochs=1, callbacks=[Spoil()]).fit(X, y)


def test_a_pickle_holds_the_weights_once_and_loads_without_its_device(case):
    estimator, X, y = case
    fitted = estimator.set_params(callbacks=[LRScheduler("StepLR", step_size=2)]).fit(X, y)
    stored = pickle.dumps(fitted)
    files = fitted._architecture.get("files", {})
    assert len(stored) < weights_of(fitted).nbytes + sum(map(len, files.values())) + 15_000
    assert b"skbert." not in stored
    assert b"torch.optim" not in stored
    assert b"torch._utils" not in stored
    assert pickle.loads(stored).history_[-1, "train_loss"] == fitted.history_[-1, "train_loss"]
    expected = fitted.predict_proba(X)
    with pytest.warns(SkbertWarning, match="runs on the CPU"):
        loaded = pickle.loads(pickle.dumps(fitted.set_params(device="cuda:99")))
    assert_allclose(loaded.predict_proba(X), expected, atol=1e-6)


def test_progress_is_shown_only_when_asked_for(case, capsys):
    estimator, X, y = case
    estimator.fit(X, y).predict(X)
    assert capsys.readouterr() == ("", "")
    estimator.set_params(verbose=True).fit(X, y)
    output, errors = capsys.readouterr()
    assert output == ""
    assert re.search(r"Training: 100%.*epoch 3, loss \d", errors)


@pytest.mark.parametrize(
    "wrong",
    [
        {"batch_size": 0},
        {"batch_size": 2.5},
        {"max_epochs": True},
        {"learning_rate": -1},
        {"learning_rate": float("nan")},
        {"learning_rate": "auto"},
        {"validation_fraction": 1},
        {"early_stopping": 3},
        {"class_weight": "even"},
        {"class_weight": {0: -1}},
        {"checkpoint": True},
        {"callbacks": Record()},
        {"callbacks": ["x"]},
        {"device": "abacus"},
    ],
    ids=lambda wrong: next(iter(wrong)),
)
def test_a_wrong_parameter_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        ShallowClassifier(**wrong).fit(np.eye(4), [0, 1, 0, 1])
