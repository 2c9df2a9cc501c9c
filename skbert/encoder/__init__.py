"""Texts to hidden states: load, tokenise, run, pool and cache. Internal to skbert.

Importing this package loads neither torch nor transformers.
"""

from skbert.encoder._cache import cache_info, check_cache, clear_cache, share_if_dispatching
from skbert.encoder._checkpoint import Checkpoint, open_checkpoint
from skbert.encoder._cost import count_parameters
from skbert.encoder._encoder import Encoder
from skbert.encoder._included import IncludedCheckpoint
from skbert.encoder._settings import Settings, resolve_layers, resolve_settings
from skbert.encoder._suitability import warn_if_unsuited
from skbert.encoder._texts import Text, read_texts
from skbert.encoder._token_states import TokenStates

__all__ = [
    "Checkpoint",
    "Encoder",
    "IncludedCheckpoint",
    "Settings",
    "Text",
    "TokenStates",
    "cache_info",
    "check_cache",
    "clear_cache",
    "count_parameters",
    "open_checkpoint",
    "read_texts",
    "resolve_layers",
    "resolve_settings",
    "share_if_dispatching",
    "warn_if_unsuited",
]
