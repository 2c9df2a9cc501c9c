"""Read Arrow's files and streams, and turn any Arrow batches into rows."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from skbert.formats._cells import as_cell, as_text
from skbert.formats._records import (
    HEAD_ROWS,
    MAX_BYTES,
    MAX_BYTES_AT_ONCE,
    MAX_ROWS,
    File,
    Record,
    Source,
    check_limit,
    reporting_damage,
)

ARROW_FILE, ARROW_STREAM = b"ARROW1", b"\xff\xff\xff\xff"
# The first four bytes of an LZ4 frame and of a Zstandard frame.
_FRAME_MARKS = (0x184D2204, 0xFD2FB528)


def batches_as_source(schema: Any, batches: Callable[[], Iterator[Any]], kind: str) -> Source:
    with reporting_damage(kind):
        kept = [k for k, name in enumerate(schema.names) if not name.startswith("__index_level_")]
        # pandas keeps an index of evenly spaced numbers in the metadata alone.
        indexes = (schema.pandas_metadata or {}).get("index_columns", [])
        ranges = [i for i in indexes if isinstance(i, dict) and i["name"] is not None]
        class_names = _class_names(schema)

    def records() -> Iterator[Record]:
        number = 0
        for batch in batches():
            with reporting_damage(kind):
                columns = [batch.column(k).to_pylist() for k in kept]
            for values in zip(*columns, strict=True):
                counted = [index["start"] + number * index["step"] for index in ranges]
                number += 1
                yield Record(number, [as_cell(value) for value in (*counted, *values)])

    names = [str(index["name"]) for index in ranges] + [schema.names[k] for k in kept]
    types = {column.name: column.type for column in schema}
    return Source(records, "row", names, arrow_types=types, class_names=class_names)


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Return the names that Hugging Face's metadata gives to each ``ClassLabel`` column."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    found = {}
    for name, feature in (metadata.get("info", {}).get("features") or {}).items():
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if (
            isinstance(feature, dict)
            and feature.get("_type") == "ClassLabel"
            and feature.get("names")
        ):
            found[name] = list(map(as_text, feature["names"]))
    return found


def open_arrow(shards: list[File], *, loads_all_rows: bool) -> Source:
    """Read the files as one table. A batch may be compressed, or repeat a string many times."""
    check_limit(sum(map(_size_of_compressed_buffers, shards)), MAX_BYTES, "bytes when unpacked")

    def batches() -> Iterator[Any]:
        for shard in shards:
            with reporting_damage("Arrow"):
                yield from _batches_of(shard)

    n_rows = total = 0
    schema = None
    for batch in batches():
        schema = schema or batch.schema
        if batch.schema.names != schema.names:
            raise ValueError("Its Arrow files have different columns. Name one of them.")
        size = sum(map(_unpacked_size, batch.columns))
        n_rows, total = n_rows + batch.num_rows, total + size
        check_limit(size, MAX_BYTES_AT_ONCE, f"bytes in {HEAD_ROWS:,} rows when unpacked")
        if loads_all_rows:
            check_limit(n_rows, MAX_ROWS, "rows")
            check_limit(total, MAX_BYTES, "bytes when unpacked")
    if not schema:
        raise ValueError("It has no rows.")
    return batches_as_source(schema, batches, "Arrow")


def _batches_of(file: File) -> Iterator[Any]:
    from pyarrow import ipc

    is_stream = file.start(len(ARROW_FILE)) != ARROW_FILE
    with file.open() as stream, (ipc.open_stream if is_stream else ipc.open_file)(stream) as reader:
        for batch in (
            reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        ):
            batch.validate(full=True)  # Arrow trusts a file's offsets, and would crash on bad ones
            for start in range(0, batch.num_rows, HEAD_ROWS):
                yield batch.slice(start, HEAD_ROWS)


def _size_of_compressed_buffers(file: File) -> int:
    """pyarrow cannot tell this before it unpacks, but each frame follows its size, in 8 bytes."""
    total, last = 0, np.zeros(0, "<i8")
    with file.open() as stream:
        for block in iter(partial(stream.read, 2**22), b""):
            words = np.append(last, np.frombuffer(block, "<i8", len(block) // 8))
            sizes, last = words[:-1][np.isin(words[1:] & 0xFFFFFFFF, _FRAME_MARKS)], words[-1:]
            total += int(sizes[(sizes > 0) & (sizes < 2**40)].sum())  # others match by chance
    return total


def _unpacked_size(values: Any) -> int:
    """Return the bytes of an array, counting a shared string each time that it is used."""
    from pyarrow import compute, types

    kind = values.type
    if types.is_run_end_encoded(kind) or "list_view" in str(kind):
        raise ValueError(
            f"It has a column of the type {kind}, which is not read. Save it as Parquet."
        )
    if types.is_struct(kind):
        return sum(map(_unpacked_size, values.flatten()))
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return 8 * len(items := values.flatten()) + _unpacked_size(items)
    if types.is_dictionary(kind):
        used = compute.value_counts(values.indices.drop_null()).to_pylist()
        return sum(
            u["counts"] * _unpacked_size(values.dictionary.slice(u["values"], 1)) for u in used
        )
    if types.is_string_view(kind) or types.is_binary_view(kind):
        views = np.frombuffer(values.buffers()[1], "<i4", 4 * len(values), 16 * values.offset)
        return int(views[::4].sum(dtype=int))
    return int(values.nbytes)
