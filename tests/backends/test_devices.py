"""device="auto" takes MPS only if it gives the CPU's numbers. "cpu:0" stands in for it."""

import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone

import skbert
from skbert import BertLayerFeaturizer
from skbert.backends import _devices
from skbert.encoder import _forward
from skbert.exceptions import SkbertWarning
from skbert.geometry import anisotropy
from skbert.training import _net

STAND_IN = "cpu:0"


def missing_operator(values):
    raise NotImplementedError("no such operator")


FAULTS = {
    "differs": lambda values: 1.01 * values,
    "failed .no such operator": missing_operator,
    "(differs|failed)": lambda values: values * float("nan"),
}


@pytest.fixture
def with_mps(monkeypatch):
    """Give "auto" a device whose outputs go through ``fault``. List the devices that ran."""
    run_batch, outputs, used = _forward._run_batch, _net.Net.outputs, []

    def install(fault):
        def encode(runner, windows, job, resumed, settings):
            used.append(settings.device)
            values, last = run_batch(runner, windows, job, resumed, settings)
            return fault(values) if settings.device == STAND_IN else values, last

        def predict(net, *inputs, **options):
            used.append(net.device)
            found = outputs(net, *inputs, **options)
            return map(fault, found) if net.device == STAND_IN else found

        monkeypatch.setattr(_forward, "_run_batch", encode)
        monkeypatch.setattr(_net.Net, "outputs", predict)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
        monkeypatch.setattr(_devices, "_UNTESTED", STAND_IN)
        return used

    yield install
    skbert.clear_cache()


@pytest.mark.parametrize("problem", FAULTS)
def test_a_faulty_device_is_left_with_one_warning(with_mps, bert, texts, problem):
    featurizer = BertLayerFeaturizer(bert, cache=None)
    expected, cosines = featurizer.fit_transform(texts), anisotropy(bert, texts)
    with_mps(FAULTS[problem])
    with pytest.warns(SkbertWarning, match=f"first batch on {STAND_IN} {problem}.*CPU is used"):
        assert_allclose(featurizer.fit_transform(texts), expected)
    assert_allclose(featurizer.transform(texts), expected)
    assert_allclose(anisotropy(bert, texts), cosines)


def test_a_sound_device_is_checked_once_and_a_named_one_never(with_mps, bert, texts):
    used = with_mps(lambda values: values)
    featurizer = BertLayerFeaturizer(bert, cache=None, device=STAND_IN).fit(texts)
    featurizer.transform(texts[:2])
    assert used == [STAND_IN]
    for _ in range(2):
        featurizer.set_params(device="auto").transform(texts[:2])
    assert used[1:] == ["cpu", STAND_IN, STAND_IN, STAND_IN]


def test_a_net_is_checked_as_it_trains_and_after_loading(with_mps, case, tmp_path):
    estimator, X, y = case
    expected = estimator.set_params(max_epochs=1).fit(X, y).predict_proba(X)
    skbert.save(estimator, tmp_path / "model")
    with_mps(FAULTS["differs"])
    for make in (lambda: clone(estimator).fit(X, y), lambda: skbert.load(tmp_path / "model")):
        with pytest.warns(SkbertWarning, match="differs from the CPU's"):
            assert_allclose(make().predict_proba(X), expected)
