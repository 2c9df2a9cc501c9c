"""A small Parquet file that stands for a vast table is refused before it is unpacked."""

import decimal

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from skbert.datasets import read_table, read_table_in_chunks
from skbert.formats import _parquet
from skbert.formats._records import File


def repeated(n_rows, size):
    return pa.DictionaryArray.from_arrays(np.zeros(n_rows, np.int32), ["a" * size])


def in_lists(values, n_rows):
    return pa.ListArray.from_arrays(np.linspace(0, len(values), n_rows + 1, dtype=np.int32), values)


DELTA = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
# Each unpacks to 40 MB, against limits of 4 MB.
PACKED = {
    "dictionary": (lambda: repeated(4000, 10**4), {}),
    "many groups": (lambda: repeated(4000, 10**4), {"row_group_size": 100}),
    "struct": (lambda: pa.StructArray.from_arrays([repeated(4000, 10**4)], ["a.b"]), {}),
    "list": (lambda: in_lists(repeated(4000, 10**4), 2), {}),
    "map": (lambda: pa.MapArray.from_arrays([0, 4000], range(4000), repeated(4000, 10**4)), {}),
    "json": (lambda: pa.array([f'"{"a" * 10**4}"'] * 4000, pa.json_()), {}),
    "numbers": (lambda: in_lists(pa.array(np.zeros(5 * 10**6)), 2), {}),
    "fixed size": (lambda: pa.array([b"a" * 10**4] * 4000, pa.binary(10**4)), {}),
    "delta": (lambda: pa.array(["a" * 10**4] * 4000), DELTA),
}


@pytest.fixture
def write(tmp_path):
    def write(columns, **options):
        parquet.write_table(pa.table(columns), tmp_path / "a.parquet", **options)
        return tmp_path / "a.parquet"

    return write


def in_chunks(path):
    return next(read_table_in_chunks(path, text=1))


@pytest.mark.parametrize("kind", PACKED)
def test_what_unpacks_to_too_much_is_refused(write, kind, monkeypatch):
    column, options = PACKED[kind]
    path = write({"text": column()}, store_schema=False, **options)
    assert path.stat().st_size < 10**6
    monkeypatch.setattr(_parquet, "MAX_BYTES", 4 * 10**6)
    with pytest.raises(ValueError, match="more than 4,000,000 bytes when unpacked"):
        read_table(path, label=False)
    monkeypatch.setattr(_parquet, "_MAX_BATCH_BYTES", 4 * 10**6)
    with pytest.raises(ValueError, match="more than 4,000,000 bytes in 1,000 rows"):
        in_chunks(path)


@pytest.mark.parametrize("store_schema", [True, False])
def test_the_refusal_takes_little_memory(write, store_schema):
    path = write(
        {"text": repeated(10**5, 10**6)}, store_schema=store_schema, write_statistics=False
    )
    before = pa.default_memory_pool().total_bytes_allocated()
    for read in (read_table, in_chunks):
        with pytest.raises(ValueError, match="when unpacked"):
            read(path)
    assert pa.default_memory_pool().total_bytes_allocated() - before < 10**8


def test_distinct_texts_are_not_gathered_to_be_measured(write):
    texts = [f"{number:0100}" for number in range(10**5)]
    path = write({"text": texts})
    before = pa.default_memory_pool().total_bytes_allocated()
    _parquet.open_parquet(File.at(path, path.name), loads_all_rows=True)
    assert pa.default_memory_pool().total_bytes_allocated() - before < 5 * 10**7


def test_a_long_file_of_short_texts_is_streamed(write, monkeypatch):
    monkeypatch.setattr(_parquet, "MAX_BYTES", 2 * 10**5)
    monkeypatch.setattr(_parquet, "_MAX_BATCH_BYTES", 2 * 10**5)
    assert in_chunks(write({"text": repeated(5001, 100)})).n_rows_in_file == 5001


@pytest.mark.parametrize("store_schema", [True, False])
def test_columns_of_other_types_are_read(write, store_schema):
    columns = {
        "text": pa.array(["one", None], pa.large_string()),
        "a.b": pa.array(["x", "x"]).dictionary_encode(),
        "view": pa.array(["x", None], pa.string_view()),
        "json": pa.array(["{}", None], pa.json_()),
        "bytes": [b"x", None],
        "empty": pa.array([None, None], pa.string()),
        "list": [["x", None], None],
        "struct": [{"n": 1, "s": "x"}, None],
        "map": pa.array([[("k", "v")], None], pa.map_(pa.string(), pa.string())),
        "decimal": [decimal.Decimal("1.5"), None],
    }
    first, second = in_chunks(write(columns, store_schema=store_schema)).rows.to_numpy().tolist()
    nested = ['["x", null]', '{"n": 1, "s": "x"}', '[["k", "v"]]']
    assert first == ["one", "x", "x", "{}", "x", "", *nested, "1.5"]
    assert second == ["", "x", *[""] * 8]
