"""An encoder cut at each layer and fine-tuned: the dearest kind, scored a fold at a time."""

import math
import time
from functools import cached_property
from typing import Any

from sklearn.base import clone

from skbert.model_search._bench import ROWS_TIMED, Bench
from skbert.model_search._board import FAILED, Entry
from skbert.model_search._encoders import Model
from skbert.model_search._latency import least_labels, measure_latencies
from skbert.model_selection import FoldOutputs, Recording, TunedFitter, tuner_like
from skbert.neural import Pace, measure_pace
from skbert.utils.progress import duration


class TunedDepths:
    def __init__(self, bench: Bench, model: Model) -> None:
        self._bench, self.model = bench, model
        task = "regression" if bench.target.is_regression else "classification"
        self._tuner = tuner_like(model.featurizer, task, bench.seed, verbose=True)
        if bench.class_weight is not None:
            self._tuner.set_params(class_weight=bench.class_weight)
        first = int(model.checkpoint.needs_a_block)
        self.entries = {depth: self._entry(depth) for depth in range(first, model.top + 1)}
        self._made: dict[int, list[FoldOutputs]] = {}
        # The pace leaves out the fit of the head's probe. Folds correct both as they come in.
        self._probing, self._correction = _probing_seconds(bench, model), 1.0

    def affords(self, depth: int) -> bool:
        """Tell whether a depth is fast enough, and there is time for a fold and its refit."""
        bench, entry = self._bench, self.entries[depth]
        if entry.status.startswith(FAILED) or bench.spare() <= 0:
            return False
        with bench.attempting(entry):
            is_stored = len(self._stored(depth)) > entry.n_folds
            seconds = 0 if is_stored else self._fold_seconds(depth)
            if bench.lacks_time([entry], seconds, self._refit_seconds(depth)):
                return False
            if math.isnan(entry.latency_ms):
                entry.latency_ms = self._latency(depth)
            return not bench.is_too_slow(entry)
        return False

    def has_time_for(self, depth: int) -> bool:
        return self._fold_seconds(depth) <= self._bench.spare(self._refit_seconds(depth))

    def score(self, depth: int, n_folds: int) -> Entry:
        """Score a depth on its first ``n_folds``, or on all that an earlier search finished."""
        bench, entry = self._bench, self.entries[depth]
        with bench.attempting(entry):
            made, estimator = self._stored(depth), clone(entry.estimator).set_params(verbose=False)
            end = time.time() + bench.spare()
            fitter = TunedFitter(with_deadline(estimator, end), [depth], bench.X)
            if len(made) < n_folds:
                if bench.board.is_timed:
                    bench.say(f"tuning {entry.name}: about {duration(self._fold_seconds(depth))}")
                made += bench.run(fitter, self._journal(depth), len(made), n_folds)
            if bench.board.is_timed:
                self._learn_cost(depth, made[-1].seconds)
            entry.fit_seconds = made[-1].seconds * len(bench.texts) / bench.n_trained
            entry.refit_seconds = self._refit_seconds(depth) or entry.fit_seconds
            bench.board.record(entry, [Recording.of(made)])
            bench.show(entry)
        return entry

    @cached_property
    def _pace(self) -> Pace:
        self.model.fetch_weights(self._bench.clock)
        depth = min(2, self.model.top)
        return measure_pace(self._tuner, self._bench.X, len(self._bench.texts), depth)

    def _fold_seconds(self, depth: int) -> float:
        n_rows = self._bench.n_trained
        return self._seconds(depth, n_rows, len(self._bench.board.evaluator.folds[0][1]))

    def _refit_seconds(self, depth: int) -> float:
        return self._seconds(depth, len(self._bench.texts), 0)

    def _seconds(self, depth: int, n_rows: int, n_tested: int) -> float:
        if not self._bench.board.is_timed:
            return 0.0
        seconds = self._probing + self._pace.seconds(depth, n_rows, n_tested)
        return seconds * (self._correction if depth else 1)

    def _learn_cost(self, depth: int, seconds: float) -> None:
        if depth:
            self._correction *= seconds / self._fold_seconds(depth)
        else:
            self._probing = max(self._probing + seconds - self._fold_seconds(0), 0)

    def _journal(self, depth: int) -> Any:
        return self._bench.journal_of(self.entries[depth], self.model)

    def _stored(self, depth: int) -> list[FoldOutputs]:
        if depth not in self._made:
            self._made[depth] = self._bench.stored(self._journal(depth))
        return self._made[depth]

    def _entry(self, depth: int) -> Entry:
        model, estimator = self.model, clone(self._tuner).set_params(layer=depth)
        entry = Entry(f"tuned/{model.name}/{depth}", "tuned", model, depth, estimator)
        entry.work = model.work(depth)
        entry.size_mb = (
            model.sizes[depth] + 4 * model.checkpoint.width * self._bench.n_outputs
        ) / 1e6
        return self._bench.board.add(entry)

    def _latency(self, depth: int) -> float:
        bench = self._bench
        stand_in = clone(self.entries[depth].estimator).set_params(max_epochs=1, verbose=False)
        if bench.class_weight is not None:
            stand_in.set_params(class_weight=None)
        stand_in.fit(bench.repeated(bench.median_text, 2), least_labels(bench.target)[:2])
        return measure_latencies([stand_in], bench.repeated(bench.median_text, 1), bench.runtime)[0]


def _probing_seconds(bench: Bench, model: Model) -> float:
    """Go by a frozen layer's fold. The head's probe tries its strengths on a sample, in folds."""
    frozen = bench.board.scored("frozen", model)
    solving = max((entry.solver_seconds for entry in frozen), default=0.0)
    return solving * (1 + 10 * min(ROWS_TIMED / bench.n_trained, 1))


def with_deadline(estimator: Any, end: float) -> Any:
    """Make each fine-tuning step of an estimator raise TimeoutError if it would pass ``end``."""
    names = [name for name in estimator.get_params() if name.rpartition("__")[2] == "callbacks"]
    if not names or math.isinf(end):
        return estimator
    from skbert.training import Deadline

    return estimator.set_params(**{name: [Deadline(end)] for name in names})
