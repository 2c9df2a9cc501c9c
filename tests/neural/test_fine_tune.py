import json
import pickle
import re
import shutil
import warnings
from itertools import pairwise

import numpy as np
import pytest
import torch
import transformers as tf
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from skorch.callbacks import Freezer, Unfreezer

from skbert import (
    BertFineTuneClassifier,
    BertFineTuneRegressor,
    BertLayerFeaturizer,
    DiscriminabilityScorer,
    LayerSearchCV,
)
from skbert.exceptions import SkbertWarning, TruncationWarning
from tests.models import FAMILIES, TINY, WIDTH, write_model
from tests.neural.helpers import Record, weights_of
from tests.text_contract import TEXT_CHECKS

WITH_FINAL_NORM = ("gpt2", "modernbert", "t5")
UNTRAINED = {"learning_rate": 0, "mix_learning_rate": 0, "max_epochs": 1}


@pytest.mark.parametrize("check", TEXT_CHECKS)
@pytest.mark.parametrize("kind", [BertFineTuneClassifier, BertFineTuneRegressor])
def test_text_contract(check, kind, bert, texts):
    pairs = kind is BertFineTuneRegressor
    X = list(pairwise([*texts, texts[0]])) if pairs else texts
    estimator = kind.from_paper(bert, layer=1, max_epochs=1, pairs=pairs, long_texts="chunk")
    check(estimator, X, np.arange(40) % 3)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("layer", "pooling"), [(0, "mean"), (2, "last"), (4, "max")])
def test_every_family_is_cut_trained_and_written_out(
    model_folder, family, layer, pooling, texts, labels, tmp_path
):
    model = model_folder(family)
    frozen = BertLayerFeaturizer(model, layer=layer, pooling=pooling, cache=None)
    before = frozen.fit_transform(texts)
    estimator = BertFineTuneClassifier.from_paper(model, layer=layer, pooling=pooling, **UNTRAINED)
    if (family, layer) == ("modernbert", 0):
        with pytest.raises(ValueError, match="Start at layer=1"):
            estimator.fit(texts, labels)
        return
    if layer == 4 or family not in WITH_FINAL_NORM:
        assert_allclose(estimator.fit_transform(texts, labels), before, atol=1e-4)

    tuned = estimator.set_params(learning_rate=0.01, layer_decay=0.9).fit_transform(texts, labels)
    assert np.abs(tuned - before).max() > 0.01
    assert_array_equal(frozen.transform(texts), before)
    assert_allclose(pickle.loads(pickle.dumps(estimator)).transform(texts), tuned, atol=1e-6)
    is_packed = family in ("bert", "distilbert", "roberta", "xlm-roberta", "minilm")
    is_packed |= family in ("mpnet", "modernbert")
    assert layer == 0 or estimator.net_.module_.encoder.is_packed == is_packed

    estimator.save_pretrained(tmp_path)
    reloaded = BertLayerFeaturizer(tmp_path, pooling=pooling)
    assert_allclose(reloaded.fit_transform(texts), tuned, atol=1e-4)
    assert reloaded.n_layers_ == layer + 1
    if family != "t5":  # only its encoder is written
        report = tf.AutoModel.from_pretrained(tmp_path, output_loading_info=True)[1]
        assert not report["missing_keys"]
        assert not report["unexpected_keys"]


@pytest.mark.parametrize("pooling", ["cls", "mean", "max", "last"])
@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("family", ["bert", "mpnet"])
def test_it_starts_from_the_featurizers_vectors(
    model_folder, family, pooling, pairs, texts, labels
):
    X = list(pairwise([*texts, ""])) if pairs else ["", *texts[1:]]
    options = {"pooling": pooling, "pairs": pairs, "prefix": "say: ", "max_length": 20}
    options |= {"long_texts": "chunk", "model": model_folder(family)}
    layers = BertLayerFeaturizer(layer=[0, 1, 2, 3], **options).fit_transform(X)
    estimator = BertFineTuneClassifier.from_paper(
        layer=3, concat_embedding=True, **options, **UNTRAINED
    )
    assert_allclose(
        estimator.fit_transform(X, labels), layers[:, [0, 3]].reshape(40, -1), atol=1e-4
    )
    if pooling != "max":
        estimator.set_params(mix="softmax", concat_embedding=False)
        assert_allclose(estimator.fit_transform(X, labels), layers.mean(axis=1), atol=1e-4)


