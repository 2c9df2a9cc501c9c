"""A linear probe on each layer of a frozen encoder. All layers together take one pass."""

import copy
import time
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from skbert.model_selection._candidate import Candidate
from skbert.model_selection._comparison import top_of
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._fitters import Family, ProbeFitter
from skbert.model_selection._latency import least_labels, measure_latencies
from skbert.model_selection._out_of_fold import RawOutputs
from skbert.model_selection._probes import Probe
from skbert.model_selection.kinds._kind import Kind

_CS = (0.001, 0.003, 0.01, 0.03)
_ALPHAS = (1.0, 10.0, 100.0, 1000.0)
_MAX_STACK_BYTES = 2**30
_CHARACTERS_TIMED = 5000
_ROWS_PER_CHUNK = 1024
# The share of the spare time for the first encoder, if more is to come; and for any other.
_FIRST_SHARE, _LATER_SHARE = 0.7, 0.97
# Of an encoder's time, this much may go to its pass, and the rest to the probes.
_SHARE_FOR_PASS = 0.85
# scikit-learn's one fit, in units of our solver's time for one fold at every regularization.
_REFIT_COST = 6.0


class Frozen(Kind):
    name = "frozen"

    @classmethod
    def describe(cls, params: dict[str, Any]) -> str:
        return f"a linear model on layer {params['layer']} of the frozen encoder"

    def score_all(self, encoder: Encoder) -> None:
        self._score(self._candidates(encoder), share=1.0)

    def explore(self, encoder: Encoder, *, is_first: bool) -> None:
        context, candidates = self.context, self._candidates(encoder)
        # A later encoder's lowest layers are unlikely to add anything to the first one's.
        min_layer = 0 if is_first else (encoder.top + 1) // 2
        has_more = len(context.encoders) > 1 or any(k.is_expensive for k in context.kinds.values())
        if self._expected_pass_seconds(encoder, min_layer) < context.spare_seconds():
            self._score(
                candidates, _FIRST_SHARE if is_first and has_more else _LATER_SHARE, min_layer
            )

    @property
    def _probe(self) -> Probe:
        kind, grid = ("ridge", _ALPHAS) if self.context.target.is_regression else ("logistic", _CS)
        return Probe(kind, grid, self.context.class_weight)

    def _candidates(self, encoder: Encoder) -> list[Candidate]:
        def candidate(layer: int) -> Candidate:
            features = clone(encoder.featurizer).set_params(layer=layer, verbose="auto")
            pipeline = Pipeline([("features", features), ("probe", self._linear(0))])
            size = encoder.sizes[layer] + 8 * encoder.checkpoint.width * self.context.n_outputs
            return self.add(encoder, layer, pipeline, work=encoder.work(layer), size_mb=size / 1e6)

        return [candidate(layer) for layer in range(encoder.top + 1)]

    def _linear(self, position: int) -> Any:
        return self._probe.estimator(self._probe.regularizations[position], self.context.target)

    def _expected_pass_seconds(self, encoder: Encoder, layer: int) -> float:
        """Go by the first encoder's speed, so that nothing is downloaded in vain."""
        first = self.context.encoders[0]
        return first.pass_seconds(first.top) * encoder.work(layer) / first.work(first.top)

    def _score(self, candidates: list[Candidate], share: float, min_layer: int = 0) -> None:
        """Score as many layers as ``share`` of the spare time allows, from the deepest down."""
        context, budget, encoder = self.context, self.context.budget, candidates[0].encoder
        with context.attempting(*candidates):
            encoder.fetch_weights(budget)
            self._measure(candidates)
            fast = [each for each in candidates if not context.leaderboard.drop_if_slow(each)]
            keys = {each: self.key_of(each) for each in fast}
            end = budget.elapsed + share * context.spare_seconds()
            allowed, pending = _SHARE_FOR_PASS * (end - budget.elapsed), []
            for candidate in fast:
                seconds = encoder.pass_seconds(candidate.layer)
                if stored := context.stored_folds(keys[candidate]):
                    self._record(candidate, stored)
                if len(stored) < context.n_folds and seconds <= allowed:
                    pending.append(candidate)
                elif not stored:
                    budget.note_need(budget.elapsed + seconds / (share * _SHARE_FOR_PASS))
            was_begun = any(candidate.n_folds for candidate in fast)
            if pending and (was_begun or pending[-1].layer >= min(min_layer, fast[-1].layer)):
                # The deepest, then every second one, so that a search cut short has seen the range.
                self._fit_layers(pending[::-2] + pending[-2::-2], keys, end)
        if scored := [candidate for candidate in candidates if candidate.n_folds]:
            context.show(top_of(scored))
        context.offer(candidates)

    def _fit_layers(self, pending: list[Candidate], keys: dict[Candidate, Any], end: float) -> None:
        context, budget, n_folds, last = self.context, self.context.budget, 0, 0.0
        vectors: dict[int, np.ndarray] = {}
        for position, candidate in enumerate(pending):
            if position and (budget.elapsed + last > end or last > context.spare_seconds()):
                return
            vectors = vectors or self._encode(
                candidate.encoder, [c.layer for c in pending[position:]]
            )
            X = vectors.pop(candidate.layer)
            if not (n_folds := n_folds or self._folds_in_time(X)):
                return
            start = budget.elapsed
            family = Family(partial(ProbeFitter, self._probe, X), keys[candidate])
            with context.attempting(candidate):
                self._record(
                    candidate, context.fit_folds(family, 0, max(n_folds, candidate.n_folds))
                )
            last = budget.elapsed - start

    def _folds_in_time(self, X: np.ndarray) -> int:
        """Return the number of folds that leaves time for about four layers, or 0 if none fits."""
        context = self.context
        rate = context.seconds_per_row(lambda rows: ProbeFitter(self._probe, X[rows]))
        seconds = max(rate * context.n_trained, 1e-9)
        if not context.has_time(seconds, _REFIT_COST * seconds):
            return 0
        n_folds = context.spare_seconds(_REFIT_COST * seconds) / 4 / seconds
        return int(np.clip(n_folds, 1, context.n_folds))

    def _encode(self, encoder: Encoder, layers: list[int]) -> dict[int, np.ndarray]:
        """Return as many of the layers as fit in memory. Work in chunks, to stop in time."""
        context, width, n_rows = self.context, encoder.checkpoint.width, len(self.context.inputs)
        layers = layers[: max(1, _MAX_STACK_BYTES // (4 * n_rows * width))]
        featurizer = clone(encoder.featurizer).set_params(layer=layers).fit(context.inputs.X)
        vectors = {layer: np.empty((n_rows, width), np.float32) for layer in layers}
        per_second = n_rows / max(encoder.pass_seconds(max(layers)), 1e-9)
        size = int(np.clip(per_second * context.budget.limit / 50, 16, _ROWS_PER_CHUNK))
        end = context.budget.elapsed + context.spare_seconds()
        for rows in np.split(context.shuffled, range(size, n_rows, size)):
            if context.budget.elapsed > end:
                raise TimeoutError
            stack = np.asarray(featurizer.transform(context.inputs.take(rows)))
            for position, layer in enumerate(layers):
                vectors[layer][rows] = stack[:, position]
        return vectors

    def _record(self, candidate: Candidate, outputs: RawOutputs) -> None:
        best, encoder = self.record(candidate, outputs), candidate.encoder
        candidate.params |= self._probe.params(self._probe.regularizations[best])
        candidate.estimator.set_params(probe=self._linear(best))
        encoder.probe_seconds = max(encoder.probe_seconds, outputs.seconds[0])
        solving, is_cached = _REFIT_COST * outputs.seconds[0], encoder.featurizer.cache is not None
        candidate.set_cost(
            fit_seconds=solving + encoder.pass_seconds(candidate.layer),
            refit_seconds=solving + encoder.pass_seconds(0 if is_cached else candidate.layer),
        )

    def _measure(self, candidates: list[Candidate]) -> None:
        """Time each layer's answer to one text, and a pass over a few texts."""
        context, encoder, y = self.context, candidates[0].encoder, least_labels(self.context.target)
        X, top = context.inputs.typical(), encoder.top
        featurizer = clone(encoder.featurizer).set_params(layer=top, cache=None).fit(X)
        linear = self._linear(0).fit(np.zeros((len(y), featurizer.hidden_size_)), y)
        stand_ins = [
            Pipeline([("features", copy.copy(featurizer).set_params(layer=k)), ("probe", linear)])
            for k in range(top + 1)
        ]
        latencies = measure_latencies(stand_ins, X, context.runtime)
        for candidate, latency in zip(candidates, latencies, strict=True):
            candidate.set_cost(latency_ms=latency)
        # Characters past the model's window cost nothing.
        limit, texts = 5 * featurizer.max_length_, context.inputs.texts
        lengths = np.array([min(sum(map(len, texts[row])), limit) + 10 for row in context.shuffled])
        n_timed = min(int(np.searchsorted(np.cumsum(lengths), _CHARACTERS_TIMED)) + 1, len(lengths))
        sample, seconds = context.inputs.take(context.shuffled[:n_timed]), []
        for layer in (0, top):
            start = time.perf_counter()
            featurizer.set_params(layer=layer).transform(sample)
            seconds.append((time.perf_counter() - start) * lengths.sum() / lengths[:n_timed].sum())
        encoder.seconds_without_blocks = seconds[0]
        encoder.seconds_per_block = max(seconds[1] - seconds[0], 0) / max(top, 1)
