"""Find a column by its name or number, or guess it where that is obvious."""

import re

from skbert._scripts import UNSPACED
from skbert.exceptions import InputError
from skbert.tables._numbers import is_number
from skbert.tables._records import folded, listed

TEXT_NAMES = {"texts", "sentence", "message", "review", "comment", "tweet", "body", "content"}
TEXT_NAMES |= {"document", "utterance", "description", "feedback", "question", "query"}
# The first of these sets that names any column must name just one.
_LABEL_NAMES = (
    {"label"},
    {"labels", "target", "class", "y"},
    {"category", "sentiment", "emotion", "intent", "topic", "tag", "rating", "stars"},
)
KNOWN_NAMES = {"text", "id", "score", "name", "date", "timestamp"}.union(TEXT_NAMES, *_LABEL_NAMES)
# In scripts that use no spaces, two characters count as a word.
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\W\d_][^\s{UNSPACED}]*")


def count_words(text: str) -> int:
    return len(_WORD.findall(text[:300]))


def find_column(names: list[str], wanted: str | int, option: str) -> int:
    """A name counts before a number, and an exact name before one in another case."""
    spelled = str(wanted)
    for same in (str, folded) if isinstance(wanted, str) else ():
        found = [k for k, name in enumerate(names) if same(name) == same(spelled)]
        if len(found) > 1:
            message = (
                "Columns {numbers} are all named {column!r}. Give the number of one with {option}."
            )
            raise InputError(
                message, numbers=listed([k + 1 for k in found]), column=wanted, option=option
            )
        if found:
            return found[0]
    if spelled.isdecimal() and 1 <= int(spelled) <= len(names):
        return int(spelled) - 1
    message = (
        "It has no column {column!r}. Name one of {names} with {option}, or give its number from 1."
    )
    raise InputError(message, column=wanted, names=listed(names, 20), option=option)


def guess_text(names: list[str], columns: list[list[str]], taken: set[int]) -> int:
    free = [k for k in range(len(names)) if k not in taken]
    prose = [k for k in free if _is_prose(columns[k])]
    # Labels can be phrases too, but they repeat.
    varied = [k for k in prose if 2 * len(set(columns[k])) > len(columns[k])]
    worded = [
        k
        for k in free
        if any(map(count_words, columns[k])) and folded(names[k]) not in set().union(*_LABEL_NAMES)
    ]
    named = [k for k in _named(names, free, TEXT_NAMES) if k in worded]
    likely = sorted({*varied, *named})
    return _only(names, _named(names, free, {"text"}) or likely or prose or worded, "text")


def guess_label(names: list[str], columns: list[list[str]], taken: set[int]) -> int:
    free = [k for k in range(len(names)) if k not in taken]
    for known in _LABEL_NAMES:
        if found := _named(names, free, known):
            return _only(names, found, "label")
    return _only(names, [k for k in free if _may_be_labels(columns[k])], "label")


def _named(names: list[str], free: list[int], known: set[str]) -> list[int]:
    return [k for k in free if folded(names[k]) in known]


def _is_prose(values: list[str]) -> bool:
    words = [count_words(value) for value in values if value.strip()]
    return bool(words) and sum(words) >= 3 * len(words)


def _may_be_labels(values: list[str]) -> bool:
    filled = [value.strip() for value in values if value.strip()]
    if 2 * len(filled) < len(values):
        return False
    has_fractions = any(is_number(value) and not value.isdecimal() for value in filled)
    return has_fractions or len(set(filled)) < len(filled)


def _only(names: list[str], found: list[int], option: str) -> int:
    if len(found) == 1:
        return found[0]
    message = "The {role}s could be in any of the columns {names}. Give the name or number of one"
    if not found:
        message = (
            "None of its columns, {names}, looks like the {role}s. Add that column, or name it"
        )
    shown = listed([names[k] for k in found] or names, 20)
    raise InputError(message + " with {option}.", names=shown, role=option, option=option)
