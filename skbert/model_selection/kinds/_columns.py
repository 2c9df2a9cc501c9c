"""Models of a table's other columns, each of which is added to the leader of every other kind."""

import copy
import math
import pickle
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby, product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline

from skbert.ensemble import (
    BoostedTreesClassifier,
    BoostedTreesRegressor,
    for_all_classes,
    prior_of,
    scores_of,
)
from skbert.features import ColumnEncoder, TokenNgramVectorizer
from skbert.linear import ClassMeansClassifier, Float64Ridge
from skbert.model_selection._candidate import Candidate, Cost, Status
from skbert.model_selection._context import SearchContext
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._fitters import FoldFit, raw_outputs
from skbert.model_selection._fold_cache import settings_of
from skbert.model_selection._folds import Fold
from skbert.model_selection._latency import measure_latencies
from skbert.model_selection._out_of_fold import RawOutputs
from skbert.model_selection._outlook import Outlook, Step
from skbert.model_selection._probes import fit_weighted
from skbert.model_selection.kinds._kind import Kind
from skbert.utils.cells import ColumnType
from skbert.utils.sklearn_versions import logistic_regression
from skbert.utils.target import Target

_LINEAR, _TREES = "columns", "trees"
_CS, _N_TREES = (0.03, 0.3, 3.0, 30.0), (20, 100)
_MAX_COEFFICIENTS, _MAX_CELLS_FOR_TREES, _CATEGORIES_FOR_TREES = 2_000_000, 50_000_000, 32
_FIRST_GAINS, _GAIN_OF_FOLDS = {_LINEAR: math.inf, _TREES: 0.03}, 0.05
# Either is next to nothing beside an encoder. These only make the simpler model win a tie.
_WORK = {_LINEAR: 1.0, _TREES: 2.0}
# Until it is timed, a fit takes these seconds for each output: at least, and for each cell.
_USUAL_SECONDS = {_LINEAR: (0.003, 1e-6), _TREES: (0.04, 2e-6)}


def evidence_of(model: Any, X: Any, train: Target) -> np.ndarray:
    """Return a column model's raw outputs; a classifier's without the classes' base rates."""
    if train.is_regression:
        return raw_outputs(model, X, train)
    if train.is_multilabel:
        return (raw_outputs(model, X, train) - prior_of(train)).astype(np.float32)
    known = model.classes_
    prior = prior_of(train)[np.searchsorted(train.classes, known)]
    scores = scores_of(model, X, known, is_multilabel=False) - prior
    return for_all_classes(scores, known, train.classes).astype(np.float32)


@dataclass(frozen=True)
class ColumnFitter:
    """``options`` are Pipelines of two steps. Neighbours with the same encoder share its fit."""

    frame: pd.DataFrame
    options: list[Pipeline]
    nbytes = 0
    fits_folds_together = False

    def fit_folds(self, target: Target, folds: list[Fold]) -> Iterator[FoldFit]:
        for fold in folds:
            start, train, outputs = time.perf_counter(), target.take(fold[0]), []
            for encoder, options in groupby(self.options, lambda option: option[0]):
                fitted = clone(encoder).fit(self.frame.iloc[fold[0]])
                X, X_test = (fitted.transform(self.frame.iloc[rows]) for rows in fold)
                models = (fit_weighted(clone(option[-1]), X, train) for option in options)
                outputs += [evidence_of(model, X_test, train) for model in models]
            yield FoldFit.of_raw_outputs(outputs, target, time.perf_counter() - start)


