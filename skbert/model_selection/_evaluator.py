"""Score any candidates on the same folds, weights and metrics."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from skbert.model_selection._candidates import Candidate, Family, Fitter
from skbert.model_selection._folds import Fold, some_fold_lacks_a_class
from skbert.model_selection._outputs import FoldOutputs, Journal, raw_outputs
from skbert.model_selection._pooling import pooled_by_fold, record_outputs
from skbert.model_selection._scoring import Scoring
from skbert.utils.private_api import take
from skbert.utils.progress import progress_bar
from skbert.utils.target import Target
from skbert.utils.warnings import ignoring, with_these_warnings

_BYTES_IN_FLIGHT = 2**29
# The first is Dask's remark on our tasks. The second is scikit-learn's on a label that a training
# fold lacks, whose cause the folds' own warning names.
_NOISE = ("Sending large graph", "Label .* is present in all training examples")


class Trial(NamedTuple):
    """One candidate on one fold. Fits that were made together share their time equally."""

    scores: dict[str, float]
    predicted: Any
    fit_time: float
    score_time: float
    outputs: Any = None  # kept until all folds are in, if they are pooled
    raw: Any = None  # for a calibration: the model's scores on every ``calibration_step``-th row


@dataclass
class Scored:
    """A candidate's trials by fold, or why it failed."""

    candidate: Candidate
    trials: list[Trial] = field(default_factory=list)
    failure: str | None = None

    def mean(self, metric: str) -> float:
        return np.nan if self.failure else float(np.mean([t.scores[metric] for t in self.trials]))


