import json
import signal
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from skorch.callbacks import EarlyStopping, Freezer, LRScheduler
from torch.optim.lr_scheduler import OneCycleLR

from skbert import BertFineTuneClassifier, ShallowClassifier
from skbert.exceptions import CheckpointWarning
from skbert.training import _checkpoints
from tests.models import write_model
from tests.neural.helpers import Interrupt, Record, weights_of
from tests.processes import start_python

X, Y = np.sin(np.arange(240.0)).reshape(60, 4), np.arange(60) % 3


def interrupt(estimator, X, y, epoch, at_end=False):
    callbacks = [*(estimator.callbacks or []), Interrupt(epoch, at_end)]
    with pytest.raises(KeyboardInterrupt):
        clone(estimator).set_params(callbacks=callbacks).fit(X, y)


def epochs_run(estimator, X, y, **options):
    record = Record()
    record.epochs_ = []
    estimator.set_params(callbacks=[record, *(estimator.callbacks or [])]).fit(X, y, **options)
    estimator.callbacks.pop(0)
    return record.epochs_


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"early_stopping": True, "patience": 9, "learning_rate": 0.3, "weight_decay": 0.1},
        {"callbacks": [LRScheduler("CosineAnnealingLR", T_max=5), Freezer("*weight*", at=2)]},
        {"callbacks": [LRScheduler(OneCycleLR, step_every="batch", max_lr=0.1, total_steps=21)]},
        {"callbacks": [EarlyStopping("epoch", patience=4, load_best=True)]},
    ],
    ids=["plain", "early stopping", "cosine", "cycle", "first is best"],
)
def test_an_interrupted_fit_ends_with_the_same_weights(case, options, tmp_path):
    estimator, X, y = case
    whole = clone(estimator.set_params(max_epochs=5, **options)).fit(X, y)
    estimator = clone(estimator).set_params(checkpoint=tmp_path / "new")
    interrupt(estimator, X, y, 2)
    interrupt(estimator, X, y, 3, at_end=True)
    assert epochs_run(estimator, X, y) == [4, 5]
    assert_array_equal(weights_of(estimator), weights_of(whole))
    assert estimator.history_[:, "train_loss"] == whole.history_[:, "train_loss"]
    assert epochs_run(estimator, X, y) == []
    assert_array_equal(weights_of(estimator), weights_of(whole))
    assert estimator.best_epoch_ == whole.best_epoch_


def test_schedule_scaler_mix_and_frozen_blocks_resume(bert, texts, labels, tmp_path):
    options = {"lr_schedule": "linear", "warmup": 0.3, "accumulate": 2, "precision": "float16"}
    for more in ({"freeze": 1}, {"mix": "free"}):
        estimator = BertFineTuneClassifier.from_paper(
            bert, layer=2, max_epochs=3, **options, **more
        )
        whole = clone(estimator).fit(texts, labels)
        interrupt(estimator.set_params(checkpoint=tmp_path), texts, labels, 2)
        assert epochs_run(estimator, texts, labels) == [2, 3]
        assert_array_equal(weights_of(estimator), weights_of(whole))


def test_without_a_seed_the_stored_one_is_taken_up(tmp_path):
    estimator = ShallowClassifier(random_state=None, early_stopping=True, checkpoint=tmp_path)
    interrupt(estimator, X, Y, 2)
    assert epochs_run(estimator, X, Y)[0] == 2


def test_a_checkpoint_belongs_to_its_parameters_data_and_seed(case, tmp_path):
    estimator, X, y = case
    estimator.set_params(checkpoint=tmp_path, max_epochs=2).fit(X, y)
    changes = [
        {"random_state": 1},
        {"learning_rate": 0.01},
        {"class_weight": {0: 2}},
        {"callbacks": [LRScheduler("StepLR", step_size=1)]},
    ]
    for change in changes:
        assert epochs_run(clone(estimator).set_params(**change), X, y) == [1, 2]
    assert epochs_run(clone(estimator), X[::-1], y) == [1, 2]
    assert epochs_run(clone(estimator), X, y[::-1]) == [1, 2]
    assert epochs_run(clone(estimator), X, y, sample_weight=1 + y) == [1, 2]
    assert epochs_run(clone(estimator).set_params(batch_size=np.int64(16), verbose=0), X, y) == []


def test_functions_in_callbacks_are_told_apart(tmp_path):
    def times(factor):
        return lambda epoch: factor

    def epochs(function):
        callbacks = [LRScheduler("LambdaLR", lr_lambda=function)]
        return epochs_run(
            ShallowClassifier(max_epochs=1, checkpoint=tmp_path, callbacks=callbacks), X, Y
        )

    functions = [lambda epoch: 1.0, lambda epoch: 0.5, times(1.0), times(0.5), times(0.5)]
    assert list(map(epochs, functions)) == [[1], [1], [1], [1], []]


def test_a_checkpoint_belongs_to_its_encoder(texts, labels, tmp_path):
    estimator = BertFineTuneClassifier.from_paper(
        tmp_path / "m", max_epochs=1, checkpoint=tmp_path / "c"
    )
    for seed in (0, 1):
        write_model(tmp_path / "m", seed=seed)
        assert epochs_run(estimator, texts, labels) == [1]


