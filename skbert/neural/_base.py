"""What all neural estimators share: fitting, prediction, and pickling."""

import inspect
import math
import os
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from skbert.backends import checked_device, needs_check, resolve_device, usable_device
from skbert.encoder import upgrade_window_rules
from skbert.neural._parameters import check_parameters
from skbert.utils.estimator import State, VersionedEstimator
from skbert.utils.progress import check_verbose, progress_bar
from skbert.utils.target import Task, read_sample_weight
from skbert.utils.workers import expect_model_in_worker

if TYPE_CHECKING:
    from skbert.training import Net, Recipe, Rows

# These do not affect the weights, or a checkpoint's name covers them in another way.
_NOT_IN_CHECKPOINT_NAME = {
    "callbacks", "checkpoint", "class_weight", "device", "model", "random_state", "revision",
    "verbose",
}  # fmt: skip


@dataclass(eq=False, repr=False, kw_only=True)
class NeuralEstimator(VersionedEstimator):
    """A subclass supplies ``_read_inputs``, ``_read_targets`` and ``_module_class``."""

    _state_version = 5
    # The parameters that may be "auto". A fit resolves each into an attribute such as batch_size_.
    _automatic: ClassVar[tuple[str, ...]] = ()
    # The first default of each parameter whose default has changed. A stored model or a
    # checkpoint's name that leaves a parameter out means this value, so never edit an entry.
    _first_defaults: ClassVar[dict[str, Any]] = {}
    # A caller that reads only logits turns this off, which saves a pass over the training rows.
    _needs_proba = True

    learning_rate: float | str = "auto"
    batch_size: int | str = 16
    max_epochs: int | str = "auto"
    weight_decay: float = 0.0
    early_stopping: bool = False
    validation_fraction: float = 0.1
    patience: int = 2
    checkpoint: str | os.PathLike[str] | None = None
    callbacks: list[Any] | None = None
    device: str = "auto"
    random_state: Any = 0
    verbose: bool | str = "auto"

    # The module's arguments, as plain values: with the weights, they rebuild it.
    _architecture: dict[str, Any] = field(init=False)
    _kind: str = field(init=False)  # the value of _task

    @property
    def _task(self) -> Task:
        return Task(self._kind)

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
            rows = self._read_rows(X, y, sample_weight)
            self._train(rows)
            if self._needs_proba:
                self._fit_proba_offsets(rows, read_sample_weight(sample_weight, len(rows)))
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
        return self

    def _read_inputs(self, X: Any, *, reset: bool) -> np.ndarray:
        """Return what the module takes. With ``reset``, also set ``_architecture``."""
        raise NotImplementedError

    def _read_targets(self, y: Any, sample_weight: Any, n_rows: int) -> tuple[Any, ...]:
        """Set ``_kind``. Return the number of outputs, and the rows' targets, weights, strata."""
        raise NotImplementedError

    def _module_class(self) -> type:
        raise NotImplementedError

    def _module_arguments(self, *, is_new: bool) -> dict[str, Any]:
        return self._architecture

    def _auto_settings(self, n_rows: int) -> dict[str, Any]:
        """Return what "auto" stands for in each of ``_automatic``."""
        raise NotImplementedError

    def _resolve_settings(self, n_rows: int) -> None:
        settings = self._auto_settings(n_rows)
        for name in self._automatic:
            value = getattr(self, name)
            setattr(self, f"{name}_", settings[name] if value == "auto" else value)

    def _rows_to_train(self, labelled: "Rows") -> "Rows":
        return labelled

    def _before_training(self, net: "Net", rows: "Rows") -> None:
        pass

    def _after_training(self, net: "Net", rows: "Rows") -> None:
        pass

    def _fit_proba_offsets(self, rows: "Rows", sample_weight: np.ndarray) -> None:
        """``sample_weight`` is the user's, whereas ``rows.weights`` includes the class weights."""

    def _setting(self, name: str) -> Any:
        return vars(self).get(f"{name}_", getattr(self, name))

    def _check_parameters(self) -> None:
        check_parameters(self.get_params(deep=False), self._automatic)
        check_verbose(self.verbose)
        if not isinstance(self.checkpoint, str | os.PathLike | None) or self.checkpoint == "":
            raise ValueError(f"checkpoint must be a folder or None; got {self.checkpoint!r}.")
        if not isinstance(self.callbacks, list | tuple | None):
            raise ValueError(f"callbacks must be a list or None; got {self.callbacks!r}.")

    def _read_rows(self, X: Any, y: Any, sample_weight: Any) -> "Rows":
        from skbert.training import Rows

        inputs = self._read_inputs(X, reset=True)
        self._architecture["n_outputs"], *targets = self._read_targets(
            y, sample_weight, len(inputs)
        )
        rows = Rows(inputs, *targets)
        self._resolve_settings(len(rows.used()))
        return rows

    def _train(self, rows: "Rows") -> None:
        from skorch.history import History

        from skbert.training import Training, prepare_callbacks

        expect_model_in_worker()
        callbacks = prepare_callbacks(self.callbacks, has_validation=self.early_stopping)
        self._precision = getattr(self, "precision", "float32")
        self._batch_size, self._placed_for = int(self._setting("batch_size")), self.device
        device = self._checked_device(rows.X)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        file = None if self.checkpoint is None else self._checkpoint_file(rows, seed, device)
        saved = None if file is None else file.read()
        seed = seed if saved is None else saved.seed
        train, valid = rows.split(self.validation_fraction if self.early_stopping else None, seed)
        train = self._rows_to_train(train)
        net = self._make_net(device, self._recipe(train, seed))
        training = Training(net, callbacks, self.patience if self.early_stopping else None, file)
        training.run(train, valid, saved, self.verbose, self._before_training)
        self._after_training(net, train)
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

    def _recipe(self, train: "Rows", seed: int) -> "Recipe":
        from skbert.training import Recipe

        settings = self._effective_parameters()
        options = {f.name: settings[f.name] for f in fields(Recipe) if f.name in settings}
        n_batches = len(train.batches(self._batch_size, np.random.default_rng(0)))
        n_steps = self._setting("max_epochs") * math.ceil(n_batches / options.get("accumulate", 1))
        return Recipe(
            seed, n_steps, train.token_ids() if hasattr(self, "layer_") else None, **options
        )

    def _checkpoint_file(self, rows: "Rows", seed: int, device: str) -> Any:
        from skbert.training import CheckpointFile, describe_callbacks

        facts: dict[str, Any] = {
            "estimator": type(self).__name__,
            "parameters": None,  # filled in below; a digest depends on the order
            "callbacks": describe_callbacks(self.callbacks),
            "encoder": getattr(self, "revision_", None),
            "device": device.partition(":")[0],
            "seed": None if self.random_state is None else seed,
            "outputs": self._architecture.get("n_outputs"),
        }
        names = [facts | {"parameters": named} for named in self._checkpoint_parameters()]
        return CheckpointFile(self.checkpoint, names, [rows.X, rows.y, rows.weights])

    def _checkpoint_parameters(self) -> list[dict[str, Any]]:
        """Return the settings as a new checkpoint's name has them, then as an older one's may."""
        # First defaults are left out, so that neither a parameter added later nor a changed
        # default renames a checkpoint.
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {p.name: p.default for p in parameters} | self._first_defaults
        return [
            {
                name: list(value.items()) if isinstance(value, dict) else value
                for name, value in self._effective_parameters().items()
                if name not in _NOT_IN_CHECKPOINT_NAME and value != defaults[name]
            }
        ]

    def _effective_parameters(self) -> dict[str, Any]:
        """Return the parameters as training uses them."""
        return self.get_params(deep=False) | {name: self._setting(name) for name in self._automatic}

    def _criterion(self) -> tuple[type, dict[str, Any]]:
        from skbert.training import LOSSES

        return LOSSES[self._task], {}

    def _make_net(self, device: str, recipe: "Recipe | None") -> "Net":
        import torch

        from skbert.training import Net

        arguments = self._module_arguments(is_new=recipe is not None)
        criterion, options = self._criterion()
        return Net(
            self._module_class(),
            criterion,
            optimizer=torch.optim.AdamW,
            lr=self._setting("learning_rate"),
            max_epochs=self._setting("max_epochs"),
            batch_size=self._batch_size,
            train_split=None,
            verbose=0,
            device=device,
            recipe=recipe,
            precision=self._precision,
            **{f"module__{name}": value for name, value in arguments.items()},
            **{f"criterion__{name}": value for name, value in options.items()},
        )

    def _checked_device(self, inputs: np.ndarray, **options: Any) -> str:
        def run(device: str) -> np.ndarray:
            net = self._make_net(device, recipe=None).initialize()  # the same seed on both devices
            net.precision = "float32"
            net.module_.eval()
            return next(net.outputs(inputs[: self._batch_size], **options))

        return checked_device(run) if needs_check(self.device) else resolve_device(self.device)

    def _outputs(self, X: Any, **options: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._run(self._read_inputs(X, reset=False), **options)

    def _run(self, inputs: np.ndarray, **options: Any) -> np.ndarray:
        if self.device != self._placed_for:
            self.net_.device = self._checked_device(inputs, **options)
            self.net_.module_.to(self.net_.device)
            self._placed_for = self.device
        parts = []
        # Even with verbose=True, show a bar only for slow predictions.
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
            state["_weights"] = arrays_of(state.pop("net_").module_)
            state["history_"] = list(state["history_"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(self._first_defaults | state)
        self._rebuild_net(self.__dict__.pop("_weights", None))

    def __skbert_state__(self) -> State:
        attributes = super().__skbert_state__().attributes
        return State(attributes, weights=attributes.pop("_weights", None))

    def __skbert_restore__(self, *, device: str, cache: Any, weights: Any) -> None:
        super().__skbert_restore__(device=device, cache=cache, weights=weights)
        self._rebuild_net(weights)

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 2 and "_kind" in state:
            kinds = {"class": "classes", "labels": "multilabel", "numbers": "regression"}
            state["_kind"] = kinds[state["_kind"]]
        if version < 2 and "_cutting" in state:
            state["_window_rules"] = state.pop("_cutting")
        if version < 3 and "classes_" in state:
            state.setdefault("proba_offsets_", None)
        if version < 4:
            upgrade_window_rules(state)

    def _rebuild_net(self, weights: dict[str, np.ndarray] | None) -> None:
        if weights is None:
            return
        import torch
        from skorch.history import History

        device = usable_device(self.device)
        self._placed_for = self.device
        if needs_check(self.device):  # it is moved after the check on its first batch
            device = self._placed_for = "cpu"
        self.net_ = self._make_net(device, recipe=None).initialize()
        self.history_ = History(self.history_)
        self.net_.history.extend({**epoch, "batches": []} for epoch in self.history_)
        for name, parameter in self.net_.module_.eval().named_parameters():
            parameter.data.copy_(torch.tensor(weights[name]))


def arrays_of(module: Any) -> dict[str, np.ndarray]:
    return {name: value.detach().cpu().numpy() for name, value in module.named_parameters()}
