import pickle
import shutil

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score, silhouette_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import LRScheduler

import skbert
from skbert import (
    BertFineTuneClassifier,
    BertFineTuneRegressor,
    BertLayerFeaturizer,
    BertMultitaskEstimator,
    BiLSTMClassifier,
    ShallowClassifier,
)
from skbert.exceptions import DataWarning
from skbert.neural import _auto, _probe_head, outputs_by_depth
from skbert.training._losses import contrastive_loss
from skbert.utils.sklearn_versions import logistic_regression
from skbert.utils.target import Task
from tests.models import TINY
from tests.neural.helpers import Interrupt, Record, weights_of
from tests.stored.samples import DATA, FOLDER, resumable
from tests.text_contract import TEXT_CHECKS

STILL = {"learning_rate": 0, "head_learning_rate": 0, "embedding_learning_rate": 0}


@pytest.fixture
def one_strength(monkeypatch):
    monkeypatch.setattr(_probe_head, "_CS", (0.03,))


@pytest.fixture
def rows(demo):
    return demo.text[:90].tolist(), demo.label[:90].to_numpy()


@pytest.mark.parametrize("check", TEXT_CHECKS)
def test_the_text_contract(check, bert, texts, labels):
    check(BertFineTuneClassifier(bert, layer=1, max_epochs=1), texts, labels)


def test_a_fit_resolves_auto_and_keeps_what_was_given(bert, rows):
    model = BertFineTuneClassifier(bert, layer=2, batch_size=7)
    expected = _auto.auto_settings(90, 6, 2, 32, "contrastive") | {"batch_size": 7}
    model.fit(*rows)
    assert (model.learning_rate, model.batch_size) == ("auto", 7)
    assert {name: getattr(model, f"{name}_") for name in expected} == expected
    assert len(model.history_) == expected["max_epochs"]


@pytest.mark.parametrize("kind", [BertFineTuneClassifier, BertFineTuneRegressor])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_from_paper_has_the_defaults_of_earlier_releases(kind):
    name = "classifier" if kind is BertFineTuneClassifier else "regressor"
    for release in ("dd8fdab", "06cd16a"):  # the first has no head_init, loss and so on
        pickled = pickle.loads((FOLDER / release / f"{name}.pickle").read_bytes())
        saved = skbert.load(FOLDER / release / f"{name}.skbert")
        for stored in (pickled, saved):
            given = {"layer": 1, "max_epochs": 1, "learning_rate": 0.01, "mix": stored.mix}
            assert stored.get_params() == kind.from_paper(stored.model, **given).get_params()
    paper = kind.from_paper()
    assert type(paper) is kind
    assert (paper.learning_rate, paper.max_epochs, paper.batch_size) == (2**-17, 6, 16)


@pytest.mark.slow
def test_the_plain_constructors_learn_from_a_few_hundred_rows(demo):
    train, test = demo[:300], demo[300:600]
    model = BertFineTuneClassifier(TINY).fit(train.text, train.label)
    assert model.score(test.text, test.label) > 0.5  # guessing gives 0.17
    multitask = BertMultitaskEstimator({"intent": "classification"}, model=TINY)
    assert multitask.fit(train.text, train.label).score(test.text, test.label) > 0.5
    is_first = demo.label == demo.label[0]
    regressor = BertFineTuneRegressor(TINY).fit(train.text, is_first[:300].astype(float))
    assert roc_auc_score(is_first[300:600], regressor.predict(test.text)) > 0.8


def test_the_nets_on_frozen_states_learn_many_classes_from_few_rows():
    rng = np.random.default_rng(0)
    y = np.arange(500) % 20
    X = (rng.normal(size=(20, 32))[y] + 0.5 * rng.normal(size=(500, 32))) / 100
    assert ShallowClassifier().fit(X[:60], y[:60]).score(X[60:], y[60:]) > 0.95
    tokens = list(100 * X[:, None])
    assert BiLSTMClassifier(32).fit(tokens[:60], y[:60]).score(tokens[60:], y[60:]) > 0.9


