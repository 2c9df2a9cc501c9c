from functools import cache

import pytest
from hypothesis import HealthCheck, settings

import skbert
from skbert.datasets import load_demo

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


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
