"""Find and load a checkpoint, and run token ids through its blocks. Internal to skbert.

Importing this package loads neither torch nor transformers.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skbert.backends._checkpoint import (
    Checkpoint,
    cut_config,
    encoder_of,
    find_checkpoint,
    open_checkpoint,
)
from skbert.backends._cost import count_parameters
from skbert.backends._declared import ACTIVATIONS, Declared, declaration_stamp, read_declared
from skbert.backends._devices import checked_device, needs_check, resolve_device, usable_device
from skbert.backends._families import BLOCK_PARTS
from skbert.backends._included import (
    CutModel,
    IncludedCheckpoint,
    StoredCheckpoint,
    describe_included,
    digest_of,
)
from skbert.backends._portable import build_from, describe_model, read_tokenizer, write_model
from skbert.backends._tokenizer import SharedTokenizer
from skbert.backends._windows import Window, Windows

if TYPE_CHECKING:
    from skbert.backends._trainable import TunedEncoder

_NEED_TORCH = {"get_runner": "_runners", "TunedEncoder": "_trainable"}


def __getattr__(name: str) -> Any:
    if name not in _NEED_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_NEED_TORCH[name]}"), name)
