"""Write Parquet, which needs each column's type before its first row."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

from skbert.formats import as_text

_ROW_GROUP_BYTES = 2**26
Chunks = Callable[[], Iterator[list[tuple[Any, ...]]]]


@contextmanager
def parquet_writer(
    file: BinaryIO, names: list[str], known_types: dict[str, Any]
) -> Iterator[Callable[[list[list[Any]]], None]]:
    """Buffer the rows in a temporary file, since even the last row can change a column's type."""
    with tempfile.TemporaryFile() as buffer:
        yield lambda rows: pickle.dump(list(zip(*rows, strict=True)), buffer)
        _write(file, partial(_chunks, buffer, buffer.tell()), names, known_types)


def _chunks(buffer: Any, end: int) -> Iterator[list[tuple[Any, ...]]]:
    buffer.seek(0)
    while buffer.tell() < end:
        yield pickle.load(buffer)


def _write(file: BinaryIO, chunks: Chunks, names: list[str], known_types: dict[str, Any]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    types = [known_types.get(name, pa.null()) for name in names]
    for columns in chunks():
        types = [
            kind if name in known_types else _widen_type(kind, values)
            for name, kind, values in zip(names, types, columns, strict=True)
        ]
    for columns in chunks():
        types = [_storable_type(kind, values) for kind, values in zip(types, columns, strict=True)]
    schema, group, size = pa.schema(zip(names, types, strict=True)), [], 0
    with parquet.ParquetWriter(file, schema) as writer:
        for columns in chunks():
            group.append(pa.record_batch(list(map(_as_array, types, columns)), schema=schema))
            if (size := size + group[-1].nbytes) > _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


def _widen_type(kind: Any, values: tuple[Any, ...]) -> Any:
    """Widen the Arrow type so that it also holds ``values``. Mixed types become strings."""
    import pyarrow as pa

    # A sheet's empty cell is "", also among numbers.
    filled = [value for value in values if value != ""]
    if len({type(value) for value in filled} - {type(None)}) > 1 and bool in map(type, filled):
        return pa.string()
    try:
        schemas = [pa.schema({"column": one}) for one in (kind, pa.array(filled).type)]
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except (pa.ArrowException, OverflowError, ValueError):
        return pa.string()


def _storable_type(kind: Any, values: tuple[Any, ...]) -> Any:
    """Fall back to strings if the type would lose digits, or if Parquet cannot store it."""
    import pyarrow as pa

    try:
        _as_array(kind, values)
    except (pa.ArrowException, OverflowError, ValueError):
        return pa.string()
    return pa.string() if kind == pa.null() or "struct<>" in str(kind) else kind


def _as_array(kind: Any, values: tuple[Any, ...]) -> Any:
    import pyarrow as pa

    plain = kind.value_type if pa.types.is_dictionary(kind) else kind
    if plain in (pa.string(), pa.large_string()):
        return pa.array([None if value is None else as_text(value) for value in values], kind)
    return pa.array([None if value == "" else value for value in values], kind)
