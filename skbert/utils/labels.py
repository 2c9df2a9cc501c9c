"""What a label's value is, however a file spells it."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

# A leading zero, or more digits than a float holds, marks a code such as 007.
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,14})(\.0+|,00?)?")
_BOOLEANS = {"true": True, "false": False}


def label_value(label: Any) -> bool | int | str:
    """Return 1 for 1, 1.0 and "1", and True for "true" in any case. Others are their own text.

    What a reader cannot see does not count: white space at the ends, or how an accent is stored.
    """
    text = unicodedata.normalize("NFC", str(label)).strip()
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    return _BOOLEANS.get(text.lower(), text)


def type_of_labels(labels: Iterable[Any]) -> type:
    """Return bool or int if all labels are of that type, and otherwise str."""
    types = {type(label_value(label)) for label in labels}
    return str if str in types else int if int in types else bool


def one_spelling(labels: list[str]) -> dict[str, str]:
    """Map labels of equal value to one spelling.

    If all are booleans or whole numbers, that is Python's, so that any two files agree. Among other
    labels it is the shortest of them, so that "true" stays as typed beside "half-true".
    """
    kind, by_length = type_of_labels(labels), sorted(labels, key=len)
    shortest = {label_value(label): label for label in reversed(by_length)}
    return {
        label: shortest[label_value(label)] if kind is str else str(kind(label_value(label)))
        for label in labels
    }


def spelled_as(labels: Iterable[Any], classes: Iterable[Any]) -> list[str]:
    """Return each label as the text of the class that has its value, or else as its own text."""
    texts, names = list(map(str, labels)), list(map(str, classes))
    by_value = {label_value(name): name for name in names}
    found = {text: by_value.get(label_value(text), text) for text in set(texts) - set(names)}
    return [found.get(text, text) for text in texts]
