"""Remember which texts a search's winner was trained on, so that a later test can point them out.

A digest of a text lets its holder check for that text. So the digests stay in the user's cache,
and the model carries only a random key to them.
"""

import secrets
from collections.abc import Sequence
from typing import Any

import numpy as np

from skbert.cache import TRAINING_ROWS, entry_key, open_stores
from skbert.text import Text, digests_of


def remember_training_rows(model: Any, digests: np.ndarray, cache: Any) -> None:
    """Keep the digests in this process's memory, and in ``cache`` if that is a folder."""
    model.training_id_ = secrets.token_hex(16)
    for store in _stores(cache):
        store.put({_key(model): np.unique(digests).astype("<i8").tobytes()})


def find_training_rows(model: Any, texts: Sequence[Text], cache: Any) -> np.ndarray | None:
    """Return whether the model was trained on each text, or None if that is not on record."""
    if hasattr(model, "text_digests_"):  # as stored models had them before they had a key
        return np.isin(digests_of(texts, exact=True), model.text_digests_)
    for store in _stores(cache) if hasattr(model, "training_id_") else ():
        if entry := store.get([_key(model)])[0]:
            return np.isin(digests_of(texts), np.frombuffer(entry, "<i8"))
    return None


def _stores(cache: Any) -> list[Any]:
    found = (open_stores(each) for each in dict.fromkeys(["auto", cache]))
    return [stores.results for stores in found if stores is not None]


def _key(model: Any) -> bytes:
    return entry_key(TRAINING_ROWS, bytes.fromhex(model.training_id_))
