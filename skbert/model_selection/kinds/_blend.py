"""A blend: the weighted sum of the logits of the best candidates of two other kinds."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import combinations
from typing import Any

from skbert.ensemble import BlendClassifier, BlendRegressor
from skbert.model_selection._candidate import Candidate
from skbert.model_selection._latency import ONNX
from skbert.model_selection._outlook import Forecast, Outlook, Step
from skbert.model_selection.kinds._columns import Columns
from skbert.model_selection.kinds._distilled import Distilled
from skbert.model_selection.kinds._frozen import Frozen
from skbert.model_selection.kinds._joined import Joined
from skbert.model_selection.kinds._kind import Kind
from skbert.model_selection.kinds._ngrams import Ngrams


class Blend(Kind):
    name = "blend"
    needs_calibration = True

    @classmethod
    def describe(cls, params: dict[str, Any]) -> str:
        from skbert.model_selection.kinds import KINDS

        first = params.get("first")
        partner = KINDS[first["kind"]].describe(first) if first else "n-grams"
        return f"{KINDS[params['with']].describe(params)}, blended with {partner}"

    @classmethod
    def needs(cls, asked: list[str]) -> list[str]:
        has_encoder = set(asked) - {cls.name, Ngrams.name}
        return [Ngrams.name] + ([] if has_encoder else [Frozen.name])

    def steps(self, outlook: Outlook) -> Iterator[Step]:
        board = self.context.leaderboard
        for blend in board.scored(self.name):
            if blend.n_folds < min(part.n_folds for part in blend.parts):
                yield Step(blend, partial(self._score, blend), math.inf)
        for parts in self._pairs(outlook):
            blend = self._candidate(*parts)
            if blend.name not in board.candidates:
                better, worse = sorted(map(outlook.behind, parts))
                forecast = Forecast(better - 0.08 * math.exp(2 * (better - worse)), 0.04)
                gain, refit = outlook.gain(blend, forecast), blend.cost.refit_seconds
                yield Step(blend, partial(self._score, blend), gain, refit_seconds=refit)

    def _pairs(self, outlook: Outlook) -> Iterator[tuple[Candidate, Candidate]]:
        """Yield the best pair of each two kinds that is fast enough, and the best as a teacher."""
        board = self.context.leaderboard
        others = [name for name in self.context.kinds if name not in (self.name, Columns.name)]
        for kinds in combinations(others, 2):
            firsts, seconds = ({c: outlook.behind(c) for c in board.scored(k)} for k in kinds)
            pairs = [(first, second) for first in firsts for second in seconds]
            fast = [
                p for p in pairs if not (p[0].cost + p[1].cost).latency_ms > board.max_latency_ms
            ]
            # A join already has the best frozen layer in it, and a student has the best encoder.
            is_new = kinds != (Frozen.name, Joined.name)
            if pairs and is_new and (Distilled.name not in kinds or Ngrams.name in kinds):
                for some in [fast or pairs, *[pairs] * board.scores_slow]:
                    yield min(some, key=lambda pair: firsts[pair[0]] + seconds[pair[1]])

    def _candidate(self, first: Candidate, second: Candidate) -> Candidate:
        name = f"{self.name}/{second.name}"
        if first.name != Ngrams.name + "/" + self.context.readings[0].whole.name:
            name += f"+{first.name}"
        params = {"kind": self.name, "model": second.params["model"], "layer": second.layer}
        return Candidate(
            name, params, None, first.cost + second.cost, second.encoder, (first, second)
        )

    def _score(self, blend: Candidate) -> None:
        context, (first, second) = self.context, blend.parts
        context.leaderboard.add(blend)
        estimator_class = BlendRegressor if context.target.is_regression else BlendClassifier
        blend.estimator = estimator_class(first.estimator, second.estimator)
        blend.params = second.params | {"kind": self.name, "with": second.kind}
        blend.cost = first.cost + second.cost
        if context.runtime == ONNX and first.encoder.whole is second.encoder.whole:
            shared = first.encoder.tokenizer_bytes / 1e6  # an export holds each tokenizer once
            blend.set_cost(size_mb=blend.cost.size_mb - shared)
        if context.leaderboard.drop_if_slow(blend):
            return
        self.set_result(blend, self.score_outputs(first.result.raw.beside(second.result.raw)))
        weights = blend.result.calibration.weights
        shares = tuple((weights / weights.sum()).tolist())
        blend.estimator.set_params(weights=shares)
        if first.kind == Ngrams.name:
            blend.params["ngrams_weight"] = shares[0]
        else:
            blend.params |= {"first": dict(first.params), "first_weight": shares[0]}