@pytest.mark.parametrize("pooling", ["cls", "mean"])
@pytest.mark.parametrize(
    ("family", "accumulate"), [("bert", 1), ("bert", 2), ("mpnet", 1), ("modernbert", 1)]
)
def test_training_equals_a_plain_padded_loop(tmp_path, texts, labels, pooling, family, accumulate):
    """Packing, the narrow top block and the partial embedding table change nothing."""
    changes = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    if family == "modernbert":  # its last norm would follow the plain model's second block
        changes = {"num_hidden_layers": 2}
    steady, record = write_model(tmp_path, family, **changes), Record()
    options = {"learning_rate": 1e-3, "weight_decay": 0.5, "max_grad_norm": 0.5, "max_epochs": 2}
    estimator = BertFineTuneClassifier.from_paper(
        steady, layer=2, pooling=pooling, dropout=0, **options
    )
    estimator.set_params(batch_size=14 // accumulate, accumulate=accumulate, callbacks=[record])
    assert estimator.fit(texts, labels).net_.module_.encoder.is_packed

    tokenizer = tf.AutoTokenizer.from_pretrained(steady)
    model = tf.AutoModel.from_pretrained(steady, num_hidden_layers=2)
    head = torch.nn.Linear(WIDTH, 6)
    head.load_state_dict({name: record.first_[f"head.{name}"] for name in ("weight", "bias")})
    named = [*model.named_parameters(), *head.named_parameters()]
    groups = [
        {
            "params": [p],
            "weight_decay": 0.5 * (p.ndim == 2 and not re.search("embeddings|bias", name)),
        }
        for name, p in named
    ]
    optimizer = torch.optim.AdamW(groups, 1e-3)

    def logits(ids):
        inputs = tokenizer.pad({"input_ids": ids}, return_tensors="pt")
        states, mask = model(**inputs).last_hidden_state, inputs["attention_mask"][..., None]
        return head(states[:, 0] if pooling == "cls" else (states * mask).sum(1) / mask.sum(1))

    for first in range(0, len(record.batches_), accumulate):
        step = record.batches_[first : first + accumulate]
        ids = [text.windows[0].ids.tolist() for batch, _ in step for text in batch.inputs]
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits(ids), torch.cat([y for _, y in step])).backward()
        torch.nn.utils.clip_grad_norm_([p for _, p in named], 0.5)
        optimizer.step()
    probe = [*texts, "Words that training never saw: zebra, kettle."]
    expected = logits(tokenizer(probe)["input_ids"]).detach()
    assert_allclose(estimator.decision_function(probe), expected, atol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bert", "distilbert"])
def test_packed_dropout_is_as_strong_as_the_librarys(model_folder, family, texts, labels):
    fitted = BertFineTuneClassifier.from_paper(model_folder(family), **UNTRAINED).fit(texts, labels)
    module, rows = fitted.net_.module_.train(), fitted._read_inputs([texts[0]] * 600, reset=False)
    spreads = []
    for module.encoder.is_packed in (True, False):
        with torch.random.fork_rng(), torch.no_grad():
            torch.manual_seed(0)
            spreads.append(module(rows, embed=True).var(dim=0).mean().item())
    assert spreads[0] == pytest.approx(spreads[1], rel=0.08)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_each_part_moves_at_its_own_rate(model_folder, family, texts, labels):
    """Adam's first step moves a weight by exactly its rate."""

    def steps(*callbacks, **options):
        record = Record()
        estimator = BertFineTuneClassifier.from_paper(
            model_folder(family), layer=3, pooling="mean", **options
        )
        estimator.set_params(
            max_epochs=1, batch_size=40, learning_rate=0.08, callbacks=[record, *callbacks]
        )
        last = estimator.fit(texts, labels).net_.module_.state_dict()
        parts = ["word_emb", "layer.0", "layer.1", "layer.2", "head", "mix"]
        if family == "gpt2":
            parts = ["wte", "h.0", "h.1", "ln_f", "head", "mix"]
        moves = {name: (last[name] - first).abs().max() for name, first in record.first_.items()}
        return [max([v for k, v in moves.items() if part in k], default=0) for part in parts]

    found = steps(layer_decay=0.5, head_learning_rate=0.3, mix="softmax")
    assert_allclose(found, [0.01, 0.02, 0.04, 0.08, 0.3, 0.1], rtol=1e-3)
    assert_allclose(steps(freeze=1), [0, 0, 0.08, 0.08, 0.08, 0], rtol=1e-3)
    assert_allclose(steps(Freezer("encoder*")), [0, 0, 0, 0, 0.08, 0], rtol=1e-3)
    assert_allclose(steps(Unfreezer("*"), freeze=3), [0.08] * 5 + [0], rtol=1e-3)
    assert_allclose(steps(freeze=3), [0, 0, 0, 0, 0.08, 0], rtol=1e-3)


@pytest.mark.parametrize(
    ("lr_schedule", "factors"),
    [
        ("constant", [0.5, 1, 1, 1, 1]),
        ("linear", [0.5, 1, 1, 2 / 3, 1 / 3]),
        ("cosine", [0.5, 1, 1, 0.75, 0.25]),
    ],
)
def test_schedules_count_optimiser_steps(bert, texts, labels, lr_schedule, factors):
    record = Record()
    estimator = BertFineTuneClassifier.from_paper(
        bert, layer=1, lr_schedule=lr_schedule, warmup=0.4
    )
    estimator.set_params(max_epochs=5, accumulate=3, callbacks=[record]).fit(texts, labels)
    assert_allclose([rates[0] for rates in record.rates_[2::3]], np.array(factors) * 2**-17)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_stays_close(steady, texts, labels, precision):
    estimator = BertFineTuneClassifier.from_paper(
        steady, layer=2, dropout=0, learning_rate=1e-3, max_epochs=2
    )
    expected = clone(estimator).fit(texts, labels).predict_proba(texts)
    found = estimator.set_params(precision=precision).fit(texts, labels).predict_proba(texts)
    assert 0 < np.abs(found - expected).max() < 0.03
    assert weights_of(estimator).dtype == np.float32


@pytest.mark.slow
def test_a_real_model_learns_and_stores_only_its_blocks(demo, tmp_path):
    estimator = BertFineTuneClassifier.from_paper(TINY, layer=1, pooling="mean", learning_rate=1e-3)
    estimator.set_params(max_epochs=3).fit(demo.text[:500], demo.label[:500])
    assert estimator.score(demo.text[500:], demo.label[500:]) > 0.45  # guessing gives 0.17
    estimator.save_pretrained(tmp_path / "a" / "b")
    names = load_file(tmp_path / "a/b/model.safetensors")
    assert {name.split(".")[2] for name in names if ".layer." in name} == {"0"}
    assert json.loads((tmp_path / "a/b/config.json").read_text())["num_hidden_layers"] == 1
    assert not list((tmp_path / "a/b").glob(".*"))
    with pytest.raises(NotADirectoryError, match="Pass a folder"):
        estimator.save_pretrained(tmp_path / "a/b/config.json")


def test_a_fitted_model_needs_neither_its_folder_nor_its_parameters(bert, texts, labels, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "model")
    fitted = BertFineTuneClassifier.from_paper(folder, max_epochs=1, freeze=4).fit(texts, labels)
    expected = fitted.predict_proba(texts)
    write_model(folder, seed=1)
    shutil.rmtree(folder)
    fitted.set_params(pooling="max", prefix="other: ", layer=1, pairs=True)
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(texts), expected)


