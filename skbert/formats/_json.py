"""JSON Lines, and a JSON document that holds a table."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from skbert.exceptions import InputError
from skbert.formats._cells import (
    KNOWN_NAMES,
    TEXT_NAMES,
    as_cell,
    folded,
    listed,
    replace_lone_surrogates,
)
from skbert.formats._encoding import read_blocks, read_lines
from skbert.formats._records import (
    MAX_BYTES_AT_ONCE,
    MAX_COLUMNS,
    MAX_ROWS,
    File,
    Record,
    Source,
    check_limit,
)

MAX_DEPTH = 100
_LINES = (".jsonl", ".ndjson")
# How JSON starts, for files with another suffix: a list of rows, or an object of whole lines.
_START = re.compile(r'\[\s*[\[{]\s*"|\{\s*[\r\n]\s*"|\{"[^\r\n]*([}\[{,][ \t]*[\r\n]|\Z)')
# Keys that mark an object as one row. A whole data set may have a description or a comment too.
_ROW_NAMES = {"text", "label", *TEXT_NAMES} - {"description", "comment"}
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'"[]{},'))
_AS_LINES = "Save it as JSON Lines, which is read a row at a time."
Rows = Callable[[], Iterable[tuple[int, Any]]]


def is_json(file: File, start: str) -> bool:
    return file.suffix in (".json", *_LINES) or bool(_START.match(start))


def open_json(file: File, encoding: str, start: str, member: str | None) -> Source:
    if _has_a_row_a_line(file, encoding, start):
        return _as_source(partial(_lines, file, encoding), "line")
    _check_size(read_blocks(file, encoding))
    try:
        document = json.loads("".join(read_blocks(file, encoding)) or "[]")
    except json.JSONDecodeError as error:
        raise ValueError(
            f"Line {error.lineno} is not valid JSON at character {error.colno} ({error.msg}). "
            "Correct it, or export the file again."
        ) from error
    return _find_table(document, member)


def _has_a_row_a_line(file: File, encoding: str, start: str) -> bool:
    if file.suffix in _LINES and not start.startswith("["):
        return True
    try:
        next(_lines(file, encoding), None)
    except ValueError:  # the first line is only the start of a document
        return False
    return len(list(islice(filter(str.strip, read_lines(file, encoding)), 2))) == 2


def _lines(file: File, encoding: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(read_lines(file, encoding), 1):
        if not line.strip():
            continue
        if line.count("[") + line.count("{") > MAX_DEPTH:
            _check_size([line])
        try:
            row = json.loads(line)
        except ValueError:
            row = None
        if not isinstance(row, dict | list):
            raise ValueError(
                f'Line {number} is not a whole JSON object. Write one, such as {{"text": "…", '
                '"label": "…"}, on each line.'
            )
        yield number, row


def _check_size(blocks: Iterable[str]) -> None:
    """Check the limits by counting brackets and commas, since parsing could exhaust memory."""
    size = depth = n_values = n_quotes = 0
    escape = b""
    for block in blocks:
        raw = escape + block.encode()
        plain = raw.replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if plain.endswith(b"\\") else b""
        marks = np.frombuffer(plain.translate(None, _NOT_PUNCTUATION), np.uint8)
        is_quote = marks == ord('"')
        marks = marks[(n_quotes + np.cumsum(is_quote)) % 2 == 0]  # outside the strings
        opens, closes = (np.isin(marks, list(brackets)) for brackets in (b"[{", b"]}"))
        depths = depth + np.cumsum(opens.astype(int) - closes)
        size, n_quotes = size + len(raw), n_quotes + is_quote.sum()
        depth += opens.sum() - closes.sum()
        n_values += opens.sum() + (marks == ord(",")).sum()
        check_limit(depths.max(initial=0), MAX_DEPTH, "levels of nested JSON", "Flatten it.")
        check_limit(n_values, MAX_ROWS, "values in one JSON document", _AS_LINES)
        check_limit(size, MAX_BYTES_AT_ONCE, "bytes in one JSON document", _AS_LINES)


def _find_table(document: Any, member: str | None) -> Source:
    if isinstance(document, list):
        return _as_source(partial(enumerate, document, 1), "row")
    if not isinstance(document, dict):
        raise ValueError('It holds no rows. Write a list such as [{"text": "…", "label": "…"}].')
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        source = _find_table(document["data"], None)  # pandas' "split"
        source.names = source.names or [as_cell(name) for name in document["columns"]]
        return source
    if member is None and (rows := _rows_of_object(document)):
        return _find_table(rows, None)
    tables = [key for key, value in document.items() if isinstance(value, list) and value]
    likely = [key for key in tables if isinstance(document[key][0], dict | list)] or tables
    if member in tables or (len(likely) == 1 and member is None):
        key = member or likely[0]
        source = _find_table(document[key], None)
        source.notes.append(f"The rows are under {key!r}.")
        return source
    if not tables:
        return _find_table([document], None)
    message = "It holds the tables {names}. Name one with {option}."
    raise InputError(message, names=listed(likely, 30), option="member")


def _rows_of_object(document: dict[str, Any]) -> list[Any]:
    """Return the rows of an object that is one row, maps ids to rows, or maps names to columns."""
    values = list(document.values())
    known = [value for key, value in document.items() if folded(key) in KNOWN_NAMES]
    if any(folded(key) in _ROW_NAMES and isinstance(v, str) for key, v in document.items()):
        return [document]
    if values and all(isinstance(value, dict) for value in values):
        if not (known or all(map(str.isdecimal, values[0]))):
            return values
        ids = dict.fromkeys(key for column in values for key in column)
        check_limit(len(ids) * len(values), MAX_ROWS, "values in one JSON document", _AS_LINES)
        return [{name: column.get(key) for name, column in document.items()} for key in ids]
    are_columns = known and all(isinstance(v, list) and len(v) == len(values[0]) for v in values)
    if are_columns and any(isinstance(cell, str) for column in values for cell in column):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return []


def _as_source(rows: Rows, unit: str) -> Source:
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
