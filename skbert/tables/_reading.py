"""Read users' files of texts, whole or in chunks."""

import os
import sys
import warnings
from collections.abc import Generator
from itertools import islice
from numbers import Integral
from typing import Any, Literal, NamedTuple

import pandas as pd

from skbert._choices import check_choice
from skbert._files import PathLike
from skbert.exceptions import DataWarning, InputError
from skbert.tables._columns import count_words, find_column, guess_label, guess_text
from skbert.tables._numbers import are_measurements, read_numbers
from skbert.tables._problems import check_not_codes, drop_incomplete, find_lookalikes, find_total
from skbert.tables._records import folded
from skbert.tables._table import Layout, Table, open_table

Column = str | int | None
_CHARACTERS_PER_CHUNK = 2 * 10**7


class TableChunk(NamedTuple):
    """Some rows of a file, with all their cells as typed; their texts; and the file's length."""

    rows: pd.DataFrame
    texts: pd.Series
    n_rows_in_file: int


def read_table(
    path: PathLike,
    *,
    text: Column | Literal[False] = None,
    label: Column | Literal[False] = None,
    group: Column = None,
    task: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    line_numbers: bool = False,
    verbose: bool = True,
) -> pd.DataFrame:
    """Read labelled texts from a CSV, TSV, Excel, JSON Lines or Parquet file.

    Cells stay as typed, so "NA" and "007" are strings. Whatever is None is found from the file
    where it is obvious; otherwise a ``ValueError`` names the option that settles it. Rows with no
    text or label are left out, with a ``DataWarning``.

    Parameters
    ----------
    path : str or path
    text, label : str, int, None or False, default=None
        A column's name, in any case, or its number from 1. False reads no such column.
    group : str or int, optional
        A column of groups for cross-validation. A row with none is a group of its own.
    task : {"classification", "regression"}, optional
        "regression" reads the labels as numbers. None does so if they have fractions.
    header : bool, optional
        Whether a row names the columns.
    separator, encoding : str, optional
    decimal : {".", ","}, optional
    sheet : str, optional
    line_numbers : bool, default=False
        Add the column ``line``: each row's line in a text file, or its row in a sheet, from 1.
    verbose : bool, default=True
        Print what was guessed on standard error.

    Returns
    -------
    DataFrame
        The columns ``text``, ``label`` and, if asked for, ``group``. The index is each row's
        position among the file's rows. ``attrs`` holds the file's ``n_rows``, the ``columns``
        read, the ``task``, the ``notes`` that ``verbose`` prints, and as ``source`` the arguments
        that read it again.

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
    check_choice("task", task, (None, "classification", "regression"))
    check_choice("decimal", decimal, (None, ".", ","))
    columns: dict[str, Any] = {
        "text": text,
        "label": label,
        "group": False if group is None else group,
    }
    columns = {role: column for role, column in columns.items() if column is not False}
    if not columns:
        raise ValueError("text and label are both False, so there is nothing to read.")
    layout = Layout(header, separator, encoding, sheet)
    is_aligned = text is False  # labels alone belong to vectors, row for row
    with open_table(
        path, layout, _names_in(columns), is_held_whole=True, is_aligned=is_aligned
    ) as table:
        positions = _choose_columns(table, columns)
        rows = [(place, *(cells[k] for k in positions.values())) for place, cells in table.rows()]
        frame = pd.DataFrame(rows, columns=["place", *positions])
        is_guess, is_numeric = task is None and "label" in frame, task == "regression"
        if is_guess and are_measurements(frame.label.unique().tolist()):
            task, is_numeric = "regression", True
            table.notes.append("The labels are numbers with fractions, so the task is regression.")
        frame, problems = drop_incomplete(frame, table.unit, is_numeric=is_numeric)
        if "label" in frame and is_numeric:
            places = [f"{table.unit} {place}" for place in frame.place]
            numbers = read_numbers(frame.label.tolist(), places, decimal, table.separator)
            problems += check_not_codes(frame.label.tolist(), numbers) if is_guess else []
            frame["label"] = numbers
        elif "label" in frame:
            problems += find_lookalikes(frame.label)
    if "text" in frame:
        frame["text"] = _with_plain_line_ends(frame.text)
        problems += find_total(frame, table.unit)
    if "group" in frame:
        groups = frame.group.str.strip()
        frame["group"] = groups.mask(groups == "", "(alone) " + frame.index.astype(str))
    _print_notes(table, verbose)
    _warn(table.problems + problems)
    lines = frame.pop("place")
    if line_numbers:
        frame["line"] = lines
    frame.attrs = {"n_rows": table.n_rows, "task": task or "classification", "notes": table.notes}
    names = frame.attrs["columns"] = {role: table.names[k] for role, k in positions.items()}
    options = {role: names[role] if at is None else at for role, at in columns.items()}
    options |= vars(layout) | {"decimal": decimal, "task": frame.attrs["task"]}
    frame.attrs["source"] = {"path": os.fspath(path)} | options
    return frame


def read_table_in_chunks(
    path: PathLike,
    *,
    text: Column = None,
    usual_text: str | None = None,
    chunk_size: int = 2000,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    verbose: bool = True,
) -> Generator[TableChunk, None, None]:
    """Yield every row of a file in order, a few at a time, to predict or to embed.

    Empty rows keep their places. The whole file is checked before the first chunk. Only an Excel
    sheet is held in memory.

    Parameters
    ----------
    path, text, header, separator, encoding, sheet, verbose : as in :func:`read_table`
    usual_text : str, optional
        With ``text=None``, a column that the header names so is taken before any guess, if it
        holds words.
    chunk_size : int, default=2000
        The most rows in a chunk.

    Yields
    ------
    TableChunk
        A named tuple: ``rows``, a DataFrame of strings with all the file's columns; ``texts``, a
        Series in which a missing text is ""; and ``n_rows_in_file``. ``rows.attrs`` holds the
        ``notes``.
    """
    if not isinstance(chunk_size, Integral) or chunk_size < 1:
        raise ValueError(f"chunk_size must be an int, 1 or more; got {chunk_size!r}.")
    layout, columns = Layout(header, separator, encoding, sheet), {"text": text}
    wanted = _names_in(columns) or _names_in({"text": usual_text})
    with open_table(path, layout, wanted, is_held_whole=False, is_aligned=True) as table:
        with_words = [any(map(count_words, column)) for column in table.sample()]
        # Only a name in the header counts: "column 1" may be anything in another file.
        named = zip(table.header_names, with_words, strict=True)
        if (
            text is None
            and usual_text
            and (folded(usual_text), True) in [(folded(n), w) for n, w in named]
        ):
            columns["text"] = usual_text
        position = _choose_columns(table, columns)["text"]
        name = table.names[position]
        if columns["text"] is not None:
            table.notes.append(f"The texts are in {name!r}.")
        if not with_words[position] and any(with_words):
            message = (
                "Column {column!r} holds no words. If another has the texts, name it with {option}."
            )
            if text is None:
                raise InputError(message, column=name, option="text")
            table.problems.append(DataWarning(message, column=name, option="text"))
        _print_notes(table, verbose)
        _warn(table.problems)
        records, done = table.rows(), 0
        while True:
            some, size = [], 0
            for _, cells in islice(records, chunk_size):
                some.append(cells)
                if (size := size + sum(map(len, cells))) > _CHARACTERS_PER_CHUNK:
                    break
            if not some:
                return
            rows = pd.DataFrame(some, range(done, done + len(some)), table.names)
            rows.attrs["notes"] = table.notes
            done += len(some)
            yield TableChunk(rows, _with_plain_line_ends(rows.iloc[:, position]), table.n_rows)


def _names_in(columns: dict[str, Any]) -> list[str]:
    return [column for column in columns.values() if isinstance(column, str)]


def _choose_columns(table: Table, columns: dict[str, Any]) -> dict[str, int]:
    found = {
        role: find_column(table.names, column, role)
        for role, column in columns.items()
        if column is not None
    }
    guesses = []
    for role, guess in (("text", guess_text), ("label", guess_label)):
        if role in columns and role not in found:
            taken = {k for other, k in found.items() if other != "group"}
            # The texts may be their own groups, which keeps duplicates in one fold.
            if role == "label" and "group" in found and folded(table.names[found["group"]]) != role:
                taken.add(found["group"])
            found[role] = guess(table.names, table.sample(), taken)
            guesses.append(f"the {role}s are in {table.names[found[role]]!r}")
    if "text" in found and found["text"] == found.get("label"):
        raise InputError(
            "The texts and the labels are one column. Name another with {option}.", option="label"
        )
    if "group" in found and found["group"] == found.get("label"):
        raise InputError(
            "With labels as groups, no class is learned. Name another with {option}.",
            option="group",
        )
    if guesses:
        table.notes.append(f"Guessed columns: {', and '.join(guesses)}.")
    return {role: found[role] for role in columns}


def _warn(problems: list[Any]) -> None:
    for problem in problems:
        warnings.warn(problem, DataWarning, stacklevel=3)


def _with_plain_line_ends(texts: pd.Series) -> pd.Series:
    """Some tokenizers keep a carriage return, and the result would depend on who saved the file."""
    return texts.str.replace(r"\r\n?", "\n", regex=True)


def _print_notes(table: Table, verbose: bool) -> None:
    for note in table.notes if verbose else ():
        print(note, file=sys.stderr)
