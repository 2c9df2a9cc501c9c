"""Read users' files of texts, whole or in chunks."""

import os
import sys
from collections.abc import Generator, Sequence
from itertools import islice
from numbers import Integral
from typing import Any, Literal, NamedTuple

import pandas as pd

from skbert.exceptions import InputError
from skbert.formats import Layout, count_words, folded, value_of
from skbert.tables._checks import drop_incomplete, warn_of_total_row
from skbert.tables._columns import (
    choose_columns,
    find_stray_words,
    positions_of,
    used_positions,
    warn_of_unused_texts,
)
from skbert.tables._features import (
    INPUT,
    decimal_mark,
    read_time_column,
    types_of_unused,
    with_plain_numbers,
)
from skbert.tables._labels import LabelOptions, read_labels
from skbert.tables._several_labels import indicators_as_lists
from skbert.tables._table import Table, open_table
from skbert.utils.cells import join_texts
from skbert.utils.choices import check_choice
from skbert.utils.files import PathLike
from skbert.utils.warnings import warn

Column = str | int | None
Columns = Sequence[str | int]
_TEXTS = ("text", "text_pair")
_CHARACTERS_PER_CHUNK = 2 * 10**7


class TableChunk(NamedTuple):
    """Some rows of a file, with all their cells as typed; their texts; and the file's length."""

    rows: pd.DataFrame
    texts: pd.Series | pd.DataFrame
    n_rows_in_file: int


def read_table(
    path: PathLike,
    *,
    text: Column | Columns | Literal[False] = None,
    text_pair: Column | bool = None,
    label: Column | Columns | Literal[False] = None,
    labels_separator: str | None = None,
    features: Column | Columns = None,
    group: Column = None,
    time: Column = None,
    dayfirst: bool | None = None,
    task: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    quote: str | None = None,
    member: str | None = None,
    skip_ragged: bool = False,
    line_numbers: bool = False,
    verbose: bool = True,
) -> pd.DataFrame:
    """Read labelled texts from a table in any usual format, an archive, or a folder of classes.

    Cells stay as typed, so "NA" and "007" are strings. Whatever is None is found from the file
    where it is obvious; otherwise a ``ValueError`` names the option that settles it. Rows with no
    text or label are left out, with a ``DataWarning``.

    Parameters
    ----------
    path : str or path
    text, label : str, int, None or False, default=None
        A column's name, in any case, or its number from 1. False reads no such column.
        ``text`` may be a list of columns, which are read as one document in that order, and
        ``label`` a list of 0/1 columns, one for each label.
    text_pair : str, int, bool or None, default=None
        The column of each pair's second text. With ``text=None``, None reads pairs where the
        header has names such as ``text_a`` and ``text_b``. True insists on pairs; False reads none.
    labels_separator : str, optional
        What joins several labels in one cell, such as ";".
    features : list of str or int, optional
        Other columns for a model to read. :func:`inputs_of` returns them with the texts' columns.
        Their cells stay strings, but a number such as 1.234,5 is rewritten as 1234.5.
    time : str or int, optional
        A column of dates or numbers that orders the rows.
    dayfirst : bool, optional
        Whether 01/02/2024 is in February. It is needed only if no date in the column settles that.
    group : str or int, optional
        A column of groups for cross-validation. A row with none is a group of its own.
    task : {"classification", "multilabel", "regression"}, optional
        Reads each label as one class, as a list of names, or as a number. None reads lists where
        the cells clearly join labels, and numbers if they have fractions.
    header : bool, optional
        Whether a row names the columns.
    separator, encoding : str, optional
    decimal : {".", ","}, optional
    sheet : str, optional
    quote : str, optional
        The character that encloses cells: a double or a single quote.
    member : str, optional
        Which of several tables to read: a file in a zip archive, or a key of a JSON object.
    skip_ragged : bool, default=False
        Leave out rows with too many cells, and count them in a ``DataWarning``.
    line_numbers : bool, default=False
        Add the column ``line``: each row's line in a text file, or its row in a sheet, from 1.
    verbose : bool, default=True
        Print what was guessed on standard error.

    Returns
    -------
    DataFrame
        The columns ``text``, for pairs ``text_pair``, ``label`` and, if asked for, ``group`` and
        ``time``. With ``features``, each of those and each column of the texts follows as
        ``input:NAME``. The index is each row's position among the file's rows. ``attrs`` holds the
        file's ``n_rows`` and ``encoding``, the ``columns`` read, the ``unused_columns`` and the
        ``unused_types`` of those that could be features or times, the ``task``, the ``notes`` that
        ``verbose`` prints, and as ``source`` the arguments that read it again.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skbert.datasets import read_table
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "reviews.csv")
    ...     _ = path.write_text("Review;Stars\\nNot bad;3,5\\nNA;1\\nGood, truly;4,5\\n")
    ...     read_table(path, verbose=False).to_dict("list")
    {'text': ['Not bad', 'NA', 'Good, truly'], 'label': [3.5, 1.0, 4.5]}
    """
    check_choice("task", task, (None, "classification", "multilabel", "regression"))
    check_choice("decimal", decimal, (None, ".", ","))
    check_choice("dayfirst", dayfirst, (None, True, False))
    columns: dict[str, Any] = {
        "text": _listed_if_many(text),
        "text_pair": False if text is False else text_pair,
        "label": _listed_if_many(label),
        "group": False if group is None else group,
        "time": False if time is None else time,
        "features": False if features is None else positions_of(_listed_if_many(features)),
    }
    columns = {role: column for role, column in columns.items() if column is not False}
    if not columns:
        raise ValueError("text and label are both False, so there is nothing to read.")
    layout = Layout(header, separator, encoding, sheet, quote, member, skip_ragged)
    with open_table(
        path,
        layout,
        _names_in(columns),
        loads_all_rows=True,
        keeps_empty_rows=text is False,  # labels without texts must line up with vectors
        needs_labels=text is not False and label is not False,
    ) as table:
        found = choose_columns(table, columns)
        if "text_pair" in columns and "text_pair" not in found:
            warn_of_unused_texts(table, found)
        used = used_positions(found)
        for position in positions_of(found.get("text", [])):
            for message in () if position + 1 in used else find_stray_words(table, position):
                table.add_warning(message)
        frame, reading = _read_columns(table, found, LabelOptions(task, labels_separator, decimal))
        if "time" in frame:
            frame["time"] = read_time_column(frame, table.unit, dayfirst)
    if "text" in frame:
        warn_of_total_row(frame, table)
    if "group" in frame:
        groups = frame.group.str.strip()
        frame["group"] = groups.mask(groups == "", "(alone) " + frame.index.astype(str))
    _report(table, verbose)
    lines = frame.pop("place")
    if line_numbers:
        frame["line"] = lines
    names = {
        role: [table.names[k] for k in at] if isinstance(at, list) else table.names[at]
        for role, at in found.items()
    }
    options = {
        role: name if columns[role] is None or columns[role] is True else columns[role]
        for role, name in names.items()
    }
    options |= vars(layout) | reading._asdict()
    options |= {} if dayfirst is None else {"dayfirst": dayfirst}
    if not skip_ragged:
        del options["skip_ragged"]
    frame.attrs = {"n_rows": table.n_rows, "task": reading.task, "notes": table.notes}
    frame.attrs |= {"columns": names, "encoding": table.encoding}
    frame.attrs["unused_types"] = types_of_unused(table, used)
    frame.attrs["unused_columns"] = [
        n for k, n in enumerate(table.header_names) if n and k not in used
    ]
    frame.attrs["source"] = {"path": os.fspath(path)} | options
    return frame


