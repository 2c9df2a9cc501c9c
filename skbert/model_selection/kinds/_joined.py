"""One linear probe on the frozen vectors of several encoders, side by side."""

from collections.abc import Iterator
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import FeatureUnion

from skbert.model_selection._candidate import Candidate
from skbert.model_selection._context import SearchContext
from skbert.model_selection._outlook import Forecast, Outlook, Step
from skbert.model_selection.kinds._frozen import Frozen
from skbert.model_selection.kinds._kind import on_reading
from skbert.model_selection.kinds._probed import Probed

_MAX_ENCODERS = 4


class Joined(Probed):
    name = "joined"

    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        self._members: dict[Candidate, list[Candidate]] = {}

    @classmethod
    def describe(cls, params: dict[str, Any]) -> str:
        n_encoders = len(params["layers"])
        return f"a linear model on {n_encoders} frozen encoders side by side{on_reading(params)}"

    @classmethod
    def needs(cls, asked: list[str]) -> list[str]:
        return [Frozen.name]

    def steps(self, outlook: Outlook) -> Iterator[Step]:
        yield from self.more_folds(outlook)
        for members in self._choices(outlook):
            candidate = self._candidate(members)
            if candidate.name not in self.context.leaderboard.candidates:
                width = sum(each.encoder.checkpoint.width for each in members)
                seconds, refit = self.probe_costs(candidate, width)
                gain = outlook.gain(candidate, self._forecast(members, outlook))
                yield Step(candidate, partial(self._add, candidate), gain, seconds, refit)

    def vectors_of(self, candidate: Candidate) -> np.ndarray:
        return np.hstack([self._frozen.vectors_of(each) for each in self._members[candidate]])

    def pass_seconds(self, candidate: Candidate, *, is_cached: bool = False) -> float:
        members = self._members[candidate]
        return sum(self._frozen.pass_seconds(each, is_cached=is_cached) for each in members)

    def key_of(self, candidate: Candidate) -> tuple[Any, ...]:
        return self.name, *(self._frozen.key_of(each) for each in self._members[candidate])

    @property
    def _frozen(self) -> Any:
        return self.context.kinds[Frozen.name]

    def _choices(self, outlook: Outlook) -> Iterator[list[Candidate]]:
        """Take each encoder's best layer, or its last: of the best two encoders, three, or four."""
        board = self.context.leaderboard
        ranked = sorted(board.scored(Frozen.name), key=outlook.behind)
        for layers in (ranked, [each for each in ranked if each.layer == each.encoder.top]):
            members: list[Candidate] = []
            for each in layers:
                latency = sum(part.cost.latency_ms for part in (*members, each))
                is_new = all(each.encoder.whole is not other.encoder.whole for other in members)
                is_allowed = board.scores_slow or latency <= board.max_latency_ms
                if is_new and is_allowed and len(members) < _MAX_ENCODERS:
                    members.append(each)
                    if len(members) > 1:
                        yield sorted(members, key=lambda c: self.context.readings.index(c.encoder))

    def _forecast(self, members: list[Candidate], outlook: Outlook) -> Forecast:
        def expected(parts: list[Candidate]) -> float:
            best, *others = sorted(map(outlook.behind, parts))
            return best - 0.12 * sum(np.exp(-3 * (other - best)) for other in others) ** 0.7

        known = self.context.leaderboard.scored(self.name)
        if not known:
            return Forecast(expected(members), 0.06)
        near = max(known, key=lambda each: len(set(members) & set(self._members[each])))
        return Forecast(
            outlook.behind(near) + expected(members) - expected(self._members[near]), 0.03
        )

    def _candidate(self, members: list[Candidate]) -> Candidate:
        name = "+".join(each.name.partition("/")[2] for each in members)
        featurizers = (
            clone(each.encoder.featurizer).set_params(layer=each.layer, verbose="auto")
            for each in members
        )
        union = FeatureUnion([(f"encoder{k}", each) for k, each in enumerate(featurizers, 1)])
        params: dict[str, Any] = {
            "kind": self.name,
            "model": " + ".join(c.encoder.source for c in members),
        }
        params |= {"layer": None, "layers": tuple(each.layer for each in members)}
        cost = reduce(add, (each.cost for each in members))
        found = Candidate(
            f"{self.name}/{name}", params, self.pipeline(union), cost, members[0].encoder
        )
        self._members[found] = members
        return found

    def _add(self, candidate: Candidate) -> None:
        self.score(self.context.leaderboard.add(candidate))
