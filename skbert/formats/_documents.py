"""Find the rows in a parsed JSON or YAML document."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from skbert.exceptions import InputError
from skbert.formats._cells import (
    KNOWN_NAMES,
    SPLIT_NAMES,
    TEXT_NAMES,
    as_cell,
    as_text,
    count_words,
    folded,
    listed,
    replace_lone_surrogates,
)
from skbert.formats._records import MAX_COLUMNS, MAX_ROWS, Record, Source, check_limit

AS_LINES = "Save it as JSON Lines, which is read a row at a time."
# Keys that mark an object as one row. A whole data set may have a description or a comment too.
_ROW_NAMES = {"text", "label", *TEXT_NAMES} - {"description", "comment"}
# Where Rasa keeps its examples, beside lists of other things.
_USUAL_TABLES = ("rasa_nlu_data.common_examples", "nlu")
# The keys of a row that holds one intent and all of its examples.
_INTENT_KEYS, _EXAMPLE_KEYS = ("intent", "tag"), ("examples", "patterns", "utterances")
# Rasa marks an entity as [Oslo](city), or with a JSON object or a list of them after the brackets.
_ENTITY = re.compile(r"\[([^\[\]]+)\](\([^()]+\)|\{[^{}]+\}|\[(\{[^{}]+\},? *)+\])")
Rows = Callable[[], Iterable[tuple[int, Any]]]


def find_table(document: Any, member: str | None) -> Source:
    if isinstance(document, list):
        return rows_as_source(
            partial(enumerate, _examples_of_intents(document) or document, 1), "row"
        )
    if not isinstance(document, dict):
        raise ValueError('It holds no rows. Write a list such as [{"text": "…", "label": "…"}].')
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        source = find_table(document["data"], None)  # pandas' "split"
        source.names = source.names or [as_cell(name) for name in document["columns"]]
        return source
    tables = dict(_lists_in(document))
    likely = _likely_tables(tables, document)
    is_wrapped = any(key not in document or key in _USUAL_TABLES for key in likely)
    if member is None and not is_wrapped and (rows := _rows_of_object(document)):
        return find_table(rows, None)
    if member in tables or (len(likely) == 1 and member is None):
        key = member or likely[0]
        source = find_table(tables[key], None)
        source.notes.append(f"The rows are under {key!r}.")
        return source
    if not likely:
        return find_table([document], None)
    message = "It holds the tables {names}. Name one with {option}."
    raise InputError(message, names=listed(likely, 30), option="member")


def _lists_in(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Yield each list with its dotted path, except those inside a row."""
    for key, value in document.items():
        if isinstance(value, list) and value:
            yield prefix + key, value
        elif isinstance(value, dict) and not _is_row(value):
            yield from _lists_in(value, f"{prefix}{key}.")


def _likely_tables(tables: dict[str, list[Any]], document: dict[str, Any]) -> list[str]:
    """Prefer lists of objects, and those at the top. A short one further down is a row's cell."""
    of_rows = [key for key, rows in tables.items() if isinstance(rows[0], dict | list)]
    has_columns = _is_row(document) or any(folded(key) in KNOWN_NAMES for key in document)
    return (
        [key for key in of_rows if key in _USUAL_TABLES]
        or [key for key in of_rows if key in document]
        or [key for key in of_rows if not has_columns and len(tables[key]) > len(document)]
        or [key for key in tables if key in document]
    )


def _is_row(value: dict[str, Any]) -> bool:
    return any(folded(key) in _ROW_NAMES and isinstance(v, str) for key, v in value.items())


def _rows_of_object(document: dict[str, Any]) -> list[Any]:
    """The object may be one row, or map ids to rows, names to columns, or classes to texts."""
    values = list(document.values())
    known = [value for key, value in document.items() if folded(key) in KNOWN_NAMES]
    if _is_row(document):
        return [document]
    if values and all(isinstance(value, dict) for value in values):
        if not (known or all(map(str.isdecimal, values[0]))):
            return values
        ids = dict.fromkeys(key for column in values for key in column)
        check_limit(len(ids) * len(values), MAX_ROWS, "values in one JSON document", AS_LINES)
        return [{name: column.get(key) for name, column in document.items()} for key in ids]
    if not (values and all(isinstance(value, list) for value in values)):
        return []
    is_even = len(set(map(len, values))) == 1
    if _are_classes(document, may_be_columns=is_even):
        return [{"text": text, "label": key} for key, texts in document.items() for text in texts]
    if known and is_even and any(isinstance(cell, str) for column in values for cell in column):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return []


def _are_classes(lists: dict[str, list[Any]], *, may_be_columns: bool) -> bool:
    """A class may be called "question", but then each of the lists must hold varied sentences."""
    keys = set(map(folded, lists))
    if len(keys) < 2 or keys & {"text", "texts", "data"} or any(map(SPLIT_NAMES.search, keys)):
        return False
    if not all(isinstance(text, str) for texts in lists.values() for text in texts):
        return False
    if keys & KNOWN_NAMES and may_be_columns:
        return False
    return not (may_be_columns or keys & KNOWN_NAMES) or all(
        sum(map(count_words, texts)) >= 3 * len(texts) and 2 * len(set(texts)) > len(texts)
        for texts in lists.values()
    )


def _examples_of_intents(items: list[Any]) -> list[dict[str, Any]]:
    """Return a row for each example, if the items are intents as chatbot tools list them."""
    rows = []
    for item in items:
        if not isinstance(item, dict) or _is_row(item):
            return []
        intent, examples = (
            next((item[key] for key in keys if key in item), None)
            for keys in (_INTENT_KEYS, _EXAMPLE_KEYS)
        )
        if isinstance(examples, str):
            examples = [line.strip().removeprefix("- ") for line in examples.splitlines()]
        # An item with no intent is a synonym, a regular expression or a lookup table.
        for example in examples if intent is not None and isinstance(examples, list) else ():
            text = as_text(example.get("text") if isinstance(example, dict) else example).strip()
            rows += [{"text": _ENTITY.sub(r"\1", text), "intent": intent}] if text else []
    return rows


def rows_as_source(rows: Rows, unit: str) -> Source:
    """Objects name their columns. Lists and lone values are rows as in a CSV file."""
    names: dict[str, None] = {}
    first_of_kind: dict[bool, int] = {}
    for number, row in rows():
        if row is not None:
            first_of_kind.setdefault(isinstance(row, dict), number)
        if isinstance(row, dict):
            names |= dict.fromkeys(row)
            check_limit(len(names), MAX_COLUMNS, "columns")
    if len(first_of_kind) > 1:
        raise ValueError(
            f"{unit.capitalize()} {first_of_kind[False]} is not a whole JSON object, as {unit} "
            f"{first_of_kind[True]} is. Write all rows alike."
        )

    def records() -> Iterator[Record]:
        for number, row in rows():
            if True in first_of_kind:
                row = [(row or {}).get(name) for name in names]
            yield Record(number, list(map(as_cell, row if isinstance(row, list) else [row])))

    named = [replace_lone_surrogates(name) for name in names] if True in first_of_kind else None
    return Source(records, unit, named)
