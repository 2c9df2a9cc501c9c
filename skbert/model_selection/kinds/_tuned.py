"""An encoder cut at each layer and fine-tuned. It is the slowest kind, scored a fold at a time."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.base import clone

from skbert.model_selection._abstention import WholeModelFitter
from skbert.model_selection._candidate import Candidate, Status
from skbert.model_selection._context import ROWS_TIMED, SearchContext
from skbert.model_selection._depths import tuner_like, with_deadline
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._latency import least_labels, measure_latencies
from skbert.model_selection._outlook import Forecast, Outlook, Step
from skbert.model_selection.kinds._frozen import Frozen
from skbert.model_selection.kinds._kind import Kind, on_reading
from skbert.model_selection.kinds._ngrams import Ngrams
from skbert.neural import Pace, measure_pace

# Until tuning has been timed, a fold or a refit is taken to cost this many frozen passes.
_USUAL_PASSES = 6
_SECONDS_TO_TIME = 3.0
# A depth is first scored on folds with at least this many rows. On fewer, one wins by luck.
_LEAST_ROWS_TESTED = 100


@dataclass
class _Timer:
    """Estimates the time of tuning one encoder. Each finished fold corrects the estimates."""

    context: SearchContext
    encoder: Encoder
    pace: Pace
    probing: float = field(init=False)  # the fit of the head's probe, which the pace leaves out
    correction: float = 1.0

    def __post_init__(self) -> None:
        # That probe tries its regularizations on a sample, in folds.
        share = min(ROWS_TIMED / self.context.n_trained, 1)
        seconds = self.context.probe_seconds(self.encoder.checkpoint.width)
        self.probing = seconds * (1 + 10 * share)

    def fold_seconds(self, depth: int, n_unlabelled: int = 0) -> float:
        train, test = self.context.evaluator.folds[0]
        return self._seconds(depth, len(train) + n_unlabelled, len(test))

    def refit_seconds(self, depth: int, n_unlabelled: int = 0) -> float:
        return self._seconds(depth, len(self.context.inputs) + n_unlabelled, 0)

    def learn(self, depth: int, n_unlabelled: int, seconds: float) -> None:
        if depth:
            self.correction *= seconds / self.fold_seconds(depth, n_unlabelled)
        else:
            self.probing = max(self.probing + seconds - self.fold_seconds(0, n_unlabelled), 0)

    def _seconds(self, depth: int, n_rows: int, n_tested: int) -> float:
        seconds = self.probing + self.pace.seconds(depth, n_rows, n_tested)
        return seconds * (self.correction if depth else 1)


class Tuned(Kind):
    name = "tuned"

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        self._timers: dict[Encoder, _Timer] = {}
        self._by_depth: dict[Encoder, dict[int, Candidate]] = {}

    @classmethod
    def describe(cls, params: dict[str, Any]) -> str:
        layer = params["layer"]
        blocks = "the word embeddings" if layer == 0 else f"the first {layer} block(s)"
        return f"{blocks} of the encoder, fine-tuned{on_reading(params)}"

    def steps(self, outlook: Outlook) -> Iterator[Step]:
        context = self.context
        yield from self.more_folds(outlook)
        known = {
            each: self._expected(each, outlook) for each in context.leaderboard.scored(self.name)
        }
        for encoder in context.readings:
            for candidate in self._untried(encoder):
                forecast = self._forecast(candidate, known, outlook)
                gain = outlook.gain(candidate, forecast, as_partner=0 if known else outlook.plenty)
                yield self._first_step(candidate, gain)

    @cached_property
    def least_folds(self) -> int:
        n_tested = np.cumsum([len(test) for _, test in self.context.evaluator.folds])
        return 1 + int((n_tested[:-1] < _LEAST_ROWS_TESTED).sum())

    def score(self, candidate: Candidate, n_folds: int) -> None:
        context, timer = self.context, self._timers.get(candidate.encoder)
        if not self._check_latency(candidate):
            return
        size = candidate.layer, len(candidate.unlabelled or ())
        refit, fitter = timer.refit_seconds(*size) if timer else 0.0, self._fitter(candidate)
        # Allow for a refit as long as expected, but not for the margin on that.
        with_deadline(fitter.estimator, time.time() + context.spare_seconds(0.8 * refit))
        outputs = self.fit_folds(candidate, fitter, n_folds)
        growth = (len(context.inputs) + size[1]) / (context.n_trained + size[1])
        seconds = outputs.seconds[-1] * growth
        if timer:
            timer.learn(*size, outputs.seconds[-1])
        candidate.set_cost(
            fit_seconds=seconds, refit_seconds=timer.refit_seconds(*size) if timer else seconds
        )
        scores, candidate.distances = WholeModelFitter.split(outputs)
        self.record(candidate, scores)

    def _fitter(self, candidate: Candidate) -> WholeModelFitter:
        estimator = clone(candidate.estimator).set_params(verbose=False)
        return WholeModelFitter(estimator, self.context.inputs.X)

    def _untried(self, encoder: Encoder) -> Iterator[Candidate]:
        """A depth is no quicker than a lower or a frozen one, and fails where a lower one did."""
        board, is_limited = self.context.leaderboard, self.context.budget.is_limited
        blocked = None
        for depth, each in self._candidates(encoder).items():
            frozen = board.candidates.get(f"{Frozen.name}/{encoder.name}/{depth}", each)
            if each.status is Status.OUT_OF_TIME and blocked:
                reason = (
                    blocked.reason if blocked.status is Status.DROPPED else f"{blocked.name} failed"
                )
                each.set_status(Status.DROPPED, reason)
            elif each.status is Status.OUT_OF_TIME and frozen.status is Status.DROPPED:
                each.set_status(frozen.status, frozen.reason)
            elif each.status is Status.OUT_OF_TIME:
                yield each
            elif each.status is Status.DROPPED or (
                each.status is Status.FAILED and depth and is_limited
            ):
                blocked = blocked or each

    def _first_step(self, candidate: Candidate, gain: float) -> Step:
        context, encoder, depth = self.context, candidate.encoder, candidate.layer
        if not context.budget.is_limited:
            return Step(candidate, partial(self.score, candidate, context.n_folds), gain)
        if (timer := self._timers.get(encoder)) is None:
            seconds = _USUAL_PASSES * context.pass_seconds(encoder, depth) + _SECONDS_TO_TIME
            return Step(candidate, partial(self._time, candidate), gain, seconds, seconds, "timing")
        size, n_folds = (depth, len(candidate.unlabelled or ())), self.least_folds
        seconds = max(n_folds - len(self.finished(candidate)), 0) * timer.fold_seconds(*size)
        run = partial(self.score, candidate, n_folds)
        return Step(candidate, run, gain, seconds, timer.refit_seconds(*size), "tuning")

    def _time(self, candidate: Candidate) -> None:
        context, encoder = self.context, candidate.encoder
        with context.attempting(*self._by_depth[encoder].values()):
            if encoder not in context.paces:
                encoder.fetch_weights(context.budget)
                tuner, depth = self._tuner(encoder, 0), min(2, encoder.top)
                pace = measure_pace(tuner, context.inputs.X, len(context.inputs), depth)
                context.paces[encoder] = pace
            self._timers[encoder] = _Timer(context, encoder, context.paces[encoder])

    def _forecast(
        self, candidate: Candidate, known: dict[Candidate, float], outlook: Outlook
    ) -> Forecast:
        """Correct what is expected by how the most similar tuned candidate really did."""

        def distance(other: Candidate) -> float:
            apart = abs(math.log2((1 + candidate.layer) / (1 + other.layer)))
            return apart + (other.encoder is not candidate.encoder)

        expected = self._expected(candidate, outlook)
        # Layer 0 cannot see the order of words, so it says little about the others.
        if not (alike := [each for each in known if bool(each.layer) == bool(candidate.layer)]):
            return Forecast(expected, 0.08 + 0.15 * outlook.plenty)
        near = min(alike, key=distance)
        spread = (0.04 + 0.06 * outlook.plenty) * math.sqrt(distance(near))
        return Forecast(outlook.behind(near) + 0.7 * (expected - known[near]), spread)

    def _expected(self, candidate: Candidate, outlook: Outlook) -> float:
        """With few rows, tuning stays near the frozen layer. With plenty, it beats n-grams too."""
        scored, starts = self.context.leaderboard.scored, []
        if scored(Frozen.name):
            frozen: Any = self.context.kinds[Frozen.name]
            forecast = frozen.forecast(candidate.encoder, candidate.layer, outlook)
            starts.append(forecast.mean + frozen.help_of_names)
        if ngrams := scored(Ngrams.name):
            starts.append(outlook.behind(ngrams[0]) + 0.6 * (1 - outlook.plenty) * bool(starts))
        lift = outlook.plenty * 0.1 * (0.5 + math.log2(1 + candidate.layer))
        return min(starts, default=0.0) - lift

    def _candidates(self, encoder: Encoder) -> dict[int, Candidate]:
        if encoder not in self._by_depth:
            for depth in range(int(encoder.checkpoint.needs_a_block), encoder.top + 1):
                self._add_depth(encoder, depth, self._tuner(encoder, depth))
        return self._by_depth.get(encoder, {})

    def _add_depth(self, encoder: Encoder, depth: int, estimator: Any) -> Candidate:
        size = encoder.sizes[depth] + 4 * encoder.checkpoint.width * self.context.n_outputs
        found = self.add(encoder, depth, estimator, work=encoder.work(depth), size_mb=size / 1e6)
        return self._by_depth.setdefault(encoder, {}).setdefault(depth, found)

    def _tuner(self, encoder: Encoder, depth: int) -> Any:
        context = self.context
        tuner = tuner_like(encoder.featurizer, context.target.is_regression, context.seed, True)
        if context.class_weight is not None:
            tuner.set_params(class_weight=context.class_weight)
        return tuner.set_params(layer=depth)

    def _check_latency(self, candidate: Candidate) -> bool:
        """Measure it unless that is done, and tell whether the candidate is to be scored."""
        if math.isnan(candidate.cost.latency_ms):
            candidate.encoder.fetch_weights(self.context.budget)
            candidate.set_cost(latency_ms=self._latency(candidate))
        return not self.context.leaderboard.drop_if_slow(candidate)

    def _latency(self, candidate: Candidate) -> float:
        context, stand_in = self.context, self._tuner(candidate.encoder, candidate.layer)
        stand_in.set_params(max_epochs=1, verbose=False, device="cpu")
        if context.class_weight is not None:
            stand_in.set_params(class_weight=None)
        X, n_times_longer = context.text_to_time(candidate.encoder)
        stand_in.fit(context.shortest_row * 2, least_labels(context.target)[:2])
        return n_times_longer * measure_latencies([stand_in], X, context.runtime)[0]
