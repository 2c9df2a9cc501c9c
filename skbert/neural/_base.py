"""What all neural estimators share: the course of a fit, prediction, and pickling."""

from __future__ import annotations

import inspect
import math
import os
import warnings
from dataclasses import fields
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skbert._choices import check_choice
from skbert._progress import check_verbose, progress_bar
from skbert.encoder._settings import resolve_device
from skbert.exceptions import SkbertWarning
from skbert.neural._numbers import check_numbers

if TYPE_CHECKING:
    from skbert.neural._net import Net
    from skbert.neural._rows import Rows
    from skbert.neural._updates import Recipe

MIXES = (None, "softmax", "free")
# These change nothing in the weights, or enter a checkpoint's name in their resolved form.
_NOT_IN_CHECKPOINT_NAME = {
    "callbacks", "checkpoint", "class_weight", "device", "model", "random_state", "revision",
    "verbose",
}  # fmt: skip


class Targets(NamedTuple):
    """``kind`` names the loss. ``weights`` has one for each row, or for each row and output."""

    kind: str
    n_outputs: int
    values: np.ndarray
    weights: np.ndarray
    strata: np.ndarray | None = None


class NeuralEstimator(BaseEstimator):
    """A subclass supplies ``_read_inputs``, ``_read_targets`` and ``_module``."""

    learning_rate: float
    batch_size: int
    max_epochs: int
    early_stopping: bool
    validation_fraction: float
    patience: int
    checkpoint: str | os.PathLike[str] | None
    callbacks: list[Any] | None
    device: str
    random_state: Any
    verbose: bool | str
    # The module's arguments, as plain values: with the weights, they rebuild it.
    _architecture: dict[str, Any]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from the start, or from this fit's checkpoint.

        After an error or Ctrl-C, the estimator is as it was before the call.

        Parameters
        ----------
        X : the input that the class describes
        y : array-like of shape (n,) or (n, k)
        sample_weight : array-like of shape (n,), optional
            Weighs each row's loss. Rows of weight 0 are left out.
        """
        before = dict(vars(self))
        try:
            for name in before:
                if name.endswith("_") and not name.startswith("_"):
                    delattr(self, name)
            self._check_parameters()
            self._train(self._read_rows(X, y, sample_weight))
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
        return self

    def _read_inputs(self, X: Any, *, reset: bool) -> np.ndarray:
        """Return what the module takes. With ``reset``, also set ``_architecture``."""
        raise NotImplementedError

    def _read_targets(self, y: Any, sample_weight: Any, n_rows: int) -> Targets:
        raise NotImplementedError

    def _module(self, *, is_new: bool) -> tuple[type, dict[str, Any]]:
        """Return the module's class, and its arguments beyond ``_architecture``."""
        raise NotImplementedError

    def _token_ids(self, rows: Rows) -> np.ndarray | None:
        return None

    def _check_parameters(self) -> None:
        check_numbers(self.get_params(deep=False))
        check_choice("early_stopping", self.early_stopping, (True, False))
        check_verbose(self.verbose)
        if not isinstance(self.checkpoint, str | os.PathLike | None) or self.checkpoint == "":
            raise ValueError(f"checkpoint must be a folder or None; got {self.checkpoint!r}.")
        if not isinstance(self.callbacks, list | tuple | None):
            raise ValueError(f"callbacks must be a list or None; got {self.callbacks!r}.")

    def _read_rows(self, X: Any, y: Any, sample_weight: Any) -> Rows:
        from skbert.neural._rows import Rows

        inputs = self._read_inputs(X, reset=True)
        targets = self._read_targets(y, sample_weight, len(inputs))
        self._kind = targets.kind
        self._architecture["n_outputs"] = targets.n_outputs
        return Rows(inputs, targets.values, targets.weights, targets.strata)

    def _train(self, rows: Rows) -> None:
        from skorch.history import History

        from skbert.neural._callbacks import prepare_callbacks
        from skbert.neural._training import Training

        callbacks = prepare_callbacks(self.callbacks, has_validation=self.early_stopping)
        device = resolve_device(self.device)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        file = None if self.checkpoint is None else self._checkpoint_file(rows, seed, device)
        saved = None if file is None else file.read()
        seed = seed if saved is None else saved.seed
        train, valid = rows.split(self.validation_fraction if self.early_stopping else None, seed)
        self._precision = getattr(self, "precision", "float32")
        self._batch_size, self._placed_for = int(self.batch_size), self.device
        net = self._make_net(device, self._recipe(train, seed))
        training = Training(net, callbacks, self.patience if self.early_stopping else None, file)
        training.run(train, valid, saved, self.verbose)
        self.net_ = net
        self.history_ = History(
            {key: value for key, value in epoch.items() if key != "batches"}
            for epoch in net.history
        )
        self.best_epoch_ = training.best_epoch() if self.early_stopping else None
        self._describe_mix(net.module_)

    def _describe_mix(self, module: Any) -> None:
        if getattr(module, "mix", None) is not None:
            weights, self.mix_gamma_ = module.mix.describe()
            self.mix_weights_: Any = np.array(weights)

    def _recipe(self, train: Rows, seed: int) -> Recipe:
        from skbert.neural._updates import Recipe

        given = {f.name: getattr(self, f.name) for f in fields(Recipe) if hasattr(self, f.name)}
        n_batches = len(train.batches(self.batch_size, np.random.default_rng(0)))
        n_steps = self.max_epochs * math.ceil(n_batches / given.get("accumulate", 1))
        return Recipe(seed, n_steps, self._token_ids(train), **given)

    def _checkpoint_file(self, rows: Rows, seed: int, device: str) -> Any:
        from skbert.neural._callbacks import describe_callbacks
        from skbert.neural._checkpoints import CheckpointFile

        # Defaults are left out, so that a parameter added later keeps old checkpoints' names.
        defaults = inspect.signature(type(self)).parameters
        changed = {
            name: list(value.items()) if isinstance(value, dict) else value
            for name, value in self.get_params(deep=False).items()
            if name not in _NOT_IN_CHECKPOINT_NAME and value != defaults[name].default
        }
        facts = {
            "estimator": type(self).__name__,
            "parameters": changed,
            "callbacks": describe_callbacks(self.callbacks),
            "encoder": getattr(self, "revision_", None),
            "device": device.partition(":")[0],
            "seed": None if self.random_state is None else seed,
            "outputs": self._architecture.get("n_outputs"),
        }
        return CheckpointFile(self.checkpoint, facts, [rows.X, rows.y, rows.weights])

    def _criterion(self) -> tuple[type, dict[str, Any]]:
        from skbert.neural._losses import LOSSES

        return LOSSES[self._kind], {}

    def _make_net(self, device: str, recipe: Recipe | None) -> Net:
        import torch

        from skbert.neural._net import Net

        module, extra = self._module(is_new=recipe is not None)
        criterion, options = self._criterion()
        return Net(
            module,
            criterion,
            optimizer=torch.optim.AdamW,
            lr=self.learning_rate,
            max_epochs=self.max_epochs,
            batch_size=self._batch_size,
            train_split=None,
            verbose=0,
            device=device,
            recipe=recipe,
            precision=self._precision,
            **{f"module__{name}": value for name, value in (self._architecture | extra).items()},
            **{f"criterion__{name}": value for name, value in options.items()},
        )

    def _outputs(self, X: Any, **options: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._run(self._read_inputs(X, reset=False), **options)

    def _run(self, inputs: np.ndarray, **options: Any) -> np.ndarray:
        if self.device != self._placed_for:
            self.net_.device = resolve_device(self.device)
            self.net_.module_.to(self.net_.device)
            self._placed_for = self.device
        parts = []
        # A bar for every prediction would bury the training's, so it waits for slow ones.
        verbose = "auto" if self.verbose else False
        with progress_bar(verbose, total=len(inputs), description="Predicting", unit="row") as bar:
            for part in self.net_.outputs(inputs, **options):
                parts.append(part)
                bar.update(len(part))
        return np.concatenate(parts)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "net_")

    def __getstate__(self) -> dict[str, Any]:
        """Store arrays in place of the net: they load on any device, and name no private class."""
        state = dict(super().__getstate__())
        if "net_" in state:
            parameters = state.pop("net_").module_.named_parameters()
            state["_weights"] = {name: value.detach().cpu().numpy() for name, value in parameters}
            state["history_"] = list(state["history_"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        weights = state.pop("_weights", None)
        super().__setstate__(state)
        if weights is None:
            return
        import torch
        from skorch.history import History

        try:
            device = resolve_device(self.device)
        except ValueError:
            message = f"device={self.device!r} cannot be used here, so this model runs on the CPU."
            warnings.warn(message, SkbertWarning, stacklevel=2)
            device = "cpu"
        self._placed_for = self.device
        self.net_ = self._make_net(device, recipe=None).initialize()
        self.history_ = History(self.history_)
        self.net_.history.extend({**epoch, "batches": []} for epoch in self.history_)
        for name, parameter in self.net_.module_.eval().named_parameters():
            parameter.data.copy_(torch.tensor(weights[name]))
