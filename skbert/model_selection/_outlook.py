"""Judge what a piece of work is expected to gain, given the scores so far.

A candidate's *loss* is its distance from a perfect score, or on a small table its log loss. It is
*behind* the leader by the logarithm of the ratio of their losses, so 0.1 means a tenth more errors.
A *gain* is the share of the leader's loss that is expected to go. None of these has a unit, so the
same forecasts serve every metric.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from skbert.model_selection._candidate import Candidate
from skbert.model_selection._comparison import (
    gap,
    log_loss_ratio,
    paired_log_losses,
    standard_error,
)
from skbert.model_selection._context import SAFETY, SearchContext

# A model that is as good as the winner at half its arithmetic counts as this gain.
_GAIN_OF_HALVING = 0.02
_MAX_HALVINGS = 3
# A candidate that is about this far behind is still likely to tie.
_TIE = 0.03
# More folds of the winner give a better calibration and a surer score, even if nothing else wins.
_GAIN_OF_KNOWING = 0.012
# What a good partner in a blend or a join adds. It fades as the partner falls behind.
_GAIN_OF_PARTNER, _FADING = 0.08, 3.0
# Between these numbers of rows a class, training an encoder goes from useless to decisive.
_FEW_ROWS, _PLENTY_OF_ROWS = 10, 500
_CLASSES_OF_A_NUMBER = 10


class Forecast(NamedTuple):
    """A normal distribution of how far a candidate will be behind the leader."""

    mean: float
    spread: float

    def improvement(self) -> float:
        """Return the expected amount by which it is ahead, where being behind counts as 0."""
        z = -self.mean / max(self.spread, 1e-9)
        return -self.mean * special.ndtr(z) + self.spread * math.exp(-z * z / 2) / math.tau**0.5


@dataclass(frozen=True, eq=False)
class Step:
    """Work that a kind offers. ``refit_seconds`` are needed too if the candidate then wins.

    A step that ``is_last`` builds on the others' results. They go first, but must leave it time.
    """

    candidate: Candidate
    run: Callable[[], object]
    gain: float
    seconds: float = 0.0
    refit_seconds: float = 0.0
    doing: str = "scoring"
    is_last: bool = False


class Outlook:
    """The state of a search between two steps.

    Forecasts are about models of the texts alone, since other columns add about as much to each.
    """

    def __init__(self, context: SearchContext) -> None:
        self._context, board = context, context.leaderboard
        eligible, scored = board.eligible(), [c for c in board.candidates.values() if c.n_folds]
        rivals = scored if board.scores_slow else eligible or scored
        self._rivals = [each for each in rivals if not each.uses_columns]
        self.leader = board.best(self._rivals) if self._rivals else None
        self.winner = board.choose(eligible) if eligible else None
        self.spare_seconds = context.spare_seconds()

    @property
    def plenty(self) -> float:
        """Go from 0 where a class has few rows to 1 where it has plenty."""
        context = self._context
        n_classes = _CLASSES_OF_A_NUMBER if context.target.is_regression else context.n_outputs
        rows = len(context.inputs) / n_classes / _FEW_ROWS
        return float(np.clip(math.log(rows, _PLENTY_OF_ROWS / _FEW_ROWS), 0, 1))

    def behind(self, candidate: Candidate) -> float:
        assert self.leader is not None  # as some candidate is scored
        if self._context.leaderboard.uses_log_loss:
            return math.log(log_loss_ratio(candidate, self.leader))
        return math.log(max(1 + gap(self.leader, candidate) / self._loss(), 0.1))

    def gain(self, candidate: Candidate, forecast: Forecast, *, as_partner: float = 0.0) -> float:
        """Add up what it may gain by being better, by being cheaper, and ``as_partner``."""
        forecast = Forecast(forecast.mean - self._allowance(candidate), forecast.spread)
        found = forecast.improvement()
        found += as_partner * _GAIN_OF_PARTNER * math.exp(-_FADING * max(forecast.mean, 0))
        if self.winner is None:
            return found
        if self.winner.score >= self._context.perfect_score:
            found = 0.0
        halvings = math.log2(max(self.winner.cost.work, 1) / max(candidate.cost.work, 1))
        margin = max(_TIE, math.log1p(self._context.leaderboard.tolerance / self._loss()))
        ties = special.ndtr((margin - forecast.mean) / max(forecast.spread, 1e-9))
        return found + ties * _GAIN_OF_HALVING * float(np.clip(halvings, 0, _MAX_HALVINGS))

    def gain_of_more_folds(self, candidate: Candidate) -> float:
        """They help as far as they may change which candidate leads, alone or in a blend."""
        wholes = [each for each in self._rivals if candidate in (each, *each.parts)]
        others = [each for each in self._rivals if each not in wholes]
        winner = self.winner.parts[0] if self.winner and self.winner.uses_columns else self.winner
        found = _GAIN_OF_KNOWING * (winner in wholes)
        if not (wholes and others):
            return found
        own, rival = (self._context.leaderboard.best(some) for some in (wholes, others))
        if rival.n_folds < candidate.n_folds:  # the new rows would have nothing to be compared with
            return found
        distance = abs(self.behind(own) - self.behind(rival))
        return found + Forecast(distance, self._error(own, rival) / math.sqrt(2)).improvement()

    def seconds_for(self, step: Step) -> float:
        """Return its time, with as much of its refit as is not already set aside."""
        kept = self.winner.cost.refit_seconds if self.winner else 0.0
        return step.seconds + SAFETY * max(step.refit_seconds - kept, 0)

    def _allowance(self, candidate: Candidate) -> float:
        """Where the leader is only a teacher, a fast candidate has to beat only other fast ones."""
        board, cost = self._context.leaderboard, candidate.cost
        if not board.scores_slow or board.is_slow(candidate):
            return 0.0
        slow = (each.cost.work for each in board.candidates.values() if board.is_slow(each))
        is_likely_slow = math.isnan(cost.latency_ms) and cost.work >= min(slow, default=math.inf)
        return 0.0 if is_likely_slow else self._lead_over_fast

    @cached_property
    def _lead_over_fast(self) -> float:
        board = self._context.leaderboard
        fast = [each for each in board.eligible() if not each.uses_columns]
        return self.behind(board.best(fast)) if fast else 0.0

    def _loss(self) -> float:
        """Return the leader's, but at least what one wrong row would cost."""
        assert self.leader is not None
        perfect, score = self._context.perfect_score, self.leader.score
        least = max(abs(perfect), abs(score), 1e-300) / self.leader.result.n_rows
        return max(perfect - score, least) if math.isfinite(perfect) else max(abs(score), 1e-300)

    def _error(self, candidate: Candidate, other: Candidate) -> float:
        if not self._context.leaderboard.uses_log_loss:
            return standard_error(candidate, other) / self._loss()
        own, others = paired_log_losses(candidate, other)
        return float((own - others).std() / math.sqrt(len(own)) / others.mean())
