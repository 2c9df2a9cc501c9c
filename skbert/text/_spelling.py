"""A small summary of how some texts are spelled, by which an export can prune its vocabulary.

It has their scripts, and one bit for each hashed run of three characters that is common in them.
A word that only a few texts have leaves no mark in it.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from skbert.text._reading import Text
from skbert.utils.process import PROCESS

Spelling = dict[str, Any]  # plain values, since estimators store it

_MIN_TEXTS = 5
_TEXTS_SAMPLED, _CHARACTERS_SAMPLED = 2000, 400_000
# Stored models depend on these two.
_HASH_BITS, _HASH_FACTOR = 16, np.uint64(0x9E3779B97F4A7C15)


def spelling_of(texts: Sequence[Text]) -> Spelling:
    sample = texts[:: -(-len(texts) // _TEXTS_SAMPLED)]
    length = _CHARACTERS_SAMPLED // len(sample) // len(sample[0])
    # A text that is in several pairs, or that differs only in case and spaces, counts once.
    starts = (part[:length].lower().split() for text in sample for part in text)
    return dict(_summarize(tuple(dict.fromkeys(" " + " ".join(words) for words in starts))))


def count_unusual(words: list[str], spellings: list[Spelling]) -> np.ndarray:
    """Count each word's runs of three characters that are not common. A foreign script is inf."""
    is_common = np.unpackbits(np.bitwise_or.reduce([each["trigrams"] for each in spellings]))
    owners, hashes = _trigrams([word.lower() for word in words])
    counts = np.bincount(owners, 1.0 - is_common[hashes], len(words))
    scripts = {"", *(script for each in spellings for script in each["scripts"])}
    foreign = {letter for letter in set("".join(words)) if _script_of(letter) not in scripts}
    return np.where([foreign.isdisjoint(word) for word in words], counts, np.inf)


@PROCESS.memoize(16)  # a search fits on the same folds for each candidate
def _summarize(texts: tuple[str, ...]) -> Spelling:
    owners, hashes = _trigrams(texts)
    once = np.unique(owners << _HASH_BITS | hashes) % 2**_HASH_BITS
    is_common = np.bincount(once, minlength=2**_HASH_BITS) >= _MIN_TEXTS
    script_of = {letter: _script_of(letter) for letter in set("".join(texts))}
    counts = Counter(name for text in texts for name in set(map(script_of.get, set(text))))
    least = min(_MIN_TEXTS, len(texts) / 4)
    scripts = sorted(name for name, count in counts.items() if name and count >= least)
    return {"scripts": scripts, "trigrams": np.packbits(is_common)}


def _trigrams(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the text that each run of three characters is in, and its hash."""
    codes = np.frombuffer("".join(texts).encode("utf-32-le"), "<u4").astype(np.uint64)
    owners = np.repeat(np.arange(len(texts)), list(map(len, texts)))
    keys, is_inside = codes[:-2] << 42 | codes[1:-1] << 21 | codes[2:], owners[:-2] == owners[2:]
    hashes = keys[is_inside] * _HASH_FACTOR >> 64 - _HASH_BITS
    return owners[:-2][is_inside], hashes.astype(np.int64)


def _script_of(character: str) -> str:
    """Return the first word of a letter's Unicode name, such as LATIN, or "" if it is no letter."""
    is_letter = unicodedata.category(character) in ("Ll", "Lu", "Lo", "Mc")
    return re.split("[ -]", unicodedata.name(character, ""))[0] if is_letter else ""
