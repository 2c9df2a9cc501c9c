"""Run one job of texts through the model, and pool each layer as it appears."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from skbert import backends
from skbert.encoder._pooling import count_pooled, join_windows, pooler
from skbert.encoder._spec import ResolvedSpec
from skbert.encoder._windows import Tokenized, Window
from skbert.text import Text

if TYPE_CHECKING:
    from torch import Tensor

_TEXTS_CHECKED = 8


def batch_tokens(device: str) -> int:
    """Return the tokens in a batch. On a CPU, larger batches are no faster."""
    return 2048 if device == "cpu" else 16384


@dataclass
class Job:
    """Texts that run through the same blocks. ``resumed`` holds their states at layer ``start``."""

    texts: list[Tokenized]
    start: int
    stop: int
    layers: list[int]
    resumed: np.ndarray | None = None
    keep_states: bool = False


class Outcome(NamedTuple):
    """By layer, each text's vector or token states; and each text's states at the job's end."""

    results: dict[int, list[np.ndarray]]
    states: list[np.ndarray] | None


def run_job(job: Job, spec: ResolvedSpec) -> Outcome:
    import torch

    runner = backends.get_runner(spec.checkpoint, spec.device, spec.precision, job.stop)
    windows = [window for text in job.texts for window in text.windows]
    keep_states = job.keep_states and runner.can_resume
    found: dict[int, list[np.ndarray]] = defaultdict(list)
    last_states = []
    done = 0
    with torch.no_grad(), torch.autocast(spec.device.partition(":")[0], enabled=False):
        for batch in batches(windows, batch_tokens(spec.device), is_padded=runner.pads):
            n_tokens = sum(len(window.ids) for window in batch)
            resumed = None
            if job.resumed is not None and runner.can_resume:
                resumed = torch.from_numpy(job.resumed[done : done + n_tokens].copy())
            done += n_tokens
            by_layer, last = _run_batch(runner, batch, job, resumed, spec)
            for layer in job.layers:
                found[layer].append(_to_numpy(by_layer[layer], spec))
            if keep_states:
                last_states.append(_to_numpy(last, spec))

    firsts = np.cumsum([0] + [len(text.windows) for text in job.texts[:-1]])
    counts = count_pooled(windows, spec)
    results = {
        layer: join_windows(np.concatenate(found[layer]), counts, firsts, spec)
        for layer in job.layers
    }
    if not keep_states:
        return Outcome(results, None)
    ends = np.cumsum([text.n_tokens for text in job.texts])
    return Outcome(results, np.split(np.concatenate(last_states), ends[:-1]))


def on_checked_device(spec: ResolvedSpec, texts: Sequence[Text], depth: int) -> ResolvedSpec:
    """If "auto" chose a device that nobody has tested, first try some texts on it and the CPU."""
    if not spec.checks_device:
        return spec
    trial = replace(spec, pooling="mean", precision="float32")
    sample = [Tokenized(text.windows[:1], False) for text in trial.tokenize(texts[:_TEXTS_CHECKED])]

    def run(device: str) -> np.ndarray:
        job = Job(sample, 0, depth, [depth])
        return np.array(run_job(job, replace(trial, device=device)).results[depth])

    return replace(spec, device=backends.checked_device(run, key=(spec.checkpoint, depth)))


def batches(windows: Sequence[Window], budget: int, *, is_padded: bool) -> Iterator[list[Window]]:
    batch: list[Window] = []
    total = longest = 0
    for window in windows:
        length = len(window.ids)
        size = max(longest, length) * (len(batch) + 1) if is_padded else total + length
        if batch and size > budget:
            yield batch
            batch, total, longest = [], 0, 0
        batch.append(window)
        total, longest = total + length, max(longest, length)
    if batch:
        yield batch


def _run_batch(
    runner: Any, windows: list[Window], job: Job, resumed: Tensor | None, spec: ResolvedSpec
) -> tuple[dict[int, Tensor], Tensor]:
    """Return, by layer, each window's vector (or its tokens' states), and the last states."""
    import torch

    poolers = [pooler(windows, spec, pooling) for pooling in spec.poolings]
    by_layer: dict[int, Tensor] = {}
    last = torch.zeros(0, spec.checkpoint.width, dtype=torch.float32, device=spec.device)

    def emit(layer: int, hidden: Tensor) -> None:
        nonlocal last
        last = hidden
        if layer in job.layers:
            by_layer[layer] = torch.cat([pool(hidden) for pool in poolers], dim=1)

    # GPT-2 gives an empty text no tokens, and models take no empty sequence.
    filled = [window for window in windows if len(window.ids)]
    if filled:
        runner.run(filled, 0 if resumed is None else job.start, job.stop, resumed, emit)
    else:
        for layer in job.layers:
            emit(layer, last)
    return by_layer, last


def _to_numpy(values: Tensor, spec: ResolvedSpec) -> np.ndarray:
    array = values.float().cpu().numpy()
    if not np.isfinite(array).all():
        overflows = spec.precision == "float16"
        fix = "Use precision='bfloat16' or 'float32'" if overflows else "Check its weights"
        raise ValueError(
            f"{spec.checkpoint.source!r} gave NaN or infinite states in {spec.precision}. {fix}."
        )
    return array
