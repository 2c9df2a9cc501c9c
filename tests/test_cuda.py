"""Compare an NVIDIA card's results with the CPU's. Where there is none, a simulated one is used."""

import os
import pickle
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skbert
from skbert import BertFineTuneClassifier, BertLayerFeaturizer, LayerSearchCV
from skbert.model_selection import _fitters, _latency, _probes
from skbert.utils.process import PROCESS
from tests.models import FAMILIES, TINY, reference_vectors, write_model
from tests.simulated_cuda import simulated_cuda

HAS_CARD = torch.cuda.is_available()


@pytest.fixture(autouse=True)
def card():
    with nullcontext() if HAS_CARD else simulated_cuda():
        yield


def test_the_card_keeps_its_tensors_apart():
    on_host = torch.ones(3)
    on_card = on_host.to("cuda")[1:] * 2
    assert (on_card.device.type, on_host.device.type) == ("cuda", "cpu")
    assert on_card.cpu().numpy().tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="same device"):
        on_card + on_host[1:]
    with pytest.raises(TypeError, match="numpy"):
        np.asarray(on_card)
    assert pickle.loads(pickle.dumps(on_card)).is_cuda


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gives_the_cpus_states(model_folder, family, texts):
    name = model_folder(family)
    expected, featurizer = reference_vectors(name, texts), BertLayerFeaturizer(name, layer="all")
    assert_allclose(featurizer.fit_transform(texts), expected, atol=1e-4)


@pytest.mark.parametrize("pooling", ["mean", "max", None])
def test_many_batches(bert, demo, pooling):
    texts = [f"{text} {k}" for k in range(3) for text in demo.text]
    options = {"pooling": pooling, "layer": [0, 4], "long_texts": "chunk", "max_length": 16}
    found, expected = (
        np.concatenate(
            list(BertLayerFeaturizer(bert, device=device, **options).fit_transform(texts))
        )
        for device in ("cuda", "cpu")
    )
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "mpnet", "modernbert"])
@pytest.mark.parametrize(
    "options", [{}, {"mix": "softmax", "accumulate": 3}, {"freeze": 1, "pooling": "cls"}]
)
def test_it_trains_as_the_cpu_does(model_folder, family, options, demo):
    texts, y = demo.text[:90], demo.label[:90]
    model = BertFineTuneClassifier(model_folder(family), loss="head", head_init="random", **options)
    found, expected = (
        model.set_params(device=device).fit(texts, y).decision_function(texts)
        for device in ("cuda", "cpu")
    )
    assert_allclose(found, expected, atol=2e-3)


def test_every_kind_of_net_trains_there_and_moves_back(case):
    estimator, X, y = case
    found = estimator.set_params(early_stopping=True).fit(X, y).predict_proba(X)
    assert all(weights.is_cuda for weights in estimator.net_.module_.parameters())
    assert_allclose(estimator.set_params(device="cpu").predict_proba(X), found, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_it_learns_in_16_bits(precision, demo):
    model = BertFineTuneClassifier(TINY, precision=precision, max_epochs=2)
    found, expected = (
        model.fit(demo.text[::2], demo.label[::2]).score(demo.text[1::2], demo.label[1::2])
        for model in (model, clone(model).set_params(precision="float32"))
    )
    assert found == pytest.approx(expected, abs=0.05)
    assert found > 2 / demo.label.nunique()


def test_training_fetches_no_kernel_from_the_hub(bert, texts, labels, monkeypatch):
    devices = []
    monkeypatch.setattr(
        "transformers.modeling_utils.kernelize", lambda model, **_: devices.append(model.device)
    )
    BertFineTuneClassifier(bert, max_epochs=1).fit(texts, labels)
    assert devices == []


@pytest.mark.skipif(not HAS_CARD, reason="needs a card's memory")
@pytest.mark.filterwarnings("ignore:The model gives its training texts one class only")
def test_a_full_card_halves_the_batches(tmp_path, demo):
    name = write_model(tmp_path, intermediate_size=8192, num_hidden_layers=2)
    texts, y = [f"{text} {k}" for k in range(4) for text in demo.text], np.tile(demo.label, 4)
    featurizer = BertLayerFeaturizer(name, cache=None)
    tuner = BertFineTuneClassifier(name, batch_size=800, max_epochs=1)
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
    monkeypatch.setattr(_fitters, "_MIN_PRODUCTS_ON_DEVICE", 0)
    monkeypatch.setattr(
        _probes.Probe,
        "solve",
        lambda p, X, *a: on_cuda.append(X.device != "cpu") or solve(p, X, *a),
    )
    scores = []
    for device in ("cpu", "cuda"):
        featurizer = BertLayerFeaturizer(bert, device=device)
        search = LayerSearchCV(featurizer, probe=probe, baselines=False).fit(demo.text, demo.label)
        scores.append(search.cv_results_["mean_test_score"])
    assert on_cuda == [False] * 5 + [True] * 5
    assert_allclose(*scores, atol=0.004)


@pytest.mark.slow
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
    frozen = make_pipeline(BertLayerFeaturizer(TINY), LogisticRegression(max_iter=1000))
    tuned = BertFineTuneClassifier(TINY, max_epochs=1)
    for model in (search, *(each.fit(demo.text, demo.label) for each in (frozen, tuned))):
        assert skbert.export_onnx(model, tmp_path / "export").agreement == 1


@pytest.mark.slow
def test_a_family_that_torch_traces_exports_from_the_card(model_folder, texts, tmp_path):
    featurizer = BertLayerFeaturizer(model_folder("gpt2"), layer=1).fit(texts)
    found = skbert.export_onnx(featurizer, tmp_path, check_texts=texts)
    assert found.agreement == pytest.approx(1, abs=1e-5)


@pytest.mark.slow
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
