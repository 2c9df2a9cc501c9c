"""Choose the fastest way to run a model that gives transformers' numbers, and keep it loaded."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skbert.backends._checkpoint import Checkpoint, SharedTokenizer
from skbert.backends._families import BLOCK_PARTS
from skbert.backends._interface import Runner
from skbert.backends._library import EarlyExitRunner, PlainRunner
from skbert.backends._modernbert import ModernBertRunner
from skbert.backends._packed import PackedRunner
from skbert.backends._windows import Window, Windows
from skbert.utils.process import PROCESS
from skbert.utils.workers import in_dask_task, in_worker_process

# How many models stay loaded: as many as a search joins. Those from saved files are cut, and a
# server may need several.
_MAX_MODELS, _MAX_INCLUDED_MODELS = 4, 8
_DEPTH_GROWTH = 4


def get_runner(checkpoint: Checkpoint, device: str, precision: str, depth: int) -> Runner:
    """Return the process's runner of this model, loading up to ``depth`` blocks if it has fewer."""
    key, loaded = (checkpoint, device, precision), PROCESS.runners
    with PROCESS.lock:
        if key not in loaded or loaded[key].depth < depth:
            # In a worker, load all blocks, because its next task may need a deeper layer.
            if in_dask_task() or (key in loaded and in_worker_process()):
                depth = checkpoint.depth
            elif key in loaded:  # grow in large steps, so that a grid over layers loads rarely
                depth = min(max(depth, _DEPTH_GROWTH * loaded[key].depth), checkpoint.depth)
            # Free the memory before the next model takes it.
            loaded.pop(key, None)
            alike = [other for other in loaded if other[0].is_portable == checkpoint.is_portable]
            if len(alike) >= (_MAX_MODELS if checkpoint.is_portable else _MAX_INCLUDED_MODELS):
                del loaded[alike[0]]
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                loaded[key] = _load(checkpoint, depth, device, getattr(torch, precision))
        loaded.move_to_end(key)
        return loaded[key]


def _load(checkpoint: Checkpoint, depth: int, device: str, dtype: torch.dtype) -> Runner:
    """Return the fastest runner that matches transformers in float32 on the CPU."""
    windows = sample_windows(checkpoint.tokenizer, checkpoint.position_limit)
    if checkpoint.config.model_type in BLOCK_PARTS:
        model = checkpoint.load_model(n_blocks=depth)
        packed = PackedRunner(model, "cpu", torch.float32)
        if _agrees(packed, windows, _states(PlainRunner(model), windows)):
            is_ready = (device, dtype) == ("cpu", torch.float32)
            return packed if is_ready else PackedRunner(model, device, dtype)
    elif checkpoint.config.model_type == "modernbert":
        model = checkpoint.load_model(n_blocks=max(depth, 1))
        expected = _states(PlainRunner(model), windows)
        if _agrees(ModernBertRunner(model, max(depth, 1)), windows, expected):
            return ModernBertRunner(copy_weights(model, device, dtype), checkpoint.n_blocks)

    model = checkpoint.load_model()
    try:
        expected = _states(PlainRunner(model), windows)
    except Exception as error:
        raise ValueError(
            f"{checkpoint.source!r} gives no hidden states for token ids alone ({error}). "
            "Use a text encoder such as 'google-bert/bert-base-uncased'."
        ) from error
    early_exit = _none_on_error(lambda: EarlyExitRunner(model, depth, can_resume=False))
    if early_exit is not None and _agrees(early_exit, windows, expected):
        early_exit.can_resume = depth > 0 and _agrees(
            early_exit, windows, expected, start=max(depth - 1, 1)
        )
        copy_weights(model, device, dtype)
        return early_exit
    return PlainRunner(copy_weights(checkpoint.load_model(), device, dtype))


def copy_weights(model: Any, device: str, dtype: torch.dtype) -> Any:
    for parameter in model.parameters():
        # A copy: loaded weights may be mapped from a file that can change.
        parameter.data = parameter.data.to(device, dtype, copy=True)
    return model.to(device)


def sample_windows(tokenizer: SharedTokenizer, limit: int | None) -> Windows:
    rows = tokenizer(["It rained.", "The old boat left at nine."])["input_ids"]
    ids = [np.array(row[:limit]) for row in rows]
    return Windows.of([Window(row, 0 * row, row < 0, np.zeros((len(row), 2))) for row in ids])


def _states(
    runner: Runner, windows: Windows, start: int = 0, resumed: Tensor | None = None
) -> dict[int, Tensor]:
    states: dict[int, Tensor] = {}
    runner.run(windows, start, runner.depth, resumed, lambda k, h: states.update({k: h.clone()}))
    return states


def _agrees(runner: Runner, windows: Windows, expected: dict[int, Tensor], start: int = 0) -> bool:
    def compare() -> bool:
        found = _states(runner, windows, start, expected[start] if start else None)
        return all(
            found[layer].shape == expected[layer].shape
            and (found[layer] - expected[layer]).abs().max() <= 2e-5 * expected[layer].abs().max()
            for layer in range(start, runner.depth + 1)
        )

    return bool(_none_on_error(compare))


def _none_on_error(shortcut: Callable[[], Any]) -> Any:
    try:
        return shortcut()
    except Exception:  # an unknown architecture can fail in any way; the plain runner is then used
        return None
