"""What each kind of model works with: the rows, folds, budget and leaderboard."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from skbert.model_selection._budget import Budget
from skbert.model_selection._candidate import Candidate, Status
from skbert.model_selection._comparison import top_of
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._evaluator import Evaluator
from skbert.model_selection._fitters import Family, Fitter
from skbert.model_selection._leaderboard import Leaderboard
from skbert.model_selection._out_of_fold import RawOutputs
from skbert.text import Inputs
from skbert.utils.progress import is_shown
from skbert.utils.target import Target

if TYPE_CHECKING:
    from skbert.model_selection.kinds import Kind

# An estimate of a refit is multiplied by this, and this share of the limit is kept for the end.
_SAFETY = 1.1
_SHARE_KEPT = 0.01
ROWS_TIMED = 2000


@dataclass
class SearchContext:
    """Rows with equal ``groups`` are no independent evidence, as duplicates are not."""

    inputs: Inputs
    groups: np.ndarray
    evaluator: Evaluator
    leaderboard: Leaderboard
    budget: Budget
    encoders: list[Encoder]
    class_weight: Any
    calibrate: bool
    runtime: str
    seed: int
    verbose: Any
    raises: bool
    kinds: dict[str, "Kind"] = field(default_factory=dict)
    failures: dict[str, list[str]] = field(default_factory=dict)  # candidates' names, by cause

    @property
    def target(self) -> Target:
        return self.evaluator.target

    @property
    def n_folds(self) -> int:
        return len(self.evaluator.folds)

    @property
    def n_trained(self) -> int:
        return len(self.evaluator.folds[0][0])

    @cached_property
    def n_outputs(self) -> int:
        return self.target.take(np.arange(1)).columns().shape[1]

    @cached_property
    def shuffled(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self.inputs))

    def stored_folds(self, key: Any) -> RawOutputs:
        """Return a family's outputs on the first folds, as far as an earlier search got."""
        return RawOutputs.of(self.evaluator.without_scores().recall(key))

    def fit_folds(self, family: Family, start: int, stop: int) -> RawOutputs:
        (results,) = self.evaluator.on_folds(start, stop).without_scores().run([family])
        return RawOutputs.of(results)

    def spare_seconds(self, refit_seconds: float = 0.0) -> float:
        """Return the time left for scoring, after the present winner's refit or this longer one."""
        if not self.budget.is_limited:
            return math.inf
        if eligible := self.leaderboard.eligible():
            refit_seconds = max(refit_seconds, self.leaderboard.choose(eligible).cost.refit_seconds)
        return self.budget.left - _SAFETY * refit_seconds - _SHARE_KEPT * self.budget.limit

    def has_time(self, seconds: float, refit_seconds: float) -> bool:
        """If there is none for such a candidate, note the limit that it would need."""
        if (lacking := seconds - self.spare_seconds(refit_seconds)) > 0:
            self.budget.note_need(self.budget.limit + lacking)
        return lacking <= 0

    def seconds_per_row(self, make_fitter: Callable[[np.ndarray], Fitter]) -> float:
        """Time a fitter of some rows on one fold of its own. Small data is not worth timing."""
        if len(self.inputs) <= 2 * ROWS_TIMED or not self.budget.is_limited:
            return 0.0
        rows = self.shuffled[:ROWS_TIMED]
        if self.target.is_single_label:  # with a row of each class
            rows = np.r_[rows, np.unique(self.target.codes, return_index=True)[1]]
        fold = np.arange(len(rows))[ROWS_TIMED // 5 :], np.arange(ROWS_TIMED // 5)
        trial = replace(self.evaluator, target=self.target.take(rows), folds=[fold])
        start = time.perf_counter()
        trial.quietly().without_scores().run([Family(lambda: make_fitter(rows))])
        return (time.perf_counter() - start) / len(fold[0])

    @contextmanager
    def attempting(self, *candidates: Candidate) -> Iterator[None]:
        """Record an error as these candidates' failure, and go on unless the search ``raises``."""
        try:
            yield
        except Exception as error:  # a foreign model or scorer can fail in any way
            if isinstance(error, TimeoutError) and self.budget.is_limited:
                return
            cause = self.note_failure(error, [c for c in candidates if not c.n_folds] or candidates)
            for candidate in candidates:
                if candidate.status is Status.OUT_OF_TIME:
                    candidate.set_status(Status.FAILED, cause)
            self.say(f"{candidates[0].name} failed: {cause}")

    def note_failure(self, error: Exception, candidates: Sequence[Candidate]) -> str:
        """Keep a failure for the warning at the end, and return its cause in one line."""
        if self.raises:
            raise error
        unexplained = "Out of memory." if isinstance(error, MemoryError) else type(error).__name__
        cause = " ".join(str(error).split()) or unexplained
        names = [*self.failures.get(cause, []), *(candidate.name for candidate in candidates)]
        self.failures[cause] = list(dict.fromkeys(names))
        return cause

    def offer(self, candidates: list[Candidate]) -> None:
        """Let every kind build on these candidates, which differ only in their layer."""
        if scored := [candidate for candidate in candidates if candidate.n_folds]:
            for kind in self.kinds.values():
                kind.build_on(scored)

    def show(self, candidate: Candidate) -> None:
        if candidate.status is Status.SCORED and candidate.kind in self.leaderboard.kinds:
            eligible = self.leaderboard.eligible()
            mark = "  best so far" if eligible and top_of(eligible) is candidate else ""
            score = f"{candidate.score:7.3f} on {candidate.n_folds}/{self.n_folds} folds"
            self.say(f"{score} {candidate.cost.latency_ms:6.1f} ms  {candidate.name}{mark}")

    def say(self, text: str) -> None:
        if is_shown(self.verbose):
            shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
            print(f"{self.budget.elapsed:5.0f} s {shown}", file=sys.stderr, flush=True)
