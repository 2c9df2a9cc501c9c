"""The end of a search: is anything better than guessing, who wins, and how sure is it?"""

import math
import time
from typing import Any

import numpy as np
from scipy import special
from sklearn.exceptions import FitFailedWarning

from skbert.ensemble import fit_with_weights
from skbert.exceptions import InputError, ModelError, SkbertWarning
from skbert.model_search._bench import Bench
from skbert.model_search._board import FAILED, Board, Entry
from skbert.model_search._tuned import with_deadline
from skbert.model_selection import Recording, recorded_model
from skbert.utils.confidence import confidence_of
from skbert.utils.per_class import score_each_class
from skbert.utils.warnings import warn

# The best of many tries at pure noise lies up to about this many standard errors above guessing.
_CLEAR_GAP = 3
# Few rows need more shuffles for a steady mean: this many rows in all, within these bounds.
_ROWS_SHUFFLED, _N_SHUFFLES = 1000, (3, 50)
_N_ERRORS_AVERAGED = 10
_MAX_CAUSES_SHOWN = 5
# A refit may run this far past the limit, as a share of it, before the next best is taken.
_OVERRUN = 0.06


class _Failed(SkbertWarning, FitFailedWarning):
    pass


def score_guessing(board: Board) -> Entry:
    """Score one answer for every row. A scorer that cannot work fails here, at once."""
    target, folds = board.evaluator.target, board.evaluator.folds
    means = np.average(target.columns(), axis=0, weights=target.weights)
    if not target.is_regression:
        means = (special.logit if target.is_multilabel else np.log)(np.clip(means, 1e-7, 1 - 1e-7))
    outputs = [
        np.broadcast_to(means.astype(np.float64), (1, len(test), len(means))) for _, test in folds
    ]
    entry = Entry("mean" if target.is_regression else "majority", "guess")
    try:
        board.record(entry, [Recording(outputs, [0.0] * len(folds))])
    except (AttributeError, ValueError) as error:
        message = "The scorer does not fit these labels. Change {option}. The cause: {cause}"
        raise InputError(message, option="scoring", cause=str(error)) from error
    return entry