def test_at_the_papers_size_they_have_its_settings_and_resume_its_checkpoints(tmp_path):
    X, y = np.ones((8067, 1, 1), dtype=np.float32), np.arange(8067) % 2  # 9 of its 10 folds
    for model, inputs, epochs in [
        (ShallowClassifier(1), X[:, 0], 5),
        (BiLSTMClassifier(1, num_layers=1), X, 12),
    ]:
        first = clone(model).set_params(batch_size=64, max_epochs=epochs, checkpoint=tmp_path)
        with pytest.raises(KeyboardInterrupt):
            first.set_params(callbacks=[Interrupt(2)]).fit(inputs, y)
        record = Record()
        model.set_params(checkpoint=tmp_path, callbacks=[record, Interrupt(2, at_end=True)])
        with pytest.raises(KeyboardInterrupt):
            model.fit(inputs, y)
        assert record.epochs_ == [2]


def test_checkpoints_follow_the_settings_in_effect_and_not_the_defaults(tmp_path, monkeypatch):
    monkeypatch.chdir(FOLDER)

    def epochs(name, **changes):
        record, folder = Record(), tmp_path / str(len(list(tmp_path.iterdir())))
        model = resumable(name, shutil.copytree("06cd16a/checkpoints", folder))
        model.set_params(callbacks=[record], **changes).fit(*DATA[name])
        return record.epochs_

    resolved = resumable("automatic", None).fit(*DATA["automatic"])
    spelled_out = {
        name: getattr(resolved, f"{name}_")
        for name, value in resolved.get_params().items()
        if value == "auto" and hasattr(resolved, f"{name}_")
    }
    assert epochs("automatic", **spelled_out) == [2, 3]
    # Each is a default of today, which the stored fit did not have.
    today = {"sparse_updates": True, "warmup": 0.1, "dropout": 0.0, "pooling": "auto"}
    for parameter, value in today.items():
        assert epochs("classifier", **{parameter: value}) == [1, 2, 3]
    assert epochs("multitask", head_learning_rate="auto") == [1, 2, 3]
    assert epochs("multitask", lr_schedule="linear") == [1, 2, 3]


@pytest.mark.parametrize("layer", [0, 2])
def test_learning_rate_alone_sets_the_pace_of_every_part(bert, rows, layer):
    """Adam's first step moves a weight by its rate."""

    def steps(**options):
        record = Record()
        options |= {"max_epochs": 1, "batch_size": 90, "loss": "head", "callbacks": [record]}
        model = BertFineTuneClassifier(bert, layer=layer, **options).fit(*rows)
        last = model.net_.module_.state_dict()
        moves = {name: (last[name] - first).abs().max() for name, first in record.first_.items()}
        parts = ("word_emb", "position_emb", "head.weight")
        return np.array([max(v for k, v in moves.items() if part in k) for part in parts])

    assert_allclose(steps(learning_rate=2e-4), 10 * steps(learning_rate=2e-5), rtol=0.05)
    assert not steps(learning_rate=0).any()
    table, others, _ = steps(learning_rate=1e-3, layer_decay=0.5)
    assert_allclose([table, others], [1e-3, 1e-3 * 0.5**layer], rtol=0.05)
    assert_allclose(steps(learning_rate=0, embedding_learning_rate=0.01), [0.01, 0, 0], rtol=0.05)


def test_the_heads_automatic_decay_suits_its_rate_and_its_start(bert, rows):
    options = {"layer": 1, "loss": "head", "max_epochs": 5}
    fast = BertFineTuneClassifier(bert, head_learning_rate=0.5, **options).fit(*rows)
    assert fast.net_.module_.head.weight.abs().max() < 5
    random = BertFineTuneClassifier(bert, head_init="random", weight_decay=0.01, **options)
    assert random.fit(*rows).head_weight_decay_ == 0.01


