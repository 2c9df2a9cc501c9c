"""The shortcut for a regular CSV file: pandas parses it, and no Python runs for a row.

It gives what the csv module would, or nothing. pandas names no line and forgives a stray quote, so
a file with any fault is left to the csv module.
"""

import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from skbert.formats._encoding import is_utf8, read_blocks, read_lines
from skbert.formats._records import MAX_ROWS, File, check_limit

# A row of two such blocks is still within the limit on a line.
_BLOCK_BYTES = 2**22
_BYTE_ORDER_MARK = "\ufeff".encode()
_EMPTY_LINES = re.compile(rb"[\r\n]*")


class _IrregularError(ValueError):
    pass


def read_regular_csv(
    file: File, encoding: str, dialect: dict[str, Any], after: int, width: int
) -> pd.DataFrame | None:
    """Return the rows past line ``after``, indexed by their lines."""
    import pyarrow as pa

    if dialect.keys() != {"delimiter", "quotechar"} or not dialect["delimiter"].isascii():
        return None
    separator, quote = dialect["delimiter"], dialect["quotechar"]
    tables, places, n_rows, line = [], [], 0, after + 1
    try:
        for rows, quotes in _whole_rows(_blocks(file, encoding, after), ord(quote)):
            data = np.frombuffer(rows, np.uint8)
            _check_regular(rows, data, quotes, [ord(separator), ord(quote)])
            n_lines = int(np.count_nonzero(data == ord("\n")))
            if not _EMPTY_LINES.fullmatch(rows):
                table = _parse(rows, separator, quote)
                starts = np.arange(n_lines) if len(table) == n_lines else _starts(data, quotes)
                if table.shape != (len(starts), width):
                    return None
                tables.append(table)
                places.append(line + starts)
                n_rows += len(starts)
            line += n_lines
            if n_rows > MAX_ROWS:
                break
    except (ValueError, pa.ArrowException):
        return None
    check_limit(n_rows, MAX_ROWS, "rows")
    if not tables:
        return None
    frame = pa.concat_tables(tables).to_pandas(use_threads=False)
    return frame.set_axis(np.concatenate(places)).set_axis(range(width), axis=1)


def _blocks(file: File, encoding: str, after: int) -> Iterator[bytes]:
    """Yield UTF-8 from the start of a line on, and at last an end for the final line."""
    above = "".join(islice(read_lines(file, encoding), after)).encode()
    with file.open() as stream:
        blocks: Iterator[bytes] = iter(partial(stream.read, _BLOCK_BYTES), b"")
        if not is_utf8(encoding):
            blocks = (text.encode() for text in read_blocks(file, encoding))
        first = next(blocks, b"").removeprefix(_BYTE_ORDER_MARK)
        if not first.startswith(above):
            raise _IrregularError
        yield first[len(above) :]
        yield from blocks
    yield b"\n"


def _whole_rows(blocks: Iterator[bytes], quote: int) -> Iterator[tuple[bytes, np.ndarray]]:
    """Cut the bytes again, at line ends outside quotes. Yield each piece and its quotes' places."""
    rest = b""
    for block in blocks:
        end = block.rfind(b"\n") + 1
        rows, rest = b"".join([rest, memoryview(block)[:end]]), block[end:]
        quotes = np.flatnonzero(np.frombuffer(rows, np.uint8) == quote)
        end = rows.rfind(b"\n") + 1
        while (n_quotes := np.searchsorted(quotes, end)) % 2:
            end = rows.rfind(b"\n", 0, quotes[n_quotes - 1]) + 1
        rest = rows[end:] + rest
        if len(rest) > _BLOCK_BYTES:
            raise _IrregularError
        if end:
            yield rows[:end], quotes[:n_quotes]
    if rest:
        raise _IrregularError


def _check_regular(rows: bytes, data: np.ndarray, quotes: np.ndarray, marks: list[int]) -> None:
    """Quotes must enclose whole cells, and nothing may be there that the parsers read apart."""

    def after_each(byte: bytes) -> np.ndarray:
        return data[np.flatnonzero(data == ord(byte)) + 1] if byte in rows else data[:0]

    # Before the first byte comes the last, which is a line end.
    neighbours = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
    if (
        not np.isin(neighbours, [*marks, *b"\r\n"]).all()
        or b"\0" in rows
        or (after_each(b"\r") != ord("\n")).any()
        or (_BYTE_ORDER_MARK[1] in after_each(_BYTE_ORDER_MARK[:1]) and _starts_with_mark(rows))
    ):
        raise _IrregularError


def _starts_with_mark(rows: bytes) -> bool:
    """Tell a line at which two files were joined."""
    return rows.startswith(_BYTE_ORDER_MARK) or b"\n" + _BYTE_ORDER_MARK in rows


def _parse(rows: bytes, separator: str, quote: str) -> Any:
    import pyarrow as pa

    # With dtype=str, pandas would make a Python object of each cell.
    options = {"dtype": pd.ArrowDtype(pa.large_string()), "na_filter": False, "header": None}
    frame = pd.read_csv(io.BytesIO(rows), sep=separator, quotechar=quote, **options)
    table = pa.table({str(k): pa.array(column) for k, column in frame.items()})
    if any(column.null_count for column in table.columns):
        raise _IrregularError
    return table


def _starts(data: np.ndarray, quotes: np.ndarray) -> np.ndarray:
    """Return the line that each row starts on, from 0. An empty line is no row."""
    ends = np.flatnonzero(data == ord("\n"))
    last_lines = np.flatnonzero(np.searchsorted(quotes, ends) % 2 == 0)
    row_ends = ends[last_lines]
    is_empty = np.diff(row_ends, prepend=-1) == 1 + (data[row_ends - 1] == ord("\r"))
    return np.r_[0, last_lines[:-1] + 1][~is_empty]
