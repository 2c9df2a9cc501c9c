"""The candidates of a model search: rank them, choose the winner, and list them as a table."""

import math
from dataclasses import dataclass, field
from typing import Any

from skbert.model_selection._candidate import Candidate, Status
from skbert.model_selection._comparison import (
    cautious_ratio,
    close_contenders,
    gap,
    is_tied,
    is_within,
    standard_error,
    surest_of,
    top_of,
)

# If two latencies differ by less than this factor, the model with fewer operations wins.
_SAME_LATENCY = 1.1
# Log losses that differ by less than this factor count as equal.
_SAME_LOG_LOSS = 1.01


@dataclass
class Leaderboard:
    """Only candidates of ``kinds`` are listed and may win. Any others serve as parts of those.

    Without ``uses_latency``, ties go by the count of operations, on which all machines agree.
    With ``uses_log_loss``, the log loss decides among the candidates whose scores are close.
    While it ``scores_slow`` candidates, those over the limit on latency are kept as teachers.
    """

    kinds: tuple[str, ...]
    max_latency_ms: float
    tolerance: float
    uses_latency: bool
    uses_log_loss: bool
    scores_slow: bool = False
    candidates: dict[str, Candidate] = field(default_factory=dict)

    def add(self, candidate: Candidate) -> Candidate:
        """Return the candidate of that name, which may be one that was added earlier."""
        return self.candidates.setdefault(candidate.name, candidate)

    def listed(self) -> list[Candidate]:
        """Return the scored candidates, the best first, and then the others."""
        unscored = (c for c in self.candidates.values() if c.kind in self.kinds and not c.n_folds)
        return [*self._ranked(), *unscored]

    def scored(self, kind: str | None = None) -> list[Candidate]:
        """Return all scored candidates that may win, or those of a kind that read only texts."""
        found = [each for each in self.candidates.values() if each.n_folds]
        if kind is None:
            return [each for each in found if each.kind in self.kinds]
        return [each for each in found if each.kind == kind and not each.uses_columns]

    def eligible(self) -> list[Candidate]:
        return [each for each in self.scored() if not self.is_slow(each)]

    def is_slow(self, candidate: Candidate) -> bool:
        return candidate.cost.latency_ms > self.max_latency_ms

    def drop_if_slow(self, candidate: Candidate) -> bool:
        if is_dropped := self.is_slow(candidate) and not (self.scores_slow or candidate.n_folds):
            candidate.set_status(Status.DROPPED, "slower than the limit on latency")
        return is_dropped

    def stop_scoring_slow(self) -> None:
        self.scores_slow = False
        for each in self.candidates.values():
            if each.status is Status.OUT_OF_TIME:
                self.drop_if_slow(each)

    def best(self, candidates: list[Candidate]) -> Candidate:
        """Return the one that is expected to predict best, whatever it costs."""
        return surest_of(candidates) if self.uses_log_loss else top_of(candidates)

    def choose(self, candidates: list[Candidate], n_errors: int = 1) -> Candidate:
        """Return the cheapest that ties with the top score, or is within the tolerance of it.

        Each tie is judged by its own standard error, so a better and faster candidate may fail to
        tie where a worse one does. It is taken instead, which keeps the choice on the frontier.
        """
        top = top_of(candidates)
        if self.uses_log_loss and n_errors == 1:
            best, close = surest_of(candidates), close_contenders(candidates)
            near = [each for each in close if cautious_ratio(each, best) <= _SAME_LOG_LOSS]
            near += [c for c in candidates if self.tolerance and is_within(c, top, self.tolerance)]
            return self._cheapest(near)
        near = [
            each
            for each in candidates
            if is_within(each, top, self.tolerance) or self._is_tied(each, top, n_errors)
        ]
        ranked = [each for each in self._ranked() if each in candidates]
        at_least_as_good = ranked[: ranked.index(self._cheapest(near)) + 1]
        return min(at_least_as_good, key=lambda each: each.cost.latency_ms)

    def table(self, error_score: float = math.nan) -> list[dict[str, Any]]:
        """Return the rows of ``ModelSearchCV.leaderboard`` as plain data."""
        listed, rows, fastest = self.listed(), [], math.inf
        has_columns = any(each.uses_columns for each in listed)
        for each in listed:
            is_scored, cost = each.n_folds > 0, each.cost
            has_loss = is_scored and self.uses_log_loss
            on_frontier = each.status is Status.SCORED and cost.latency_ms < fastest
            fastest = cost.latency_ms if on_frontier else fastest
            rows.append(
                {
                    "name": each.name,
                    **{name: each.params[name] for name in ("kind", "model", "layer")},
                    **({"uses_columns": each.uses_columns} if has_columns else {}),
                    "score": error_score if each.status is Status.FAILED else each.score,
                    "std_error": standard_error(each) if is_scored else math.nan,
                    "n_scored": each.result.n_rows if is_scored else 0,
                    "gap_to_best": gap(listed[0], each) if is_scored else math.nan,
                    "tied_with_best": is_scored and self._is_tied(each, listed[0]),
                    "log_loss": float(each.result.log_losses.mean()) if has_loss else math.nan,
                    "latency_ms": cost.latency_ms,
                    "size_mb": cost.size_mb,
                    "fit_seconds": cost.fit_seconds,
                    "on_frontier": on_frontier,
                    "status": each.status.as_text(each.reason),
                }
            )
        return rows

    def _is_tied(self, candidate: Candidate, top: Candidate, n_errors: float = 1) -> bool:
        """Fewer folds make a standard error larger, which must not make it easier to tie."""
        share = candidate.n_folds / max(each.n_folds for each in self.candidates.values())
        return is_tied(candidate, top, n_errors * math.sqrt(share))

    def _ranked(self) -> list[Candidate]:
        if not (scored := self.scored()):
            return []
        top = top_of(scored)
        return sorted(scored, key=lambda each: (each is not top, gap(top, each), each.cost.work))

    def _cheapest(self, candidates: list[Candidate]) -> Candidate:
        if self.uses_latency:
            limit = _SAME_LATENCY * min(each.cost.latency_ms for each in candidates)
            candidates = [each for each in candidates if each.cost.latency_ms <= limit]
        least = min(each.cost.work for each in candidates)
        return top_of([each for each in candidates if each.cost.work == least])