def _read_columns(
    table: Table, found: dict[str, Any], options: LabelOptions
) -> tuple[pd.DataFrame, LabelOptions]:
    """Return a column for each role, and the options that the labels were read by."""
    indicators = found["label"] if isinstance(found.get("label"), list) else []
    single = {role: at for role, at in found.items() if not isinstance(at, list)}
    cells = table.columns(sorted(used_positions(found)))
    texts = {role: _document(cells, found[role]) for role in _TEXTS if role in found}
    frame = pd.DataFrame(
        {"place": cells.place} | {k: cells[at] for k, at in single.items()} | texts
    )
    if indicators:
        named = cells[indicators].set_axis([table.names[k] for k in indicators], axis=1)
        frame["label"] = indicators_as_lists(named, cells.place, table.unit)
    if "label" in frame:
        frame, options = read_labels(frame, table, options, from_indicators=bool(indicators))
    else:
        frame = drop_incomplete(frame, table)
        options = options._replace(task=options.task or "classification")
    frame = frame[["place", *(role for role in found if role != "features")]]
    if "features" in found:
        cells = cells.loc[frame.index]
        marks = {
            k: decimal_mark(cells[k], table.names[k], options.decimal, table)
            for k in found["features"]
        }
        frame = frame.join(_inputs(cells, found, marks, table).add_prefix(INPUT))
    return frame, options


def _document(cells: pd.DataFrame, at: int | list[int]) -> pd.Series:
    """Some tokenizers keep carriage returns, so a file from Windows would give other vectors."""
    texts = cells[at]
    if isinstance(at, list):
        texts = pd.Series(
            map(join_texts, texts.to_numpy()), texts.index, dtype=texts.dtypes.iloc[0]
        )
    return texts.str.replace(r"\r\n?", "\n", regex=True)


