"""Tell whether texts are English, of other languages, or some of each."""

import re
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from skbert.text import Text

# Without the words that other languages use often.
_ENGLISH_WORDS = ENGLISH_STOP_WORDS - {
    "a", "also", "am", "an", "con", "de", "do", "has", "he", "i", "in", "is", "me", "no", "on",
    "so", "un", "was", "will",
}  # fmt: skip
_ROWS_SAMPLED, _CHARACTERS_READ = 1000, 500
# In a shorter row, the lack of any common English word says nothing.
_MIN_WORDS = 8
_MIN_ENGLISH_WORDS = 0.08
_MAX_OTHER_LETTERS = 0.3
# English, or another language, is expected if this share of the rows is clearly in it.
_MIN_ENGLISH_ROWS, _MIN_OTHER_ROWS = 0.4, 0.1
# Other languages are also expected if this share of rows shows no sign of English.
_MIN_DOUBTFUL_ROWS = 0.25


def languages_of(texts: Sequence[Text]) -> tuple[bool, bool]:
    """Judge a sample row by row. Return whether to expect English, and other languages.

    In doubt, both are true.
    """
    rows = np.random.default_rng(0).permutation(len(texts))[:_ROWS_SAMPLED]
    verdicts = [
        _is_english(part[:_CHARACTERS_READ]) for row in rows for part in texts[row] if part.strip()
    ] or [None]
    english, others = (verdicts.count(verdict) / len(verdicts) for verdict in (True, False))
    has_english = english >= _MIN_ENGLISH_ROWS or others < _MIN_OTHER_ROWS
    return has_english, others >= _MIN_OTHER_ROWS or 1 - english >= _MIN_DOUBTFUL_ROWS


def _is_english(text: str) -> bool | None:
    """Return None if the text is too short to tell."""
    words = re.findall(r"[^\W\d_]+", text.lower())
    letters = "".join(words)
    if sum(not letter.isascii() for letter in letters) > _MAX_OTHER_LETTERS * len(letters):
        return False
    n_english = sum(word in _ENGLISH_WORDS for word in words)
    if len(words) < _MIN_WORDS:
        return n_english > 0 or None
    return n_english >= _MIN_ENGLISH_WORDS * len(words)
