"""JSON Lines and Parquet, which name their own columns."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skbert.tables._encoding import read_lines
from skbert.tables._records import (
    HEAD_ROWS,
    MAX_BYTES,
    MAX_COLUMNS,
    MAX_ROWS,
    Record,
    Source,
    as_text,
    check_limit,
    reporting_damage,
)


def open_json_lines(path: Path, encoding: str) -> Source:
    names: dict[str, None] = {}
    for _, fields in _objects(path, encoding):
        names |= dict.fromkeys(fields)
        check_limit(len(names), MAX_COLUMNS, "columns")

    def records() -> Iterator[Record]:
        for number, fields in _objects(path, encoding):
            yield Record(number, [_whole_characters(as_text(fields.get(name))) for name in names])

    return Source(records, "line", [_whole_characters(name) for name in names])


def open_parquet(path: Path, *, is_held_whole: bool) -> Source:
    from pyarrow import parquet

    with reporting_damage("Parquet"), parquet.ParquetFile(path) as file:
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        layout = file.metadata
        # pandas keeps an index of evenly spaced numbers in the metadata alone.
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        ranges = [i for i in indexes if isinstance(i, dict) and i["name"] is not None]
    if is_held_whole:
        check_limit(layout.num_rows, MAX_ROWS, "rows")
        size = sum(layout.row_group(k).total_byte_size for k in range(layout.num_row_groups))
        check_limit(size, MAX_BYTES, "bytes when unpacked")

    def records() -> Iterator[Record]:
        number = 0
        with reporting_damage("Parquet"), parquet.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(HEAD_ROWS, columns=names):
                for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    counted = [index["start"] + number * index["step"] for index in ranges]
                    number += 1
                    yield Record(number, [as_text(value) for value in (*counted, *values)])

    return Source(records, "row", [str(index["name"]) for index in ranges] + names)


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


def _whole_characters(text: str) -> str:
    """JSON can hold half of a surrogate pair, which no file or table can."""
    return (
        text
        if text.isascii()
        else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )
