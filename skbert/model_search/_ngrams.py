"""The cheapest kind of candidate, a linear model on token n-grams, and its blends."""

import time
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

from skbert.ensemble import BlendClassifier, BlendRegressor
from skbert.features import TokenizedRows, TokenNgramVectorizer
from skbert.model_search._bench import ROWS_TIMED, Bench
from skbert.model_search._board import FAILED, Entry
from skbert.model_search._encoders import Model
from skbert.model_search._latency import ONNX, least_labels, measure_latencies
from skbert.model_selection import Fold, FoldOutputs, Recording, fit_weighted, raw_outputs
from skbert.utils.target import Target

# The strengths that are tried with 2-grams, and without.
_CS = {True: (0.1, 0.3, 1.0, 3.0), False: (0.3, 1.0)}
_ALPHAS = {True: (3.0, 1.0, 0.3), False: (3.0, 1.0)}
_MAX_FEATURES = 500_000
_MAX_COEFFICIENTS = 20_000_000
_SHARE_OF_TIME = 0.15
# A row takes longer in a fit on all rows than in one on a sample, which fits the CPU's cache.
_GROWTH = 1.5
_TEXT_SETTINGS = ("model", "revision", "prefix", "pairs", "max_length", "long_texts")


class Option(NamedTuple):
    """A linear model, and the parameters that describe it. Those include ``bigrams``."""

    params: dict[str, Any]
    model: Any


@dataclass(frozen=True)
class NgramFitter:
    rows: TokenizedRows
    options: list[Option]
    fits_folds_together = False

    def outputs(self, target: Target, fold: Fold) -> FoldOutputs:
        start, values = time.perf_counter(), []
        for bigrams, options in groupby(self.options, lambda option: option.params["bigrams"]):
            fitted = self.rows.fit(fold[0], bigrams=bigrams)
            X, X_test = (self.rows.transform(fitted, rows) for rows in fold)
            models = (fit_weighted(clone(o.model), X, target.take(fold[0])) for o in options)
            values += [raw_outputs(model, X_test, target) for model in models]
        return FoldOutputs(np.stack(values), time.perf_counter() - start)


def score_ngrams(bench: Bench, model: Model) -> Entry:
    name = f"ngrams/{model.name}"
    if name not in bench.board.entries:
        entry = bench.board.add(Entry(name, "ngrams", model))
        with bench.attempting(entry):
            _score(bench, model, entry)
        bench.show(entry)
    return bench.board.entries[name]


def score_blend(bench: Bench, other: Entry) -> None:
    """Blend an entry with the n-grams of its own tokenizer, so that a text is cut up one way."""
    assert other.model is not None
    ngrams = score_ngrams(bench, other.model)
    entry = bench.board.add(Entry(f"blend/{other.name}", "blend", other.model, other.layer))
    if ngrams.status.startswith(FAILED):
        entry.status = ngrams.status
    if entry.n_folds >= min(ngrams.n_folds, other.n_folds):
        return
    kind = BlendRegressor if bench.target.is_regression else BlendClassifier
    entry.estimator = kind(ngrams.estimator, other.estimator)
    for name in ("latency_ms", "size_mb", "work", "fit_seconds", "refit_seconds"):
        setattr(entry, name, getattr(ngrams, name) + getattr(other, name))
    if bench.runtime == ONNX:  # the parts of an export share a tokenizer
        entry.size_mb -= other.model.tokenizer_bytes / 1e6
    if bench.is_too_slow(entry) or bench.lacks_time([entry], 0, entry.refit_seconds):
        return
    with bench.attempting(entry):
        bench.board.record(entry, [ngrams.recording.beside(other.recording)])
        share = float(entry.link.weights[0] / entry.link.weights.sum())
        entry.params = other.params | {"with": other.kind, "ngrams_weight": share}
    bench.show(entry)


