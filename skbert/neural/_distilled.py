from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin, clone, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from skbert.ensemble import (
    FromScores,
    MetaEstimator,
    clone_for_matrix,
    fit_with_weights,
    table_model_in,
    taking_labels_of,
)
from skbert.exceptions import SkbertWarning, TruncationWarning
from skbert.neural._fine_tune import FineTuner
from skbert.neural._soft_labels import (
    RowsOnDisk,
    SoftLabels,
    answers_of,
    chunks_of,
)
from skbert.text import (
    Text,
    as_frame,
    as_input,
    digests_of,
    made_up_rows,
    read_texts,
    read_unlabelled,
    text_names,
    texts_of_table,
)
from skbert.utils.cells import cell_text
from skbert.utils.choices import check_choice
from skbert.utils.estimator import State
from skbert.utils.export_steps import Wrapper
from skbert.utils.private_api import take
from skbert.utils.target import REGRESSION, Target
from skbert.utils.warnings import ignoring

_MADE_UP_PER_ROW, _MAX_MADE_UP = 8, 20_000
_N_FOLDS, _ENOUGH_ROWS_TESTED = 5, 500


def n_made_up(n_rows: int) -> int:
    return min(_MADE_UP_PER_ROW * n_rows, _MAX_MADE_UP)


@dataclass(eq=False, repr=False)
class _Distilled(MetaEstimator):
    _inner = "student"

    teacher: Any
    student: Any
    _: KW_ONLY
    augment: bool | str = "auto"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, unlabelled: Any = None) -> Self:
        """Fit the teacher, let it answer the unlabelled texts, and train the student on both.

        Parameters
        ----------
        X : texts, pairs or a table
        y : array-like of shape (n,) or (n, k)
        sample_weight : array-like of shape (n,), optional
            An unlabelled text weighs as much as the average labelled row.
        unlabelled : texts, pairs or a table, optional
            Rows of the same form as ``X``. Duplicates, and copies of rows of ``X``, are left out.
        """
        student = self._blank_student()
        texts = _texts_for(student, X)
        task = REGRESSION if is_regressor(self) else "classification"
        target = Target.read(y, len(texts), task, sample_weight)
        # A search passes what its teacher has already answered.
        is_answered = isinstance(unlabelled, SoftLabels)
        soft = unlabelled if is_answered else self._answers(student, X, target, texts, unlabelled)
        self.student_: Any = _fit_student(student, X, texts, target, soft)
        self.n_made_up_ = len(soft) if soft and soft.is_made_up else 0
        self.n_unlabelled_ = len(soft or ()) - self.n_made_up_
        return self

    def _blank_student(self) -> Any:
        """Check the parameters. Beside a teacher that takes a table, the student takes it too."""
        check_choice("augment", self.augment, ("auto", True, False))
        student, kind = clone(self.student), "Regressor" if is_regressor(self) else "Classifier"
        tuner = _tuner_in(student)
        if not (isinstance(tuner, FineTuner) and is_regressor(student) == is_regressor(self)):
            raise TypeError(
                f"student must be a BertFineTune{kind}, or a Table{kind} around one; got "
                f"{self.student!r:.60}."
            )
        if tuner.loss == "contrastive":
            raise ValueError("A student learns with loss='head'. Leave its loss at 'auto'.")
        if is_regressor(self) and not is_regressor(self.teacher):
            raise TypeError(f"teacher must be a regressor; got {self.teacher!r:.60}.")
        if not (is_regressor(self) or hasattr(self.teacher, "predict_proba")):
            raise TypeError(
                f"teacher must give probabilities, and {self.teacher!r:.60} has no predict_proba. "
                "Put scikit-learn's CalibratedClassifierCV around it."
            )
        table = table_model_in(self.teacher, is_fitted=False)
        if tuner is student and table is not None:
            return clone(table).set_params(estimator=student, weights=(1.0, 1.0))
        return student

    def _answers(
        self, student: Any, X: Any, target: Target, labelled: list[Text], unlabelled: Any
    ) -> SoftLabels | None:
        read, digests = partial(_texts_for, student), digests_of(labelled)
        rows, texts = read_unlabelled(unlabelled, read, digests)
        if is_made_up := not texts:
            if not (self._gains(X, target, digests) if self.augment == "auto" else self.augment):
                return None
            texts = read(unlabelled := _made_up(student, X, target))
            rows = np.arange(len(texts))
        teacher = taking_labels_of(target, clone(self.teacher))
        fit_with_weights(teacher, X, target.as_given(target.y), target.sample_weight)
        values = RowsOnDisk(target.n_outputs)
        with ignoring(TruncationWarning):  # each chunk would give one
            for some in chunks_of(texts):
                values.append(answers_of(teacher, take(unlabelled, rows[some]), target))
        return SoftLabels(texts, values, is_made_up)

    def _gains(self, X: Any, target: Target, digests: np.ndarray) -> bool:
        """Tell whether made-up texts lower the squared error of the outputs on held-out rows."""
        if len(np.unique(digests)) < 2 * _N_FOLDS:
            return False
        # A row of each class is never held out, so that every fold's model knows all classes.
        strata = target.codes if target.is_single_label else np.zeros(len(target))
        is_kept = np.isin(digests, digests[np.unique(strata, return_index=True)[1]])
        is_kept[np.argmax(target.weights)] = True
        numbers = np.where(is_kept, -1, digests % _N_FOLDS)
        errors, n_tested = np.zeros(2), 0
        for number in np.unique(numbers[~is_kept]):
            train, test = np.flatnonzero(numbers != number), np.flatnonzero(numbers == number)
            trained, tested = target.take(train), target.take(test)
            for augment in (False, True):
                with ignoring(SkbertWarning):  # the final fit gives the same warnings
                    model = clone_for_matrix(self, target.label_names).set_params(augment=augment)
                    model.fit(take(X, train), trained.y, trained.sample_weight)
                    misses = answers_of(model, take(X, test), target) - tested.columns()
                errors[int(augment)] += tested.weights @ (misses**2).sum(axis=1)
            if (n_tested := n_tested + len(test)) >= _ENOUGH_ROWS_TESTED:
                break
        return bool(errors[1] < errors[0])

    def __skbert_export__(self) -> Wrapper:
        return Wrapper(self.student_)

    def __skbert_state__(self) -> State:
        return State(super().__skbert_state__().attributes | self._recipes())

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | (self._recipes() if hasattr(self, "student_") else {})

    def _recipes(self) -> dict[str, Any]:
        """A user may have passed fitted estimators. Only their parameters are stored."""
        teacher = self.teacher
        teacher = teacher.estimator if isinstance(teacher, FrozenEstimator) else teacher
        return {"teacher": clone(teacher), "student": clone(self.student)}


