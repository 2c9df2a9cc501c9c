"""What to score next: the cheap kinds first, and then whatever the scores so far make promising."""

from typing import Any

from skbert.model_search._bench import Bench
from skbert.model_search._board import FAILED, OUT_OF_TIME, Entry
from skbert.model_search._encoders import Model
from skbert.model_search._frozen import FrozenLayers
from skbert.model_search._ngrams import score_blend, score_ngrams
from skbert.model_search._tuned import TunedDepths

# Of the spare time: for the first encoder's frozen layers, and for each further one's.
_FIRST_SHARE, _LATER_SHARE = 0.7, 0.97
# A candidate this many paired standard errors behind the top gets no more folds.
_CLEARLY_BEHIND = 2


class Plan:
    def __init__(self, bench: Bench, models: list[Model], spares: list[Model]) -> None:
        self._bench, self._board = bench, bench.board
        self._models, self._spares = models, spares
        self._is_open: dict[Model, bool] = {}
        self._frozen: dict[Model, FrozenLayers] = {}
        self._tuned: dict[Model, TunedDepths] = {}
        kinds = set(bench.board.kinds)
        self._blends, self._tunes = "blend" in kinds, "tuned" in kinds
        self._freezes = "frozen" in kinds or (self._blends and not self._tunes)

    def run(self) -> None:
        first = next(filter(self._open, (*self._models, *self._spares)), None)
        if first is None:
            return
        others = [model for model in self._models if model is not first]
        if not self._board.is_timed:
            for model in filter(self._open, (first, *others)):
                self._score_everything(model)
            return
        self._score_ngrams(first)
        self._score_frozen(first, _FIRST_SHARE if self._tunes or others else _LATER_SHARE)
        self._tune(first, 0)
        if self._words_matter_most(first):
            self._climb(first, max(first.top // 3, 1))
            self._add_folds()
            self._score_others(first, others)
        else:
            self._score_others(first, others)
            self._tune_best_frozen(first)
        self._descend()
        self._add_folds()
        self._explain_the_rest()

    def _open(self, model: Model) -> bool:
        if model not in self._is_open:
            row = Entry(f"{self._board.kinds[0]}/{model.name}", self._board.kinds[0], model)
            self._is_open[model] = False
            with self._bench.attempting(row):
                model.open(self._bench.X, self._bench.clock)
                _ = model.sizes
                self._is_open[model] = True
            if not self._is_open[model]:
                self._board.add(row)
        return self._is_open[model]

    def _score_everything(self, model: Model) -> None:
        self._score_ngrams(model)
        self._score_frozen(model, 1.0)
        if self._tunes:
            depths = self._depths(model)
            for depth in filter(depths.affords, depths.entries):
                depths.score(depth, self._bench.n_folds)
            self._blend("tuned", model)

    def _score_ngrams(self, model: Model) -> None:
        if "ngrams" in self._board.kinds:
            score_ngrams(self._bench, model)

    def _score_frozen(self, model: Model, share: float, min_depth: int = 0) -> None:
        if self._freezes:
            self._frozen[model] = FrozenLayers(self._bench, model)
            if self._bench.spare() > 0:
                self._frozen[model].score(share, min_depth)
            self._blend("frozen", model)

    def _score_others(self, first: Model, others: list[Model]) -> None:
        for model in others:
            if self._bench.spare() <= 0:
                kind = self._board.kinds[0]
                self._board.add(Entry(f"{kind}/{model.name}", kind, model))
            elif self._open(model):
                # Its lowest layers are unlikely to add anything to the first encoder's.
                min_depth = (model.top + 1) // 2
                if self._is_in_reach(model, min_depth, first):
                    self._score_frozen(model, _LATER_SHARE, min_depth)
                else:
                    FrozenLayers(self._bench, model)  # its rows, out of time
                self._score_ngrams(model)
                if not self._freezes:  # so no frozen layer can speak for it
                    self._tune(model, 0)
                    self._climb(model, max(model.top // 3, 1))

    def _is_in_reach(self, model: Model, depth: int, first: Model) -> bool:
        """Judge by the first encoder's pace, so that nothing is downloaded in vain."""
        if first not in self._frozen:
            return True
        seconds = (
            self._frozen[first].pass_seconds(first.top) * model.work(depth) / first.work(first.top)
        )
        return seconds < self._bench.spare()

    def _words_matter_most(self, model: Model) -> bool:
        """If n-grams or a low layer lead, a larger encoder will add little, and tuning much."""
        ngrams, frozen = (self._board.scored(kind, model) for kind in ("ngrams", "frozen"))
        if not frozen:
            return True
        best: Any = self._board.top(frozen)
        is_low = best.layer <= model.top / 3 and len(frozen) > model.top
        return is_low or (bool(ngrams) and self._board.gap(ngrams[0], best) > 0)

    def _tune_best_frozen(self, first: Model) -> None:
        """Tune the best frozen layer that there is time for, or else as deep as time allows."""
        bests = [
            self._board.top(some) for m in self._frozen if (some := self._board.scored("frozen", m))
        ]
        while bests and self._tunes:
            best: Any = self._board.top(bests)
            bests.remove(best)
            if best.layer and self._is_worth_timing(best) and self._tune(best.model, best.layer):
                return
        self._climb(first, first.top)

    def _is_worth_timing(self, frozen: Any) -> bool:
        """A fold and a refit cost at least ten frozen passes."""
        return 10 * self._frozen[frozen.model].pass_seconds(frozen.layer) < self._bench.clock.left

    def _climb(self, model: Model, goal: int) -> None:
        """Tune as near to ``goal`` as time allows, and double the depth while that helps."""
        if not self._tunes:
            return
        depths, floor = self._depths(model), 0
        while depth := next(filter(depths.affords, range(min(goal, model.top), floor, -1)), 0):
            before = self._board.scored("tuned", model)
            entry = self._tune(model, depth)
            is_clearly_worse = (
                entry and before and not self._board.is_within(entry, self._board.top(before))
            )
            if entry is None or (floor and is_clearly_worse):
                return
            floor, goal = depth, 2 * depth

    def _descend(self) -> None:
        """While the winner is a tuned model, see whether one with a block less ties with it."""
        while able := self._board.fast_enough():
            winner: Any = self._board.choose(able)
            if "tuned" not in (winner.kind, winner.params.get("with")) or winner.layer < 2:
                return
            if self._depths(winner.model).entries[winner.layer - 1].n_folds:
                return
            if not self._tune(winner.model, winner.layer - 1):
                return

    def _add_folds(self) -> None:
        """Give the tuned candidates that may still win one more fold each, in turn."""
        while able := self._board.fast_enough():
            top, contenders = self._board.top(able), []
            for entry in self._board.scored("tuned"):
                rivals = [entry, self._board.entries.get(f"blend/{entry.name}", entry)]
                if entry.n_folds < self._bench.n_folds and any(
                    rival.n_folds and self._board.is_within(rival, top, _CLEARLY_BEHIND)
                    for rival in rivals
                ):
                    contenders.append(entry)
            contenders.sort(key=lambda entry: (entry.n_folds, entry.work))
            if not any(self._tune(entry.model, entry.layer) for entry in contenders):
                return

    def _tune(self, model: Any, depth: Any) -> Entry | None:
        """Score one more fold of a depth, if there is time."""
        if not self._tunes:
            return None
        depths = self._depths(model)
        if depth not in depths.entries or not depths.affords(depth):
            return None
        before = depths.entries[depth].n_folds
        entry = depths.score(depth, before + 1)
        if entry.n_folds == before:
            return None
        if self._blends:
            score_blend(self._bench, entry)
        return entry

    def _depths(self, model: Model) -> TunedDepths:
        if model not in self._tuned:
            self._tuned[model] = TunedDepths(self._bench, model)
        return self._tuned[model]

    def _blend(self, kind: str, model: Model) -> None:
        if self._blends and (scored := self._board.scored(kind, model)):
            ngrams = score_ngrams(self._bench, model)
            limit = self._board.max_latency_ms - ngrams.latency_ms
            score_blend(
                self._bench, self._board.top([e for e in scored if e.latency_ms <= limit] or scored)
            )

    def _explain_the_rest(self) -> None:
        """Say why a depth was passed over, unless the reason was the time."""
        for model, depths in self._tuned.items():
            tried = [k for k, entry in depths.entries.items() if entry.n_folds]
            failed = [k for k, entry in depths.entries.items() if entry.status.startswith(FAILED)]
            for depth, entry in depths.entries.items():
                if entry.status != OUT_OF_TIME:
                    continue
                if failed and (failed[0] < depth or not tried):
                    entry.status = f"dropped: tuned/{model.name}/{failed[0]} failed"
                elif tried and depths.has_time_for(depth):
                    nearest = min(tried, key=lambda k: abs(k - depth))
                    entry.status = (
                        f"dropped: no gain is likely, going by tuned/{model.name}/{nearest}"
                    )
