"""Read a table of spans: words or phrases, each given by its place in a text."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skbert.exceptions import InputError
from skbert.text._reading import as_table, name_row, read_column

SPAN_COLUMNS = ["text", "start", "end"]
_ACCEPTED = "Pass a table of the columns text, start and end, or a list of such 3-tuples."


@dataclass(frozen=True)
class Spans:
    """``texts`` are distinct. Each row has its text's position among them, and two offsets."""

    texts: list[str]
    text_ids: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    X: Any

    def __len__(self) -> int:
        return len(self.text_ids)

    def words(self) -> list[str]:
        rows = zip(self.text_ids.tolist(), self.starts.tolist(), self.ends.tolist(), strict=True)
        return [self.texts[text][start:end] for text, start, end in rows]

    def refuse(self, rows: Any, problem: str) -> None:
        """Raise an error for these rows, if there are any. ``problem`` is a template."""
        if len(rows) == 0:
            return
        row = int(rows[0])
        text, start, end = self.texts[self.text_ids[row]], self.starts[row], self.ends[row]
        others = f" So do {len(rows) - 1:,} more row(s)." if len(rows) > 1 else ""
        finding, _, fix = problem.partition(". ")
        raise InputError(
            f"The span from {start} to {end} ({{place}}) {finding}.{others} {fix}",
            place=name_row(self.X, row),
            rows=[int(each) for each in rows],
            length=len(text),
            word=text[start:end],
        )


def read_spans(X: Any) -> Spans:
    """Take the columns by their names if a DataFrame has all three, and otherwise by position."""
    if hasattr(X, "columns") and set(SPAN_COLUMNS) <= set(X.columns):
        X = X[SPAN_COLUMNS]
    if isinstance(X, str | bytes):
        raise ValueError(f"X is a single string. {_ACCEPTED}")
    table = as_table(X, _ACCEPTED)
    if len(table) == 0:
        raise ValueError("X holds no spans; at least one is needed.")
    if table.shape[1] != len(SPAN_COLUMNS):
        raise ValueError(f"X has {table.shape[1]} column(s), which are not spans. {_ACCEPTED}")
    id_of: dict[str, int] = {}
    text_ids = np.array([id_of.setdefault(text, len(id_of)) for text in read_column(X, table, 0)])
    starts, ends = (_read_offsets(X, table, column) for column in (1, 2))
    spans = Spans(list(id_of), text_ids, starts, ends, X)
    lengths = np.array([len(text) for text in id_of])[text_ids]
    spans.refuse(np.flatnonzero(starts > ends), "ends before it starts. Swap start and end.")
    spans.refuse(
        np.flatnonzero((starts < 0) | (ends > lengths)),
        "lies outside its text of {length} characters. Count characters from 0, as in "
        "text[start:end], and not bytes or tokens.",
    )
    spans.refuse(
        np.flatnonzero(starts == ends),
        "holds no character, and so no token. Give the end as in text[start:end].",
    )
    return spans


def spans_if_any(X: Any) -> Spans | None:
    """Return the spans in ``X``, or None if it holds anything else."""
    if len(getattr(X, "shape", ())) > 2:  # vectors, which would be slow to turn into objects
        return None
    try:
        return read_spans(X)
    except (TypeError, ValueError):
        return None


def _read_offsets(X: Any, table: np.ndarray, column: int) -> np.ndarray:
    import pandas as pd

    # A file's cells are strings, and a column that once had a gap holds floats.
    values = pd.to_numeric(pd.Series(table[:, column]), errors="coerce")
    values = values.to_numpy(float, na_value=np.nan)
    is_whole = (np.abs(values) < 2**53) & (values == np.round(values))
    if rows := np.flatnonzero(~is_whole).tolist():
        raise InputError(
            "The span's {column} ({place}) is {value!r:.40}. It must be a whole number: a "
            "position among the text's characters.",
            column=SPAN_COLUMNS[column],
            place=name_row(X, rows[0]),
            value=table[rows[0], column],
            rows=rows,
        )
    return values.astype(np.int64)
