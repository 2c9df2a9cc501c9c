from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, RegressorMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skbert.ensemble._base import check_two_weights
from skbert.ensemble._label_names import clone_for_matrix
from skbert.ensemble._scores import FromScores, fit_with_weights
from skbert.text import as_frame, check_has_columns, is_table, text_names, texts_in, texts_of_table
from skbert.utils.estimator import VersionedEstimator
from skbert.utils.export_steps import Table
from skbert.utils.label_lists import label_names_of
from skbert.utils.target import REGRESSION, Target


def prior_of(target: Target) -> np.ndarray:
    """Return what a model that knows nothing about a row would give: logits, or the mean."""
    total, sums = target.weights.sum(), target.weights @ target.columns()
    if target.is_regression:
        return sums / total
    half_row = total / len(target) / 2
    return target.task.logits((sums + half_row) / (total + 2 * half_row))


def table_model_in(model: Any, *, is_fitted: bool = True) -> Any:
    """Return the ``TableClassifier`` or ``TableRegressor`` that reads a model's input, or None."""
    names = ("best_estimator_", "estimator_", "student_", *["estimator"] * (not is_fitted))
    while not isinstance(model, _TableModel | None):
        model = next((getattr(model, name) for name in names if hasattr(model, name)), None)
    return model


@dataclass(eq=False, repr=False)
class _TableModel(MetaEstimatorMixin, VersionedEstimator):
    estimator: Any
    text: Any
    _: KW_ONLY
    pairs: bool = False
    columns: Any = None
    column_model: Any = None
    weights: Any = (1.0, 1.0)

    def _fit(self, X: Any, target: Target, sample_weight: Any, unlabelled: Any) -> Self:
        check_two_weights(self.weights)
        frame, self.text_ = as_frame(X), text_names(self.text, pairs=self.pairs)
        others = frame.columns if self.columns is None else self.columns
        self.columns_ = [name for name in map(str, others) if name not in self.text_]
        self.feature_names_in_ = np.array([*self.text_, *self.columns_], dtype=object)
        self.n_features_in_, self.prior_ = len(self.feature_names_in_), prior_of(target)
        self.column_model_: Any = None
        texts, y = self.texts_of(frame), target.y
        if self.column_model is not None:
            model = clone(self.column_model)
            self.column_model_ = fit_with_weights(model, frame[self.columns_], y, sample_weight)
        if is_table(unlabelled):  # its other columns are not needed
            unlabelled = texts_of_table(unlabelled, self.text_, pairs=self.pairs)
        self.estimator_: Any = fit_with_weights(
            clone_for_matrix(self.estimator, label_names_of(self)),
            texts,
            y,
            sample_weight,
            unlabelled,
        )
        return self

    def texts_of(self, X: Any) -> list[Any]:
        """Return what ``estimator`` is given for each row: one document, or a pair."""
        check_is_fitted(self, "text_")
        frame = as_frame(X)
        check_has_columns(frame, self.feature_names_in_)
        return texts_in(frame, self.text_, pairs=self.pairs)

    def _sum(self, X: Any, outputs_of: Any) -> np.ndarray:
        texts = self.texts_of(frame := as_frame(X))
        if self.column_model_ is None:
            return outputs_of(self.estimator_, texts)
        of_columns = self.weights[1] * outputs_of(self.column_model_, frame)
        return self.weights[0] * outputs_of(self.estimator_, texts) + of_columns + self._offsets()

    def _offsets(self) -> np.ndarray:
        raise NotImplementedError

    def __skbert_export__(self) -> Table:
        columns = self.text_, self.columns_, self.column_model_
        classes = getattr(self, "classes_", None)
        return Table([self.estimator_], classes, *columns, self.weights, self._offsets())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.input_tags.two_d_array = False
        tags.target_tags.multi_output = get_tags(self.estimator).target_tags.multi_output
        return tags


