"""Keep arrays by key: in memory, on disk and among workers. Internal to skbert."""

from skbert.cache._entries import FINISHED_FOLD, TRAINING_ROWS, entry_key
from skbert.cache._sharing import claim_each
from skbert.cache._spill import SpilledLayers, temporary_file
from skbert.cache._stores import (
    Stores,
    cache_info,
    check_cache,
    clear_cache,
    limit_cache,
    open_stores,
    scratch_cache,
    share_if_dispatching,
)
from skbert.cache._vectors import CachedVectors
