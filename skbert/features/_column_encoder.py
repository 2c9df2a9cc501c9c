from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.feature_extraction import DictVectorizer
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skbert.exceptions import InputError
from skbert.text import as_frame, check_has_columns, name_row
from skbert.utils.cells import (
    ColumnType,
    as_category,
    as_number,
    cell_text,
    count_values,
    type_of_series,
)
from skbert.utils.choices import check_choice
from skbert.utils.estimator import VersionedEstimator
from skbert.utils.export_steps import EncodedColumns

_N_KNOTS = 9
_TYPES = tuple(each.value for each in ColumnType if each.is_feature)


@dataclass(eq=False, repr=False)
class ColumnEncoder(TransformerMixin, VersionedEstimator):
    """Turn a table's numbers, booleans and categories into sparse features between 0 and 1.

    A category is one-hot, and a missing one is a category of its own. A value that only one
    training row has is not stored, and gets no feature, as a new one gets none.

    A number gets a feature for each of eight spans between its quantiles, which rises from 0 to 1
    over that span. So a linear model can bend, and an outlier counts as the nearest training value.
    One more feature marks a missing number. A boolean is the number 0 or 1.

    Parameters
    ----------
    types : dict or None, default=None
        "number", "boolean" or "category", for each column that is to be read. None reads the
        types from the training rows, and leaves out dates and columns of distinct texts.
    codes : bool, default=False
        Also read a column of whole numbers as categories, in case they are codes such as ids.
    max_categories : int, default=100_000
        Only so many of each column's commonest values get a feature.

    Attributes
    ----------
    types_ : dict
    knots_ : dict of ndarray
        For each column of numbers, the ends of its spans.
    categories_ : dict of ndarray
    sources_ : ndarray
        The name of the column that each feature comes from.

    Examples
    --------
    >>> from skbert import ColumnEncoder
    >>> rows = [{"price": 10, "shop": "A"}, {"price": 30, "shop": "A"}]
    >>> encoder = ColumnEncoder().fit(rows)
    >>> encoder.get_feature_names_out().tolist()
    ['price from 10 to 30', 'price is missing', "shop is ''", "shop is 'A'"]
    >>> encoder.transform([{"shop": "new", "price": 15}]).toarray().tolist()
    [[0.25, 0.0, 0.0, 0.0]]
    """

    __module__ = "skbert"

    types: Any = None
    _: KW_ONLY
    codes: bool = False
    max_categories: int = 100_000

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find each number's quantiles, and each column's categories."""
        frame, types = as_frame(X), self.types
        check_has_columns(frame, frame.columns if types is None else types)
        if types is None:
            found = {name: type_of_series(column) for name, column in frame.items()}
            types = {name: each.value for name, each in found.items() if each.is_feature}
        if not types:
            raise ValueError("No column holds numbers, booleans or categories that repeat.")
        self.types_: dict[str, str] = dict(types)
        self.knots_: dict[str, np.ndarray] = {}
        self.categories_: dict[str, np.ndarray] = {}
        for name, column_type in self.types_.items():
            check_choice(f"types[{name!r}]", column_type, _TYPES)
            is_category = column_type == ColumnType.CATEGORY
            if not is_category:
                numbers = _numbers(frame, name)
                self.knots_[name] = _knots(numbers[np.isfinite(numbers)])
                is_category = self.codes and _may_be_codes(numbers)
            if is_category:
                common = count_values(frame[name].tolist()).most_common(self.max_categories)
                kept = {"", *(value for value, count in common if count > 1)}
                self.categories_[name] = np.array(sorted(kept), dtype=object)
        # OneHotEncoder would index all the categories again for each prediction.
        by_position = enumerate(self.categories_.values())
        self._one_hot = DictVectorizer(sort=False).set_output(transform="default")
        self._one_hot.fit([{str(k): values.tolist() for k, values in by_position}])
        self.sources_ = np.array([name for name, _ in self._features()], dtype=object)
        return self

    def transform(self, X: Any) -> sparse.csr_matrix:
        """Return a sparse matrix. The table's columns may be in any order."""
        check_is_fitted(self, "sources_")
        check_has_columns(frame := as_frame(X), self.types_)
        parts = [np.empty((len(frame), 0))]
        for name, knots in self.knots_.items():
            numbers = _numbers(frame, name)[:, None]
            ramps = np.clip((numbers - knots[:-1]) / np.diff(knots), 0, 1)
            parts += [np.where(np.isnan(numbers), 0, ramps), np.isnan(numbers)]
        of_numbers = sparse.csr_matrix(np.hstack(parts))
        if not self.categories_:
            return of_numbers
        keys = list(map(str, range(len(self.categories_))))
        rows = zip(*(_read(frame[name], as_category) for name in self.categories_), strict=True)
        of_categories = self._one_hot.transform(dict(zip(keys, row, strict=True)) for row in rows)
        return sparse.hstack([of_numbers, sparse.csr_matrix(of_categories)], format="csr")

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return a name for each feature, which begins with its column's."""
        check_is_fitted(self, "sources_")
        return np.array([" ".join(parts) for parts in self._features()], dtype=object)

    def _features(self) -> Iterator[tuple[str, str]]:
        for name, knots in self.knots_.items():
            for start, end in pairwise(knots):
                yield name, f"from {start:.10g} to {end:.10g}"
            yield name, "is missing"
        for name, values in self.categories_.items():
            for value in values:
                yield name, f"is {value!r}"

    def __skbert_export__(self) -> EncodedColumns:
        return EncodedColumns(self.knots_, self.categories_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = False
        return tags


def _may_be_codes(numbers: np.ndarray) -> bool:
    """Tell whether these are whole numbers that repeat, and too many for the knots to separate."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    return (counts > 1).sum() > _N_KNOTS and not (values % 1).any()


def _knots(numbers: np.ndarray) -> np.ndarray:
    distinct = np.unique(numbers)
    if len(distinct) <= _N_KNOTS:
        return distinct
    return np.unique(np.quantile(numbers, np.linspace(0, 1, _N_KNOTS), method="nearest"))


def _read(column: pd.Series, read_text: Any) -> list[Any]:
    texts = list(map(cell_text, column.tolist()))
    return list(map({text: read_text(text) for text in set(texts)}.get, texts))


def _numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    if (column := frame[name]).dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    if None in (numbers := _read(column, as_number)):
        row = numbers.index(None)
        raise InputError(
            "Column {column!r} holds numbers or booleans, but its value {place} is {value!r:.40}. "
            "Correct it, or leave it empty.",
            column=name,
            place=f"in {name_row(frame, row)}",
            value=column.iloc[row],
            rows=[row],
        )
    return np.array(numbers, dtype=np.float64)
