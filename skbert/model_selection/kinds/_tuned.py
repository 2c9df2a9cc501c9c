"""An encoder cut at each layer and fine-tuned. It is the slowest kind, scored a fold at a time."""

import math
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sklearn.base import clone

from skbert.model_selection._candidate import Candidate, Status
from skbert.model_selection._comparison import gap, is_tied, top_of
from skbert.model_selection._context import ROWS_TIMED, SearchContext
from skbert.model_selection._depths import TunedFitter, tuner_like, with_deadline
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._fitters import Family
from skbert.model_selection._latency import least_labels, measure_latencies
from skbert.model_selection._out_of_fold import RawOutputs
from skbert.model_selection.kinds._frozen import Frozen
from skbert.model_selection.kinds._kind import Kind
from skbert.model_selection.kinds._ngrams import Ngrams
from skbert.neural import Pace, measure_pace
from skbert.utils.progress import duration

# A candidate this many paired standard errors behind the top gets no more folds.
_CLEARLY_BEHIND = 2
# A fold and a refit cost at least this many frozen passes.
_MIN_PASSES = 10


@dataclass
class _Timer:
    """Estimates the time of tuning one encoder. Each finished fold corrects the estimates."""

    context: SearchContext
    encoder: Encoder
    tuner: Any
    probing: float = field(init=False)  # the fit of the head's probe, which the pace leaves out
    correction: float = 1.0

    def __post_init__(self) -> None:
        # That probe tries its regularizations on a sample, in folds.
        share = min(ROWS_TIMED / self.context.n_trained, 1)
        self.probing = self.encoder.probe_seconds * (1 + 10 * share)

    def fold_seconds(self, depth: int) -> float:
        return self._seconds(depth, *map(len, self.context.evaluator.folds[0]))

    def refit_seconds(self, depth: int) -> float:
        return self._seconds(depth, len(self.context.inputs), 0)

    def learn(self, depth: int, seconds: float) -> None:
        if depth:
            self.correction *= seconds / self.fold_seconds(depth)
        else:
            self.probing = max(self.probing + seconds - self.fold_seconds(0), 0)

    @cached_property
    def _pace(self) -> Pace:
        self.encoder.fetch_weights(self.context.budget)
        inputs = self.context.inputs
        return measure_pace(self.tuner, inputs.X, len(inputs), min(2, self.encoder.top))

    def _seconds(self, depth: int, n_rows: int, n_tested: int) -> float:
        if not self.context.budget.is_limited:
            return 0.0
        seconds = self.probing + self._pace.seconds(depth, n_rows, n_tested)
        return seconds * (self.correction if depth else 1)


