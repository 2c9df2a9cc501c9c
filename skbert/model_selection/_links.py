"""The last step of a model, from recorded outputs to predictions: blend, temperature, thresholds.

Each is fitted, so the one that predicts a row is fitted without that row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator, RegressorMixin

from skbert.ensemble import FromScores
from skbert.linear import fit_average, fit_link, fit_thresholds
from skbert.model_selection._candidates import FoldFit
from skbert.model_selection._folds import Fold
from skbert.model_selection._outputs import FoldOutputs
from skbert.utils.plain import to_plain
from skbert.utils.target import Target

_MAX_SCORES_FITTED = 500_000
_MIN_ROWS_FITTED = 3000
_PARTS_OF_ONE_FOLD = 4
_SURE = 30.0


class Link(NamedTuple):
    weights: np.ndarray
    offsets: Any = None
    thresholds: Any = None

    def apply(self, outputs: np.ndarray) -> np.ndarray:
        summed = np.einsum("m,mnk->nk", self.weights, outputs)
        return summed if self.offsets is None else summed + self.offsets

    def keeping_decisions(self, target: Target) -> "Link":
        """Set the thresholds that undo the offsets, so that only the probabilities change."""
        if self.offsets is None:
            return self
        if target.is_single_label:
            return self._replace(thresholds=_as_shares(self.offsets))
        is_constant = np.abs(self.offsets) >= _SURE
        return self._replace(thresholds=special.expit(np.where(is_constant, 0, self.offsets)))

    def parameters(self) -> dict[str, Any]:
        """Return those of a ``CalibratedClassifier``. A blend inside it has weights of sum 1."""
        found = {"temperature": 1 / self.weights.sum(), "offsets": self.offsets}
        return to_plain(found | {"thresholds": self.thresholds})


@dataclass(frozen=True)
class LinkRule:
    """Without ``calibrates``, only a blend's weights are fitted.

    A model that was trained with ``class_weights`` overstates the heavy classes. Its link gets
    offsets that restore the classes' true rates, and thresholds by which the weights decide.
    """

    calibrates: bool = False
    with_thresholds: bool = False
    class_weights: np.ndarray | None = None

    def fit(self, outputs: np.ndarray, target: Target) -> Link:
        """``outputs`` is (n_models, n, k), on rows that none of the models was trained on."""
        n_models, _, width = outputs.shape
        is_needed = n_models > 1 or (self.calibrates and not target.is_regression)
        if not (is_needed and target.weights.any()):
            return Link(np.ones(n_models) / n_models)
        if target.is_regression:
            share = fit_average(outputs[0], outputs[1], target.columns(), target.weights)
            return Link(np.array([share, 1 - share]))
        weighty = np.flatnonzero(target.weights)
        rows = np.random.default_rng(0).permutation(weighty)
        rows = rows[: max(_MAX_SCORES_FITTED // width, _MIN_ROWS_FITTED)]
        some = target.take(rows)
        rates = None
        if self.class_weights is not None:
            # Half a row more for each class, so that one which these rows lack stays possible.
            totals = np.bincount(target.codes, target.weights, width) + 0.5
            rates = totals / totals.sum()
        weights, offsets = fit_link(
            outputs[:, rows],
            some.columns(),
            some.weights,
            is_multilabel=target.is_multilabel,
            class_rates=rates,
        )
        if self.class_weights is not None:
            # The best answer has the largest product of probability and weight.
            least = self.class_weights.max() * np.exp(-_SURE)
            return Link(
                weights, offsets, _as_shares(-np.log(np.maximum(self.class_weights, least)))
            )
        if not target.is_multilabel:
            return Link(weights)
        # Models differ in what they score a label that never varies, so its offset decides alone.
        is_constant = np.ptp(some.columns(), axis=0) == 0
        link = Link(weights, np.where(is_constant, _SURE * (2 * some.columns()[0] - 1), offsets))
        if not self.with_thresholds:
            return link
        chances = special.expit(link.apply(outputs))
        return link._replace(thresholds=fit_thresholds(chances, target.columns(), target.weights))


@dataclass(frozen=True)
class Recording:
    """The outputs of one model, or of a blend's two, on the first folds: (n_models, n_test, k)."""

    by_fold: list[np.ndarray]
    seconds: list[float]

    @classmethod
    def of(cls, made: list[FoldOutputs], position: int = 0) -> Self:
        """Take one candidate of a family, and its share of the time."""
        seconds = [fold.seconds / len(fold.values) for fold in made]
        return cls([fold.values[[position]] for fold in made], seconds)

    def beside(self, other: "Recording") -> "Recording":
        """Return both models' outputs, on the folds that both have."""
        return Recording(
            [np.concatenate(both) for both in zip(self.by_fold, other.by_fold, strict=False)],
            [sum(both) for both in zip(self.seconds, other.seconds, strict=False)],
        )

    def link(self, rule: LinkRule, target: Target, folds: list[Fold]) -> Link:
        """Return the link of the final model, from all recorded rows."""
        rows = np.concatenate([test for _, test in folds[: len(self.by_fold)]])
        return rule.fit(np.concatenate(self.by_fold, axis=1), target.take(rows))

    def replay(
        self, rule: LinkRule, target: Target, folds: list[Fold], groups: Any = None
    ) -> "Replay":
        """Pass each row through a link that was fitted on other rows."""
        tests = [test for _, test in folds[: len(self.by_fold)]]
        outputs, rows = np.concatenate(self.by_fold, axis=1), np.concatenate(tests)
        sizes = [len(test) for test in tests]
        parts = np.repeat(np.arange(len(tests)), sizes)
        if len(tests) == 1 or len(np.unique(rows)) < len(rows):
            parts = split_rows(rows, groups, _PARTS_OF_ONE_FOLD)
        inputs = np.zeros((len(rows), 2, outputs.shape[2]), outputs.dtype)
        for held in (parts == part for part in np.unique(parts)):
            link = rule.fit(outputs[:, ~held], target.take(rows[~held]))
            inputs[held, 0] = link.apply(outputs[:, held])
            if link.thresholds is not None:
                inputs[held, 1] = target.task.logits(link.thresholds)
        return Replay(np.split(inputs, np.cumsum(sizes)[:-1]), self.seconds)


