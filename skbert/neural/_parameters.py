"""Check the parameters of the neural estimators. A name means the same in all of them."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

from skbert.utils.choices import check_choice


class _Range(NamedTuple):
    wording: str
    kind: type
    holds: Callable[[Any], bool]
    also: tuple[Any, ...] = ()


_COUNT = _Range("a whole number, 1 or more", Integral, lambda x: x >= 1)
_AMOUNT = _Range("a number, 0 or more", Real, lambda x: 0 <= x < math.inf)
_SHARE = _Range("a share, at least 0 and below 1", Real, lambda x: 0 <= x < 1)
_RANGES = {
    "accumulate": _COUNT,
    "batch_size": _COUNT,
    "dropout": _SHARE,
    "embedding_learning_rate": _AMOUNT._replace(also=(None,)),
    "freeze": _Range("a number of blocks, 0 or more", Integral, lambda x: x >= 0),
    "head_learning_rate": _AMOUNT._replace(also=(None,)),
    "head_weight_decay": _AMOUNT._replace(also=(None,)),
    "hidden_size": _COUNT,
    "layer_decay": _Range("above 0 and at most 1", Real, lambda x: 0 < x <= 1),
    "learning_rate": _AMOUNT,
    "max_epochs": _COUNT,
    "max_grad_norm": _Range("a number above 0", Real, lambda x: x > 0, also=(None,)),
    "mix_learning_rate": _AMOUNT._replace(also=("auto",)),
    "num_layers": _COUNT,
    "patience": _COUNT,
    "validation_fraction": _Range("above 0 and below 1", Real, lambda x: 0 < x < 1),
    "warmup": _SHARE._replace(wording="a share of the steps, at least 0 and below 1"),
    "weight_decay": _AMOUNT,
}
_CHOICES: dict[str, tuple[Any, ...]] = {
    "concat_embedding": (True, False),
    "early_stopping": (True, False),
    "encoder_dropout": (True, False),
    "group_by_length": (True, False),
    "head_init": ("random", "probe"),
    "loss": ("head", "contrastive", "auto"),
    "lr_schedule": ("constant", "linear", "cosine"),
    "mix": (None, "softmax", "free"),
    "pairs": (True, False),
    "schedule": ("sum", "sequential", "proportional"),
    "sparse_updates": (True, False),
}


def check_parameters(parameters: dict[str, Any], automatic: tuple[str, ...]) -> None:
    """``automatic`` names the numbers that may also be "auto"."""
    for name, choices in _CHOICES.items():
        if name in parameters:
            check_choice(name, parameters[name], choices)
    for name, allowed in _RANGES.items():
        if name not in parameters:
            continue
        value, also = parameters[name], allowed.also + (("auto",) if name in automatic else ())
        if isinstance(value, str | None) and value in also:
            continue
        if isinstance(value, bool) or not (
            isinstance(value, allowed.kind) and allowed.holds(value)
        ):
            others = "".join(f", or {other!r}" for other in also)
            raise ValueError(f"{name} must be {allowed.wording}{others}; got {value!r}.")
