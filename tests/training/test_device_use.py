"""What makes training suit a GPU, checked on the CPU: no waiting, and batches that get smaller."""

from collections import Counter

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone
from skorch.callbacks import Callback
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from skbert import (
    BertFineTuneClassifier,
    BertLayerFeaturizer,
    BertMultitaskEstimator,
    LayerSearchCV,
)
from skbert.backends import TunedEncoder
from skbert.datasets import stack_tasks
from skbert.model_selection import _fitters, _probes
from skbert.training import Net
from tests.neural.test_multitask import TASKS, make_data

NEED_THE_VALUES = (
    "_local_scalar_dense",
    "nonzero",
    "unique",
    "masked_select",
    "is_nonzero",
    "equal",
)


def waits_in_epochs(estimator, X, y, monkeypatch):
    """Count the operations that return a value, or a size, that only the device knows."""
    waits, epoch = Counter(), Net.run_single_epoch

    class Operations(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            name = function.overloadpacket.__name__
            indices = args[1] if name in ("index", "index_put", "index_put_") else ()
            has_mask = any(index is not None and index.dtype == torch.bool for index in indices)
            if has_mask or any(part in name for part in NEED_THE_VALUES):
                waits[name] += 1
            return function(*args, **kwargs or {})

    class Methods(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function in (torch.Tensor.tolist, torch.Tensor.cpu):
                waits[function.__name__] += 1
            return function(*args, **kwargs or {})

    def watched(*arguments, **options):
        with Operations(), Methods():
            epoch(*arguments, **options)

    monkeypatch.setattr(Net, "run_single_epoch", watched)
    estimator.fit(X, y)
    return dict(waits)


@pytest.mark.parametrize("family", ["bert", "roberta", "mpnet", "modernbert"])
@pytest.mark.parametrize(
    "options",
    [{"loss": "head"}, {"loss": "contrastive"}, {"sparse_updates": False, "pooling": "cls"}],
)
def test_forty_steps_wait_twice(model_folder, family, options, demo, monkeypatch):
    model = BertFineTuneClassifier(model_folder(family), layer=1, batch_size=2, max_epochs=1)
    model.set_params(device="cpu", **options)
    assert waits_in_epochs(model, demo.text[:80], demo.label[:80], monkeypatch) == {"tolist": 2}


def test_several_tasks_do_not_wait_either(bert, monkeypatch):
    model = BertMultitaskEstimator(TASKS, model=bert, layer=1, max_epochs=1, batch_size=4)
    assert waits_in_epochs(model, *stack_tasks(make_data(0)), monkeypatch) == {"tolist": 1}


def test_a_callback_finds_each_loss_in_the_history(bert, texts, labels):
    seen = []

    class Reader(Callback):
        def on_batch_end(self, net, loss, **details):
            seen.append(net.history[-1, "batches", -1, "train_loss"] == loss.item())

    BertFineTuneClassifier(bert, batch_size=8, max_epochs=1, callbacks=[Reader()]).fit(
        texts, labels
    )
    assert seen == [True] * 5


@pytest.fixture
def small_device(monkeypatch):
    """Fail on more than so many texts, at once or halfway through the backward pass."""
    forward, sizes = TunedEncoder.forward, []

    def fail(*_):
        raise torch.OutOfMemoryError

    def install(limit, *, in_backward=False):
        def limited(encoder, windows, **options):
            layers = forward(encoder, windows, **options)
            if len(windows) <= limit:
                sizes.append(len(windows))
            elif in_backward and layers[-1].requires_grad:
                layers[-1].register_hook(fail)  # the head has its gradient by then
            else:
                fail()
            return layers

        monkeypatch.setattr(TunedEncoder, "forward", limited)
        return sizes

    return install


@pytest.mark.parametrize("in_backward", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"loss": "head", "accumulate": 2, "class_weight": "balanced"},
        {
            "loss": "head",
            "sparse_updates": False,
            "early_stopping": True,
            "validation_fraction": 0.3,
        },
        {"loss": "contrastive"},
    ],
)
def test_halved_batches_train_the_same_model(bert, demo, small_device, options, in_backward):
    texts, y = demo.text[:70], demo.label[:70]
    model = BertFineTuneClassifier(bert, layer=2, max_epochs=2, **options)
    expected = clone(model).fit(texts, y)
    losses, logits = expected.history_[:, "train_loss"], expected.decision_function(texts)
    sizes = small_device(5, in_backward=in_backward)
    assert_allclose(model.fit(texts, y).history_[:, "train_loss"], losses, rtol=1e-3)
    assert_allclose(model.decision_function(texts), logits, atol=2e-3)
    assert np.median(sizes) == 4


def test_a_device_too_small_for_one_text(bert, texts, labels, small_device):
    small_device(0)
    for head_init in ("probe", "random"):
        with pytest.raises(ValueError, match=r"too little free memory.*device='cpu'"):
            BertFineTuneClassifier(bert, head_init=head_init).fit(texts, labels)


@pytest.mark.parametrize("probe", ["logistic", "ridge"])
@pytest.mark.parametrize("is_full", [False, True])
def test_a_search_solves_on_its_device_if_there_is_room(bert, demo, probe, is_full, monkeypatch):
    search = LayerSearchCV(BertLayerFeaturizer(bert, device="cpu"), probe=probe, baselines=False)
    expected = search.fit(demo.text[:200], demo.label[:200]).cv_results_["mean_test_score"]
    tensors, solve = [], _probes.Probe.solve

    def watched(probe, X, *rest):
        tensors.append(torch.is_tensor(X))
        if is_full and tensors[-1]:
            raise torch.OutOfMemoryError
        return solve(probe, X, *rest)

    monkeypatch.setattr(_probes.Probe, "solve", watched)
    monkeypatch.setattr(_fitters, "_MIN_PRODUCTS_ON_DEVICE", 0)
    monkeypatch.setattr(_fitters, "_SOLVING_DEVICES", ("cpu",))
    found = search.fit(demo.text[:200], demo.label[:200]).cv_results_["mean_test_score"]
    assert tensors == ([True, False] if is_full else [True]) * 5
    assert_allclose(found, expected, atol=0.006)