def _inputs(
    cells: pd.DataFrame, found: dict[str, Any], marks: dict[int, str | None], table: Table
) -> pd.DataFrame:
    """Return each column of the texts and then each feature, under the file's names."""
    texts = [k for role in _TEXTS for k in positions_of(found.get(role, []))]
    columns = [_document(cells, k) for k in texts]
    columns += [with_plain_numbers(cells[k], mark) for k, mark in marks.items()]
    return pd.concat(columns, axis=1).set_axis([table.names[k] for k in (*texts, *marks)], axis=1)


def _listed_if_many(columns: Any) -> Any:
    return list(columns) if isinstance(columns, tuple | pd.Index) else columns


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
    spreadsheet or a JSON document is held in memory.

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
        ``n_rows_in_file``. ``rows.attrs`` holds the ``notes``. With ``features``, ``texts`` is the
        table that :func:`inputs_of` gives, and its ``attrs`` has the number of ``text_columns``.
    """
    if not isinstance(chunk_size, Integral) or chunk_size < 1:
        raise ValueError(f"chunk_size must be an int, 1 or more; got {chunk_size!r}.")
    layout = Layout(header, separator, encoding, sheet, quote, member, skip_ragged)
    usual = [usual_text] if isinstance(usual_text, str) else list(usual_text or ())
    columns: dict[str, Any] = {"text": _listed_if_many(text)}
    if features is not None:
        columns["features"] = positions_of(_listed_if_many(features))
    if text_pair is not None or len(usual) == 2:
        columns["text_pair"] = True if text_pair is None else text_pair
    wanted = _names_in(columns) or usual
    with open_table(path, layout, wanted, loads_all_rows=False, keeps_empty_rows=True) as table:
        found, sample = _choose_texts(table, columns, usual), table.sample()
        if len(positions := used_positions(found, _TEXTS)) == 1:
            # This is no warning, since the caller gets that column too.
            table.notes += find_stray_words(table, found["text"])
        marks = {
            k: decimal_mark(sample[k], table.names[k], decimal, table)
            for k in found.get("features", ())
        }
        _report(table, verbose)
        records, done = table.rows(), 0
        while True:
            some, size = [], 0
            for _, cells in islice(records, chunk_size):
                some.append(cells)
                if (size := size + sum(map(len, cells))) > _CHARACTERS_PER_CHUNK:
                    break
            if not some:
                return
            index = range(done, done + len(some))
            rows = pd.DataFrame([list(map(str, cells)) for cells in some], index, table.names)
            numbered = rows.set_axis(range(rows.shape[1]), axis=1)
            if features is None:
                sides = {role: found[role] for role in _TEXTS if role in found}
                texts = pd.concat([_document(numbered, at) for at in sides.values()], axis=1)
                texts.columns = [table.names[positions_of(at)[0]] for at in sides.values()]
                texts = texts if len(sides) > 1 else texts.iloc[:, 0]
            else:
                texts = _inputs(numbered, found, marks, table)
                texts.attrs["text_columns"] = len(positions)
            if keep_types:
                values = [list(map(value_of, cells)) for cells in some]
                rows = pd.DataFrame(values, index, table.names, dtype=object)
                rows.attrs["arrow_types"] = table.arrow_types
            rows.attrs["notes"] = table.notes
            done += len(some)
            yield TableChunk(rows, texts, table.n_rows)


def _choose_texts(table: Table, columns: dict[str, Any], usual: list[str]) -> dict[str, Any]:
    with_words = [any(map(count_words, column)) for column in table.sample()]
    # Only a name in the header counts: "column 1" may be anything in another file.
    named = {folded(n) for n, is_ok in zip(table.header_names, with_words, strict=True) if is_ok}
    asked = [role for role in _TEXTS if columns.get(role) is not None and columns[role] is not True]
    if usual and not asked and {folded(name) for name in usual} <= named:
        columns = columns | dict(zip(_TEXTS, usual, strict=False))
    found = choose_columns(table, columns)
    sides = {role: positions_of(found[role]) for role in _TEXTS if role in found}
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


def _names_in(columns: dict[str, Any]) -> list[str]:
    listed = (column if isinstance(column, list) else [column] for column in columns.values())
    return [name for names in listed for name in names if isinstance(name, str)]


def _report(table: Table, verbose: bool) -> None:
    for note in table.notes if verbose else ():
        print(note, file=sys.stderr)
    for warning in table.warnings:
        warn(warning)