class Columns(Kind):
    """Its own candidates are only parts. A sum has the kind of its model of the texts."""

    name = "columns"

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        assert context.table is not None
        self._table, self._types = context.table, context.table.features
        self.frame = self._table.frame[list(self._types)]
        self._fitters: dict[Candidate, ColumnFitter] = {}
        self._fold_seconds: dict[Candidate, float] = {}
        self._add_part(_LINEAR, self._linear_options())
        sizes = (min(row["n_values"], _CATEGORIES_FOR_TREES) for row in self._table.summary)
        if len(self.frame) * sum(sizes) <= _MAX_CELLS_FOR_TREES:
            self._add_part(_TREES, self._tree_options())

    @classmethod
    def describe(cls, params: dict[str, Any]) -> str:
        """Return the words that are added to those for the model of the texts."""
        model = "boosted trees" if params.get("column_model") == _TREES else "a linear model"
        return f", plus {model} on the other columns" if "column_model" in params else ""

    def steps(self, outlook: Outlook) -> Iterator[Step]:
        context, board = self.context, self.context.leaderboard
        if not (leaders := self._leaders()):
            return
        parts = [part for part in self._fitters if part.n_folds]
        for part, seconds in self._fold_seconds.items():
            if part.status is not Status.FAILED and part.n_folds < context.n_folds:
                n_more = min(context.folds_at_once(seconds), context.n_folds - part.n_folds)
                gain = _GAIN_OF_FOLDS if part.n_folds else _FIRST_GAINS[part.name]
                run = partial(self.score, part, part.n_folds + n_more)
                yield Step(part, run, gain, (n_more + 0.5 * (not part.n_folds)) * seconds)
        earlier = [each.parts for each in board.scored() if each.uses_columns]
        for text, part in dict.fromkeys([*product(leaders, parts), *earlier]):
            params = text.params | {"column_model": part.name}
            whole = Candidate(f"{text.name}+{part.name}", params, None, text.cost + part.cost)
            whole.encoder, whole.parts = text.encoder, (text, part)
            whole = board.candidates.get(whole.name, whole)
            if whole.n_folds < min(text.n_folds, part.n_folds):
                # A fold more is offered as other work, since the search runs each step only once.
                doing = f"adding {min(text.n_folds, part.n_folds)} fold(s) of the columns to"
                yield Step(whole, partial(self._score_sum, whole), math.inf, doing=doing)

    def score(self, candidate: Candidate, n_folds: int) -> None:
        """Choose the setting that adds most to the best model of the texts."""
        fitter, best = self._fitters[candidate], self.context.leaderboard.best(self._leaders())
        if not candidate.n_folds:
            self._measure(candidate, fitter.options[-1], best.encoder)
        outputs = self.fit_folds(candidate, fitter, n_folds)
        models = list(outputs.by_model())
        position, _ = self.best_of([self.summands(best.result.raw, each) for each in models])
        candidate.estimator = fitter.options[position]
        candidate.set_result(self.score_outputs(models[position]))
        self._fold_seconds[candidate] = outputs.seconds[-1]

    def key_of(self, candidate: Candidate) -> tuple[Any, ...]:
        cells = pd.util.hash_pandas_object(self.frame.astype(str), index=False).to_numpy()
        return self.name, cells, [settings_of(each) for each in self._fitters[candidate].options]

    def summands(self, text: RawOutputs, columns: RawOutputs) -> RawOutputs:
        """A regressor's weights sum to 1, so the training mean is its last summand."""
        both, target = text.beside(columns), self.context.target
        if not target.is_regression:
            return both
        means = [
            np.tile(prior_of(target.take(train)), (1, len(test), 1))
            for train, test in self.context.evaluator.folds
        ]
        return both.beside(RawOutputs(means, [0.0] * len(means)))

    def _leaders(self) -> list[Candidate]:
        """Return each kind's best model of the texts, and the cheapest that ties with the top."""
        board = self.context.leaderboard
        alone = [each for each in board.eligible() if not each.uses_columns]
        by_kind = ([each for each in alone if each.kind == kind] for kind in board.kinds)
        leaders = [board.best(some) for some in by_kind if some]
        return [*leaders, board.choose(alone)] if alone else []

    def _score_sum(self, whole: Candidate) -> None:
        context, (text, part) = self.context, whole.parts
        context.leaderboard.add(whole).cost = text.cost + part.cost
        if context.leaderboard.drop_if_slow(whole):
            return
        self.set_result(whole, self.score_outputs(self.summands(text.result.raw, part.result.raw)))
        weights, n_parts = whole.result.calibration.weights, len(text.result.raw.by_fold[0])
        *of_text, of_columns = (weights / weights.sum()).tolist()[: n_parts + 1]
        estimator, total = clone(text.estimator), sum(of_text)
        if text.parts and total:  # a blend's own weights are fitted again, with the third
            estimator.set_params(weights=tuple(weight / total for weight in of_text))
        whole.estimator = self._table.model(
            estimator, context.target, column_model=part.estimator, weights=(total, of_columns)
        )
        whole.params = {k: v for k, v in text.params.items() if not k.endswith("_weight")}
        whole.params |= {"column_model": part.name, "columns_weight": of_columns}

    def _add_part(self, name: str, options: list[Pipeline]) -> None:
        context, params = self.context, {"kind": self.name, "model": None, "layer": None}
        part = Candidate(name, params, cost=Cost(work=_WORK[name]))
        self._fitters[part] = ColumnFitter(self.frame, options)
        least, per_cell = _USUAL_SECONDS[name]
        fit = context.n_outputs * (least + per_cell * context.n_trained * len(self._types))
        self._fold_seconds[part] = fit * len(options)

    def _linear_options(self) -> list[Pipeline]:
        target, n_weights = self.context.target, self.context.n_outputs * len(self._types)
        # With thousands of rare categories, L-BFGS needs five times as long as Newton's method.
        models = [
            Float64Ridge(1 / C, tol=1e-6)
            if target.is_regression
            else logistic_regression(C, solver="newton-cg", tol=1e-5)
            for C in _CS
        ]
        models = [OneVsRestClassifier(each) if target.is_multilabel else each for each in models]
        has_codes = ColumnEncoder(self._types, codes=True).fit(self.frame).categories_.keys() - {
            name for name, each in self._types.items() if each == ColumnType.CATEGORY
        }
        encoders = [
            ColumnEncoder(
                self._types, codes=codes, max_categories=max(_MAX_COEFFICIENTS // n_weights, 1)
            )
            for codes in dict.fromkeys([False, bool(has_codes)])
        ]
        return [Pipeline([("features", a), ("probe", b)]) for a, b in product(encoders, models)]

    def _tree_options(self) -> list[Pipeline]:
        is_regression = self.context.target.is_regression
        trees = BoostedTreesRegressor if is_regression else BoostedTreesClassifier
        encoder = ColumnEncoder(self._types, max_categories=_CATEGORIES_FOR_TREES)
        return [Pipeline([("features", encoder), ("probe", trees(max_iter=n))]) for n in _N_TREES]

    def _measure(self, part: Candidate, column_model: Pipeline, encoder: Encoder) -> None:
        """Time the largest setting on all rows, beside a model of the texts that costs nothing."""
        context, target, start = self.context, self.context.target, time.perf_counter()
        ngrams = TokenNgramVectorizer(encoder.source, revision=encoder.featurizer.revision)
        linear = Float64Ridge() if target.is_regression else ClassMeansClassifier()
        model = self._table.model(make_pipeline(ngrams, linear), target, column_model=column_model)
        rows = self.frame.assign(**dict.fromkeys(self._table.text, "a"))
        fit_weighted(model.set_params(pairs=False), rows, target)
        seconds, without = time.perf_counter() - start, copy.copy(model)
        without.column_model_ = None
        more, less = measure_latencies([model, without], rows[:1], context.runtime)
        size_mb = len(pickle.dumps(model.column_model_)) / 1e6
        # The time of one more fit is set aside, to measure how much each column matters.
        times = {"fit_seconds": seconds, "refit_seconds": 2 * seconds}
        part.set_cost(latency_ms=max(more - less, 0), size_mb=size_mb, **times)
