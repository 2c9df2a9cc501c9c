"""Run one job of texts through the model, and pool each layer as it appears."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from skbert import backends
from skbert.backends import Windows
from skbert.encoder._pooling import join_windows, pooler
from skbert.encoder._spec import ResolvedSpec
from skbert.encoder._windows import TokenizedTexts
from skbert.text import Text
from skbert.utils.process import PROCESS
from skbert.utils.ragged import runs_within
from skbert.utils.tensors import out_of_memory

if TYPE_CHECKING:
    from torch import Tensor

_TEXTS_CHECKED = 8


def batch_tokens(spec: ResolvedSpec) -> int:
    """Return the tokens in a batch, which are fewer once the device has run out of memory."""
    usual = 2048 if spec.device == "cpu" else 16384  # on a CPU, larger batches are no faster
    return min(usual, PROCESS.batch_limits.get((spec.checkpoint, spec.device), usual))


@dataclass
class Job:
    """Texts that run through the same blocks. ``resumed`` holds their states at layer ``start``."""

    texts: TokenizedTexts
    start: int
    stop: int
    layers: list[int]
    resumed: np.ndarray | None = None
    keep_states: bool = False


class Outcome(NamedTuple):
    """``values`` is (layers, texts or tokens, d). ``states`` has all tokens at the job's end."""

    values: np.ndarray
    states: np.ndarray | None


def run_job(job: Job, spec: ResolvedSpec) -> Outcome:
    """A batch for which the device has no memory is halved, and so are all later ones."""
    import torch

    runner = backends.get_runner(spec.checkpoint, spec.device, spec.precision, job.stop)
    windows, done, pooled, states = job.texts.windows, 0, [], []
    with torch.no_grad(), torch.autocast(spec.device_type, enabled=False):
        while done < len(windows):
            count = _batch_size(windows.lengths[done:], batch_tokens(spec), is_padded=runner.pads)
            batch = windows if count == len(windows) else windows.take(slice(done, done + count))
            resumed = None
            if job.resumed is not None and runner.can_resume:
                tokens = slice(windows.bounds[done], windows.bounds[done + count])
                resumed = torch.from_numpy(job.resumed[tokens].copy())
            try:
                values, last = _run_batch(runner, batch, job, resumed, spec)
            except torch.OutOfMemoryError as error:
                if count == 1:
                    raise out_of_memory(spec.device) from error
                size = batch.lengths.max() * count if runner.pads else batch.lengths.sum()
                PROCESS.batch_limits[spec.checkpoint, spec.device] = int(size) // 2
                continue
            if not values.sum().isfinite():
                raise _overflow(spec)
            done += count
            pooled.append(values.cpu().numpy())
            if job.keep_states and runner.can_resume:
                states.append(last.float().cpu().numpy())
    joined = pooled[0] if len(pooled) == 1 else np.concatenate(pooled, axis=1)
    return Outcome(
        join_windows(joined, job.texts, spec), np.concatenate(states) if states else None
    )


def on_checked_device(spec: ResolvedSpec, texts: Sequence[Text], depth: int) -> ResolvedSpec:
    """If "auto" chose a device that nobody has tested, first try some texts on it and the CPU."""
    if not spec.checks_device:
        return spec
    trial = replace(spec, pooling="mean", precision="float32")
    tokens = trial.tokenize(texts[:_TEXTS_CHECKED])
    job = Job(TokenizedTexts.of_windows(tokens.windows.take(tokens.bounds[:-1])), 0, depth, [depth])

    def run(device: str) -> np.ndarray:
        return run_job(job, replace(trial, device=device)).values

    return replace(spec, device=backends.checked_device(run, key=(spec.checkpoint, depth)))


def _batch_size(lengths: np.ndarray, budget: int, *, is_padded: bool) -> int:
    """Return how many of these windows the next batch takes."""
    if not is_padded:
        return runs_within(lengths, budget)[0].stop
    sizes = np.maximum.accumulate(lengths) * np.arange(1, len(lengths) + 1)
    return max(int(np.searchsorted(sizes, budget, side="right")), 1)


def _run_batch(
    runner: Any, windows: Windows, job: Job, resumed: Tensor | None, spec: ResolvedSpec
) -> tuple[Tensor, Tensor]:
    """Return the job's layers as (layers, windows or tokens, d), and the last states."""
    import torch

    poolers = [pooler(windows, spec, pooling) for pooling in spec.poolings]
    last = torch.zeros(0, spec.checkpoint.width, dtype=torch.float32, device=spec.device)
    values = last

    def emit(layer: int, hidden: Tensor) -> None:
        nonlocal last, values
        last = hidden
        if layer in job.layers:
            parts = [pool(hidden) for pool in poolers]
            if layer == job.layers[0]:
                values = values.new_empty(len(job.layers), len(parts[0]), spec.width)
            torch.cat(parts, dim=1, out=values[job.layers.index(layer)])

    # GPT-2 gives an empty text no tokens, and models take no empty sequence.
    filled = windows if windows.lengths.all() else windows.take(np.flatnonzero(windows.lengths))
    if len(filled):
        runner.run(filled, 0 if resumed is None else job.start, job.stop, resumed, emit)
    else:
        for layer in job.layers:
            emit(layer, last)
    return values, last


def _overflow(spec: ResolvedSpec) -> ValueError:
    overflows = spec.precision == "float16"
    fix = "Use precision='bfloat16' or 'float32'" if overflows else "Check its weights"
    return ValueError(
        f"{spec.checkpoint.source!r} gave NaN or infinite states in {spec.precision}. {fix}."
    )