def score_shuffled(board: Board) -> tuple[float, float]:
    """Score the top candidate's outputs on the wrong rows. In F1, that beats one fixed answer.

    Return the mean score, and how far luck alone moves such a score: its standard error.
    """
    top, rng, entries = board.top(board.fast_enough()), np.random.default_rng(0), []
    for _ in range(np.clip(_ROWS_SHUFFLED // len(board.rows_of(top.n_folds)), *_N_SHUFFLES)):
        entries.append(Entry("shuffled", top.kind))
        outputs = [rng.permutation(fold, axis=1) for fold in top.recording.by_fold]
        board.record(entries[-1], [Recording(outputs, top.recording.seconds)])
    variances = [board.error(entry) ** 2 for entry in entries[:_N_ERRORS_AVERAGED]]
    return float(np.mean([entry.score for entry in entries])), math.sqrt(np.mean(variances))


def beats_guessing(board: Board, guess: Entry, shuffled: float, luck: float) -> bool:
    """Tell whether the top score is clearly above the shuffled one, and above a fixed answer's."""
    top = board.top(board.fast_enough())
    # Pairing helps where the model mostly agrees with the fixed answer, and only adds noise else.
    error = min(board.error(top), board.error(guess, top))
    return top.score - shuffled > _CLEAR_GAP * luck and board.gap(top, guess) > _CLEAR_GAP * error


def warn_of_failures(bench: Bench) -> None:
    for cause, names in list(bench.failures.items())[:_MAX_CAUSES_SHOWN]:
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        message = (
            "{name}{others} failed, so a better model may have been missed. The cause: {cause}"
        )
        warn(
            _Failed(message, name=names[0], others=others, cause=cause, failed=names), stacklevel=3
        )


def check_something_won(bench: Bench) -> None:
    board = bench.board
    if board.fast_enough():
        return
    entries = [entry for entry in board.entries.values() if entry.kind in board.kinds]
    timed = [entry for entry in entries if math.isfinite(entry.latency_ms)]
    if (
        timed
        and (fastest := min(timed, key=lambda e: e.latency_ms)).latency_ms > board.max_latency_ms
    ):
        raise InputError(
            "No model answers in {limit:g} ms. The fastest, {name}, takes {latency:.2f} ms. "
            "Set {option:{needed}} or more.",
            limit=board.max_latency_ms,
            name=fastest.name,
            latency=fastest.latency_ms,
            needed=math.ceil(1.2 * fastest.latency_ms),
            option="max_latency_ms",
        )
    failed = [entry for entry in entries if entry.status.startswith(FAILED)]
    needed = min((entry.needs_seconds for entry in board.entries.values()), default=math.inf)
    if failed and math.isinf(needed):
        kind = ModelError if all(entry.estimator is None for entry in failed) else InputError
        raise kind(
            "No model could be scored. {name} {status}",
            name=failed[0].name,
            status=failed[0].status,
        )
    needed = math.ceil(1.25 * (needed if math.isfinite(needed) else 2 * bench.clock.elapsed))
    raise InputError(
        "{limit:g} s is too short for any model on {n_rows:,} rows. It needs about {seconds} s: "
        "set {option:{seconds}} or more.",
        limit=bench.clock.limit,
        n_rows=len(bench.texts),
        seconds=needed,
        option="time_limit",
    )


def refit_winner(bench: Bench, *, is_informative: bool) -> tuple[Entry, Any]:
    """Fit the winner on all rows. If that fails or cannot end in time, the next best is taken."""
    board, clock = bench.board, bench.clock
    able, y = board.fast_enough(), bench.target.as_given(bench.target.y)
    while True:
        left = clock.left + _OVERRUN * clock.limit
        timely = [entry for entry in able if entry.refit_seconds <= left]
        timely = timely or [min(able, key=lambda entry: entry.refit_seconds)]
        # Where nothing beats guessing, the top score is likely luck, so more count as tied.
        entry = board.choose(timely, n_errors=1 if is_informative else 2)
        for late in set(able) - set(timely):
            late.status = "scored, but out of time for a refit"
        able.remove(entry)
        spare = min((other.refit_seconds for other in able), default=-math.inf)
        estimator = with_deadline(board.build(entry), time.time() + left - spare)
        bench.say(f"fitting {entry.name} on all rows")
        try:
            fitted = fit_with_weights(estimator, bench.X, y, bench.target.sample_weight)
        except (TimeoutError, ValueError, MemoryError, RuntimeError) as error:
            if not able:
                raise
            entry.status = f"scored, but its refit failed: {error}"
            if not isinstance(error, TimeoutError):
                bench.note_failure(error, [entry])
                continue
            warn(
                SkbertWarning(f"{entry.name} was {entry.status} The next best is taken."),
                stacklevel=3,
            )
        else:
            _ready_to_serve(fitted)
            return entry, fitted


def held_out_results(
    board: Board, entry: Entry
) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
    """Return how the winner and its confidence fared on each tested row, and on each class."""
    target, folds = board.evaluator.target, board.evaluator.folds
    rule = board.rule_for(entry)
    rows, places = np.unique(board.rows_of(entry.n_folds), return_index=True)
    inputs = np.concatenate(entry.recording.replay(rule, target, folds, board.groups).inputs)[
        places
    ]
    model, y = recorded_model(target), target.y[rows]
    predicted, chances = model.predict(inputs), model.predict_proba(inputs)
    return {
        "rows": rows,
        "confidence": confidence_of(chances, predicted, target.classes),
        "of_label": confidence_of(chances, y, target.classes),
        "is_right": (predicted == y).reshape(len(y), -1).all(axis=1),
        "weights": target.weights[rows],
    }, score_each_class(y, predicted, target.names, target.weights[rows], chances)


def _ready_to_serve(estimator: Any) -> None:
    """Drop the deadline, and a cache on disk, which would slow each answer down.

    Also from the fitted clones inside, which ``set_params`` does not reach.
    """
    if hasattr(estimator, "callbacks"):
        estimator.callbacks = None
        return
    if getattr(estimator, "cache", "auto") != "auto":
        estimator.cache = None
    steps = (step for _, step in getattr(estimator, "steps", ()))
    for part in (*vars(estimator).values(), *steps):
        if hasattr(part, "get_params"):
            _ready_to_serve(part)
