"""Read unlabelled texts, and make some up where a user has none."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from skbert.text._duplicates import digests_of
from skbert.text._reading import Text
from skbert.utils.scripts import UNSPACED

_WORD = re.compile(rf"[{UNSPACED}]\s*|[^\s{UNSPACED}]+\s*")
_SHARE_SPLICED, _SHARE_DROPPED, _SHARE_SWAPPED = 0.5, 0.1, 0.1


def read_unlabelled(
    unlabelled: Any, read: Callable[[Any], list[Text]], labelled: np.ndarray
) -> tuple[np.ndarray, list[Text]]:
    """Return the positions and texts of its distinct rows, without copies of ``labelled`` digests.

    They are shuffled, so that the first few are a fair sample.
    """
    if unlabelled is None or (hasattr(unlabelled, "__len__") and len(unlabelled) == 0):
        return np.zeros(0, int), []
    try:
        texts = read(unlabelled)
    except (TypeError, ValueError) as error:
        raise ValueError(f"unlabelled must hold rows of the same form as X. {error}") from error
    digests, rows = np.unique(digests_of(texts), return_index=True)
    rows = np.random.default_rng(0).permutation(rows[~np.isin(digests, labelled)])
    return rows, [texts[row] for row in rows]


def as_input(texts: list[Text]) -> list[Any]:
    """Return texts as an estimator takes them: strings, or pairs."""
    return [text if len(text) == 2 else text[0] for text in texts]


def made_up_rows(real: list[Text], n_rows: int) -> tuple[np.ndarray, list[Text]]:
    """Return the real row that each new one is a variant of, and the new rows."""
    rng = np.random.default_rng(0)
    sources = np.resize(rng.permutation(len(real)), n_rows)
    pairs = ((real[row], real[rng.integers(len(real))]) for row in sources)
    return sources, [tuple(_varied(*both, rng) for both in zip(*p, strict=True)) for p in pairs]


def _varied(text: str, other_text: str, rng: np.random.Generator) -> str:
    """Sometimes splice the two. Then drop some words, and swap some for words of the other."""
    own, other = _WORD.findall(text + " "), _WORD.findall(other_text + " ")
    if rng.random() < _SHARE_SPLICED:
        cut = rng.random()
        own = own[: round(cut * len(own))] + other[round(cut * len(other)) :]
    words = (
        other[rng.integers(len(other))] if other and draw > 1 - _SHARE_SWAPPED else word
        for word, draw in zip(own, rng.random(len(own)), strict=True)
        if draw >= _SHARE_DROPPED
    )
    return "".join(words).strip()
