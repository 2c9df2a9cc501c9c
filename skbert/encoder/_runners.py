"""Choose the fastest way to run a model that gives transformers' numbers, and keep it loaded."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from skbert.encoder._checkpoint import LOADING_LOCK, Checkpoint, SharedTokenizer
from skbert.encoder._library import GatedRunner, PlainRunner
from skbert.encoder._packed import PACKED_FAMILIES, Emit, PackedRunner
from skbert.encoder._settings import Settings
from skbert.encoder._tokenize import Window
from skbert.encoder._workers import in_dask_task, in_worker_process

# Whole models, and those from saved files, which are cut and of which a server may hold several.
_MODELS_KEPT, _INCLUDED_MODELS_KEPT = 2, 8


class Runner(Protocol):
    depth: int
    can_resume: bool

    def run(
        self, windows: Sequence[Window], start: int, stop: int, resumed: Tensor | None, emit: Emit
    ) -> None: ...


_loaded: OrderedDict[tuple[Checkpoint, str, str], Runner] = OrderedDict()


def get_runner(settings: Settings, depth: int) -> Runner:
    """Return the process's runner of this model, loading up to ``depth`` blocks if it has fewer."""
    key = (settings.checkpoint, settings.device, settings.precision)
    with LOADING_LOCK:
        if key not in _loaded or _loaded[key].depth < depth:
            # A worker's next task may go deeper again, and should not have to load for it.
            if in_dask_task() or (key in _loaded and in_worker_process()):
                depth = settings.checkpoint.depth
            # Free the memory before the next model takes it.
            _loaded.pop(key, None)
            is_whole = settings.checkpoint.is_portable
            alike = [other for other in _loaded if other[0].is_portable == is_whole]
            if len(alike) >= (_MODELS_KEPT if is_whole else _INCLUDED_MODELS_KEPT):
                del _loaded[alike[0]]
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                dtype = getattr(torch, settings.precision)
                _loaded[key] = _load(settings.checkpoint, depth, settings.device, dtype)
        _loaded.move_to_end(key)
        return _loaded[key]


def release_runners() -> None:
    with LOADING_LOCK:
        _loaded.clear()


def _load(checkpoint: Checkpoint, depth: int, device: str, dtype: torch.dtype) -> Runner:
    """Check each shortcut in float32 on the CPU, where a difference can only be a fault."""
    windows = probe_windows(checkpoint.tokenizer, checkpoint.position_limit)
    if checkpoint.config.model_type in PACKED_FAMILIES:
        model = checkpoint.load_model(n_blocks=depth)
        packed = PackedRunner(model, "cpu", torch.float32)
        if _agrees(packed, windows, _states(PlainRunner(model), windows)):
            is_ready = (device, dtype) == ("cpu", torch.float32)
            return packed if is_ready else PackedRunner(model, device, dtype)

    model = checkpoint.load_model()
    try:
        expected = _states(PlainRunner(model), windows)
    except Exception as error:
        raise ValueError(
            f"{checkpoint.source!r} gives no hidden states for token ids alone ({error}). "
            "Use a text encoder such as 'google-bert/bert-base-uncased'."
        ) from error
    gated = _attempt(lambda: GatedRunner(model, depth, can_resume=False))
    if gated is not None and _agrees(gated, windows, expected):
        gated.can_resume = depth > 0 and _agrees(gated, windows, expected, start=max(depth - 1, 1))
        take_weights(model, device, dtype)
        return gated
    return PlainRunner(take_weights(checkpoint.load_model(), device, dtype))


def take_weights(model: Any, device: str, dtype: torch.dtype) -> Any:
    for parameter in model.parameters():
        # A copy: loaded weights may be mapped from a file that can change.
        parameter.data = parameter.data.to(device, dtype, copy=True)
    return model.to(device)


def probe_windows(tokenizer: SharedTokenizer, limit: int | None) -> list[Window]:
    rows = tokenizer(["It rained.", "The old boat left at nine."])["input_ids"]
    ids = [np.array(row[:limit]) for row in rows]
    return [Window(row, 0 * row, row < 0, np.zeros((len(row), 2))) for row in ids]


def _states(
    runner: Runner, windows: list[Window], start: int = 0, resumed: Tensor | None = None
) -> dict[int, Tensor]:
    states: dict[int, Tensor] = {}
    runner.run(windows, start, runner.depth, resumed, lambda k, h: states.update({k: h.clone()}))
    return states


def _agrees(
    runner: Runner, windows: list[Window], expected: dict[int, Tensor], start: int = 0
) -> bool:
    def compare() -> bool:
        found = _states(runner, windows, start, expected[start] if start else None)
        return all(
            found[layer].shape == expected[layer].shape
            and (found[layer] - expected[layer]).abs().max() <= 2e-5 * expected[layer].abs().max()
            for layer in range(start, runner.depth + 1)
        )

    return bool(_attempt(compare))


def _attempt(shortcut: Callable[[], Any]) -> Any:
    try:
        return shortcut()
    except Exception:  # an unknown architecture can fail in any way; the slow path then serves
        return None