@dataclass(eq=False, repr=False)
class TableClassifier(FromScores, _TableModel):
    """A classifier of a table's texts, to which a model of its other columns adds its evidence.

    It takes a DataFrame or a list of dicts, and finds its columns by name. Its logits are the
    weighted sum of those of the two models. The classes' base rates are first taken out of the
    column model's, so that they count once, and columns that say nothing add nothing.

    Parameters
    ----------
    estimator : classifier of texts
    text : str or list of str
        The columns that are read as one document, in this order. Any may be empty or missing.
    pairs : bool, default=False
        The last of those columns is the second text of a pair.
    columns : list of str or None, default=None
        The other columns that each table must have. None is all those of the training table.
    column_model : classifier or None, default=None
        It is given the table. A Pipeline that begins with a :class:`ColumnEncoder` suits it.
    weights : two floats, default=(1.0, 1.0)
        For ``estimator`` and ``column_model``. :class:`ModelSearchCV` finds them on its folds.

    Attributes
    ----------
    estimator_, column_model_ : the fitted parts
    text_, columns_ : list of str
    classes_ : ndarray

    Examples
    --------
    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from skbert import ColumnEncoder, TableClassifier
    >>> model = TableClassifier(
    ...     make_pipeline(CountVectorizer(), LogisticRegression()),
    ...     "title",
    ...     column_model=make_pipeline(ColumnEncoder(), LogisticRegression()),
    ... )
    >>> rows = [{"title": "It broke", "shop": "A"}, {"title": "It broke", "shop": "B"}] * 2
    >>> model.fit(rows, ["Ann", "Bo"] * 2).predict([{"shop": "B", "title": None}]).tolist()
    ['Bo']
    """

    __module__ = "skbert"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, unlabelled: Any = None) -> Self:
        """Fit a clone of each model. In a Pipeline, the weights go to the last step.

        ``unlabelled`` goes to a distilled model inside it, if there is one.
        """
        y = self._read_target(X, y)
        return self._fit(
            X, Target.read(y, len(y), "classification", sample_weight), sample_weight, unlabelled
        )

    def _logits(self, X: Any) -> np.ndarray:
        return self._sum(X, self._scores_of)

    def _offsets(self) -> np.ndarray:
        return -self.weights[1] * self.prior_


@dataclass(eq=False, repr=False)
class TableRegressor(RegressorMixin, _TableModel):
    """A regressor of a table's texts, to which a model of its other columns adds its evidence.

    It predicts the training mean, plus each model's weighted distance from that mean.

    Parameters
    ----------
    estimator, text, pairs, columns, column_model, weights : as in :class:`TableClassifier`

    Attributes
    ----------
    estimator_, column_model_ : the fitted parts
    text_, columns_ : list of str

    Examples
    --------
    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from skbert import ColumnEncoder, TableRegressor
    >>> words = make_pipeline(CountVectorizer(), LinearRegression())
    >>> sizes = make_pipeline(ColumnEncoder(), LinearRegression())
    >>> rows = [{"title": word, "size": size} for word in ("old", "new") for size in (1, 3)]
    >>> model = TableRegressor(words, "title", column_model=sizes).fit(rows, [1, 3, 11, 13])
    >>> model.predict([{"title": "new", "size": 2}]).round(2).tolist()
    [12.0]
    """

    __module__ = "skbert"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, unlabelled: Any = None) -> Self:
        """Fit a clone of each model. In a Pipeline, the weights go to the last step.

        ``unlabelled`` goes to a distilled model inside it, if there is one.
        """
        return self._fit(
            X, Target.read(y, len(X), REGRESSION, sample_weight), sample_weight, unlabelled
        )

    def predict(self, X: Any) -> np.ndarray:
        """Return one number for each row, or several as ``y`` had them."""
        return self._sum(X, lambda model, rows: model.predict(rows))

    def _offsets(self) -> np.ndarray:
        return (1 - sum(self.weights)) * self.prior_