def test_a_scheduler_among_the_callbacks_replaces_the_default_schedule(bert, rows):
    record = Record()
    callbacks = [LRScheduler("StepLR", step_size=1, gamma=0.5), record]
    model = BertFineTuneClassifier(bert, layer=1, batch_size=45, max_epochs=2, callbacks=callbacks)
    model.fit(*rows)
    assert_allclose(
        np.array(record.rates_) / record.rates_[0],
        np.tile([[1], [1], [0.5], [0.5]], len(record.rates_[0])),
    )


def test_the_settings_follow_the_rows_the_depth_and_the_width():
    def rate(*facts):
        return _auto.auto_settings(*facts)["learning_rate"]

    assert rate(48, 6, 3, 384) < rate(1000, 6, 3, 384) < rate(100_000, 6, 3, 384)
    assert rate(9000, 6, 12, 384) < rate(9000, 6, 2, 384) < rate(9000, 6, 0, 384)
    assert rate(9000, 6, 2, 768) < rate(9000, 6, 2, 384)
    few, many = (_auto.auto_settings(n, 6, 3, 384) for n in (48, 100_000))
    assert few["max_epochs"] > many["max_epochs"] >= 1
    assert few["batch_size"] < many["batch_size"]


@pytest.mark.parametrize("layer", [0, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_step_0_is_the_frozen_probe(bert, rows, one_strength, layer, class_weight):
    X, y = rows
    weights = np.tile([0.5, 1.0, 1.5], 30)
    model = BertFineTuneClassifier(
        bert, layer=layer, pooling="mean", class_weight=class_weight, **STILL
    ).fit(X, y, weights)
    vectors = StandardScaler().fit_transform(
        BertLayerFeaturizer(bert, layer=layer).fit_transform(X)
    )
    probe = logistic_regression(0.03, tol=1e-8, class_weight=class_weight).fit(vectors, y, weights)
    weighted = special.softmax(model.decision_function(X), axis=1)
    assert_allclose(weighted, probe.predict_proba(vectors), atol=2e-3)


def test_step_0_for_several_labels_and_for_numbers_of_pairs(bert, rows, one_strength):
    X, y = rows
    flags = np.column_stack([y == y[0], np.arange(90) % 3 == 0]).astype(int)
    model = BertFineTuneClassifier(bert, layer=2, **STILL).fit(X, flags)
    for found, column in zip(model.predict_proba(X).T, flags.T, strict=True):
        probe = make_pipeline(
            BertLayerFeaturizer(bert, layer=2),
            StandardScaler(),
            logistic_regression(0.03, tol=1e-8),
        )
        assert_allclose(found, probe.fit(X, column).predict_proba(X)[:, 1], atol=2e-3)
    pairs, prices = (
        [(a[:40], b[:40]) for a, b in zip(X, X[::-1], strict=True)],
        [1e4 * len(a) for a in X],
    )
    model = BertFineTuneRegressor(bert, layer=2, pairs=True, **STILL).fit(pairs, prices)
    probe = make_pipeline(
        BertLayerFeaturizer(bert, layer=2, pairs=True), StandardScaler(), Ridge(100)
    )
    assert_allclose(model.predict(pairs), probe.fit(pairs, prices).predict(pairs), rtol=1e-3)


def test_a_column_that_holds_only_rounding_gets_no_weight():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = np.column_stack([rng.normal(size=(60, 5)) + y[:, None], 1e-7 * y])
    head = _probe_head.fit_head(X, y, np.ones(60), Task.CLASSES, 2)
    assert not head.weight[:, -1].any()
    assert head.scale[-1] > 0.1
    assert (head.weight[1, :-1] > 0).all()


@pytest.mark.slow
def test_layer_0_has_no_block_and_learns_words_that_the_frozen_probe_cannot(bert, demo):
    rng = np.random.default_rng(0)
    words = sorted({word for text in demo.text for word in text.lower().split() if word.isalpha()})
    keys, filler = words[:200:2], words[300:340]
    picks = rng.integers(100, size=5600)
    X = [" ".join(rng.permutation([keys[k], *rng.choice(filler, 4)])) for k in picks]
    y = rng.permutation(100)[picks] % 2
    model = BertFineTuneClassifier(bert, layer=0).fit(X[:5000], y[:5000])
    frozen = clone(model).set_params(max_epochs=1, **STILL).fit(X[:5000], y[:5000])
    assert not [name for name, _ in model.net_.module_.named_parameters() if ".layer." in name]
    assert model.score(X[5000:], y[5000:]) > max(0.95, frozen.score(X[5000:], y[5000:]) + 0.1)


@pytest.mark.parametrize("accumulate", [1, 2])
def test_sparse_updates_equal_torch_s_sparse_adam(steady, rows, accumulate):
    record = Record()
    options = {
        "loss": "head",
        "lr_schedule": "constant",
        "warmup": 0,
        "max_grad_norm": None,
        "accumulate": accumulate,
    }
    options |= {"learning_rate": 0, "head_learning_rate": 0, "embedding_learning_rate": 0.01}
    model = BertFineTuneClassifier(
        steady, layer=1, batch_size=15, max_epochs=2, callbacks=[record], **options
    )
    module = model.fit(*rows).net_.module_
    table = module.encoder.model.get_input_embeddings()
    found = table.weight.detach().clone()
    module.load_state_dict(record.first_)
    first, table.sparse = table.weight.detach().clone(), True
    optimizer = torch.optim.SparseAdam([table.weight], lr=0.01)
    for batch, codes in record.batches_:
        (torch.nn.functional.cross_entropy(module(batch.inputs), codes) / accumulate).backward()
        if batch.ends_step:
            optimizer.step()
            optimizer.zero_grad()
    assert (found - first).abs().max() > 0.05
    assert_allclose(found, table.weight.detach(), atol=2e-4)


def test_batches_by_length_hold_every_row_once_with_less_padding(bert, rows):
    def padded(group_by_length):
        record = Record()
        options = {"group_by_length": group_by_length, "callbacks": [record], "batch_size": 8}
        BertFineTuneClassifier(bert, layer=0, max_epochs=1, **options).fit(*rows)
        batches = [batch.inputs for batch, _ in record.batches_]
        assert (
            len({id(text) for batch in batches for text in batch}) == sum(map(len, batches)) == 90
        )
        return sum(len(batch) * max(text.n_tokens for text in batch) for batch in batches)

    assert padded(True) < 0.85 * padded(False)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_an_interrupted_fit_ends_with_the_same_weights(bert, rows, tmp_path, precision):
    model = BertFineTuneClassifier(bert, layer=1, max_epochs=3, precision=precision)
    whole = clone(model).fit(*rows)
    with pytest.raises(KeyboardInterrupt):
        clone(model).set_params(checkpoint=tmp_path, callbacks=[Interrupt(2)]).fit(*rows)
    record = Record()
    model.set_params(checkpoint=tmp_path, callbacks=[record]).fit(*rows)
    assert record.epochs_ == [2, 3]
    assert_array_equal(weights_of(model), weights_of(whole))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "mpnet", "distilbert"])
