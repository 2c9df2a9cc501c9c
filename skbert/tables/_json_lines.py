"""JSON Lines, in which each row names its columns."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skbert.tables._encoding import read_lines
from skbert.tables._records import (
    MAX_COLUMNS,
    Record,
    Source,
    as_text,
    check_limit,
    whole_characters,
)


def open_json_lines(path: Path, encoding: str) -> Source:
    names: dict[str, None] = {}
    for _, fields in _objects(path, encoding):
        names |= dict.fromkeys(fields)
        check_limit(len(names), MAX_COLUMNS, "columns")

    def records() -> Iterator[Record]:
        for number, fields in _objects(path, encoding):
            yield Record(number, [whole_characters(as_text(fields.get(name))) for name in names])

    return Source(records, "line", [whole_characters(name) for name in names])


def _objects(path: Path, encoding: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            try:
                fields = json.loads(line)
            except (ValueError, RecursionError):
                fields = None
            if not isinstance(fields, dict):
                raise ValueError(
                    f'Line {number} is not a whole JSON object. Write one, such as {{"text": "…", '
                    '"label": "…"}, on each line, with no list around them.'
                )
            yield number, fields
