"""The cheapest kind: a linear model on the TF-IDF of token n-grams."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

from skbert.encoder import EncoderSpec
from skbert.features import TokenizedRows, TokenNgramVectorizer
from skbert.model_selection._candidate import Candidate
from skbert.model_selection._context import ROWS_TIMED
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._fitters import Family, FoldFit, raw_outputs
from skbert.model_selection._folds import Fold
from skbert.model_selection._latency import ONNX, least_labels, measure_latencies
from skbert.model_selection._probes import fit_weighted
from skbert.model_selection.kinds._kind import Kind
from skbert.utils.target import Target

# The regularizations that are tried with 2-grams, and without.
_CS = {True: (0.1, 0.3, 1.0, 3.0), False: (0.3, 1.0)}
_ALPHAS = {True: (3.0, 1.0, 0.3), False: (3.0, 1.0)}
_MAX_FEATURES = 500_000
_MAX_COEFFICIENTS = 20_000_000
_SHARE_OF_TIME = 0.15
# A row takes longer in a fit on all rows than in one on a sample, which fits the CPU's cache.
_GROWTH = 1.5


class Option(NamedTuple):
    """A linear model, and the parameters that describe it. Those include ``bigrams``."""

    params: dict[str, Any]
    model: Any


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

    @classmethod
    def describe(cls, params: dict[str, Any]) -> str:
        pairs = " and of pairs of them" if params.get("bigrams", True) else ""
        return f"a linear model on counts of tokens{pairs}"

    def score_all(self, encoder: Encoder) -> None:
        self.scored(encoder)

    def explore(self, encoder: Encoder, *, is_first: bool) -> None:
        if is_first:  # another tokenizer is unlikely to add much, so it waits
            self.scored(encoder)

    def refine(self) -> None:
        for encoder in self.context.encoders:
            if encoder.is_open:
                self.scored(encoder)

    def scored(self, encoder: Encoder) -> Candidate:
        """Return the candidate for an encoder's tokenizer. Only the first call scores it."""
        candidate = self.add(encoder, work=1.0)
        if candidate.estimator is None:
            with self.context.attempting(candidate):
                self._score(candidate)
            self.context.show(candidate)
        return candidate

    def _score(self, candidate: Candidate) -> None:
        context, options, n_rows = self.context, self._options(), len(self.context.inputs)
        vectorizer = TokenNgramVectorizer(
            max_features=min(_MAX_FEATURES, _MAX_COEFFICIENTS // context.n_outputs),
            **EncoderSpec.of(candidate.encoder.featurizer).params_for(TokenNgramVectorizer),
        )
        candidate.estimator = Pipeline([("features", vectorizer), ("probe", options[0].model)])
        outputs = context.stored_folds(key := self.key_of(candidate))
        reading, rate = self._estimate_seconds(vectorizer, options)
        first_fold = 0 if outputs else rate * context.n_trained
        if not context.has_time(reading + first_fold, reading + rate * n_rows / len(options)):
            return
        start = time.perf_counter()
        fitter = NgramFitter(TokenizedRows(vectorizer, context.inputs.X), options)
        reading, family = time.perf_counter() - start, Family(lambda: fitter, key)
        outputs = outputs or context.fit_folds(family, 0, 1)
        # The slowest of the options takes about a third of a fold's time.
        refit = reading + outputs.seconds[0] / 3 * n_rows / context.n_trained
        candidate.set_cost(fit_seconds=refit, refit_seconds=refit)
        seconds = min(context.spare_seconds(refit), _SHARE_OF_TIME * context.budget.limit)
        stop = len(outputs) + int(np.clip(seconds / outputs.seconds[0], 0, context.n_folds))
        outputs = outputs.followed_by(context.fit_folds(family, len(outputs), stop))
        self._measure(candidate, fitter, options[0])
        best = options[self.record(candidate, outputs)]
        candidate.params |= best.params
        candidate.estimator.set_params(probe=best.model, features__bigrams=best.params["bigrams"])
        if not best.params["bigrams"]:  # it is smaller than what was measured
            self._measure(candidate, fitter, best)

    def _estimate_seconds(self, vectorizer: Any, options: list[Option]) -> tuple[float, float]:
        """Return the time to tokenize all rows, and a fold's time for each training row."""
        context, n_timed = self.context, ROWS_TIMED // 4

        def tokenized(rows: np.ndarray) -> TokenizedRows:
            return TokenizedRows(vectorizer, context.inputs.take(rows))

        tokenized(context.shuffled[:1])  # loads the tokenizer
        start = time.perf_counter()
        tokenized(context.shuffled[:n_timed])
        reading = (time.perf_counter() - start) * max(1, len(context.inputs) / n_timed)
        rate = context.seconds_per_row(lambda rows: NgramFitter(tokenized(rows), options))
        return reading, _GROWTH * rate

    def _options(self) -> list[Option]:
        target, class_weight = self.context.target, self.context.class_weight

        def linear(value: float) -> Any:
            if target.is_regression:
                return Ridge(value)
            svm = LinearSVC(
                C=value, tol=1e-3, class_weight=class_weight, random_state=0, max_iter=5000
            )
            return OneVsRestClassifier(svm) if target.is_multilabel else svm

        name, grid = ("alpha", _ALPHAS) if target.is_regression else ("C", _CS)
        return [
            Option({name: value, "bigrams": bigrams}, linear(value))
            for bigrams, values in grid.items()
            for value in values
        ]

    def _measure(self, candidate: Candidate, fitter: NgramFitter, option: Option) -> None:
        """Time the real vocabulary, under a linear model of the real shape."""
        context, y = self.context, least_labels(self.context.target)
        fitted = fitter.rows.fit(slice(None), bigrams=option.params["bigrams"])
        X = fitter.rows.transform(fitted, np.arange(len(y)) % len(context.inputs))
        stand_in = Pipeline([("features", fitted), ("probe", clone(option.model).fit(X, y))])
        (latency,) = measure_latencies([stand_in], context.inputs.typical(), context.runtime)
        n_columns = 1 if context.target.is_single_label and len(y) == 2 else context.n_outputs
        # Each n-gram has a key, an idf and its weights. In a graph it has a column's number too.
        n_bytes = 20 + 4 * context.n_outputs if context.runtime == ONNX else 16 + 8 * n_columns
        size = n_bytes * len(fitted.idf_) + candidate.encoder.tokenizer_bytes
        candidate.set_cost(latency_ms=latency, size_mb=size / 1e6)
