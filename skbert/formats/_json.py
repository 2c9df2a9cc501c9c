"""Parse JSON Lines and JSON documents, within the size limits."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from skbert.formats._documents import AS_LINES, find_table, rows_as_source
from skbert.formats._encoding import read_blocks, read_lines
from skbert.formats._records import (
    MAX_BYTES_AT_ONCE,
    MAX_DEPTH,
    MAX_ROWS,
    File,
    Source,
    check_limit,
)

_LINES = (".jsonl", ".ndjson")
# How JSON starts, for files with another suffix: a list of rows, or an object of whole lines.
_START = re.compile(r'\[\s*[\[{]\s*"|\{\s*[\r\n]\s*"|\{"[^\r\n]*([}\[{,][ \t]*[\r\n]|\Z)')
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'"[]{},'))


def is_json(file: File, start: str) -> bool:
    return file.suffix in (".json", *_LINES) or bool(_START.match(start))


def open_json(file: File, encoding: str, start: str, member: str | None) -> Source:
    if _has_a_row_a_line(file, encoding, start):
        return rows_as_source(partial(_lines, file, encoding), "line")
    _check_size(read_blocks(file, encoding))
    try:
        document = json.loads("".join(read_blocks(file, encoding)) or "[]")
    except json.JSONDecodeError as error:
        raise ValueError(
            f"Line {error.lineno} is not valid JSON at character {error.colno} ({error.msg}). "
            "Correct it, or export the file again."
        ) from error
    return find_table(document, member)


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
        check_limit(n_values, MAX_ROWS, "values in one JSON document", AS_LINES)
        check_limit(size, MAX_BYTES_AT_ONCE, "bytes in one JSON document", AS_LINES)
