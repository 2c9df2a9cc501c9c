"""What a cell looks like: a number, words, or the usual name of a column."""

import datetime
import json
import math
import re
import unicodedata
from typing import Any

from skbert.utils.scripts import UNSPACED

TEXT_NAMES = {"texts", "sentence", "message", "review", "comment", "tweet", "body", "content"}
TEXT_NAMES |= {"document", "utterance", "description", "feedback", "question", "query"}
PAIR_NAMES = [("text", "text_pair"), ("text", "text pair"), ("premise", "hypothesis")] + [
    (stem + first, stem + second)
    for stem in ("text", "sentence", "question")
    for first, second in (("1", "2"), ("_1", "_2"), (" 1", " 2"), ("_a", "_b"), (" a", " b"))
]
# Usual names of the label column, from the likeliest set to the least likely.
LABEL_NAMES = (
    {"label"},
    {"labels", "target", "class", "y"},
    {"category", "sentiment", "emotion", "intent", "topic", "tag", "rating", "stars"},
)
KNOWN_NAMES = {"text", "id", "score", "name", "date", "timestamp"}.union(
    TEXT_NAMES, *PAIR_NAMES, *LABEL_NAMES
)
SPLIT_NAMES = re.compile(r"(?<![a-z])(train(ing)?|test|dev|val|valid|validation|eval)(?![a-z])")
# In scripts that use no spaces, two characters count as a word.
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\W\d_][^\s{UNSPACED}]*")
_SPACES = " \u00a0\u202f'\u2019"
_NUMBERS = {
    mark: re.compile(
        rf"[-+\u2212]?(?:(?:[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_AS_PYTHON = {
    mark: str.maketrans({mark: ".", "\u2212": "-"} | dict.fromkeys(other + _SPACES, ""))
    for mark, other in (".,", ",.")
}


class _TypedCell(str):
    """The text of a number, a list or the like. It keeps the value, for output with its type."""

    __slots__ = ("value",)
    value: Any


def as_cell(value: Any) -> str:
    if isinstance(value, str):
        return replace_lone_surrogates(value)
    cell = _TypedCell(replace_lone_surrogates(as_text(value)))
    cell.value = value
    return cell


def value_of(cell: str) -> Any:
    return cell.value if isinstance(cell, _TypedCell) else cell


def as_text(value: Any) -> str:
    """Write a value as it would appear in a CSV file."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):  # a column of whole numbers turns to floats when it has a gap
        return repr(value).removesuffix(".0")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def replace_lone_surrogates(text: str) -> str:
    """JSON and Excel can hold half of a surrogate pair, which UTF-8 cannot encode."""
    return (
        text
        if text.isascii()
        else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )


def count_words(text: str) -> int:
    return len(_WORD.findall(text[:300]))


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text.strip()) for pattern in _NUMBERS.values())


def parse_number(text: str, decimal_mark: str) -> float:
    """Return NaN if the text is not a finite number."""
    if not _NUMBERS[decimal_mark].fullmatch(text.strip()):
        return math.nan
    value = float(text.strip().translate(_AS_PYTHON[decimal_mark]))
    return value if math.isfinite(value) else math.nan


def n_filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def folded(text: str) -> str:
    """Normalize case, white space and Unicode, for comparing names."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\ufeff", "").split()).casefold()


def listed(items: list[Any], limit: int = 8) -> str:
    shown = [
        item[:40] + "…" if isinstance(item, str) and len(item) > 40 else item
        for item in items[:limit]
    ]
    return ", ".join(map(repr, shown)) + (
        f" and {len(items) - limit} more" if len(items) > limit else ""
    )