def _score(bench: Bench, model: Model, entry: Entry) -> None:
    settings = {name: getattr(model.featurizer, name) for name in _TEXT_SETTINGS}
    limit = min(_MAX_FEATURES, _MAX_COEFFICIENTS // bench.n_outputs)
    vectorizer, options = TokenNgramVectorizer(max_features=limit, **settings), _options(bench)
    n_rows = len(bench.texts)
    entry.estimator, entry.work = (
        Pipeline([("features", vectorizer), ("probe", options[0].model)]),
        1.0,
    )
    journal = bench.journal_of(entry, model)
    made = bench.stored(journal)

    TokenizedRows(vectorizer, bench.rows(bench.shuffled[:1]))  # loads the tokenizer
    start = time.perf_counter()
    TokenizedRows(vectorizer, bench.rows(bench.shuffled[: ROWS_TIMED // 4]))
    reading = (time.perf_counter() - start) * max(1, n_rows / (ROWS_TIMED // 4))
    rate = _GROWTH * bench.seconds_per_row(
        lambda rows: NgramFitter(TokenizedRows(vectorizer, bench.rows(rows)), options)
    )
    first_fold = 0 if made else rate * bench.n_trained
    if bench.lacks_time([entry], reading + first_fold, reading + rate * n_rows / len(options)):
        return
    start = time.perf_counter()
    fitter = NgramFitter(TokenizedRows(vectorizer, bench.X), options)
    reading = time.perf_counter() - start
    made = made or bench.run(fitter, journal, 0, 1)
    # The largest strength takes about a third of a fold's time.
    entry.fit_seconds = entry.refit_seconds = (
        reading + made[0].seconds / 3 * n_rows / bench.n_trained
    )
    seconds = min(bench.spare(entry.refit_seconds), _SHARE_OF_TIME * bench.clock.limit)
    stop = len(made) + int(np.clip(seconds / made[0].seconds, 0, bench.n_folds))
    made += bench.run(fitter, journal, len(made), stop)
    _measure(bench, model, entry, fitter, options[0])
    best = bench.board.record(entry, [Recording.of(made, k) for k in range(len(options))])
    entry.params, bigrams = options[best].params, options[best].params["bigrams"]
    entry.estimator.set_params(probe=options[best].model, features__bigrams=bigrams)
    if not bigrams:  # it is smaller than what was measured
        _measure(bench, model, entry, fitter, options[best])


def _options(bench: Bench) -> list[Option]:
    def linear(strength: float) -> Any:
        if bench.target.is_regression:
            return Ridge(strength)
        svm = LinearSVC(
            C=strength, tol=1e-3, class_weight=bench.class_weight, random_state=0, max_iter=5000
        )
        return OneVsRestClassifier(svm) if bench.target.is_multilabel else svm

    name, grid = ("alpha", _ALPHAS) if bench.target.is_regression else ("C", _CS)
    return [
        Option({name: strength, "bigrams": bigrams}, linear(strength))
        for bigrams, strengths in grid.items()
        for strength in strengths
    ]


def _measure(bench: Bench, model: Model, entry: Entry, fitter: NgramFitter, option: Option) -> None:
    """Time the real vocabulary, under a linear model of the real shape."""
    fitted = fitter.rows.fit(slice(None), bigrams=option.params["bigrams"])
    y = least_labels(bench.target)
    X = fitter.rows.transform(fitted, np.arange(len(y)) % len(bench.texts))
    stand_in = Pipeline([("features", fitted), ("probe", clone(option.model).fit(X, y))])
    (entry.latency_ms,) = measure_latencies(
        [stand_in], bench.repeated(bench.median_text, 1), bench.runtime
    )
    n_columns = 1 if bench.target.is_single_label and len(y) == 2 else bench.n_outputs
    # Each n-gram has a key, an idf and its weights. In a graph it has a column's number too.
    n_bytes = 20 + 4 * bench.n_outputs if bench.runtime == ONNX else 16 + 8 * n_columns
    entry.size_mb = (n_bytes * len(fitted.idf_) + model.tokenizer_bytes) / 1e6
