"""Fine-tuning for a search over depths: one run that scores them all, and a time estimate."""

import time
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from skbert.backends import open_checkpoint
from skbert.encoder import EncoderSpec
from skbert.ensemble import MAX_ROWS_MEASURED
from skbert.exceptions import SkbertWarning
from skbert.neural._auto import auto_settings
from skbert.neural._fine_tune import BertFineTuneClassifier, BertFineTuneRegressor, FineTuner
from skbert.neural._probe_head import MAX_PROBED_ROWS
from skbert.utils.private_api import take
from skbert.utils.warnings import ignoring

if TYPE_CHECKING:
    from skbert.training import Rows

_BATCHES_TIMED = 4
_TOKENS_TIMED = 3000
# The texts' mean length is measured on this many rows, or on fewer that have this many tokens.
_ROWS_MEASURED, _TOKENS_MEASURED = 500, 200_000
# The passes for the head and for the off-topic detector, and a prediction, in units
# of a training pass over the same rows.
_FORWARD_COST = 0.33


class _EveryDepth(FineTuner):
    """A head on each of ``_depths``. The run only ranks them, so it takes half the epochs."""

    _depths: list[int]

    def _auto_settings(self, n_rows: int) -> dict[str, Any]:
        settings = super()._auto_settings(n_rows)
        return settings | {"max_epochs": max(settings["max_epochs"] // 2, 1)}

    def _module_class(self) -> type:
        from skbert.neural._tuned_nets import EveryDepthModule

        return EveryDepthModule

    def _module_arguments(self, *, is_new: bool) -> dict[str, Any]:
        return super()._module_arguments(is_new=is_new) | {"depths": self._depths}

    def _criterion(self) -> tuple[type, dict[str, Any]]:
        from skbert.training import EveryHeadLoss

        return EveryHeadLoss, {"task": self._task}


class _EveryDepthClassifier(_EveryDepth, BertFineTuneClassifier):
    def _warn_if_constant(self, rows: "Rows") -> None:
        pass


class _EveryDepthRegressor(_EveryDepth, BertFineTuneRegressor):
    pass


def outputs_by_depth(
    estimator: Any, depths: list[int], X: Any, y: Any, sample_weight: Any, X_test: Any
) -> tuple[np.ndarray, Any]:
    """Train once. Return the test rows' logits or numbers, (n_depths, n, k), and the classes."""
    model: Any = clone(estimator).set_params(layer=max(depths))
    if len(depths) > 1:
        kind = _EveryDepthClassifier if is_classifier(estimator) else _EveryDepthRegressor
        model = kind(**model.get_params(deep=False))
        model._depths = depths
    model._needs_proba = False
    outputs = model.fit(X, y, sample_weight)._outputs(X_test)
    outputs = np.moveaxis(outputs.reshape(len(outputs), len(depths), -1), 1, 0)
    if is_classifier(estimator):
        return outputs, model.classes_
    return outputs * model._target_scale + model._target_mean, None


class Pace(NamedTuple):
    """What fine-tuning costs on this machine, for texts of ``length`` tokens on average."""

    length: float
    width: int
    seconds_to_start: float
    seconds_per_token: tuple[float, float]  # with no block, and for each block more

    def seconds(
        self, depth: int, n_rows: int, n_tested: int = 0, *, is_shared: bool = False
    ) -> float:
        epochs = auto_settings(
            n_rows, 1, depth, self.width, "contrastive" if n_rows < 100 else "head"
        )["max_epochs"]
        epochs = max(epochs // 2, 1) if is_shared else epochs
        n_forward = min(n_rows, MAX_PROBED_ROWS) + min(n_rows, MAX_ROWS_MEASURED) + n_tested
        n_passed = epochs * n_rows + _FORWARD_COST * n_forward
        base, more = self.seconds_per_token
        return self.seconds_to_start + n_passed * self.length * (base + more * depth)


def measure_pace(estimator: Any, X: Any, n_rows: int, depth: int) -> Pace:
    """Time a few steps with no block and with ``depth`` of them, on rows drawn from all of X."""
    from skbert.training import Stopwatch

    width = open_checkpoint(estimator.model, estimator.revision).width
    size = auto_settings(n_rows, 1, depth, width)["batch_size"]
    options = EncoderSpec.of(estimator).params_for(BertFineTuneRegressor)
    trial = BertFineTuneRegressor(**options)
    trial.set_params(pooling="auto", head_init="random", max_epochs=1, verbose=False)
    rng, rates = np.random.default_rng(0), []
    with ignoring(SkbertWarning):  # the real fits give the same warnings
        sample = take(X, rng.integers(n_rows, size=_ROWS_MEASURED))
        lengths: list[int] = []
        for some in np.split(np.arange(_ROWS_MEASURED), _ROWS_MEASURED // 10):
            texts = trial._read_inputs(take(sample, some), reset=not lengths)
            lengths += [text.n_tokens for text in texts]
            if sum(lengths) > _TOKENS_MEASURED:
                break
        # A step on long texts would take long, so only their starts are timed.
        length = float(np.mean(lengths))
        limit = min(int(trial.max_length_), _TOKENS_TIMED // _BATCHES_TIMED // 2)
        trial.set_params(long_texts="truncate", max_length=limit)
        size = int(np.clip(_TOKENS_TIMED / _BATCHES_TIMED / np.clip(length, 1, limit), 2, size))
        rows = np.arange(size * _BATCHES_TIMED) % _ROWS_MEASURED
        for layer in (0, depth):
            watch, start = Stopwatch(), time.perf_counter()
            trial.set_params(layer=layer, batch_size=size, callbacks=[watch])
            try:
                trial.fit(take(sample, rows), rows % 2)
            except ValueError:
                if layer:
                    raise
                rates.append(0.0)  # some families cannot run without a block
                continue
            seconds, tokens = np.transpose(watch.laps_[1:])  # the first step allocates
            rates.append(float(np.median(seconds / np.maximum(tokens, 1))))
            overhead = time.perf_counter() - start - rates[-1] * tokens.sum()
    return Pace(length, width, overhead, (rates[0], max(rates[1] - rates[0], 0) / max(depth, 1)))