@dataclass(frozen=True)
class Evaluator:
    target: Target
    folds: list[Fold]
    scoring: Scoring
    n_jobs: int | None = None
    verbose: bool | str = False
    calibration_step: int = 0  # above 0, the trials keep their ``raw`` scores

    @cached_property
    def pools(self) -> bool:
        return some_fold_lacks_a_class(self.target, self.folds)

    def run(self, families: Iterable[Family], n_families: int, doing: str) -> list[Scored]:
        """Families are drawn one by one, so that few of their features are in memory at once."""
        results: list[Scored] = []
        bar, total = None, n_families * len(self.folds)
        with ignoring(*_NOISE), ExitStack() as stack:
            for owners, tasks in self._rounds(families, results):
                if bar is None:  # only now, so that the encoding is not counted in its time left
                    bar = progress_bar(self.verbose, total=total, description=doing, unit="fold")
                    stack.enter_context(bar)
                parallel = Parallel(self.n_jobs if len(tasks) > 1 else 1, return_as="generator")
                for index, outcome in enumerate(parallel(tasks)):
                    self._record(owners[index], outcome)
                    bar.update(1 if isinstance(outcome, str) else len(outcome))
                del parallel
        return results

    def outputs(self, fitter: Any, journal: Journal, doing: str) -> list[FoldOutputs]:
        """Return each fold's raw outputs. A fold that the journal has is not fitted again."""
        found = [journal.get(fold, self.target) for fold in self.folds]
        missing = [number for number, outputs in enumerate(found) if outputs is None]
        parts = [missing] if missing and fitter.fits_folds_together else [[k] for k in missing]
        work = (partial(self._outputs, fitter, [self.folds[k] for k in part]) for part in parts)
        bar = progress_bar(self.verbose, total=len(missing), description=doing, unit="fold")
        with ignoring(*_NOISE), bar:
            parallel = Parallel(self.n_jobs if len(parts) > 1 else 1, return_as="generator")
            for part, outcome in zip(parts, parallel(list(map(_task, work))), strict=True):
                for number, outputs in zip(part, outcome, strict=True):
                    found[number] = outputs
                    journal.put(self.folds[number], outputs)
                bar.update(len(part))
        return [outputs for outputs in found if outputs is not None]

    def _outputs(self, fitter: Any, folds: list[Fold]) -> list[FoldOutputs]:
        if hasattr(fitter, "outputs"):
            return [fitter.outputs(self.target, fold) for fold in folds]
        return [
            FoldOutputs(np.stack([raw_outputs(model, X, self.target) for model in models]), seconds)
            for models, X, seconds in fitter.fit_folds(self.target, folds)
        ]

    def quietly(self) -> "Evaluator":
        """Return one for work that is too quick for a bar or a worker."""
        return replace(self, n_jobs=1, verbose=False)

    def best_of(self, results: list[Scored]) -> Scored:
        """Where the selecting metric ties, the usual one decides, and then the order."""
        metrics = self.scoring.selecting, self.scoring.usual
        return max(results, key=lambda r: [np.nan_to_num(r.mean(m), nan=-np.inf) for m in metrics])

    def _rounds(
        self, families: Iterable[Family], results: list[Scored]
    ) -> Iterator[tuple[list[list[Scored]], list[Any]]]:
        """Yield tasks, and the results that each belongs to, whenever their features fill memory.

        Features are made here, not in joblib's threads, because making them may use workers too.
        """
        limit = _BYTES_IN_FLIGHT if effective_n_jobs(self.n_jobs) > 1 else 0
        owners: list[list[Scored]] = []
        tasks: list[Any] = []
        size = 0
        for candidates, fitter, may_fail in families:
            members = [Scored(candidate) for candidate in candidates]
            results += members
            parts = [self.folds] if fitter.fits_folds_together else [[f] for f in self.folds]
            tasks += [_task(partial(self._try, fitter, some, may_fail)) for some in parts]
            owners += [members] * len(parts)
            size += fitter.nbytes
            del fitter
            if size >= limit:
                yield owners, tasks
                owners, size = [], 0
                tasks.clear()  # in place: the caller holds this list too
        if tasks:
            yield owners, tasks

    def _try(self, fitter: Fitter, folds: list[Fold], may_fail: bool) -> list[list[Trial]] | str:
        """Return the trials by fold and then by candidate, or the reason for a failure."""
        try:
            fits = zip(fitter.fit_folds(self.target, folds), folds, strict=True)
            return [self._score(*fit, self.target.take(test)) for fit, (_, test) in fits]
        except (ValueError, AttributeError) as error:  # no words, or a scorer that needs more
            if not may_fail:
                raise
            return str(error)

    def _score(self, models: list[Any], X: Any, seconds: float, target: Target) -> list[Trial]:
        shared, trials = self.scoring.of_features(X, target), []
        by_fold = self.scoring.split()[1] if self.pools else self.scoring
        pooled = list(self.scoring.of_outputs.values())
        for model in models:
            start = time.perf_counter()
            scores, predicted = by_fold.of_model(model, X, target)
            outputs = record_outputs(model, X, pooled, target) if self.pools else None
            taken = time.perf_counter() - start
            raw = None
            if self.calibration_step:
                some = np.arange(0, len(target), self.calibration_step)
                raw = raw_outputs(model, take(X, some), target)
            trials.append(
                Trial(scores | shared, predicted, seconds / len(models), taken, outputs, raw)
            )
        return trials

    def _record(self, members: list[Scored], outcome: list[list[Trial]] | str) -> None:
        for position, member in enumerate(members):
            if isinstance(outcome, str):
                member.failure = member.failure or outcome
            else:
                member.trials += [fold[position] for fold in outcome]
        if len(members[0].trials) < len(self.folds):
            return
        for member in members if self.pools else ():
            member.trials = self._pooled(member.trials)
        # Only a layer's best strength can be chosen. Keep only its predictions, to save memory.
        for member in members:
            rivals = [m for m in members if m.candidate.name == member.candidate.name]
            is_best = member is self.best_of(rivals)
            member.trials = [
                t._replace(predicted=_compact(t.predicted))
                if is_best
                else t._replace(predicted=None, raw=None)
                for t in member.trials
            ]

    def _pooled(self, trials: list[Trial]) -> list[Trial]:
        scoring, tests = self.scoring.split()[0], [test for _, test in self.folds]
        outputs = [trial.outputs | {"predict": trial.predicted} for trial in trials]
        values = pooled_by_fold(
            lambda *rows: scoring.of_model(*rows)[0], outputs, tests, self.target
        )
        del values["accuracy"]  # a mean over rows, which any fold gives rightly
        return [
            trial._replace(
                scores=trial.scores | {k: v[fold] for k, v in values.items()}, outputs=None
            )
            for fold, trial in enumerate(trials)
        ]


def _task(function: Callable[[], Any]) -> Any:
    """It takes no arguments: Dask would keep those on one worker, and lose them if it died."""
    return delayed(with_these_warnings(function))()


def _compact(predicted: np.ndarray) -> Any:
    are_strings = predicted.ndim == 1 and predicted.dtype.kind in "OU"
    return pd.Categorical(predicted) if are_strings else predicted
