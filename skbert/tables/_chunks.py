"""Read every row of a file, a few at a time, to predict or to embed."""

from collections.abc import Generator
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

import pandas as pd

from skbert.exceptions import InputError
from skbert.formats import Layout, count_words, folded, value_of
from skbert.tables._columns import (
    choose_columns,
    find_stray_words,
    positions_of,
    used_positions,
)
from skbert.tables._features import (
    decimal_mark,
)
from skbert.tables._inputs import (
    TEXTS,
    Column,
    Columns,
    document,
    input_columns,
    listed_if_many,
    names_in,
    report,
)
from skbert.tables._table import Table, open_table
from skbert.utils.files import PathLike

_CHARACTERS_PER_CHUNK = 2 * 10**7


class TableChunk(NamedTuple):
    """Some rows of a file, with all their cells as typed; their texts; and the file's length."""

    rows: pd.DataFrame
    texts: pd.Series | pd.DataFrame
    n_rows_in_file: int


def read_table_in_chunks(
    path: PathLike,
    *,
    text: Column | Columns = None,
    text_pair: Column = None,
    features: Column | Columns = None,
    decimal: str | None = None,
    usual_text: str | tuple[str, str] | None = None,
    chunk_size: int = 2000,
    keep_types: bool = False,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    quote: str | None = None,
    member: str | None = None,
    skip_ragged: bool = False,
    verbose: bool = True,
) -> Generator[TableChunk, None, None]:
    """Yield every row of a file in order, a few at a time, to predict or to embed.

    Empty rows keep their places. The whole file is checked before the first chunk. Only a
    spreadsheet or a JSON or YAML document is held in memory.

    Parameters
    ----------
    path, text, header, separator, encoding, sheet, verbose : as in :func:`read_table`
    features, decimal, quote, member, skip_ragged : as in :func:`read_table`
        A row that is skipped keeps its place, as an empty one.
    text_pair : str or int, optional
        The column of each pair's second text.
    usual_text : str or pair of str, optional
        With ``text=None``, a column that the header names so is taken before any guess, if it
        holds words. Two names ask for pairs.
    chunk_size : int, default=2000
        The most rows in a chunk.
    keep_types : bool, default=False
        Give the numbers, booleans and lists of JSON, Parquet or a sheet as such in ``rows``.

    Yields
    ------
    TableChunk
        A named tuple: ``rows``, a DataFrame of strings with all the file's columns; ``texts``, a
        Series in which a missing text is "", or for pairs a DataFrame of two columns; and
        ``n_rows_in_file``. ``rows.attrs`` holds the ``notes``, and the ``paths`` inside nested
        cells. With ``features``, ``texts`` is the table that :func:`inputs_of` gives, and its
        ``attrs`` has the number of ``text_columns``.
    """
    if not isinstance(chunk_size, Integral) or chunk_size < 1:
        raise ValueError(f"chunk_size must be an int, 1 or more; got {chunk_size!r}.")
    layout = Layout(header, separator, encoding, sheet, quote, member, skip_ragged)
    usual = [usual_text] if isinstance(usual_text, str) else list(usual_text or ())
    columns: dict[str, Any] = {"text": listed_if_many(text)}
    if features is not None:
        columns["features"] = positions_of(listed_if_many(features))
    if text_pair is not None or len(usual) == 2:
        columns["text_pair"] = True if text_pair is None else text_pair
    wanted = names_in(columns) or usual
    with open_table(path, layout, wanted, loads_all_rows=False, keeps_empty_rows=True) as table:
        found, sample = _choose_texts(table, columns, usual), table.sample()
        if len(positions := used_positions(found, TEXTS)) == 1:
            # This is no warning, since the caller gets that column too.
            table.notes += find_stray_words(table, found["text"])
        marks = {
            k: decimal_mark(sample[k], table.names[k], decimal, table)
            for k in found.get("features", ())
        }
        report(table, verbose)
        n_own = table.n_columns
        read = sorted({*range(n_own), *used_positions(found)})
        records, done = table.rows(read), 0
        while True:
            some, size = [], 0
            for _, cells in islice(records, chunk_size):
                some.append(cells)
                if (size := size + sum(map(len, cells))) > _CHARACTERS_PER_CHUNK:
                    break
            if not some:
                return
            index = range(done, done + len(some))
            numbered = pd.DataFrame([list(map(str, cells)) for cells in some], index, read)
            rows = numbered.iloc[:, :n_own].set_axis(table.names[:n_own], axis=1)
            if features is None:
                sides = {role: found[role] for role in TEXTS if role in found}
                texts = pd.concat([document(numbered, at) for at in sides.values()], axis=1)
                texts.columns = [table.names[positions_of(at)[0]] for at in sides.values()]
                texts = texts if len(sides) > 1 else texts.iloc[:, 0]
            else:
                texts = input_columns(numbered, found, marks, table)
                texts.attrs["text_columns"] = len(positions)
            if keep_types:
                values = [list(map(value_of, cells[:n_own])) for cells in some]
                rows = pd.DataFrame(values, index, rows.columns, dtype=object)
                rows.attrs["arrow_types"] = table.arrow_types
            rows.attrs |= {"notes": table.notes, "paths": table.names[n_own:]}
            done += len(some)
            yield TableChunk(rows, texts, table.n_rows)


def _choose_texts(table: Table, columns: dict[str, Any], usual: list[str]) -> dict[str, Any]:
    with_words = [any(map(count_words, column)) for column in table.sample()]
    # Only a name in the header counts: "column 1" may be anything in another file.
    named = {folded(n) for n, is_ok in zip(table.header_names, with_words, strict=True) if is_ok}
    asked = [role for role in TEXTS if columns.get(role) is not None and columns[role] is not True]
    if usual and not asked and {folded(name) for name in usual} <= named:
        columns = columns | dict(zip(TEXTS, usual, strict=False))
    found = choose_columns(table, columns)
    sides = {role: positions_of(found[role]) for role in TEXTS if role in found}
    if columns["text"] is not None:
        names = " and ".join(repr(table.names[k]) for side in sides.values() for k in side)
        table.notes.append(f"The texts are in {names}.")
    message = "Column {column!r} holds no words. If another has the texts, name it with {option}."
    for role, (at, *more) in sides.items():
        if not any(with_words[k] for k in (at, *more)) and any(with_words):
            if role not in asked:
                raise InputError(message, column=table.names[at], option=role)
            table.add_warning(message, column=table.names[at], option=role)
    return found
