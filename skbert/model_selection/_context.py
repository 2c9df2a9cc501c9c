"""What each kind of model works with: the rows, folds, budget and leaderboard."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from skbert.model_selection._budget import Budget
from skbert.model_selection._candidate import Candidate, Status
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._evaluator import Evaluator
from skbert.model_selection._fitters import Family, Fitter
from skbert.model_selection._leaderboard import Leaderboard
from skbert.model_selection._out_of_fold import RawOutputs
from skbert.model_selection._progress import Progress
from skbert.model_selection._table import SearchTable
from skbert.neural import Pace
from skbert.text import Inputs, Text, as_input
from skbert.utils.target import Target

if TYPE_CHECKING:
    from skbert.model_selection.kinds import Kind

# An estimate of a refit is multiplied by this, and this share of the limit is kept for the end.
SAFETY = 1.1
_SHARE_KEPT = 0.01
ROWS_TIMED = 2000
# A candidate is scored on as many folds at once as take about this share of the time limit.
_SHARE_AT_ONCE = 0.04
# Until a probe has been timed: its seconds for each training row, column and output.
_USUAL_PROBE_RATE, _MIN_OUTPUTS_COUNTED = 1e-8, 10
_ROWS_SAMPLED = 200
# A longer text is cut before it is timed, and the time is scaled up.
_MAX_CHARACTERS_TIMED = 4000


@dataclass
class SearchContext:
    """Rows with equal ``groups`` are no independent evidence, as duplicates are not.

    ``readings`` are the open ``encoders``, each at every length that is to be tried.
    ``label_texts`` stand for the labels, and are empty where the labels' names are not used.
    If the user gave a ``table``, ``inputs`` has its texts. ``unlabelled`` are distinct and
    shuffled, and none is a copy of a labelled text.
    """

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
    progress: Progress
    raises: bool
    label_names: Any
    label_texts: list[str]
    table: SearchTable | None
    unlabelled: list[Text]
    perfect_score: float = math.inf
    probe_rate: float = 0.0  # the seconds of a linear probe's fold, for each column
    readings: list[Encoder] = field(default_factory=list)
    paces: dict[Encoder, Pace] = field(default_factory=dict)
    timed_out: set[Candidate] = field(default_factory=set)
    shown: set[Candidate] = field(default_factory=set)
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
        return self.target.n_outputs

    @cached_property
    def shuffled(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self.inputs))

    @cached_property
    def sample_texts(self) -> list[Text]:
        return [self.inputs.texts[row] for row in self.shuffled[:_ROWS_SAMPLED]]

    @property
    def typical_row(self) -> list[Any]:
        return as_input([self.inputs.typical])

    @property
    def shortest_row(self) -> list[Any]:
        """An ``X`` that costs nothing, to load or build a model with."""
        return as_input([("a",) * len(self.inputs.typical)])

    def text_to_time(self, encoder: Encoder) -> tuple[list[Any], float]:
        """Return an ``X`` of the row of median length, and how many times longer it was uncut."""
        text = self.inputs.typical
        short = _cut(text)
        return as_input([short]), encoder.characters_read(text) / encoder.characters_read(short)

    def texts_to_time(self, encoder: Encoder, n_characters: int) -> tuple[list[Any], float]:
        """Return an ``X`` of about so many characters, and its share of the work on all rows."""
        short = [_cut(text) for text in self.sample_texts]
        ends = np.cumsum([encoder.characters_read(text) for text in short])
        n_rows = min(int(np.searchsorted(ends, n_characters)) + 1, len(short))
        total = sum(map(encoder.characters_read, self.inputs.texts))
        return as_input(short[:n_rows]), ends[n_rows - 1] / total

    def pass_seconds(self, encoder: Encoder, depth: int) -> float:
        """Before an encoder is timed, go by another, so that nothing is downloaded in vain."""
        timed = [each for each in self.readings if each.is_measured]
        if encoder.is_measured or not timed:
            return encoder.pass_seconds(depth)
        other = max(timed, key=lambda each: each.work(each.top))
        per_work = other.seconds_per_block / other.work(1)
        return other.seconds_without_blocks + per_work * encoder.work(depth)

    def probe_seconds(self, width: int) -> float:
        """Return the time of one fold of a linear probe."""
        usual = _USUAL_PROBE_RATE * self.n_trained * max(self.n_outputs, _MIN_OUTPUTS_COUNTED)
        return width * (self.probe_rate or usual)

    def folds_at_once(self, fold_seconds: float) -> int:
        allowed = _SHARE_AT_ONCE * self.budget.limit / max(fold_seconds, 1e-9)
        return int(np.clip(allowed, 1, self.n_folds))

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
        return self.budget.left - SAFETY * refit_seconds - _SHARE_KEPT * self.budget.limit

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
                self.timed_out.add(candidates[0])
                return
            cause = self.note_failure(error, [c for c in candidates if not c.n_folds] or candidates)
            for candidate in candidates:
                if candidate.status is Status.OUT_OF_TIME:
                    candidate.set_status(Status.FAILED, cause)
            self.progress.say(f"{candidates[0].name} failed: {cause}")

    def note_failure(self, error: Exception, candidates: Sequence[Candidate]) -> str:
        """Keep a failure for the warning at the end, and return its cause in one line."""
        if self.raises:
            raise error
        unexplained = "Out of memory." if isinstance(error, MemoryError) else type(error).__name__
        cause = " ".join(str(error).split()) or unexplained
        names = [*self.failures.get(cause, []), *(candidate.name for candidate in candidates)]
        self.failures[cause] = list(dict.fromkeys(names))
        return cause

    def show_new_scores(self) -> None:
        """Print one line for each candidate, when it is first scored."""
        board = self.leaderboard
        for each in board.scored():
            if each not in self.shown:
                self.shown.add(each)
                is_best = each in board.eligible() and board.best(board.eligible()) is each
                score = f"{each.score:7.3f} on {each.n_folds}/{self.n_folds} folds"
                mark = "  best so far" * is_best
                self.progress.say(f"{score} {each.cost.latency_ms:6.1f} ms  {each.name}{mark}")


def _cut(text: Text) -> Text:
    return tuple(part[:_MAX_CHARACTERS_TIMED] for part in text)