@dataclass(frozen=True)
class Replay:
    """A fitter that fits nothing: it hands the evaluator the inputs of a ``recorded_model``."""

    inputs: list[np.ndarray]
    seconds: list[float]
    nbytes = 0
    fits_folds_together = True

    def fit_folds(self, target: Target, folds: list[Fold]) -> Iterator[FoldFit]:
        for number in range(len(folds)):
            yield FoldFit([recorded_model(target)], self.inputs[number], self.seconds[number])


def _as_shares(logits: np.ndarray) -> np.ndarray:
    """Return a softmax whose values stay strictly between 0 and 1."""
    return special.softmax(np.maximum(logits, logits.max() - _SURE))


def split_rows(rows: np.ndarray, groups: Any, n_parts: int) -> np.ndarray:
    """Give each row a part at random, the same for all rows of a group."""
    distinct, codes = np.unique(rows if groups is None else groups[rows], return_inverse=True)
    return np.random.default_rng(0).permutation(len(distinct))[codes] % n_parts


def recorded_model(target: Target) -> Any:
    """Return a model whose input is ``X[:, 0]``, its own outputs; ``X[:, 1]`` has the cutoffs."""
    if target.is_regression:
        return _Numbers(target.y.shape[1:])
    return _Classes(target.classes, target.is_multilabel)


class _Classes(FromScores, BaseEstimator):
    def __init__(self, classes: np.ndarray, is_multilabel: bool) -> None:
        self.classes = self.classes_ = classes
        self.is_multilabel = self._is_multilabel = is_multilabel

    def _logits(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0].astype(np.float64)

    def _cutoffs(self, X: np.ndarray) -> np.ndarray:
        return X[:, 1]

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._decide(X[:, 0] - X[:, 1])


class _Numbers(RegressorMixin, BaseEstimator):
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0].reshape(len(X), *self.shape)