def test_the_regressor_reaches_targets_of_any_scale(bert, texts):
    lengths = np.array([len(text) for text in texts])
    Y = np.column_stack([1e6 + 1e4 * lengths, -1e-5 * lengths])
    estimator = BertFineTuneRegressor.from_paper(bert, layer=1, pooling="mean", learning_rate=0.01)
    estimator.set_params(max_epochs=20)
    assert estimator.fit(texts, Y).score(texts, Y) > 0.8
    assert estimator.fit(texts, Y[:, 0]).predict(texts).shape == (40,)
    with pytest.raises(ValueError, match="needs numbers"):
        estimator.fit(texts, texts)


def test_texts_without_tokens_and_with_too_many(model_folder):
    estimator = BertFineTuneClassifier.from_paper(
        model_folder("gpt2"), pooling="last", batch_size=1
    )
    with pytest.warns(TruncationWarning, match="1 of 3 texts are longer than 64"):
        estimator.fit(["", "the door", "door " * 99], [0, 1, 1])
    assert not estimator.transform(["", "door"])[0].any()
    with pytest.raises(ValueError, match="first is in row 1"):
        estimator.set_params(long_texts="error").fit(["a", "door " * 99], [0, 1])


@pytest.mark.parametrize(("family", "layer"), [("bert", 0), ("gpt2", 2), ("causal-bert", 2)])
def test_a_first_token_that_sees_nothing_is_pointed_out(model_folder, family, layer):
    with pytest.warns(SkbertWarning, match="Use pooling='mean'"):
        BertFineTuneClassifier.from_paper(model_folder(family), layer=layer).fit(
            ["a b", "a c"], [0, 1]
        )