def _tuner_in(student: Any) -> Any:
    return student.estimator if table_model_in(student) is student else student


def _texts_for(student: Any, X: Any) -> list[Text]:
    if (tuner := _tuner_in(student)) is not student:
        X = texts_of_table(X, text_names(student.text, pairs=student.pairs), pairs=student.pairs)
    return read_texts(X, pairs=tuner.pairs)


def _made_up(student: Any, X: Any, target: Target) -> Any:
    """Return rows of the same form as ``X``. Each keeps the other columns of a real row."""
    X, is_table = take(X, np.flatnonzero(target.weights)), _tuner_in(student) is not student
    if not (is_table or isinstance(X, pd.DataFrame)):
        return as_input(made_up_rows(_texts_for(student, X), n_made_up(len(X)))[1])
    frame = as_frame(X) if is_table else X
    names = text_names(student.text, pairs=student.pairs) if is_table else list(frame)
    real = [tuple(map(cell_text, row)) for row in frame[names].itertuples(index=False)]
    sources, cells = made_up_rows(real, n_made_up(len(real)))
    found = frame.iloc[sources].reset_index(drop=True)
    found[names] = pd.DataFrame(cells)
    return found


def _fit_student(
    student: Any, X: Any, texts: list[Text], target: Target, soft: SoftLabels | None
) -> Any:
    recipe, y = _tuner_in(student), target.as_given(target.y)
    tuner = clone(recipe)
    if soft and getattr(tuner, "class_weight", None) is not None:
        soft = replace(soft, convert=_class_weighting(target, tuner.class_weight))
    tuner._fit_as_student(
        X if recipe is student else as_input(texts), y, target.sample_weight, soft
    )
    if recipe is student:
        return tuner
    student.set_params(estimator=FrozenEstimator(tuner)).fit(X, y, target.sample_weight)
    student.estimator, student.estimator_ = recipe, tuner
    return student


