"""The cheapest kind: a linear model on the TF-IDF of token n-grams."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

from skbert.features import TokenizedRows, TokenNgramVectorizer
from skbert.linear import ClassMeansClassifier
from skbert.model_selection._candidate import Candidate
from skbert.model_selection._context import ROWS_TIMED, SearchContext
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._fitters import FoldFit, raw_outputs
from skbert.model_selection._folds import Fold
from skbert.model_selection._latency import ONNX, least_labels, measure_latencies
from skbert.model_selection._outlook import Forecast, Outlook, Step
from skbert.model_selection._probes import fit_weighted
from skbert.model_selection.kinds._kind import Kind
from skbert.utils.target import Target
from skbert.utils.warnings import ignoring

# The regularizations that are tried with 2-grams, and without.
_CS = {True: (0.1, 0.3, 1.0, 3.0), False: (0.3, 1.0)}
_ALPHAS = {True: (3.0, 1.0, 0.3), False: (3.0, 1.0)}
_MAX_FEATURES = 500_000
_MAX_COEFFICIENTS = 20_000_000
# With more outputs, _MAX_COEFFICIENTS leaves so few n-grams that 2-grams crowd out better 1-grams.
_MAX_OUTPUTS_FOR_BIGRAMS = 200
# liblinear's own default, which scores as well as a stricter one; and one that halves its time.
_TOLERANCE, _ROUGH_TOLERANCE = 0.1, 1.0
_TEXTS_TIMED, _OUTPUTS_TIMED = 500, 20


class Option(NamedTuple):
    """A linear model, and the parameters that describe it. Those include ``bigrams``."""

    params: dict[str, Any]
    model: Any


class Effort(NamedTuple):
    """Options to try if a fold and the refit take at most ``share`` of the spare time.

    ``n_fits`` is their time in a fold, in units of one SVM's.
    """

    options: list[Option]
    n_fits: float
    share: float


@dataclass(frozen=True)
class NgramFitter:
    rows: TokenizedRows
    options: list[Option]
    nbytes = 0
    fits_folds_together = False

    def fit_folds(self, target: Target, folds: list[Fold]) -> Iterator[FoldFit]:
        for fold in folds:
            start, outputs = time.perf_counter(), []
            for bigrams, options in groupby(self.options, lambda option: option.params["bigrams"]):
                fitted = self.rows.fit(fold[0], bigrams=bigrams)
                X, X_test = (self.rows.transform(fitted, rows) for rows in fold)
                models = (fit_weighted(clone(o.model), X, target.take(fold[0])) for o in options)
                outputs += [raw_outputs(model, X_test, target) for model in models]
            yield FoldFit.of_raw_outputs(outputs, target, time.perf_counter() - start)


class Ngrams(Kind):
    name = "ngrams"
    needs_calibration = True  # an SVM gives margins

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        self._cuts: dict[Encoder, list[str]] = {}
        self._fitters: dict[Candidate, NgramFitter] = {}
        self._seconds = 0.0  # what the first candidate took

    @classmethod
    def describe(cls, params: dict[str, Any]) -> str:
        pairs = " and of pairs of them" if params.get("bigrams", True) else ""
        return f"a linear model on counts of tokens{pairs}"

    def steps(self, outlook: Outlook) -> Iterator[Step]:
        """The first tokenizer's n-grams come before all else. Another's may add a little."""
        yield from self.more_folds(outlook)
        known = self.context.leaderboard.scored(self.name)
        for encoder in self._distinct_encoders():
            candidate = self.add(encoder, work=1.0)
            if candidate.estimator is None:
                gain, refit = math.inf, 0.0
                if known:
                    gain = outlook.gain(candidate, Forecast(outlook.behind(known[0]), 0.05))
                    refit = known[0].cost.refit_seconds
                yield Step(candidate, partial(self._begin, candidate), gain, self._seconds, refit)

    def score(self, candidate: Candidate, n_folds: int) -> None:
        fitter = self._fitters[candidate]
        outputs = self.fit_folds(candidate, fitter, n_folds)
        position, result = self.best_of(list(outputs.by_model()))
        best = fitter.options[position]
        if candidate.params.get("bigrams") != best.params["bigrams"]:
            self._measure(candidate, fitter, best)
        candidate.params |= best.params
        candidate.estimator = clone(candidate.estimator).set_params(
            probe=best.model, features__bigrams=best.params["bigrams"]
        )
        self.set_result(candidate, result)
        if candidate.n_folds == self.context.n_folds:
            del self._fitters[candidate]

    def _distinct_encoders(self) -> list[Encoder]:
        """Leave out each encoder whose tokenizer cuts a sample as an earlier one's does."""
        found: dict[tuple[str, ...], Encoder] = {}
        for encoder in dict.fromkeys(each.whole for each in self.context.readings):
            if encoder not in self._cuts:
                tokenizer = encoder.checkpoint.tokenizer
                sample = " ".join(part[:200] for text in self.context.sample_texts for part in text)
                ids = [
                    k for k in tokenizer.plain_ids([sample])[0] if k not in tokenizer.special_ids
                ]
                self._cuts[encoder] = tokenizer.names(ids)
            found.setdefault(tuple(self._cuts[encoder]), encoder)
        return list(found.values())

    def _begin(self, candidate: Candidate) -> None:
        context, featurizer, start = self.context, candidate.encoder.featurizer, time.perf_counter()
        vectorizer = TokenNgramVectorizer(
            featurizer.model,
            pairs=featurizer.pairs,
            max_features=min(_MAX_FEATURES, _MAX_COEFFICIENTS // context.n_outputs),
            revision=featurizer.revision,
        )
        candidate.estimator = Pipeline([("features", vectorizer), ("probe", self._linear(1.0))])
        if not context.has_time(*[self._seconds_to_tokenize(vectorizer)] * 2):
            context.timed_out.add(candidate)
            return
        reading = time.perf_counter()
        rows = TokenizedRows(vectorizer, context.inputs.X)
        options, fold, refit = self._affordable(candidate, rows, time.perf_counter() - reading)
        candidate.set_cost(fit_seconds=refit, refit_seconds=refit)
        self._fitters[candidate] = NgramFitter(rows, options)
        self.score(candidate, context.folds_at_once(fold / 3))
        self._seconds = time.perf_counter() - start

    def _seconds_to_tokenize(self, vectorizer: TokenNgramVectorizer) -> float:
        context = self.context
        TokenizedRows(vectorizer, context.inputs.take(context.shuffled[:1]))  # loads the tokenizer
        if len(context.inputs) < 10 * _TEXTS_TIMED:
            return 0.0
        start = time.perf_counter()
        TokenizedRows(vectorizer, context.inputs.take(context.shuffled[:_TEXTS_TIMED]))
        return (time.perf_counter() - start) * len(context.inputs) / _TEXTS_TIMED

    def _affordable(
        self, candidate: Candidate, rows: TokenizedRows, reading: float
    ) -> tuple[list[Option], float, float]:
        """Return the most thorough options that there is time for, or else the quickest.

        The seconds of a fold and of the refit come with them.
        """
        context, key = self.context, self.key_of(candidate)
        counting, solving = self._time_one_fit(rows)
        for options, n_fits, share in self._efforts():
            self._keys[candidate] = (*key, [repr(option.model) for option in options])
            fold = (
                len({option.params["bigrams"] for option in options}) * counting + n_fits * solving
            )
            refit = (
                (counting + min(n_fits, 1.5) * solving) * len(context.inputs) / context.n_trained
            )
            if fold + refit + reading <= share * context.spare_seconds():
                break
            if context.stored_folds(self._keys[candidate]):
                break
        return options, fold, refit + reading

    def _time_one_fit(self, rows: TokenizedRows) -> tuple[float, float]:
        """Return the seconds to count a fold's n-grams, and to fit one model to all its outputs."""
        context, start = self.context, time.perf_counter()
        train = context.evaluator.folds[0][0]
        some = context.shuffled[np.isin(context.shuffled, train)][: 5 * ROWS_TIMED]
        X, target = rows.transform(rows.fit(some), some), context.target.take(some)
        counted, n_timed = time.perf_counter(), min(context.n_outputs, _OUTPUTS_TIMED)
        svm = LinearSVC(dual=True, tol=_TOLERANCE)
        if target.is_single_label:  # the other classes count as one
            y = np.minimum(pd.factorize(target.codes)[0], n_timed - 1)
            if y.any():
                svm.fit(X, y)
        else:
            model = Ridge() if target.is_regression else OneVsRestClassifier(svm)
            with ignoring(Warning):  # of a label that these rows lack
                model.fit(X, target.columns()[:, :n_timed])
        n_fits = context.n_outputs / n_timed
        scale = len(train) / len(some)
        return scale * (counted - start), scale * n_fits * (time.perf_counter() - counted)

    def _efforts(self) -> list[Effort]:
        target = self.context.target
        name, grid = ("alpha", _ALPHAS) if target.is_regression else ("C", _CS)
        every = [
            Option({name: value, "bigrams": bigrams}, self._linear(value))
            for bigrams, values in grid.items()
            for value in values
        ]
        params = {"bigrams": self.context.n_outputs <= _MAX_OUTPUTS_FOR_BIGRAMS}
        usual = Option(params | {name: 1.0}, self._linear(1.0))
        found = [Effort(every, 0.8 * len(every), 0.25), Effort([usual], 1.0, 0.6)]
        if not target.is_regression:
            found.append(
                Effort([usual._replace(model=self._linear(1.0, _ROUGH_TOLERANCE))], 0.6, 0.95)
            )
            found.append(Effort([Option(params, ClassMeansClassifier())], 0.0, 1.0))
        return found

    def _linear(self, value: float, tolerance: float = _TOLERANCE) -> Any:
        target, class_weight = self.context.target, self.context.class_weight
        if target.is_regression:
            return Ridge(value)
        svm = LinearSVC(
            C=value, dual=True, tol=tolerance, class_weight=class_weight, random_state=0
        )
        return OneVsRestClassifier(svm) if target.is_multilabel else svm

    def _measure(self, candidate: Candidate, fitter: NgramFitter, option: Option) -> None:
        """Time the real vocabulary, under a linear model of the real shape."""
        context, y = self.context, least_labels(self.context.target)
        fitted = fitter.rows.fit(slice(None), bigrams=option.params["bigrams"])
        X = fitter.rows.transform(fitted, np.arange(len(y)) % len(context.inputs))
        stand_in = Pipeline([("features", fitted), ("probe", clone(option.model).fit(X, y))])
        (latency,) = measure_latencies([stand_in], context.typical_row, context.runtime)
        n_columns = 1 if context.target.is_single_label and len(y) == 2 else context.n_outputs
        # Each n-gram has a key, an idf and its weights. In a graph it has a column's number too.
        n_bytes = 20 + 4 * context.n_outputs if context.runtime == ONNX else 16 + 8 * n_columns
        size = n_bytes * len(fitted.idf_) + candidate.encoder.tokenizer_bytes
        candidate.set_cost(latency_ms=latency, size_mb=size / 1e6)
