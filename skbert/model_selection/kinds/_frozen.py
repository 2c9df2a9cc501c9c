"""A linear probe on each layer of a frozen encoder. All layers together take one pass."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from skbert.model_selection._candidate import Candidate, Status
from skbert.model_selection._context import SearchContext
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._outlook import Forecast, Outlook, Step
from skbert.model_selection._vectors import Vectors, measure_encoder
from skbert.model_selection.kinds._kind import on_reading
from skbert.model_selection.kinds._ngrams import Ngrams
from skbert.model_selection.kinds._probed import Probed

# Besides a pass through all blocks, one that takes at most this share of the spare time is offered.
_SHARE_FOR_PASS = 0.5


class Frozen(Probed):
    name = "frozen"

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        self.vectors = Vectors(context)
        self._layers: dict[Encoder, list[Candidate]] = {}

    @classmethod
    def describe(cls, params: dict[str, Any]) -> str:
        return (
            f"a linear model on layer {params['layer']} of the frozen encoder{on_reading(params)}"
        )

    def steps(self, outlook: Outlook) -> Iterator[Step]:
        yield from self.more_folds(outlook)
        for encoder in self.context.readings:
            unscored = [c for c in self.layers(encoder) if c.status is Status.OUT_OF_TIME]
            missing = [c for c in unscored if not self.vectors.holds(encoder, c.layer)]
            for each in unscored:
                if each not in missing:
                    gain = outlook.gain(each, self.forecast(encoder, each.layer, outlook))
                    costs = self.probe_costs(each, encoder.checkpoint.width)
                    yield Step(each, partial(self.score, each), gain, *costs)
            limit = _SHARE_FOR_PASS * outlook.spare_seconds
            quick = [each for each in missing if self.pass_seconds(each) <= limit]
            for deepest in dict.fromkeys([*missing[-1:], *quick[-1:]]):
                yield self._pass([each for each in missing if each.layer <= deepest.layer], outlook)

    def forecast(self, encoder: Encoder, layer: int, outlook: Outlook) -> Forecast:
        """Go from the nearest scored layer, along the curve of the encoder that is best known."""
        scored, height = self.context.leaderboard.scored(self.name), layer / max(encoder.top, 1)
        if not scored:  # n-grams lose with few rows, and often win with many
            ngrams = self.context.leaderboard.scored(Ngrams.name)
            base = outlook.behind(ngrams[0]) if ngrams else 0.0
            return Forecast(base - 0.4 + 0.4 * outlook.plenty + self._curve(height, outlook), 0.3)
        if own := [each for each in scored if each.encoder is encoder]:
            known = min(own, key=lambda each: abs(each.layer - layer))
            shift, spread = 0.0, 0.15 * math.sqrt(abs(known.layer - layer) / max(encoder.top, 1))
        else:  # a larger model, or more of each text, tends to be better
            alike = [each for each in scored if each.encoder.whole is encoder.whole]
            known = min(alike or scored, key=outlook.behind)
            size = math.log2(encoder.work(encoder.top) / known.encoder.work(known.encoder.top))
            shift, spread = (
                -0.03 * np.clip(size, -3, 3) + 0.15 * (1 - height),
                0.07 if alike else 0.12,
            )
        known_height = known.layer / max(known.encoder.top, 1)
        shift += self._curve(height, outlook) - self._curve(known_height, outlook)
        return Forecast(outlook.behind(known) + shift, spread)

    def layers(self, encoder: Encoder) -> list[Candidate]:
        def candidate(layer: int) -> Candidate:
            features = clone(encoder.featurizer).set_params(layer=layer, verbose="auto")
            size = encoder.sizes[layer] + 8 * encoder.checkpoint.width * self.context.n_outputs
            cost = {"work": encoder.work(layer), "size_mb": size / 1e6}
            return self.add(encoder, layer, self.pipeline(features), **cost)

        if encoder not in self._layers:
            self._layers[encoder] = [candidate(layer) for layer in range(encoder.top + 1)]
        return self._layers[encoder]

    def vectors_of(self, candidate: Candidate) -> np.ndarray:
        return self.vectors.get(candidate.encoder, candidate.layer)

    def pass_seconds(self, candidate: Candidate, *, is_cached: bool = False) -> float:
        is_cached = is_cached and candidate.encoder.featurizer.cache is not None
        return self.context.pass_seconds(candidate.encoder, 0 if is_cached else candidate.layer)

    def _curve(self, height: float, outlook: Outlook) -> float:
        """Return how far behind a layer is, up to a constant. ``height`` is 1 for the last one."""
        scored = ([each for each in layers if each.n_folds] for layers in self._layers.values())
        known = max(scored, key=len, default=[])
        heights = [each.layer / max(each.encoder.top, 1) for each in known] or [1.0]
        found = np.interp(height, heights, [outlook.behind(each) for each in known] or [0.0])
        # Higher layers are better with few rows. With many, any layer may be the best.
        beyond = np.clip(height, heights[0], heights[-1]) - height
        return float(found + beyond * (0.5 - 0.4 * outlook.plenty))

    def _pass(self, layers: list[Candidate], outlook: Outlook) -> Step:
        """Return the step that encodes these layers, or that first measures their encoder."""
        context, deepest, encoder = self.context, layers[-1], layers[-1].encoder
        known = {each.encoder.whole for each in context.leaderboard.scored(self.name)}
        is_partner = encoder.whole not in known and len(context.kinds) > 1
        gain = max(
            outlook.gain(
                each,
                self.forecast(encoder, each.layer, outlook),
                as_partner=is_partner * each.layer / max(encoder.top, 1),
            )
            for each in layers
        )
        seconds, refit = self.probe_costs(deepest, encoder.checkpoint.width)
        costs = gain, seconds + self.pass_seconds(deepest), refit
        if not encoder.is_measured:
            return Step(deepest, partial(self._measure, encoder), *costs, doing="timing")
        return Step(deepest, partial(self._encode, layers), *costs, doing="encoding for")

    def _measure(self, encoder: Encoder) -> None:
        context, layers = self.context, self.layers(encoder)
        with context.attempting(*layers):
            encoder.fetch_weights(context.budget)
            latencies = measure_encoder(context, encoder, self.blank_probe)
            for each, latency in zip(layers, latencies.tolist(), strict=True):
                each.set_cost(latency_ms=latency)
                if not context.leaderboard.drop_if_slow(each) and self.finished(each):
                    self.score(each)

    def _encode(self, layers: list[Candidate]) -> None:
        context, deepest = self.context, layers[-1]
        with context.attempting(*layers[::-1]):
            X = self.vectors.get(deepest.encoder, deepest.layer, [each.layer for each in layers])
            if not context.probe_rate:
                rate = context.seconds_per_row(lambda rows: self.fitter(deepest, X[rows]))
                context.probe_rate = rate * context.n_trained / X.shape[1]
        is_held = self.vectors.holds(deepest.encoder, deepest.layer)
        if is_held and context.has_time(*self.probe_costs(deepest, X.shape[1])):
            self.score(deepest)
