"""The skorch net behind every neural estimator."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils import Tags
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping
from skorch.utils import TeeGenerator
from torch import Tensor

from skbert.training._losses import ClassLoss, contrastive_loss
from skbert.training._randomness import seeded
from skbert.training._rows import Batch, Loader, Rows
from skbert.training._step import Step, halved
from skbert.training._updates import Recipe, Updater
from skbert.utils.tensors import like, to_device

_STEPS_BETWEEN_CHECKS = 32


class StopTraining(Exception):
    """A callback has ended the fit, which is then complete."""


class Net(NeuralNet):
    """Trains on ``Rows``, with seeded batches. Without a ``recipe`` it only predicts."""

    callbacks: Any
    train_split: Any
    last_loss_: float | None = None

    def __init__(
        self, *args: Any, recipe: Recipe | None = None, precision: str = "float32", **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.recipe = recipe
        self.precision = precision

    def __setstate__(self, state: dict[str, Any]) -> None:
        # skorch asks torch for a restricted load, which refuses pickled tensors in torch 2.16. This
        # runs inside a pickle, so the restriction would protect nothing.
        super().__setstate__(state | {"torch_load_kwargs": {"weights_only": False}})

    def initialize(self) -> Self:
        with seeded("cpu", self.recipe.seed if self.recipe else 0):
            super().initialize()
        return self

    def initialize_optimizer(self, triggered_directly: Any = None) -> Self:
        self.updater_: Any = None
        if self.recipe is not None:
            self.updater_ = Updater(self.module_, self.recipe, self.device, self.precision)
            self.step_ = Step(self)
        self.optimizer_ = self.updater_ and self.updater_.optimizer
        return self

    def end_training(self) -> None:
        """Free the rows and the optimiser, which is twice the size of the weights."""
        self.updater_.close()
        self.recipe = self.updater_ = self.optimizer_ = self.train_split = self.callbacks = None
        self.callbacks_: list[Any] = []
        del self.step_
        self.module_.eval()

    def _set_training(self, training: bool = True) -> None:
        # skorch calls this at every step, and transformers takes milliseconds to switch.
        is_first = not self.history or len(self.history[-1]["batches"]) <= 1
        if is_first or self.module_.training != training:
            super()._set_training(training)

    def get_dataset(self, X: Any, y: Any = None) -> Rows:
        return X if isinstance(X, Rows) else Rows(X, y)

    def get_iterator(self, dataset: Rows, training: bool = False) -> Loader:
        recipe = self.recipe
        if not training:
            return Loader(dataset, lambda: dataset.batches(self.batch_size, None))
        if recipe is None:
            raise ValueError("This net only predicts. To train again, call fit on its estimator.")

        cut = dataset.batches_by_length if recipe.group_by_length else dataset.batches
        cut = dataset.batches_by_class if self.is_contrastive else cut

        def batches() -> list[np.ndarray]:
            return cut(self.batch_size, np.random.default_rng([recipe.seed, len(self.history)]))

        return Loader(dataset, batches, recipe.accumulate, training=True)

    def infer(self, x: Batch, **options: Any) -> Tensor:
        return self.run_module(x.inputs, **options)

    def run_module(self, inputs: np.ndarray, **options: Any) -> Tensor:
        is_reduced = self.precision != "float32"
        dtype = getattr(torch, self.precision) if is_reduced else None
        with torch.autocast(self.device.partition(":")[0], dtype, enabled=is_reduced):
            outputs = self.module_(inputs, **options)
        return outputs.float() if is_reduced else outputs

    def outputs(
        self, inputs: np.ndarray, *, checks: bool = True, **options: Any
    ) -> Iterator[np.ndarray]:
        """Yield the module's raw outputs, batch by batch. Safe from many threads."""
        size, done = self.batch_size, 0
        while done < len(inputs):
            batch = inputs[done : done + size]
            try:
                with torch.no_grad():
                    outputs = self.run_module(batch, **options).cpu().numpy()
            except torch.OutOfMemoryError as error:
                size = halved(len(batch), self.device, error)
                continue
            if checks and not np.isfinite(outputs).all():
                raise ValueError(
                    "The net's output is NaN or infinite. Scale X as in fit; for a fine-tuned "
                    "model, fit again with a lower learning_rate or precision='float32'."
                )
            done += len(batch)
            yield outputs

    def head_outputs(self, vectors: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self.module_.apply_head(to_device(vectors, self.device)).cpu().numpy()

    def validation_step(self, batch: tuple[Batch, Tensor], **fit_params: Any) -> dict[str, Tensor]:
        self._set_training(False)
        y_pred = torch.from_numpy(np.concatenate(list(self.outputs(batch[0].inputs, checks=False))))
        return {"loss": self.get_loss(y_pred, batch[1], X=batch[0]), "y_pred": y_pred}

    def predict(self, X: Any) -> np.ndarray:
        outputs, task = self.predict_proba(X), self.criterion_.task
        if task.is_regression:
            return outputs
        return outputs.argmax(axis=1) if task.is_single_label else (outputs > 0.5).astype(int)

    @property
    def classes_(self) -> np.ndarray:
        """With the tags below, this lets scoring callbacks ask for probabilities."""
        if not isinstance(getattr(self, "criterion_", None), ClassLoss):
            raise AttributeError("This net has no classes.")
        return np.arange(self.module_.head.out_features)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if hasattr(self, "classes_") else None
        return tags

    def _get_predict_nonlinearity(self) -> Any:
        task = self.criterion_.task
        return lambda x: x if task.is_regression else task.proba(x.cpu().numpy())

    def get_loss(
        self, y_pred: Tensor, y_true: Tensor, X: Any = None, training: bool = False
    ) -> Tensor:
        criterion = contrastive_loss if training and self.is_contrastive else self.criterion_
        losses = criterion(y_pred, y_true).reshape(len(y_pred), -1)
        return (like(X.weights, losses).reshape(len(y_pred), -1) * losses).mean()

    @property
    def is_contrastive(self) -> bool:
        return self.recipe is not None and self.recipe.loss == "contrastive"

    def divergence(self, what: str) -> ValueError:
        if self.precision == "float16":
            other = "use precision='bfloat16'"
        elif hasattr(self.module_, "encoder"):
            other = "set max_grad_norm=1.0"
        else:
            other = "scale the features, as with StandardScaler"
        return ValueError(
            f"The {what} turned NaN or infinite in epoch {len(self.history)}. "
            f"Lower learning_rate (now {self.lr:.3g}), or {other}."
        )

    def run_single_epoch(
        self, iterator: Any, training: bool, prefix: str, step_fn: Any, **fit_params: Any
    ) -> None:
        """Do what skorch does, but read the losses only every few steps, to spare the host a wait.

        A user's callback may look at any batch's loss, so with one, each is read at once.
        """
        if iterator is None:
            return
        own = dict(self.get_default_callbacks())
        others = [callback for name, callback in self.callbacks_ if name not in own]
        is_watched = any(getattr(callback, "reads_losses", True) for callback in others)
        unread: list[tuple[dict[str, Any], Tensor]] = []
        count = 0
        for count, batch in enumerate(iterator, start=1):
            self.notify("on_batch_begin", batch=batch, training=training)
            step = step_fn(batch, **fit_params)
            self.history.record_batch(f"{prefix}_batch_size", len(batch[0]))
            unread.append((self.history[-1]["batches"][-1], step["loss"]))
            if is_watched or count % _STEPS_BETWEEN_CHECKS == 0:
                self._read_losses(unread, prefix)
            self.notify("on_batch_end", batch=batch, training=training, **step)
        self._read_losses(unread, prefix)
        self.history.record(f"{prefix}_batch_count", count)

    def _read_losses(self, unread: list[tuple[dict[str, Any], Tensor]], prefix: str) -> None:
        losses = torch.stack([loss for _, loss in unread]).tolist() if unread else []
        if not np.isfinite(losses).all():
            raise self.divergence("loss")
        for (record, _), loss in zip(unread, losses, strict=True):
            record[f"{prefix}_loss"] = self.last_loss_ = loss
        unread.clear()

    def train_step(self, batch: tuple[Batch, Tensor], **fit_params: Any) -> dict[str, Tensor]:
        self._set_training(True)
        place = len(self.history), len(self.history[-1]["batches"])
        if place[1] == 1:
            self.updater_.begin_epoch()
        loss, y_pred = self.step_.add_gradients(*batch, place)
        if self.is_contrastive:  # callbacks expect logits
            y_pred = self.module_.apply_head(y_pred).detach()
        if batch[0].ends_step:
            self.updater_.finish_gradients(self.step_.end())
            parameters = TeeGenerator(self.updater_.named_parameters())
            self.notify("on_grad_computed", named_parameters=parameters, batch=batch, training=True)
            self.updater_.step()
        return {"loss": loss, "y_pred": y_pred}

    def notify(self, method_name: str, **cb_kwargs: Any) -> None:
        getattr(self, method_name)(self, **cb_kwargs)
        for _, callback in self.callbacks_:
            self.call(callback, method_name, **cb_kwargs)

    def call(self, callback: Any, event: str, **details: Any) -> None:
        try:
            getattr(callback, event)(self, **details)
        except KeyboardInterrupt:
            # skorch's early stopping ends a fit by imitating Ctrl-C.
            if isinstance(callback, EarlyStopping) and callback.misses_ == callback.patience:
                raise StopTraining from None
            raise