@pytest.mark.slow
def test_folds_and_candidates_in_workers_keep_apart(tmp_path):
    def scores(**options):
        grid = {"hidden_size": [4, 8]}
        search = GridSearchCV(
            ShallowClassifier(max_epochs=5, **options), grid, scoring="neg_log_loss", cv=3
        )
        return (
            search.set_params(n_jobs=2 if options else 1).fit(X, Y).cv_results_["mean_test_score"]
        )

    assert scores(checkpoint=tmp_path) == pytest.approx(scores(), abs=1e-9)
    assert len(list(tmp_path.glob("*.safetensors"))) == 7


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_real_signal(how, tmp_path):
    code = """
        import signal, sys, time, numpy as np, skbert
        from skorch.callbacks import Callback
        signal.signal(signal.SIGINT, signal.default_int_handler)
        class Wait(Callback):
            def on_epoch_begin(self, net, **datasets):
                time.sleep(100 * (len(net.history) == 2))
        model = skbert.ShallowClassifier(max_epochs=5, checkpoint=sys.argv[1], callbacks=[Wait()])
        model.fit(np.sin(np.arange(240.0)).reshape(60, 4), np.arange(60) % 3)
    """
    with start_python(code, tmp_path) as process:
        while process.poll() is None and not list(tmp_path.glob("*.safetensors")):
            time.sleep(0.05)
        process.send_signal(how)
        assert process.wait(60) == -how
    resumed = ShallowClassifier(max_epochs=5, checkpoint=tmp_path)
    assert epochs_run(resumed, X, Y) == [2, 3, 4, 5]
    assert_array_equal(weights_of(resumed), weights_of(ShallowClassifier(max_epochs=5).fit(X, Y)))


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:-9], lambda b: b"", lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]],
    ids=["cut", "empty", "one bit"],
)
def test_a_damaged_file_means_a_new_start(damage, tmp_path):
    estimator = ShallowClassifier(max_epochs=5, checkpoint=tmp_path)
    interrupt(estimator, X, Y, 3)
    (path,) = tmp_path.glob("*.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(CheckpointWarning, match="starts from the beginning"):
        estimator.fit(X, Y)
    assert_array_equal(weights_of(estimator), weights_of(ShallowClassifier(max_epochs=5).fit(X, Y)))


def test_format_1_and_a_newer_one(tmp_path):
    estimator = ShallowClassifier(2, max_epochs=5, checkpoint=tmp_path)
    interrupt(estimator, np.eye(4), [0, 1, 0, 1], 2)
    (path,) = tmp_path.glob("*.safetensors")
    assert path.name == "ShallowClassifier-1d5bcb0cacdce84945ddbdd856086862.safetensors"
    with safe_open(path, "np") as file:
        metadata, tensors = file.metadata(), load_file(path)
    assert metadata["format"] == "1"
    assert list(json.loads(metadata["state"])) == ["seed", "is_finished", "history", "updater"]
    assert {"weights/head.bias", "optimizer/head.bias/exp_avg"} <= set(tensors)

    save_file(tensors, path, metadata | {"format": "2"})
    newer = path.read_bytes()
    with pytest.warns(CheckpointWarning, match="newer skbert"):
        estimator.fit(np.eye(4), [0, 1, 0, 1])
    assert path.read_bytes() == newer


def test_a_bad_folder_fails_at_once_and_a_full_disk_does_not(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="must be a folder"):
        ShallowClassifier(checkpoint=tmp_path / "file").fit(X, Y)

    def fill_up(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(_checkpoints, "save_file", fill_up)
    with pytest.warns(CheckpointWarning, match="Training goes on"):
        assert len(ShallowClassifier(max_epochs=5, checkpoint=tmp_path).fit(X, Y).history_) == 5
    assert not list(tmp_path.glob("Shallow*"))


def renamed(old, new):
    return lambda tensors: {name.replace(old, new): value for name, value in tensors.items()}


def changed(name, change):
    return lambda tensors: tensors | {name: change(tensors[name])}


def rewrite(folder, change):
    (path,) = folder.glob("*.safetensors")
    with safe_open(path, "np") as file:
        metadata = file.metadata()
    save_file(change({k: v.copy() for k, v in load_file(path).items()}), path, metadata)


# Each leaves the tensors' bytes, and their order, as they were.
MISLABELLED = {
    "a weight's name": renamed("weights/head.bias", "weights/head.biat"),
    "a group's name": renamed("optimizer/", "optimizes/"),
    "a moment's name": renamed("head.bias/exp_avg_sq", "head.bias/exp_avg_sr"),
    "a weight's shape": changed("weights/head.weight", lambda w: w.reshape(w.shape[::-1])),
    "a moment's shape": changed("optimizer/head.bias/exp_avg", lambda m: m[None]),
    "a weight's type": changed("weights/head.weight", lambda w: w.view(np.int32)),
    "a step's type": changed("optimizer/head.bias/step", lambda step: step.view(np.int32)),
}


@pytest.mark.parametrize("damage", MISLABELLED)
def test_damaged_names_shapes_and_types_mean_a_new_start(damage, tmp_path):
    estimator = ShallowClassifier(4, max_epochs=2, checkpoint=tmp_path)
    interrupt(estimator, X, Y, 2)
    rewrite(tmp_path, MISLABELLED[damage])
    with pytest.warns(CheckpointWarning, match="damaged.*starts from the beginning"):
        estimator.fit(X, Y)
    whole = ShallowClassifier(4, max_epochs=2).fit(X, Y)
    assert_array_equal(weights_of(estimator), weights_of(whole))


def test_a_rewritten_file_resumes_and_killed_writes_are_cleared(tmp_path):
    estimator = ShallowClassifier(4, max_epochs=2, early_stopping=True, checkpoint=tmp_path)
    interrupt(estimator, X, Y, 2)
    rewrite(tmp_path, dict)
    (tmp_path / f"Other-{'0' * 32}.partial").touch()
    (tmp_path / "mine.partial").touch()
    assert epochs_run(estimator, X, Y) == [2]
    assert [path.name for path in tmp_path.glob("*.partial")] == ["mine.partial"]
