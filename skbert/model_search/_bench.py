"""What every kind of candidate works with: the rows, the board, the clock, and the journal."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from skbert.model_search._board import FAILED, OUT_OF_TIME, SCORED, Board, Entry
from skbert.model_search._clock import Clock
from skbert.model_search._encoders import Model
from skbert.model_selection import FoldOutputs, Journal, settings_of
from skbert.text import Text
from skbert.utils.private_api import take
from skbert.utils.progress import is_shown
from skbert.utils.target import Target

# Estimates of a refit are stretched by this, and this share of the limit is kept for the end.
_SAFETY = 1.1
_SHARE_KEPT = 0.01
ROWS_TIMED = 2000


@dataclass
class Bench:
    X: Any
    texts: list[Text]
    board: Board
    clock: Clock
    journal: Journal
    class_weight: Any
    seed: int
    verbose: Any
    runtime: str
    raises: bool
    failures: dict[str, list[str]] = field(default_factory=dict)  # the entries' names, by cause

    @property
    def target(self) -> Target:
        return self.board.evaluator.target

    @property
    def n_folds(self) -> int:
        return len(self.board.evaluator.folds)

    @property
    def n_trained(self) -> int:
        return len(self.board.evaluator.folds[0][0])

    @cached_property
    def n_outputs(self) -> int:
        return self.target.take(np.arange(1)).columns().shape[1]

    @cached_property
    def shuffled(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self.texts))

    @cached_property
    def median_text(self) -> Text:
        return sorted(self.texts, key=lambda text: sum(map(len, text)))[len(self.texts) // 2]

    def repeated(self, text: Text, n_rows: int) -> list[Any]:
        return [text if len(text) == 2 else text[0]] * n_rows

    def rows(self, rows: np.ndarray) -> Any:
        return take(self.X, rows)

    def spare(self, refit_seconds: float = 0.0) -> float:
        """Return the seconds left for scoring, after the winner's refit or this longer one."""
        if not self.board.is_timed:
            return math.inf
        able = self.board.fast_enough()
        refit = max(refit_seconds, self.board.choose(able).refit_seconds if able else 0)
        return self.clock.left - _SAFETY * refit - _SHARE_KEPT * self.clock.limit

    def lacks_time(self, entries: list[Entry], seconds: float, refit_seconds: float) -> bool:
        """If so, note what the entries would need."""
        short = seconds - self.spare(refit_seconds)
        for entry in entries if short > 0 else ():
            entry.needs_seconds = self.clock.limit + short
        return short > 0

    def journal_of(self, entry: Entry, model: Model, *facts: Any) -> Journal:
        settings = settings_of(entry.estimator)
        return self.journal.of(entry.kind, model.checkpoint.revision, settings, *facts)

    def stored(self, journal: Journal) -> list[FoldOutputs]:
        """Return the outputs of the first folds, as far as an earlier search finished them."""
        found = []
        for fold in self.board.evaluator.folds:
            if (outputs := journal.get(fold, self.target)) is None:
                break
            found.append(outputs)
        return found

    def run(self, fitter: Any, journal: Journal, start: int, stop: int) -> list[FoldOutputs]:
        return self.board.on_folds(start, stop).outputs(fitter, journal, "Scoring")

    def seconds_per_row(self, make_fitter: Callable[[np.ndarray], Any]) -> float:
        """Time a fitter of some rows on one fold of its own. Small data is not worth timing."""
        if len(self.texts) <= 2 * ROWS_TIMED or not self.board.is_timed:
            return 0.0
        rows = self.shuffled[:ROWS_TIMED]
        if self.target.is_single_label:  # with a row of each class
            rows = np.r_[rows, np.unique(self.target.codes, return_index=True)[1]]
        fold = np.arange(len(rows))[ROWS_TIMED // 5 :], np.arange(ROWS_TIMED // 5)
        trial = replace(self.board.evaluator, target=self.target.take(rows), folds=[fold])
        start = time.perf_counter()
        trial.quietly().outputs(make_fitter(rows), Journal(None), "")
        return (time.perf_counter() - start) / len(fold[0])

    def is_too_slow(self, entry: Entry) -> bool:
        if entry.latency_ms > self.board.max_latency_ms:
            entry.status = "dropped: slower than the limit on latency"
        return entry.latency_ms > self.board.max_latency_ms

    @contextmanager
    def attempting(self, *entries: Entry) -> Iterator[None]:
        """A failure is a row with its reason, and the search goes on unless it ``raises``."""
        try:
            yield
        except Exception as error:  # a foreign model or scorer can fail in any way
            if isinstance(error, TimeoutError) and self.board.is_timed:
                return
            reason = self.note_failure(error, [e for e in entries if not e.n_folds] or entries)
            for entry in entries:
                if entry.status == OUT_OF_TIME:
                    entry.status = f"{FAILED}: {reason}"
            self.say(f"{entries[0].name} failed: {reason}")

    def note_failure(self, error: Exception, entries: Sequence[Entry]) -> str:
        """Keep a failure for the warning at the end, and return its cause in one line."""
        if self.raises:
            raise error
        unexplained = "Out of memory." if isinstance(error, MemoryError) else type(error).__name__
        cause = " ".join(str(error).split()) or unexplained
        names = [*self.failures.get(cause, []), *(entry.name for entry in entries)]
        self.failures[cause] = list(dict.fromkeys(names))
        return cause

    def show(self, entry: Entry) -> None:
        if entry.status == SCORED and entry.kind in self.board.kinds:
            able = self.board.fast_enough()
            mark = "  best so far" if able and self.board.top(able) is entry else ""
            score = f"{entry.score:7.3f} on {entry.n_folds}/{self.n_folds} folds"
            self.say(f"{score} {entry.latency_ms:6.1f} ms  {entry.name}{mark}")

    def say(self, text: str) -> None:
        if is_shown(self.verbose):
            shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
            print(f"{self.clock.elapsed:5.0f} s {shown}", file=sys.stderr, flush=True)
