"""Parquet, in which a small file can stand for a vast table."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skbert.tables._records import (
    HEAD_ROWS,
    MAX_BYTES,
    MAX_ROWS,
    Record,
    Source,
    as_text,
    check_limit,
    reporting_damage,
)

_MAX_BATCH_BYTES = 5 * 10**8
# Values that share prefixes cannot be measured without unpacking them, so few are read at once.
_ROWS_PER_DELTA_BATCH = 8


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
    total = 0
    for size, n_rows in _unpacked_sizes(path, layout):
        total += size
        if is_held_whole:
            check_limit(total, MAX_BYTES, "bytes when unpacked")
        per_batch = size * min(HEAD_ROWS, layout.num_rows) // max(n_rows, 1)
        check_limit(per_batch, _MAX_BATCH_BYTES, f"bytes in {HEAD_ROWS:,} rows when unpacked")

    def records() -> Iterator[Record]:
        number = 0
        with reporting_damage("Parquet"), parquet.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(HEAD_ROWS, columns=names):
                for values in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    counted = [index["start"] + number * index["step"] for index in ranges]
                    number += 1
                    yield Record(number, [as_text(value) for value in (*counted, *values)])

    return Source(records, "row", [str(index["name"]) for index in ranges] + names)


def _unpacked_sizes(path: Path, layout: Any) -> Iterator[tuple[int, int]]:
    """Yield the bytes of some rows, and their number: first as the file states, then as found."""
    from pyarrow import parquet

    with reporting_damage("Parquet"):
        groups = [layout.row_group(k) for k in range(layout.num_row_groups)]
        chunks = [(k, g.column(k)) for g in groups for k in range(layout.num_columns)]
        strings = [chunk for _, chunk in chunks if chunk.physical_type == "BYTE_ARRAY"]
        stated = sum(chunk.total_uncompressed_size for _, chunk in chunks)
        for position, chunk in chunks:
            column = layout.schema.column(position)
            if column.length or column.max_repetition_level:  # fixed strings, or lists of any size
                stated += chunk.num_values * (column.length or 8)
    yield stated, layout.num_rows

    paths = {chunk.path_in_schema for chunk in strings}
    deltas = {c.path_in_schema for c in strings if any("DELTA" in e for e in c.encodings)}
    # The stated size holds each distinct string once. Count all, with dictionaries left packed.
    yield -sum(chunk.total_uncompressed_size for chunk in strings), layout.num_rows
    with (
        reporting_damage("Parquet"),
        parquet.ParquetFile(path, read_dictionary=list(paths - deltas)) as file,
    ):
        for some, size in ((paths - deltas, HEAD_ROWS), (deltas, _ROWS_PER_DELTA_BATCH)):
            for batch in file.iter_batches(size, columns=sorted(some)) if some else ():
                yield sum(map(_string_bytes, batch.columns)), max(batch.num_rows, size)


def _string_bytes(array: Any) -> int:
    from pyarrow import compute, types

    if types.is_dictionary(array.type):
        lengths = compute.binary_length(array.dictionary).take(array.indices)
        return compute.sum(lengths).as_py() or 0
    if types.is_struct(array.type):
        return sum(map(_string_bytes, array.flatten()))
    return _string_bytes(array.values) if types.is_nested(array.type) else array.nbytes
