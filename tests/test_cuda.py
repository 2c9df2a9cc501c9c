"""What only an NVIDIA card can show. ``make test-gpu`` runs these."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skbert
from skbert import BertFineTuneClassifier, BertLayerFeaturizer, LayerSearchCV
from skbert.backends import _graphs, _trainable
from skbert.model_selection import _fitters, _latency, _probes
from skbert.training import Net
from skbert.utils.process import PROCESS
from tests.models import FAMILIES, TINY, reference_vectors, write_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
BERT_SHAPED = ["bert", "distilbert", "roberta", "xlm-roberta", "minilm", "mpnet", "causal-bert"]


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def weights_of(estimator):
    return torch.cat([p.detach().flatten().cpu() for p in estimator.net_.module_.parameters()])


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gives_the_cpus_states(model_folder, family, texts):
    name = model_folder(family)
    expected, featurizer = reference_vectors(name, texts), BertLayerFeaturizer(name, layer="all")
    error = relative_error(featurizer.fit_transform(texts), expected)
    assert 1e-5 < error < 0.004 if family in BERT_SHAPED else error < 1e-5
    exact = featurizer.set_params(precision="float32").transform(texts)
    assert_allclose(exact, expected, atol=1e-4)


@pytest.mark.parametrize("pooling", ["mean", "max", None])
def test_many_batches_in_flight(bert, demo, pooling):
    texts = [f"{text} {k}" for k in range(20) for text in demo.text]
    options = {"pooling": pooling, "layer": [0, 4], "long_texts": "chunk", "max_length": 16}
    found, expected = (
        np.concatenate(
            list(BertLayerFeaturizer(bert, device=device, **options).fit_transform(texts))
        )
        for device in ("cuda", "cpu")
    )
    assert_allclose(found, expected, atol=0.03)


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "mpnet", "modernbert"])
@pytest.mark.parametrize(
    "options", [{}, {"mix": "softmax", "accumulate": 3}, {"freeze": 1, "pooling": "cls"}]
)
def test_graphs_train_as_the_plain_pass_does(model_folder, family, options, demo, monkeypatch):
    texts, y, recorded = demo.text[:90], demo.label[:90], []
    model = BertFineTuneClassifier(model_folder(family), precision="float32", **options)
    record = _graphs.GraphedBlocks._record
    monkeypatch.setattr(
        _graphs.GraphedBlocks, "_record", lambda *a: recorded.append(1) or record(*a)
    )
    graphed = clone(model).set_params(loss="head", head_init="random").fit(texts, y)
    assert recorded
    monkeypatch.setattr(_trainable, "graph_shape", lambda lengths: None)
    for device in ("cuda", "cpu"):
        plain = clone(graphed).set_params(device=device).fit(texts, y)
        assert_allclose(graphed.decision_function(texts), plain.decision_function(texts), atol=2e-3)


def test_graphs_draw_dropout_from_the_seed(bert, demo):
    def fit(seed):
        model = BertFineTuneClassifier(bert, encoder_dropout=True, random_state=seed, batch_size=40)
        model.set_params(precision="float32", loss="head", max_epochs=4, learning_rate=1e-6)
        return model.fit(demo.text[:40], demo.label[:40]).history_[:, "train_loss"]

    first = fit(0)
    assert_allclose(fit(0), first, rtol=1e-4)
    assert not np.allclose(fit(1), first, rtol=1e-3)
    assert np.ptp(first) > 1e-3 * first[0]  # each replay draws anew


@pytest.mark.parametrize("precision", ["auto", "float16"])
@pytest.mark.parametrize("has_graphs", [True, False])
@pytest.mark.parametrize(
    "options", [{"loss": "head"}, {"loss": "contrastive"}, {"sparse_updates": False}]
)
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_a_step_never_waits(bert, demo, precision, has_graphs, options, monkeypatch):
    step = Net.train_step

    def strict(net, batch):
        torch.cuda.set_sync_debug_mode("error" if len(net.history) > 1 else "default")
        try:
            return step(net, batch)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Net, "train_step", strict)
    monkeypatch.setattr(_trainable, "graph_shape", lambda n: (16, 64) if has_graphs else None)
    model = BertFineTuneClassifier(bert, precision=precision, max_epochs=2, **options)
    assert len(model.fit(demo.text[:64], demo.label[:64]).history_) == 2


def test_a_full_card_halves_the_batches(tmp_path, demo):
    name = write_model(tmp_path, intermediate_size=8192, num_hidden_layers=2)
    texts, y = [f"{text} {k}" for k in range(4) for text in demo.text], np.tile(demo.label, 4)
    featurizer = BertLayerFeaturizer(name, cache=None, precision="float32")
    tuner = BertFineTuneClassifier(name, batch_size=800, max_epochs=1, precision="float32")
    expected = featurizer.fit_transform(texts), clone(tuner).fit(texts, y).predict_proba(texts)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 400 * 2**20
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        assert_allclose(featurizer.transform(texts), expected[0], atol=1e-4)
        assert PROCESS.batch_limits
        assert_allclose(tuner.fit(texts, y).predict_proba(texts), expected[1], atol=5e-3)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
        skbert.clear_cache()


@pytest.mark.parametrize("probe", ["logistic", "ridge"])
def test_a_search_solves_its_folds_on_the_card(bert, demo, probe, monkeypatch):
    on_cuda, solve = [], _probes.Probe.solve
    monkeypatch.setattr(_fitters, "_MIN_PRODUCTS_ON_CUDA", 0)
    monkeypatch.setattr(
        _probes.Probe,
        "solve",
        lambda p, X, *a: on_cuda.append(X.device != "cpu") or solve(p, X, *a),
    )
    scores = []
    for device in ("cpu", "cuda"):
        featurizer = BertLayerFeaturizer(bert, device=device, precision="float32")
        search = LayerSearchCV(featurizer, probe=probe, baselines=False).fit(demo.text, demo.label)
        scores.append(search.cv_results_["mean_test_score"])
    assert on_cuda == [False] * 5 + [True] * 5
    assert_allclose(*scores, atol=0.004)


def test_a_model_search_times_the_cpu_and_its_winner_exports(demo, tmp_path, monkeypatch):
    timed, launched = _latency._timed, []

    def watched(model, X):
        before = torch.cuda.memory_stats()["allocation.all.allocated"]
        seconds = timed(model, X)
        launched.append(torch.cuda.memory_stats()["allocation.all.allocated"] - before)
        return seconds

    torch.zeros(1, device="cuda")
    monkeypatch.setattr(_latency, "_timed", watched)
    search = skbert.ModelSearchCV([TINY], time_limit=25, error_score="raise", device="cuda")
    search.fit(demo.text, demo.label)
    assert launched
    assert not any(launched)
    frozen = make_pipeline(BertLayerFeaturizer(TINY), LogisticRegression()).fit(
        demo.text, demo.label
    )
    for model in (search, frozen):
        assert skbert.export_onnx(model, tmp_path / "export").agreement == 1


def test_models_from_the_card_load_where_there_is_none(bert, texts, labels, tmp_path):
    frozen = make_pipeline(BertLayerFeaturizer(bert, device="cuda"), LogisticRegression())
    models = [m.fit(texts, labels) for m in (frozen, BertFineTuneClassifier(bert, device="cuda"))]
    for number, model in enumerate(models):
        skbert.save(model, tmp_path / f"{number}.skbert")
    (tmp_path / "all.pkl").write_bytes(pickle.dumps((texts, models)))
    script = """
import pickle, sys, numpy, skbert
texts, models = pickle.load(open(sys.argv[1] + "/all.pkl", "rb"))
models += [skbert.load(f"{sys.argv[1]}/{number}.skbert") for number in (0, 1)]
numpy.save(sys.argv[1] + "/found.npy", [model.predict_proba(texts) for model in models])
"""
    without = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", script, tmp_path], env=without, check=True)
    expected = [model.predict_proba(texts) for model in models * 2]
    assert_allclose(np.load(tmp_path / "found.npy"), expected, atol=2e-3)
