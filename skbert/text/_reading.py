"""Read the containers that users keep texts in, and refuse what is not text."""

import re
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np

from skbert.exceptions import InputError
from skbert.utils.choices import check_choice

# One string, or the two of a pair.
Text = tuple[str, ...]

_SURROGATE = re.compile("[\ud800-\udfff]")
_ACCEPTED = "Pass a list, array or Series of strings, or a table of one column (two for pairs)."


def read_texts(X: Any, *, pairs: bool) -> list[Text]:
    """Return the rows of ``X`` by position, as tuples of one string, or two with ``pairs``."""
    check_choice("pairs", pairs, (True, False))
    table = as_table(X, _ACCEPTED)
    n_columns = table.shape[1]
    if len(table) == 0:
        raise ValueError("X holds no texts; at least one is needed.")
    if pairs and n_columns != 2:
        raise ValueError(
            f"Pairs need a table of two columns or a list of 2-tuples; X has {n_columns} column(s)."
        )
    if not pairs and n_columns != 1:
        fix = {
            2: ", or set pairs=True to encode the two together",
            3: ", or if these are spans, use a BertSpanFeaturizer, alone or in LayerSearchCV",
        }.get(n_columns, "")
        raise ValueError(
            f"X has {n_columns} columns, but one column of texts is needed. "
            f"Select it, as in df['text'] or with a ColumnTransformer{fix}. To use all the "
            "columns, give ModelSearchCV the texts' names as text=[…]."
        )
    columns = [read_column(X, table, column) for column in range(n_columns)]
    return list(zip(*columns, strict=True))


def read_texts_or_pairs(X: Any) -> list[Text]:
    """Let the shape of ``X`` say whether its rows are pairs."""
    rows = np.asarray(X, dtype=object)
    is_pair = rows.shape[1:] == (2,) or (rows.size > 0 and isinstance(rows.flat[0], tuple | list))
    return read_texts(X, pairs=is_pair)


def replace_surrogates(text: str) -> str:
    """Replace unpaired surrogates, such as half of an emoji, which tokenizers refuse."""
    return _SURROGATE.sub("\ufffd", text)


def as_table(X: Any, accepted: str) -> np.ndarray:
    if isinstance(X, str | bytes):
        raise ValueError("X is a single string. Wrap it in a list: [text].")
    if isinstance(X, Iterator):
        raise TypeError("X is an iterator, which can be read only once. Pass list(X).")
    if isinstance(X, Mapping | Set):
        raise TypeError(f"X is a {type(X).__name__}, which has no rows. {accepted}")
    table = np.asarray(X, dtype=object)
    if table.ndim == 1:
        is_row = [isinstance(item, tuple | list) for item in table]
        if any(is_row):
            return _stack_rows(table, is_row)
        return table[:, None]
    if table.ndim != 2:
        raise TypeError(f"X is a {type(X).__name__} of {table.ndim} dimensions. {accepted}")
    return table


def _stack_rows(items: np.ndarray, is_row: list[bool]) -> np.ndarray:
    rows = [tuple(item) if many else (item,) for item, many in zip(items, is_row, strict=True)]
    table = np.empty((len(rows), len(rows[0])), dtype=object)
    for position, row in enumerate(rows):
        if len(row) != table.shape[1]:
            raise ValueError(
                f"Row {position} of X holds {len(row)} value(s), but row 0 holds "
                f"{table.shape[1]}. Every row must be one text, or every row a pair or a span."
            )
        table[position] = row
    return table


def read_column(X: Any, table: np.ndarray, column: int) -> list[str]:
    values = table[:, column].tolist()
    for position, value in enumerate(values):
        if not isinstance(value, str):
            raise _not_text(X, value, position, column, table.shape[1])
        if not value.isascii():
            values[position] = replace_surrogates(value)
    return values


def name_row(X: Any, position: int) -> str:
    import pandas as pd

    if isinstance(X, pd.Series | pd.DataFrame) and str(X.index[position]) != str(position):
        return f"row {position} (index {X.index[position]})"
    return f"row {position}"


def _not_text(X: Any, value: Any, position: int, column: int, n_columns: int) -> ValueError:
    import pandas as pd

    place = name_row(X, position)
    if isinstance(X, pd.DataFrame):
        place += f", column {X.columns[column]!r}"
    elif n_columns > 1:
        place += f", column {column}"
    fields = {"place": place, "value": value, "rows": [position], "column": column}
    if pd.isna(value) is True:
        fix = "Drop such rows, or fill them with fillna('')."
        return InputError("The text in {place} is missing ({value!r}). " + fix, **fields)
    fix = "Decode it first." if isinstance(value, bytes) else "If it is meant as text, use str()."
    problem = "The value in {place} is not text but {kind}: {value!r:.60}. "
    return InputError(problem + fix, kind=type(value).__name__, **fields)