class Tuned(Kind):
    name = "tuned"
    is_expensive = True

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        self._timers: dict[Encoder, _Timer] = {}
        self._by_depth: dict[Encoder, dict[int, Candidate]] = {}
        self._outputs: dict[Candidate, RawOutputs] = {}
        self._waits_for_frozen = False

    @classmethod
    def describe(cls, params: dict[str, Any]) -> str:
        layer = params["layer"]
        blocks = "the word embeddings" if layer == 0 else f"the first {layer} block(s)"
        return f"{blocks} of the encoder, fine-tuned"

    def score_all(self, encoder: Encoder) -> None:
        candidates = list(self._candidates(encoder).values())
        for candidate in filter(self._affords, candidates):
            self._score(candidate, self.context.n_folds)
        self.context.offer(candidates)

    def explore(self, encoder: Encoder, *, is_first: bool) -> None:
        if not is_first and Frozen.name in self.context.kinds:
            return  # its frozen layers will tell whether it is worth tuning
        self._add_fold(encoder, 0)
        if is_first and not self._words_matter_most(encoder):
            self._waits_for_frozen = True
            return
        self._go_deeper(encoder, max(encoder.top // 3, 1))
        if is_first:
            self._add_folds_to_contenders()

    def refine(self) -> None:
        if self._waits_for_frozen:
            self._tune_best_frozen_layer()
        self._go_shallower()
        self._add_folds_to_contenders()
        for candidates in self._by_depth.values():
            self._explain_untried(candidates)

    def _words_matter_most(self, encoder: Encoder) -> bool:
        """If n-grams or a low layer lead, a larger encoder will add little, and tuning much."""
        scored = self.context.leaderboard.scored
        ngrams, frozen = scored(Ngrams.name, encoder), scored(Frozen.name, encoder)
        if not frozen:
            return True
        best = top_of(frozen)
        is_low = best.layer <= encoder.top / 3 and len(frozen) > encoder.top
        return is_low or (bool(ngrams) and gap(ngrams[0], best) > 0)

    def _tune_best_frozen_layer(self) -> None:
        """Tune the best frozen layer that there is time for, or else as deep as time allows."""
        context, first = self.context, next(iter(self._by_depth))
        frozen = (context.leaderboard.scored(Frozen.name, each) for each in context.encoders)
        bests = [top_of(layers) for layers in frozen if layers]
        while bests:
            bests.remove(best := top_of(bests))
            may_fit = _MIN_PASSES * best.encoder.pass_seconds(best.layer) < context.budget.left
            if best.layer and may_fit and self._add_fold(best.encoder, best.layer):
                return
        self._go_deeper(first, first.top)

    def _go_deeper(self, encoder: Encoder, goal: int) -> None:
        """Tune as near to ``goal`` as time allows, and double the depth while that helps."""
        candidates, reached = self._candidates(encoder), 0
        while True:
            options = (candidates[k] for k in range(min(goal, encoder.top), reached, -1))
            candidate = next(filter(self._affords, options), None)
            before = self.context.leaderboard.scored(self.name, encoder)
            if candidate is None or not self._add_fold(encoder, candidate.layer):
                return
            if reached and not is_tied(candidate, top_of(before)):
                return
            reached, goal = candidate.layer, 2 * candidate.layer

    def _go_shallower(self) -> None:
        """While the winner is tuned, see whether a model with one block less ties with it."""
        leaderboard = self.context.leaderboard
        while eligible := leaderboard.eligible():
            winner = leaderboard.choose(eligible)
            if all(each.kind != self.name for each in (winner, *winner.parts)) or winner.layer < 2:
                return
            lower = self._candidates(winner.encoder)[winner.layer - 1]
            if lower.n_folds or not self._add_fold(lower.encoder, lower.layer):
                return

    def _add_folds_to_contenders(self) -> None:
        """Give each candidate that may still win, alone or as a part, one more fold in turn."""
        leaderboard = self.context.leaderboard
        while eligible := leaderboard.eligible():
            top, contenders = top_of(eligible), []
            for candidate in leaderboard.scored(self.name):
                wholes = (each for each in leaderboard.scored() if candidate in each.parts)
                if candidate.n_folds < self.context.n_folds and any(
                    is_tied(each, top, _CLEARLY_BEHIND) for each in (candidate, *wholes)
                ):
                    contenders.append(candidate)
            contenders.sort(key=lambda each: (each.n_folds, each.cost.work))
            if not any(self._add_fold(each.encoder, each.layer) for each in contenders):
                return

    def _explain_untried(self, candidates: dict[int, Candidate]) -> None:
        """Say why a depth was passed over, unless the reason was the time."""
        tried = [each for each in candidates.values() if each.n_folds]
        failed = [each for each in candidates.values() if each.status is Status.FAILED]
        for depth, candidate in candidates.items():
            if candidate.status is not Status.OUT_OF_TIME:
                continue
            timer, spare = self._timers[candidate.encoder], self.context.spare_seconds
            if failed and (failed[0].layer < depth or not tried):
                candidate.set_status(Status.DROPPED, f"{failed[0].name} failed")
            elif tried and timer.fold_seconds(depth) <= spare(timer.refit_seconds(depth)):
                nearest = min(tried, key=lambda each: abs(each.layer - depth))
                candidate.set_status(Status.DROPPED, f"no gain is likely, going by {nearest.name}")

    def _add_fold(self, encoder: Encoder, depth: int) -> bool:
        """Score one more fold of a depth if there is time, and tell whether that worked."""
        candidate = self._candidates(encoder).get(depth)
        if candidate is None or not self._affords(candidate):
            return False
        before = candidate.n_folds
        self._score(candidate, before + 1)
        if has_more := candidate.n_folds > before:
            self.context.offer([candidate])
        return has_more

    def _affords(self, candidate: Candidate) -> bool:
        """Tell whether a depth is fast enough, and there is time for a fold and its refit."""
        context, timer, depth = self.context, self._timers[candidate.encoder], candidate.layer
        if candidate.status is Status.FAILED or context.spare_seconds() <= 0:
            return False
        with context.attempting(candidate):
            is_stored = len(self._finished(candidate)) > candidate.n_folds
            seconds = 0 if is_stored else timer.fold_seconds(depth)
            if not context.has_time(seconds, timer.refit_seconds(depth)):
                return False
            if math.isnan(candidate.cost.latency_ms):
                candidate.set_cost(latency_ms=self._latency(candidate))
            return not context.leaderboard.drop_if_slow(candidate)
        return False

    def _score(self, candidate: Candidate, n_folds: int) -> None:
        """Score a depth on its first ``n_folds``, or on all that an earlier search finished."""
        context, timer, depth = self.context, self._timers[candidate.encoder], candidate.layer
        with context.attempting(candidate):
            outputs = self._finished(candidate)
            if len(outputs) < n_folds:
                if context.budget.is_limited:
                    about = duration(timer.fold_seconds(depth))
                    context.say(f"tuning {candidate.name}: about {about}")
                estimator = clone(candidate.estimator).set_params(verbose=False)
                estimator = with_deadline(estimator, time.time() + context.spare_seconds())
                fitter = TunedFitter(estimator, [depth], context.inputs.X)
                family = Family(lambda: fitter, self.key_of(candidate))
                outputs = outputs.followed_by(context.fit_folds(family, len(outputs), n_folds))
                self._outputs[candidate] = outputs
            if context.budget.is_limited:
                timer.learn(depth, outputs.seconds[-1])
            seconds = outputs.seconds[-1] * len(context.inputs) / context.n_trained
            candidate.set_cost(
                fit_seconds=seconds, refit_seconds=timer.refit_seconds(depth) or seconds
            )
            self.record(candidate, outputs)
            context.show(candidate)

    def _finished(self, candidate: Candidate) -> RawOutputs:
        if candidate not in self._outputs:
            self._outputs[candidate] = self.context.stored_folds(self.key_of(candidate))
        return self._outputs[candidate]

    def _candidates(self, encoder: Encoder) -> dict[int, Candidate]:
        context = self.context
        if encoder not in self._by_depth:
            tuner = tuner_like(encoder.featurizer, context.target.is_regression, context.seed, True)
            if context.class_weight is not None:
                tuner.set_params(class_weight=context.class_weight)
            self._timers[encoder] = _Timer(context, encoder, tuner)
            head_bytes = 4 * encoder.checkpoint.width * context.n_outputs
            self._by_depth[encoder] = {
                depth: self.add(
                    encoder,
                    depth,
                    clone(tuner).set_params(layer=depth),
                    work=encoder.work(depth),
                    size_mb=(encoder.sizes[depth] + head_bytes) / 1e6,
                )
                for depth in range(int(encoder.checkpoint.needs_a_block), encoder.top + 1)
            }
        return self._by_depth[encoder]

    def _latency(self, candidate: Candidate) -> float:
        context = self.context
        stand_in = clone(candidate.estimator).set_params(max_epochs=1, verbose=False)
        if context.class_weight is not None:
            stand_in.set_params(class_weight=None)
        stand_in.fit(context.inputs.typical(2), least_labels(context.target)[:2])
        return measure_latencies([stand_in], context.inputs.typical(), context.runtime)[0]
