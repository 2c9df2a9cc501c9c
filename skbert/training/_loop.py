"""Run a net's epochs, with a progress bar, early stopping and checkpoints."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback
from skorch.helper import predefined_split
from torch import Tensor

from skbert.training._callbacks import replay_history, stoppers_with_weights
from skbert.training._checkpoints import CheckpointFile, Snapshot
from skbert.training._net import Net, StopTraining
from skbert.training._rows import Rows
from skbert.utils.progress import progress_bar


class _Progress(Callback):
    """Updates the bar, and marks an epoch as finished before a user's callback can interrupt."""

    reads_losses = False

    def __init__(self) -> None:
        self.bar_: Any = None
        self.is_epoch_finished_ = False

    def on_batch_end(self, net: Net, training: bool = False, **step: Any) -> None:
        if training:
            if net.last_loss_ is not None:
                progress = f"epoch {len(net.history)}, loss {net.last_loss_:.3f}"
                self.bar_.set_postfix_str(progress, refresh=False)
            self.bar_.update()

    def on_epoch_end(self, net: Net, **datasets: Any) -> None:
        self.is_epoch_finished_ = True


class Training:
    """One fit. skorch's own ``fit`` is not used, because it swallows Ctrl-C."""

    def __init__(
        self, net: Net, callbacks: list[Any], patience: int | None, file: CheckpointFile | None
    ) -> None:
        self._net, self._patience, self._file = net, patience, file
        self._progress = _Progress()
        self._best: dict[str, Tensor] = {}
        net.callbacks = [self._progress, *callbacks]

    def run(
        self,
        train: Rows,
        valid: Rows | None,
        saved: Snapshot | None,
        verbose: Any,
        prepare: Callable[[Net, Rows], None],
    ) -> None:
        """``prepare`` sets the first weights, unless they come from a checkpoint."""
        net = self._net
        net.train_split = None if valid is None else predefined_split(valid)
        with torch.inference_mode(False), torch.enable_grad():
            net.initialize()
            if self._file is not None and saved is not None and not self._matches_net(saved):
                self._file.reject("it is damaged")
                saved = None
            if saved is None:
                prepare(net, train)
            if saved is not None and saved.is_finished:
                self._load(saved.tensors["weights"])
                net.history.extend(saved.history)
            else:
                net.notify("on_train_begin", X=train.X, y=train.y)
                with suppress(StopTraining):
                    if saved is not None:
                        self._resume(saved)
                    self._run_epochs(train, verbose)
                net.notify("on_train_end", X=train.X, y=train.y)
                self._finish()
        net.end_training()

    def best_epoch(self) -> int:
        return int(np.argmin(self._net.history[:, "valid_loss"])) + 1

    def _matches_net(self, saved: Snapshot) -> bool:
        def layout(tensors: dict[str, Tensor]) -> dict[str, Any]:
            return {name: (value.shape, value.dtype) for name, value in tensors.items()}

        groups = {group: layout(tensors) for group, tensors in saved.tensors.items()}
        moments, weights = groups.pop("optimizer", {}), layout(self._weights())
        stepped = layout(dict(self._net.updater_.named_parameters()))
        expected: dict[str, Any] = {}
        for name in {key.rpartition("/")[0] for key in moments}:
            expected |= {f"{name}/{part}": stepped.get(name) for part in ("exp_avg", "exp_avg_sq")}
            expected[f"{name}/step"] = ((), torch.float32)
        with_buffers = layout(self._net.module_.state_dict())
        return (
            moments == expected
            and groups.pop("weights", None) == weights == groups.pop("best", weights)
            and all(k.startswith("best of ") and v == with_buffers for k, v in groups.items())
        )

    def _run_epochs(self, train: Rows, verbose: Any) -> None:
        net, progress = self._net, self._progress
        total = len(net.get_iterator(train, training=True)) * (net.max_epochs - len(net.history))
        progress.bar_ = progress_bar(verbose, total=total, description="Training", unit="batch")
        with progress.bar_:
            while len(net.history) < net.max_epochs and not self._is_out_of_patience():
                progress.is_epoch_finished_ = False
                try:
                    net.fit_loop(train, epochs=1)
                finally:
                    if progress.is_epoch_finished_:
                        self._keep_epoch()

    def _finish(self) -> None:
        self._load(self._best)
        # The extremes show any NaN or infinity, without a copy of a large embedding table.
        extremes = [weight.aminmax() for weight in self._weights().values() if weight.numel()]
        if not all(low.isfinite() and high.isfinite() for low, high in extremes):
            raise self._net.divergence("weights")
        self._save(is_finished=True)

    def _is_out_of_patience(self) -> bool:
        if self._patience is None or not self._net.history:
            return False
        return len(self._net.history) - self.best_epoch() >= self._patience

    def _keep_epoch(self) -> None:
        if self._patience is not None and self.best_epoch() == len(self._net.history):
            self._best = {
                name: value.to("cpu", copy=True) for name, value in self._weights().items()
            }
        self._save(is_finished=False)

    def _weights(self) -> dict[str, Tensor]:
        return {name: value.detach() for name, value in self._net.module_.named_parameters()}

    def _load(self, weights: dict[str, Tensor]) -> None:
        parameters = dict(self._net.module_.named_parameters())
        for name, value in weights.items():
            parameters[name].data.copy_(value)

    def _save(self, *, is_finished: bool) -> None:
        net = self._net
        if self._file is None or net.recipe is None:
            return
        optimizer, values = net.updater_.state()
        tensors = {"weights": self._weights()}
        if not is_finished:
            tensors |= {"best": self._best, "optimizer": optimizer}
            for name, stopper in stoppers_with_weights(net).items():
                tensors[name] = {k: v.clone() for k, v in stopper.best_model_weights_.items()}
        self._file.write(Snapshot(net.recipe.seed, is_finished, list(net.history), values, tensors))

    def _resume(self, saved: Snapshot) -> None:
        net, tensors = self._net, saved.tensors
        try:
            replay_history(net, saved.history)
        finally:  # also if the last stored epoch was the one at which a callback stopped the fit
            # Popped, so that the snapshot does not hold a second copy for the whole fit.
            self._load(tensors.pop("weights"))
            self._best = tensors.pop("best", {})
            net.updater_.resume(tensors.pop("optimizer", {}), saved.updater)
            for name, stopper in stoppers_with_weights(net).items():
                stopper.best_model_weights_ = tensors.pop(name, None)
