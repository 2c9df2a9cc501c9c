"""The shortcut for a regular CSV file: pandas parses it, and no Python runs for a row.

It gives what the csv module would, or nothing. pandas names no line and forgives a stray quote, so
a file with any fault is left to the csv module.
"""

import io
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
    tables, places, n_rows, line, rest = [], [], 0, after + 1, b""
    try:
        for block, is_last in _blocks(file, encoding, after):
            block = rest + block
            size, starts, n_lines = _find_rows(block, ord(separator), ord(quote))
            rest = block[size:]
            if len(rest) > _BLOCK_BYTES or (rest and is_last):
                return None
            if len(starts):
                tables.append(_parse(block[:size], separator, quote, (len(starts), width)))
                places.append(line + starts)
            line, n_rows = line + n_lines, n_rows + len(starts)
            if n_rows > MAX_ROWS:
                break
    except (ValueError, pa.ArrowException):
        return None
    check_limit(n_rows, MAX_ROWS, "rows")
    if not tables:
        return None
    frame = pa.concat_tables(tables).to_pandas(use_threads=False)
    return frame.set_axis(np.concatenate(places)).set_axis(range(width), axis=1)


def _parse(rows: bytes, separator: str, quote: str, shape: tuple[int, int]) -> Any:
    import pyarrow as pa

    # With dtype=str, pandas would make a Python object of each cell.
    strings = pd.ArrowDtype(pa.large_string())
    frame = pd.read_csv(
        io.BytesIO(rows),
        sep=separator,
        quotechar=quote,
        header=None,
        dtype=strings,
        na_filter=False,
    )
    table = pa.table({str(k): pa.array(column) for k, column in frame.items()})
    if table.shape != shape or any(column.null_count for column in table.columns):
        raise _IrregularError
    return table


def _blocks(file: File, encoding: str, after: int) -> Iterator[tuple[bytes, bool]]:
    """Yield UTF-8 from the start of a line on, and at last an end for the final line."""
    above = "".join(islice(read_lines(file, encoding), after)).encode()
    with file.open() as stream:
        blocks: Iterator[bytes] = iter(partial(stream.read, _BLOCK_BYTES), b"")
        if not is_utf8(encoding):
            blocks = (text.encode() for text in read_blocks(file, encoding))
        first = next(blocks, b"").removeprefix(_BYTE_ORDER_MARK)
        if not first.startswith(above):
            raise _IrregularError
        yield first[len(above) :], False
        yield from ((block, False) for block in blocks)
    yield b"\n", True


def _find_rows(block: bytes, separator: int, quote: int) -> tuple[int, np.ndarray, int]:
    """Return the size of the block's whole rows, the line that each starts on, and their lines."""
    data = np.frombuffer(block, np.uint8)
    marks = np.flatnonzero((data == quote) | (data == ord("\n")))
    is_quote = data[marks] == quote
    quotes, at_ends = marks[is_quote], np.flatnonzero(~is_quote)
    ends, n_quotes_before = marks[at_ends], at_ends - np.arange(len(at_ends))
    last_lines = np.flatnonzero(n_quotes_before & 1 == 0)
    if not len(last_lines):
        return 0, last_lines, 0
    row_ends = ends[last_lines]
    size = int(row_ends[-1]) + 1
    quotes = quotes[quotes < size]
    opening, closing = quotes[::2], quotes[1::2]
    neighbours = np.concatenate([data[opening[opening > 0] - 1], data[closing + 1]])
    returns = np.flatnonzero(data[:size] == ord("\r")) if b"\r" in block else quotes[:0]
    starts = np.r_[0, ends[ends < size - 1] + 1]
    # A byte order mark starts a line where files were joined.
    has_marks = any(block.startswith(_BYTE_ORDER_MARK, k) for k in starts[data[starts] == 0xEF])
    if (
        has_marks
        or b"\0" in block
        or (data[returns + 1] != ord("\n")).any()
        or not np.isin(neighbours, [separator, quote, *b"\r\n"]).all()
    ):
        raise _IrregularError
    lengths = np.diff(row_ends, prepend=-1)
    is_empty = lengths == 1 + (data[np.maximum(row_ends - 1, 0)] == ord("\r"))
    return size, np.r_[0, last_lines[:-1] + 1][~is_empty], int(last_lines[-1]) + 1