def test_a_shared_run_starts_from_each_depth_s_own_probe(model_folder, rows, family):
    model, (X, y) = BertFineTuneClassifier(model_folder(family), max_epochs=1, **STILL), rows
    found, classes = outputs_by_depth(model, [1, 2, 4], X, y, None, X[:9])
    for outputs, layer in zip(found, [1, 2, 4], strict=True):
        alone = clone(model).set_params(layer=layer).fit(X, y)
        assert_allclose(outputs, alone.decision_function(X[:9]), atol=2e-3)
        assert_array_equal(classes, alone.classes_)


def test_a_class_of_one_row_and_a_text_of_nothing_get_a_result(bert, rows):
    X, y = [*rows[0], "", "zebra " * 9], [*rows[1], rows[1][0], "lone"]
    model = BertFineTuneClassifier(bert, layer=1).fit(X, y)
    proba = model.predict_proba(X)
    assert_allclose(proba.sum(axis=1), 1)
    lone = model.classes_.tolist().index("lone")
    assert proba[:, lone].argmax() == len(X) - 1


@pytest.mark.parametrize("X", [[""] * 12, ["the same"] * 12])
def test_a_model_that_knows_one_answer_says_so(bert, X):
    with pytest.warns(DataWarning, match=r"one class only \(b\)"):
        BertFineTuneClassifier(bert, layer=1).fit(X, ["a"] * 3 + ["b"] * 9)