def test_a_model_that_cannot_run_without_blocks(tmp_path, monkeypatch):
    monkeypatch.setitem(FAMILIES, "deberta", ("deberta-v2", *FAMILIES["bert"][1:]))
    with warnings.catch_warnings(action="ignore"):
        estimator = BertFineTuneClassifier.from_paper(write_model(tmp_path, "deberta"), layer=0)
    with pytest.raises(ValueError, match="Start at layer=1"):
        estimator.fit(["a", "b"], [0, 1])


def test_pandas_output(bert, texts, labels):
    estimator = BertFineTuneClassifier.from_paper(bert, layer=1, max_epochs=1).set_output(
        transform="pandas"
    )
    assert list(estimator.fit_transform(texts, labels)) == [f"tuned_{k}" for k in range(WIDTH)]
    assert isinstance(estimator.predict(texts), np.ndarray)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"layer": 5}, "layers 0 to 4"),
        ({"layer": "all"}, "one int"),
        ({"layer": 1, "freeze": 2}, "Lower freeze"),
        ({"pooling": None}, "pooling must be"),
        ({"mix": "mean"}, "mix must be"),
        ({"warmup": 100}, "share of the steps"),
        ({"lr_schedule": "step"}, "lr_schedule must be"),
        ({"precision": "int8"}, "precision must be"),
        ({"pairs": True}, "two columns"),
    ],
)
def test_wrong_parameters(bert, texts, labels, wrong, message):
    with pytest.raises(ValueError, match=message):
        BertFineTuneClassifier.from_paper(bert, **wrong).fit(texts, labels)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")
def test_searches_over_the_layer_agree(bert, demo):
    X, y = demo.text[:30], np.arange(30) % 3
    estimator = BertFineTuneClassifier.from_paper(
        bert, pooling="mean", max_epochs=1, learning_rate=1e-3
    )
    options = {"cv": StratifiedKFold(3, shuffle=True, random_state=0), "scoring": "neg_log_loss"}
    grid = GridSearchCV(estimator, {"layer": [0, 2]}, n_jobs=2, error_score="raise", **options)
    search = LayerSearchCV(probe=estimator, layers=[0, 2], calibrate=False, **options).fit(X, y)
    expected = grid.fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(search.cv_results_["mean_test_score"], expected, atol=1e-4)
    assert search.best_estimator_["probe"].layer_ == grid.best_params_["layer"]
    assert search.score(X.tolist(), y) == pytest.approx(grid.score(X, y), abs=1e-4)
    assert_allclose(search.predict_proba(X), grid.predict_proba(X), atol=1e-4)
    assert set(search.baselines_) == {"majority", "tfidf"}
    for wrong, message in [
        ({"featurizer": BertLayerFeaturizer(bert)}, "Leave featurizer=None"),
        ({"scoring": DiscriminabilityScorer()}, "frozen features"),
        ({"probe__freeze": 1}, "layers must start at 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            clone(search).set_params(**wrong).fit(X, y)
