"""Read how a sentence-transformers checkpoint says that its vectors are to be made."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from skbert.backends._checkpoint import Checkpoint
from skbert.backends._hub import fetch_files
from skbert.exceptions import SkbertWarning
from skbert.utils.process import PROCESS
from skbert.utils.warnings import warn

_MODULES, _SETTINGS, _PROMPTS = (
    "modules.json", "sentence_bert_config.json", "config_sentence_transformers.json",
)  # fmt: skip
# Our name for each pooling, by its name in a configuration, and by its flag in an older one.
_POOLINGS = {
    "cls": ("cls", "pooling_mode_cls_token"),
    "max": ("max", "pooling_mode_max_tokens"),
    "mean": ("mean", "pooling_mode_mean_tokens"),
    "mean_sqrt_len_tokens": ("root", "pooling_mode_mean_sqrt_len_tokens"),
    "weightedmean": ("weighted", "pooling_mode_weightedmean_tokens"),
    "lasttoken": ("last", "pooling_mode_lasttoken"),
}
ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "Identity": lambda x: x,
    "Tanh": np.tanh,
    "Sigmoid": special.expit,
    "ReLU": lambda x: np.maximum(x, 0),
    "GELU": lambda x: x * special.ndtr(x),
}
# These models were trained with a prefix that their files do not mention.
_E5 = re.compile(r"(^|[/\\])(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?$")


@dataclass(frozen=True)
class Declared:
    """The defaults are those of a checkpoint that declares nothing. All values are plain data.

    Each of ``dense`` has a ``weight``, a ``bias`` and an ``activation``, and says whether its input
    ``is_normalized`` first. ``unsupported`` names a module that skbert cannot run.
    """

    pooling: str = "mean"  # several are joined by "+"
    prefix: str = ""
    pools_prefix: bool = True
    max_length: int | None = None
    lowercase: bool = False
    dense: list[dict[str, Any]] = field(default_factory=list)
    unsupported: str = ""


def read_declared(checkpoint: Checkpoint) -> Declared:
    try:
        return _read(checkpoint) if checkpoint.is_folder else _read_once(checkpoint)
    except (KeyError, TypeError, AttributeError, ValueError, OSError) as error:
        return Declared(unsupported=f"files that cannot be read ({error!r})")


def declaration_stamp(checkpoint: Checkpoint) -> list[Any]:
    """Return what changes with a declaration, which a folder's fingerprint does not cover."""
    if not checkpoint.is_folder:
        return [checkpoint.revision]
    values = dict(vars(read_declared(checkpoint)))
    sums = [float(part["weight"].sum() + part["bias"].sum()) for part in values.pop("dense")]
    return [checkpoint.revision, values, sums]


def _read(checkpoint: Checkpoint) -> Declared:
    def find(*names: str) -> dict[str, Path | None]:
        if not checkpoint.is_folder:
            return fetch_files(checkpoint.source, checkpoint.revision, names)
        paths = {name: Path(checkpoint.source, name) for name in names}
        return {name: path if path.is_file() else None for name, path in paths.items()}

    def read(name: str) -> Any:
        path = find(name).get(name)
        return json.loads(path.read_bytes()) if path else {}

    prefix = "query: " if _E5.search(checkpoint.source) else ""
    if _MODULES not in (files := find(_MODULES, _SETTINGS, _PROMPTS)):
        _warn_if_it_may_declare(checkpoint)
    if not files.get(_MODULES):
        return Declared(prefix=prefix)
    settings, prompts, is_normalized = read(_SETTINGS), read(_PROMPTS), False
    found: dict[str, Any] = {
        "prefix": prompts.get("prompts", {}).get(prompts.get("default_prompt_name"), prefix),
        "max_length": settings.get("max_seq_length") or checkpoint.tokenizer.stated_limit,
        "lowercase": bool(settings.get("do_lower_case")),
        "dense": [],
    }
    for module in read(_MODULES):
        kind, folder = module["type"].rpartition(".")[2], Path(module["path"]).name
        if kind == "Pooling":
            config = read(f"{folder}/config.json")
            found |= {"pooling": _pooling_of(config)}
            found |= {"pools_prefix": config.get("include_prompt", True)}
        elif kind == "Dense":
            config = read(f"{folder}/config.json")
            activation = config.get("activation_function", "Tanh").rpartition(".")[2]
            if activation not in ACTIVATIONS or config.get("use_residual"):
                return Declared(**found, unsupported=f"an unusual dense layer ({folder})")
            names = (f"{folder}/{name}" for name in ("model.safetensors", "pytorch_model.bin"))
            weights = _dense_weights(next(filter(None, (find(n).get(n) for n in names)), None))
            found["dense"].append(
                weights | {"activation": activation, "is_normalized": is_normalized}
            )
        elif kind not in ("Transformer", "Normalize", "Dropout"):
            return Declared(**found, unsupported=f"a {kind} module")
        is_normalized = kind == "Normalize" or (is_normalized and kind == "Dropout")
    return Declared(**found)


_read_once = PROCESS.memoize(64)(_read)


def _pooling_of(config: dict[str, Any]) -> str:
    flagged = [name for name, (_, flag) in _POOLINGS.items() if config.get(flag)]
    names = np.atleast_1d(config.get("pooling_mode") or flagged or "mean")
    return "+".join(_POOLINGS[name][0] for name in names)


def _dense_weights(path: Path | None) -> dict[str, Any]:
    from transformers.modeling_utils import load_state_dict

    if path is None:
        raise OSError("a dense layer's weights are missing")
    tensors = {
        name: value.float().numpy().copy() for name, value in load_state_dict(str(path)).items()
    }
    weight = tensors["linear.weight"]
    return {"weight": weight, "bias": tensors.get("linear.bias", np.zeros_like(weight[:, 0]))}


def _warn_if_it_may_declare(checkpoint: Checkpoint) -> None:
    """A model that was saved with a head for some task is no sentence-transformers checkpoint."""
    if any(name.endswith("Model") for name in checkpoint.config.architectures or ()):
        message = (
            "The Hugging Face hub cannot be reached to ask which pooling {model!r} declares, so "
            "the mean is used. Fit it once with a network, or set {option}."
        )
        warn(SkbertWarning(message, model=checkpoint.source, option="pooling"))