def test_a_loss_that_turns_nan_is_an_error(bert, rows):
    with pytest.raises(ValueError, match=r"NaN or infinite.*Lower learning_rate"):
        BertFineTuneClassifier(bert, layer=2, learning_rate=1e30).fit(*rows)


@pytest.mark.parametrize(
    "option", [{"head_init": "zero"}, {"max_epochs": "many"}, {"embedding_learning_rate": -1}]
)
def test_a_bad_setting_is_named(bert, rows, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        BertFineTuneClassifier(bert, **option).fit(*rows)


def test_the_contrastive_loss_is_that_of_all_pairs():
    vectors, codes = (
        torch.randn(7, 5, generator=torch.Generator().manual_seed(0)),
        [0, 0, 0, 1, 1, 2, 0],
    )
    expected = []
    for a, code in enumerate(codes):
        cosines = torch.cosine_similarity(vectors[a], vectors).numpy()
        inside = [(1 - cosines[b]) ** 2 for b in range(7) if codes[b] == code and b != a]
        outside = [cosines[b] ** 2 for b in range(7) if codes[b] != code]
        expected.append(np.mean(inside or [0]) + np.mean(outside))
    assert_allclose(contrastive_loss(vectors, torch.tensor(codes)), expected, atol=1e-6)


def test_few_rows_are_drawn_together_by_class_and_the_head_is_then_their_probe(demo, one_strength):
    train = demo.groupby("label").head(8)
    model = BertFineTuneClassifier(TINY).fit(train.text, train.label)
    frozen = BertLayerFeaturizer(TINY).fit_transform(train.text)
    vectors = model.transform(train.text)
    assert model.loss_ == "contrastive"
    assert silhouette_score(vectors, train.label) > silhouette_score(frozen, train.label) + 0.1
    probe = make_pipeline(StandardScaler(), logistic_regression(0.03, tol=1e-8))
    assert_allclose(
        model.predict_proba(train.text),
        probe.fit(vectors, train.label).predict_proba(vectors),
        atol=2e-3,
    )
    assert (
        BertFineTuneClassifier(TINY, early_stopping=True, max_epochs=1)
        .fit(train.text, train.label)
        .loss_
        == "head"
    )
    with pytest.raises(ValueError, match="needs one label a row"):
        BertFineTuneRegressor(TINY, loss="contrastive").fit(train.text, range(len(train)))


def test_classes_of_one_row_do_not_vote_for_a_probe_that_says_nothing():
    rng = np.random.default_rng(0)
    centers, y = rng.normal(size=(40, 30)), np.r_[np.arange(40), 0, 0, 1, 2]
    X = centers[y] + 0.3 * rng.normal(size=(len(y), 30))
    head = _probe_head.fit_head(X, y, np.ones(len(y)), Task.CLASSES, 40)
    scores = (centers - head.center) / head.scale @ head.weight.T + head.bias
    assert_array_equal(scores.argmax(axis=1), np.arange(40))


def test_after_contrastive_training_the_probe_keeps_its_strength(bert, rows, monkeypatch):
    strengths = iter([0.02])  # a second choice would fail
    monkeypatch.setattr(_probe_head, "_choose_regularization", lambda *facts: next(strengths))
    model = BertFineTuneClassifier(bert, layer=1, loss="contrastive").fit(*rows)
    assert model.net_.module_.head.strength.item() == pytest.approx(0.02)
