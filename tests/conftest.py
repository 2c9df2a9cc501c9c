import gc
import os
from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import skbert
from skbert.datasets import load_demo

# The scripts of stored exports do not switch this off themselves.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """This one check of the text contract starts worker processes, which import torch."""
    for item in items:
        if "check_workers_agree" in item.name:
            item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # every full collection would otherwise walk all that torch and transformers hold


@pytest.fixture(scope="session")
def warm_dask():
    """Start Dask's workers from a server that has done their imports, which take seconds each."""
    import multiprocessing.forkserver

    import dask

    modules = ["distributed", "skbert.training", "skbert.model_selection", "tests.models"]
    modules += ["transformers.models.bert.modeling_bert", "torch._dynamo"]
    multiprocessing.set_forkserver_preload(modules)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("OMP", "MKL", "OPENBLAS"):  # as Dask sets them for a worker
            patch.setenv(f"{name}_NUM_THREADS", "1")
        multiprocessing.forkserver.ensure_running()
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        yield


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    """Give the folder of a random-weight model of a family."""
    from tests.models import write_model

    return cache(lambda family: write_model(tmp_path_factory.mktemp(family), family))


@pytest.fixture(scope="session")
def bert(model_folder):
    return model_folder("bert")


@pytest.fixture
def demo():
    return load_demo()


@pytest.fixture
def texts(demo):
    return demo.text[:40].tolist()


@pytest.fixture
def labels(demo):
    return demo.label[:40].to_numpy()


@pytest.fixture
def work(monkeypatch):
    """Start from an empty cache, and list the blocks that each text is run through."""
    from skbert.encoder import _forward

    blocks = []
    run_batch = _forward._run_batch

    def counting(runner, windows, job, resumed, settings):
        blocks.extend([job.stop - (0 if resumed is None else job.start)] * len(windows))
        return run_batch(runner, windows, job, resumed, settings)

    skbert.clear_cache()
    monkeypatch.setattr(_forward, "_run_batch", counting)
    return blocks


@pytest.fixture(scope="session")
def steady(tmp_path_factory):
    """The folder of a model without dropout."""
    from tests.models import write_model

    no_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    return write_model(tmp_path_factory.mktemp("steady"), **no_dropout)


@pytest.fixture(params=["shallow", "bilstm", "fine-tune"])
def case(request, bert):
    """A small classifier of each kind, with 60 rows of three classes that it can learn."""
    from tests.neural.helpers import sequences

    X, y = sequences(0)
    options = {"max_epochs": 3, "batch_size": 16, "learning_rate": 0.02}
    if request.param == "shallow":
        return (
            skbert.ShallowClassifier(16, **options),
            np.stack([item.mean(axis=0) for item in X]),
            y,
        )
    if request.param == "bilstm":
        return skbert.BiLSTMClassifier(8, **options), X, y
    words = np.random.default_rng(0).choice(["the", "my", "this", "your", "a"], size=(len(y), 3))
    texts = [
        " ".join([*some[: 1 + row % 3], ["train", "coffee", "door"][label]])
        for row, (some, label) in enumerate(zip(words, y, strict=True))
    ]
    return (
        skbert.BertFineTuneClassifier.from_paper(bert, layer=2, pooling="mean", **options),
        texts,
        y,
    )
