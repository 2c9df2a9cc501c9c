"""Cross-validate any models on the same folds, weights and metrics."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from skbert.model_selection._fitters import Family, Fitter, FoldFit, raw_outputs
from skbert.model_selection._fold_cache import FinishedFold, FoldCache
from skbert.model_selection._fold_results import (
    PREDICTED,
    RAW,
    CVResult,
    FoldResult,
    encode_predictions,
)
from skbert.model_selection._folds import Fold, some_fold_lacks_a_class
from skbert.model_selection._pooling import add_pooled_scores, outputs_for_scorers
from skbert.model_selection._scoring import Scoring
from skbert.utils.private_api import take
from skbert.utils.progress import is_shown, progress_bar
from skbert.utils.target import Target
from skbert.utils.warnings import (
    add_to_record,
    ignoring,
    recording_warnings,
    warn_again,
    with_these_warnings,
)

_BYTES_IN_FLIGHT = 2**29
# scikit-learn says this of a label that a training fold lacks. Our own warning names the cause.
ABSENT_LABEL = "Label .* is present in all training examples"
_NOISE = ("Sending large graph", ABSENT_LABEL)  # the first is Dask's remark on our tasks


class _Task(NamedTuple):
    family: int
    folds: list[int]
    call: Any


@dataclass(frozen=True)
class Evaluator:
    """With ``raw_step`` above 0, the raw outputs on every such test row are kept too."""

    target: Target
    folds: list[Fold]
    scoring: Scoring
    n_jobs: int | None = None
    verbose: bool | str = False
    fold_cache: FoldCache = field(default_factory=FoldCache)
    raw_step: int = 0
    computes_scores: bool = True

    def run(self, families: Sequence[Family], doing: str = "") -> list[list[CVResult]]:
        """Return the results by family and then by model."""
        caches = [self._cache_of(family.key) for family in families]
        found: list[Any] = [[self._recall(cache, fold) for fold in self.folds] for cache in caches]
        total, n_missing = len(families) * len(self.folds), sum(f.count(None) for f in found)
        if n_missing < total and is_shown(self.verbose):
            done = f"{total - n_missing} of {total} folds are those of an earlier run"
            print(f"{doing}: {done}.", file=sys.stderr)
        with ignoring(*_NOISE), ExitStack() as stack:
            bar = None
            for tasks in self._batches(families, found):
                if bar is None:  # only now, so that the encoding is not counted in its time left
                    bar = progress_bar(
                        self.verbose, total=n_missing, description=doing, unit="fold"
                    )
                    stack.enter_context(bar)
                self._run_tasks(tasks, found, caches, bar)
        return [self._by_model(self._finished(by_fold)) for by_fold in found]

    def recall(self, key: tuple[Any, ...]) -> list[CVResult]:
        """Return a family's results on the first folds, as far as an earlier search got."""
        cache, by_fold = self._cache_of(key), []
        for fold in self.folds:
            if (results := self._recall(cache, fold)) is None:
                break
            by_fold.append(results)
        return self._by_model(by_fold)

    def best_of(self, results: list[CVResult]) -> int:
        """Return its position. Where the selecting metric ties, the usual one decides."""
        scores = [[result.score, result.mean(self.scoring.usual)] for result in results]
        keys = np.nan_to_num(scores, nan=-np.inf).tolist()
        return keys.index(max(keys))

    def tested_rows(self, n_folds: int | None = None) -> np.ndarray:
        return np.concatenate([test for _, test in self.folds[:n_folds]])

    def on_folds(self, start: int, stop: int) -> "Evaluator":
        return replace(self, folds=self.folds[start:stop])

    def without_scores(self) -> "Evaluator":
        """Return one that only keeps raw outputs, which can be scored later in any metric."""
        return replace(self, raw_step=1, computes_scores=False)

    def quietly(self) -> "Evaluator":
        """Return one for work that is too quick for a progress bar or a worker."""
        return replace(self, n_jobs=1, verbose=False)

    @cached_property
    def pools(self) -> bool:
        """Whether the folds' predictions are scored together, because a fold lacks a class."""
        return self.computes_scores and some_fold_lacks_a_class(self.target, self.folds)

    def _cache_of(self, key: tuple[Any, ...] | None) -> FoldCache:
        if key is None or (self.computes_scores and self.scoring.key is None):
            return FoldCache()
        target = self.target
        labels = target.codes if target.is_single_label else target.y.astype(np.float64)
        facts = [target.kind, np.ravel(target.classes).tolist(), labels, target.weights]
        if self.computes_scores:  # pooled scores, and which outputs are kept, depend on all folds
            facts += [self.scoring.key, *(rows for fold in self.folds for rows in fold)]
        return self.fold_cache.given(*key, *facts, self.raw_step)

    def _recall(self, cache: FoldCache, fold: Fold) -> list[FoldResult] | None:
        if (finished := cache.get(fold)) is None:
            return None
        warn_again(finished.warnings)
        return finished.results

    def _batches(self, families: Sequence[Family], found: list[Any]) -> Iterator[list[_Task]]:
        """Yield tasks whenever their features fill the memory that they are allowed.

        Features are made here, not in joblib's threads, because making them may use workers too.
        """
        limit = _BYTES_IN_FLIGHT if effective_n_jobs(self.n_jobs) > 1 else 0
        tasks: list[_Task] = []
        size, every_fold = 0, list(range(len(self.folds)))
        for number, family in enumerate(families):
            if None not in found[number]:
                continue
            with recording_warnings() as raised:
                fitter = family.make_fitter()
            add_to_record(raised)
            missing = [[k] for k in every_fold if found[number][k] is None]
            for folds in [every_fold] if fitter.fits_folds_together else missing:
                # It takes no arguments: Dask keeps those on one worker, and loses them if it dies.
                call = delayed(with_these_warnings(partial(self._fit, fitter, folds, raised)))()
                tasks.append(_Task(number, folds, call))
            size += fitter.nbytes
            del fitter, call
            if size >= limit:
                yield tasks
                tasks.clear()  # in place, because the caller holds this list too
                size = 0
        if tasks:
            yield tasks

    def _run_tasks(
        self, tasks: list[_Task], found: list[Any], caches: list[FoldCache], bar: Any
    ) -> None:
        parallel = Parallel(self.n_jobs if len(tasks) > 1 else 1, return_as="generator")
        for task, (by_fold, raised) in zip(tasks, parallel(t.call for t in tasks), strict=True):
            add_to_record(raised)
            for k, results in zip(task.folds, by_fold, strict=True):
                found[task.family][k] = results
                caches[task.family].put(self.folds[k], FinishedFold(results, raised))
            if None not in found[task.family]:
                found[task.family] = self._finished(found[task.family])
            bar.update(len(task.folds))

    def _fit(
        self, fitter: Fitter, numbers: list[int], earlier_warnings: list[dict[str, Any]]
    ) -> tuple[list[list[FoldResult]], list[dict[str, Any]]]:
        """Return the results by fold and then by model, and the warnings. Runs in a worker."""
        folds = [self.folds[k] for k in numbers]
        with recording_warnings() as raised:
            fits = zip(fitter.fit_folds(self.target, folds), folds, strict=True)
            by_fold = [self._test(fit, self.target.take(test)) for fit, (_, test) in fits]
            if len(folds) == len(self.folds):
                by_fold = self._finished(by_fold)
        return by_fold, earlier_warnings + raised

    def _test(self, fit: FoldFit, target: Target) -> list[FoldResult]:
        results = []
        scoring = self.scoring.split()[1] if self.pools else self.scoring
        of_features = scoring.of_features(fit.models[0][1], target) if self.computes_scores else {}
        for model, X in fit.models:
            start, outputs = time.perf_counter(), {}
            scores: dict[str, float] = {}
            if self.computes_scores:
                scores, predicted = scoring.of_model(model, X, target)
                outputs[PREDICTED] = encode_predictions(predicted, target)
            if self.pools:
                outputs |= outputs_for_scorers(model, X, self.scoring, target)
            if self.raw_step:
                some = X if self.raw_step == 1 else take(X, slice(None, None, self.raw_step))
                outputs[RAW] = raw_outputs(model, some, target)
            times = fit.seconds / len(fit.models), time.perf_counter() - start
            results.append(FoldResult(scores | of_features, outputs, *times))
        return results

    def _finished(self, by_fold: list[list[FoldResult]]) -> list[list[FoldResult]]:
        """Pool the scores if need be, and keep only the best model's outputs, to save memory."""
        if not self.computes_scores or by_fold[0][0].is_final:
            return by_fold
        results = self._by_model(by_fold)
        for result in results if self.pools else ():
            add_pooled_scores(result.folds, self.folds, self.scoring, self.target)
        best = self.best_of(results)

        def final(result: FoldResult, kept: tuple[str, ...]) -> FoldResult:
            outputs = {name: values for name, values in result.outputs.items() if name in kept}
            return result._replace(outputs=outputs, is_final=True)

        return [
            [final(result, (PREDICTED, RAW) if k == best else ()) for k, result in enumerate(fold)]
            for fold in by_fold
        ]

    def _by_model(self, by_fold: list[Any]) -> list[CVResult]:
        return [CVResult(list(f), self.scoring.selecting) for f in zip(*by_fold, strict=True)]
