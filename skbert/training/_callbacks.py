"""Make users' skorch callbacks work with searches, pickles and checkpoints."""

import copy
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from skorch.callbacks import (
    Callback,
    EarlyStopping,
    GradientNormClipping,
    LRScheduler,
    ParamMapper,
)
from skorch.callbacks.scoring import ScoringBase

from skbert.utils.warnings import ignoring

# These affect the weights. Any other callback is assumed only to observe.
_WEIGHT_CHANGING = (EarlyStopping, GradientNormClipping, LRScheduler, ParamMapper)


def prepare_callbacks(callbacks: Any, *, has_validation: bool) -> list[Any]:
    """Check the callbacks, and copy those that would keep the optimiser or the weights alive."""
    prepared = []
    for item in callbacks or []:
        callback = _unnamed(item)
        kind = callback if isinstance(callback, type) else type(callback)
        if not issubclass(kind, Callback):
            raise ValueError(f"callbacks must hold skorch callbacks; got {item!r:.60}.")
        monitor = getattr(callback, "monitor", None)
        scores_held_out = isinstance(callback, ScoringBase) and not callback.on_train
        if not has_validation and (scores_held_out or str(monitor).startswith("valid_")):
            raise ValueError(
                f"The callback {kind.__name__} needs held-out rows. Set early_stopping=True, or "
                "point it at the training rows (on_train=True, or monitor='train_loss')."
            )
        prepared.append(copy.deepcopy(item) if isinstance(callback, _WEIGHT_CHANGING) else item)
    return prepared


def describe_callbacks(callbacks: Any) -> list[Any]:
    """Return, as plain values, the settings of the callbacks that change the weights."""
    return [
        [type(callback).__name__, _describe(callback.get_params(deep=False))]
        for callback in map(_unnamed, callbacks or [])
        if isinstance(callback, _WEIGHT_CHANGING)
    ]


def has_scheduler(callbacks: Any) -> bool:
    return any(isinstance(_unnamed(item), LRScheduler) for item in callbacks or [])


def replay_history(net: Any, history: list[dict[str, Any]]) -> None:
    """Restore the net's history, and replay it to the callbacks that affect the weights.

    This restores their schedules, frozen parameters and counts of epochs without progress.
    """
    callbacks = [item for _, item in net.callbacks_ if isinstance(item, _WEIGHT_CHANGING)]

    def notify(event: str, **details: Any) -> None:
        for callback in callbacks:
            with suppress(KeyError):  # a score that the interruption kept from being recorded
                net.call(callback, event, **details)

    with ignoring(".*lr_scheduler.step.*"):
        for epoch in history:
            net.history.append(epoch | {"batches": []})
            notify("on_epoch_begin")
            for batch in epoch["batches"]:
                net.history[-1]["batches"].append(batch)
                notify("on_batch_end", training="train_loss" in batch)
            notify("on_epoch_end")


def stoppers_with_weights(net: Any) -> dict[str, Any]:
    return {
        f"best of {position}": callback
        for position, callback in enumerate(
            callback for _, callback in net.callbacks_ if isinstance(callback, EarlyStopping)
        )
        if callback.best_model_weights_ is not None
    }


def _unnamed(item: Any) -> Any:
    return item[1] if isinstance(item, tuple | list) and len(item) == 2 else item


def _describe(value: Any, depth: int = 0) -> Any:
    """Tell functions apart by their code and the values that they use: all lambdas share a name."""
    if depth > 8:  # a function that calls itself
        return None
    if isinstance(value, FunctionType) and not value.__module__.startswith("skorch."):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        named = [value.__globals__.get(name) for name in value.__code__.co_names]
        known = [
            item for item in named if isinstance(item, int | float | str | list | tuple | dict)
        ]
        value = [value.__code__, value.__defaults__, value.__kwdefaults__, cells, known]
    elif isinstance(value, CodeType):
        value = [value.co_code.hex(), value.co_consts, value.co_names]
    elif isinstance(value, partial):
        value = [value.func, value.args, value.keywords]
    elif isinstance(value, dict):
        value = sorted(value.items(), key=lambda item: repr(item[0]))
    if isinstance(value, list | tuple):
        return [_describe(item, depth + 1) for item in value]
    is_named = isinstance(value, type | FunctionType)
    return value.__qualname__ if is_named else repr(value)
