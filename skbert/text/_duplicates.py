"""Tell which texts are duplicates: equal except for case and white space."""

import hashlib
import unicodedata
from collections.abc import Iterable

import numpy as np

from skbert.text._reading import Text


def digests_of(texts: Iterable[Text], *, exact: bool = False) -> np.ndarray:
    """Return an int64 for each text or pair. Duplicates get the same one, unless ``exact``."""
    parts = (text if exact else map(_folded, text) for text in texts)
    # UTF-8 never holds the byte 0xFF, so a single text cannot get the digest of a pair.
    joined = (b"\xff".join(part.encode() for part in text) for text in parts)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in joined)
    return np.frombuffer(digests, "<i8").copy()


def _folded(text: str) -> str:
    return "".join(unicodedata.normalize("NFC", text.casefold()).split())
