"""What both readers share: the options that name columns, and the inputs made of those columns."""

import sys
from collections.abc import Sequence
from typing import Any

import pandas as pd

from skbert.tables._columns import (
    positions_of,
)
from skbert.tables._features import (
    with_plain_numbers,
)
from skbert.tables._table import Table
from skbert.utils.cells import join_texts
from skbert.utils.warnings import warn

Column = str | int | None
Columns = Sequence[str | int]
TEXTS = ("text", "text_pair")


def document(cells: pd.DataFrame, at: int | list[int]) -> pd.Series:
    """Some tokenizers keep carriage returns, so a file from Windows would give other vectors."""
    texts = cells[at]
    if isinstance(at, list):
        texts = pd.Series(
            map(join_texts, texts.to_numpy()), texts.index, dtype=texts.dtypes.iloc[0]
        )
    return texts.str.replace(r"\r\n?", "\n", regex=True)


def input_columns(
    cells: pd.DataFrame, found: dict[str, Any], marks: dict[int, str | None], table: Table
) -> pd.DataFrame:
    """Return each column of the texts and then each feature, under the file's names."""
    texts = [k for role in TEXTS for k in positions_of(found.get(role, []))]
    columns = [document(cells, k) for k in texts]
    columns += [with_plain_numbers(cells[k], mark) for k, mark in marks.items()]
    return pd.concat(columns, axis=1).set_axis([table.names[k] for k in (*texts, *marks)], axis=1)


def listed_if_many(columns: Any) -> Any:
    return list(columns) if isinstance(columns, tuple | pd.Index) else columns


def names_in(columns: dict[str, Any]) -> list[str]:
    listed = (column if isinstance(column, list) else [column] for column in columns.values())
    return [name for names in listed for name in names if isinstance(name, str)]


def report(table: Table, verbose: bool) -> None:
    for note in table.notes if verbose else ():
        print(note, file=sys.stderr)
    for warning in table.warnings:
        warn(warning)