def _class_weighting(target: Target, class_weight: Any) -> Callable[[np.ndarray], np.ndarray]:
    """Return what turns probabilities into those that training with these weights aims at."""
    weighted, Y = target.class_weighted(class_weight).reshape(len(target), -1), target.columns()
    on, off = (
        (weighted * flags).sum(axis=0) / np.maximum(target.weights @ flags, 1e-300) + 1e-12
        for flags in (Y, 1 - Y)
    )
    if target.is_multilabel:
        return lambda proba: on * proba / (on * proba + off * (1 - proba))
    return lambda proba: on * proba / (on * proba).sum(axis=1, keepdims=True)


@dataclass(eq=False, repr=False)
class DistilledClassifier(FromScores, _Distilled):
    """Train a small, fast model on the labels, and on a teacher's answers to unlabelled texts.

    The student learns the teacher's probabilities by cross-entropy. The fitted teacher is then
    dropped, so only the student is kept, saved and exported. It takes classes or several labels.

    Parameters
    ----------
    teacher : classifier
        Any that takes ``X`` and has ``predict_proba``. A clone is fitted. To use one that is
        already fitted, put scikit-learn's ``FrozenEstimator`` around it.
    student : BertFineTuneClassifier, or a TableClassifier around one
        Its settings that are "auto" adapt to distillation. If only the teacher is a
        :class:`TableClassifier`, the student gets the same columns and column model.
    augment : bool or "auto", default="auto"
        Whether to make texts up from the training texts when there are no unlabelled ones. "auto"
        does so if cross-validation shows a gain, which takes up to six times as long.

    Attributes
    ----------
    student_ : the fitted student
    n_unlabelled_, n_made_up_ : int
        The texts that it learned from, besides the labelled ones.
    classes_ : ndarray

    Examples
    --------
    >>> from skbert import BertFineTuneClassifier, DistilledClassifier
    >>> from skbert.datasets import load_demo
    >>> X, y = load_demo(return_X_y=True)
    >>> bert = "google/bert_uncased_L-2_H-128_A-2"
    >>> teacher, student = (BertFineTuneClassifier(bert, layer=layer) for layer in (2, 0))
    >>> model = DistilledClassifier(teacher, student).fit(X[:100], y[:100], unlabelled=X[100:300])
    >>> model.n_unlabelled_, model.student_.layer_
    (200, 0)
    """

    __module__ = "skbert"

    @property
    def classes_(self) -> np.ndarray:  # type: ignore[override]
        return self._fitted_inner().classes_

    @property
    def _is_multilabel(self) -> bool:  # type: ignore[override]
        return hasattr(self, "student_") and self.student_._is_multilabel

    @property
    def _flag_type(self) -> str:  # type: ignore[override]
        return self.student_._flag_type

    def _margins_and_logits(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        return self._fitted_inner()._margins_and_logits(X)


@dataclass(eq=False, repr=False)
class DistilledRegressor(RegressorMixin, _Distilled):
    """Train a small, fast model on the values, and on a teacher's values for unlabelled texts.

    Parameters
    ----------
    teacher : regressor
    student : BertFineTuneRegressor, or a TableRegressor around one
    augment : bool or "auto", default="auto"
        All three are as in :class:`DistilledClassifier`.

    Attributes
    ----------
    student_ : the fitted student
    n_unlabelled_, n_made_up_ : int

    Examples
    --------
    >>> from skbert import BertFineTuneRegressor, DistilledRegressor
    >>> bert = "google/bert_uncased_L-2_H-128_A-2"
    >>> model = DistilledRegressor(*(BertFineTuneRegressor(bert, layer=layer) for layer in (2, 0)))
    >>> model = model.fit(["What a day!", "Never again."], [4.5, 1.0], unlabelled=["Not bad."])
    >>> model.predict(["Lovely."]).shape
    (1,)
    """

    __module__ = "skbert"

    def predict(self, X: Any) -> np.ndarray:
        """Return the student's number for each row, or several as ``y`` had them."""
        return self._fitted_inner().predict(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
