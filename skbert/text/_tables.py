"""Read an ``X`` whose columns go by name: some hold texts, and the others may be features."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from skbert.exceptions import InputError
from skbert.utils.cells import join_texts

if TYPE_CHECKING:
    import pandas as pd


def is_table(X: Any) -> bool:
    """Tell whether ``X`` has rows, and columns that go by name."""
    is_records = isinstance(X, list | tuple) and all(isinstance(row, Mapping) for row in X)
    return (is_records or hasattr(X, "columns")) and len(X) > 0


def as_frame(X: Any) -> "pd.DataFrame":
    """Return a DataFrame whose columns have distinct strings as names."""
    import pandas as pd

    X = X.to_pandas() if hasattr(X, "to_pandas") else X
    if isinstance(X, list | tuple) and all(isinstance(row, Mapping) for row in X):
        X = pd.DataFrame(list(X), dtype=object)
    if not isinstance(X, pd.DataFrame):
        raise TypeError(
            "This model reads its columns by name, so X must be a DataFrame or a list of dicts; "
            f"got {X!r:.60}."
        )
    if len(X) == 0:
        raise ValueError("X has no rows; at least one is needed.")
    names = list(map(str, X.columns))
    return X if names == list(X.columns) else X.set_axis(names, axis=1)


def check_has_columns(frame: "pd.DataFrame", names: Iterable[str]) -> None:
    counts = Counter(frame.columns)
    if missing := [name for name in names if not counts[name]]:
        raise InputError(
            "The table lacks the column(s) {missing}, which the model reads. It has {found:.200}.",
            missing=", ".join(map(repr, missing)),
            found=", ".join(map(repr, counts)),
            column=missing[0],
        )
    for name in names:
        if counts[name] > 1:
            message = "The table has {n} columns named {column!r}. Rename or drop all but one."
            raise InputError(message, n=counts[name], column=name)


def text_names(text: Any, *, pairs: bool) -> list[str]:
    """Check the parameter ``text``, which is a column's name or a list of them."""
    is_many = isinstance(text, Iterable) and not isinstance(text, str | Iterator | set)
    names = [str(name) for name in (text if is_many else [text])]
    if len(set(names)) < max(len(names), 1 + pairs):
        needed = "two or more distinct columns, for pairs" if pairs else "distinct columns"
        raise ValueError(f"text must name {needed}; got {text!r:.60}.")
    return names


def texts_in(frame: "pd.DataFrame", names: Sequence[str], *, pairs: bool) -> list[Any]:
    """Return a document for each row. With ``pairs``, the last column is the second text."""
    if pairs:
        sides = (texts_in(frame, side, pairs=False) for side in (names[:-1], names[-1:]))
        return list(zip(*sides, strict=True))
    return list(map(join_texts, zip(*(frame[name].tolist() for name in names), strict=True)))


def texts_of_table(X: Any, names: Sequence[str], *, pairs: bool) -> list[Any]:
    """Do what ``texts_in`` does, for a table that has not been checked."""
    check_has_columns(frame := as_frame(X), names)
    return texts_in(frame, names, pairs=pairs)
