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
from skbert.model_selection import _fitters, _latency, _probes
from skbert.utils.process import PROCESS
from tests.models import FAMILIES, TINY, reference_vectors, write_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gives_the_cpus_states(model_folder, family, texts):
    name = model_folder(family)
    expected, featurizer = reference_vectors(name, texts), BertLayerFeaturizer(name, layer="all")
    assert_allclose(featurizer.fit_transform(texts), expected, atol=1e-4)


@pytest.mark.parametrize("pooling", ["mean", "max", None])
def test_many_batches(bert, demo, pooling):
    texts = [f"{text} {k}" for k in range(20) for text in demo.text]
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
