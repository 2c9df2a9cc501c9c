"""Read the table of a model search: decide each column's type once, and look for leaks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from skbert.ensemble import TableClassifier, TableRegressor
from skbert.exceptions import DataWarning, InputError
from skbert.text import Inputs, as_frame, check_has_columns, read_texts, text_names, texts_in
from skbert.utils.cells import (
    ColumnType,
    as_category,
    as_number,
    cell_text,
    count_values,
    strays_among_numbers,
    type_of_series,
)
from skbert.utils.target import Target
from skbert.utils.warnings import warn

# A column gives the label away if it alone explains this share of the label's variance.
_GIVES_AWAY = 0.9
_N_BINS, _MAX_CELLS_CHECKED = 32, 5_000_000
_LEFT_OUT = {
    ColumnType.DATE: "Column {column!r} holds dates, which are not used as a feature.",
    ColumnType.DISTINCT: "Column {column!r} is not used, because nearly all its values differ. If "
    "it holds texts, add it to {text_option}.",
}
_BY_TIME = " To test on later rows than are trained on, pass it as {time_option}."


@dataclass(frozen=True)
class SearchTable:
    """``types`` has each column besides those of the ``text``, also any that is no feature."""

    frame: pd.DataFrame
    text: list[str]
    pairs: bool
    types: dict[str, ColumnType]

    @classmethod
    def read(cls, X: Any, y: Any, text: Any, *, pairs: bool) -> Self:
        frame, names = as_frame(X), text_names(text, pairs=pairs)
        check_has_columns(frame, [*names, *frame.columns])
        labels = pd.DataFrame(y).items() if isinstance(y, pd.Series | pd.DataFrame) else ()
        if own := [k for k, cells in labels if k in frame and _cells(cells) == _cells(frame[k])]:
            raise InputError(
                "Column {column!r} holds the labels, so the model must not read it. Pass "
                "X.drop(columns={own!r:.200}).",
                column=own[0],
                own=own,
            )
        others = (name for name in frame if name not in names)
        return cls(frame, names, pairs, {name: type_of_series(frame[name]) for name in others})

    @property
    def features(self) -> dict[str, str]:
        return {name: each.value for name, each in self.types.items() if each.is_feature}

    def inputs(self) -> Inputs:
        X = texts_in(self.frame, self.text, pairs=self.pairs)
        inputs = Inputs.of(X, read_texts(X, pairs=self.pairs))
        # Rows without any text have nothing in common that a model could memorise.
        empty = [row for row, text in enumerate(inputs.texts) if not any(text)]
        inputs.digests[empty] += np.arange(len(empty))
        return inputs

    def model(self, estimator: Any, target: Target, **options: Any) -> Any:
        """Return an unfitted model that takes the table, around an estimator of its texts."""
        model_class = TableRegressor if target.is_regression else TableClassifier
        columns = list(self.features)
        return model_class(estimator, list(self.text), pairs=self.pairs, columns=columns, **options)

    @cached_property
    def summary(self) -> list[dict[str, Any]]:
        """Say how each column besides the texts is read, as plain data."""
        rows = []
        for name, column_type in self.types.items():
            counts = count_values(self.frame[name].tolist())
            is_numeric = column_type in (ColumnType.NUMBER, ColumnType.BOOLEAN)
            missing = [v for v in counts if (pd.isna(as_number(v)) if is_numeric else not v)]
            sizes = {"n_values": len(counts) - len(missing)}
            sizes["n_missing"] = sum(counts[value] for value in missing)
            rows.append({"column": name, "type": column_type.value} | sizes)
        return rows

    def warn_of_columns(self, target: Target, *, is_by_time: bool) -> None:
        for name, column_type in self.types.items():
            fields = {"column": name, "text_option": "text", "time_option": "time"}
            is_date, counts = (
                column_type is ColumnType.DATE,
                count_values(self.frame[name].tolist()),
            )
            is_declared = self.frame[name].dtype.name == "category"
            if not is_declared and (strays := strays_among_numbers(counts)):
                message = (
                    "Column {column!r} is not read as numbers, because it has the value "
                    "{value!r:.40}. If it holds quantities, correct or empty such cells."
                )
                warn(DataWarning(message, value=strays[0], **fields))
            elif not column_type.is_feature and not (is_date and is_by_time):
                warn(DataWarning(_LEFT_OUT[column_type] + _BY_TIME * is_date, **fields))
            if column_type.is_feature and self._share_explained(name, target) >= _GIVES_AWAY:
                message = (
                    "Column {column!r} alone gives the label away. If it is filled in with the "
                    "label or later, the score will not hold on new rows, so leave it out."
                )
                warn(DataWarning(message, **fields))

    def _share_explained(self, name: str, target: Target) -> float:
        """Predict each row's label from the other rows that have the same value, or a near one."""
        n_rows = _MAX_CELLS_CHECKED // target.n_outputs
        rows = np.random.default_rng(0).permutation(len(target))[:n_rows]
        cells = _cells(self.frame[name].iloc[rows])
        groupings = [pd.factorize(np.array(cells, dtype=object))[0]]
        if self.types[name] is ColumnType.NUMBER:
            ranks = pd.Series(list(map(as_number, cells))).rank(pct=True).fillna(-1)
            n_bins = min(_N_BINS, len(rows) // 5)
            groupings.append(pd.factorize(np.ceil(ranks * n_bins))[0])
        Y = target.take(rows).columns()
        Y -= Y.mean(axis=0)
        shares = []
        for codes in groupings:
            members = sparse.csr_matrix((np.ones(len(Y)), (codes, np.arange(len(Y)))))
            n_others = np.maximum(np.bincount(codes)[codes, None] - 1, 1)
            errors = (((members @ Y)[codes] - Y) / n_others - Y) ** 2
            # With several labels or numbers, it is enough that one of them is given away.
            axis = None if target.is_single_label else 0
            total = (Y**2).sum(axis)
            shares.append(np.max((total - errors.sum(axis)) / np.maximum(total, 1e-300)))
        return max(shares)


def _cells(column: pd.Series) -> list[str]:
    return [as_category(cell_text(cell)) for cell in column.tolist()]


def describe_columns(summary: list[dict[str, Any]]) -> list[str]:
    """Return a sentence for each of the rows of ``SearchTable.summary`` that is a feature."""
    plurals = {"number": "numbers", "boolean": "booleans", "category": "categories"}
    return [
        f"Column {row['column']!r} is read as {plurals[row['type']]}: {row['n_values']:,} "
        f"distinct, and {row['n_missing']:,} cell(s) are missing."
        for row in summary
        if row["type"] in plurals
    ]
