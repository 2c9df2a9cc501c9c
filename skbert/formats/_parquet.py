"""Read Parquet. A small file can unpack to a huge table, so its size is measured first."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

from skbert.formats._arrow import batches_as_source
from skbert.formats._records import (
    HEAD_ROWS,
    MAX_BYTES,
    MAX_BYTES_AT_ONCE,
    MAX_ROWS,
    File,
    Source,
    check_limit,
    reporting_damage,
)

_MAX_BATCH_BYTES = MAX_BYTES_AT_ONCE


def open_parquet(source: File, *, loads_all_rows: bool) -> Source:
    with reporting_damage("Parquet"), _opened(source) as file:
        schema, layout = file.schema_arrow, file.metadata
    if loads_all_rows:
        check_limit(layout.num_rows, MAX_ROWS, "rows")
    for total, in_batch in _unpacked_sizes(source, layout):
        if loads_all_rows:
            check_limit(total, MAX_BYTES, "bytes when unpacked")
        check_limit(in_batch, _MAX_BATCH_BYTES, f"bytes in {HEAD_ROWS:,} rows when unpacked")

    def batches() -> Iterator[Any]:
        with reporting_damage("Parquet"), _opened(source) as file:
            yield from file.iter_batches(HEAD_ROWS)

    return batches_as_source(schema, batches, "Parquet")


@contextmanager
def _opened(source: File, **options: Any) -> Iterator[Any]:
    from pyarrow import parquet

    with source.open() as stream, parquet.ParquetFile(stream, pre_buffer=False, **options) as file:
        yield file


def _unpacked_sizes(source: File, layout: Any) -> Iterator[tuple[int, int]]:
    """Yield the total bytes and those of one batch: from the metadata, and then as measured."""
    with reporting_damage("Parquet"):
        groups = [layout.row_group(k) for k in range(layout.num_row_groups)]
        columns, stated = list(layout.schema), 0
        for group, (position, column) in product(groups, enumerate(columns)):
            stated += group.column(position).total_uncompressed_size
            if column.length or column.max_repetition_level:  # fixed strings, or lists of any size
                stated += group.column(position).num_values * (column.length or 8)
        yield stated, stated * HEAD_ROWS // max(layout.num_rows, HEAD_ROWS)

        # The stated size counts a repeated string once.
        strings = {k: c.path for k, c in enumerate(columns) if c.physical_type == "BYTE_ARRAY"}
        by_batch: Counter[int] = Counter()
        total = first_row = 0
        with (
            _opened(source) as plain,
            _opened(source, read_dictionary=strings.values()) as packed,
        ):
            for number, group in enumerate(groups):
                for position in strings:
                    for row, size in _string_sizes(plain, packed, number, group.column(position)):
                        batch, total = (first_row + row) // HEAD_ROWS, total + size
                        by_batch[batch] += size
                        yield total, by_batch[batch]
                first_row += group.num_rows


def _string_sizes(plain: Any, packed: Any, group: int, chunk: Any) -> Iterator[tuple[int, int]]:
    """Yield the first row of each batch of a column chunk, and the bytes of its strings."""
    from pyarrow import compute, types

    file, n_rows = packed, HEAD_ROWS
    if any("DELTA" in encoding for encoding in chunk.encodings):
        # These must be unpacked to be measured, but no value is longer than the whole chunk.
        file, n_rows = plain, min(n_rows, _MAX_BATCH_BYTES // chunk.total_uncompressed_size or 1)
    row, n_distinct = 0, None
    for batch in file.iter_batches(n_rows, row_groups=[group], columns=[chunk.path_in_schema]):
        values = batch.column(0)
        while types.is_nested(values.type):
            values = values.field(0) if types.is_struct(values.type) else values.values
        if types.is_dictionary(values.type):
            lengths = compute.binary_length(values.dictionary)
            yield row, compute.sum(lengths.take(values.indices)).as_py() or 0
            if n_distinct is not None and len(lengths) > n_distinct:
                return  # the rest is not dictionary-encoded, so its stated size is right
            n_distinct = len(lengths)
        else:
            yield row, values.nbytes
        row += batch.num_rows
