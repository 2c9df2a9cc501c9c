"""The end of a search: is anything better than guessing, who wins, and how sure is it?"""

import math
import time
from typing import Any

import numpy as np
from scipy import special

from skbert._confidence import confidence_of
from skbert._warnings import warn
from skbert.ensemble import fit_with_weights
from skbert.exceptions import InputError, ModelError, SkbertWarning
from skbert.model_search._bench import Bench
from skbert.model_search._board import Board, Entry
from skbert.model_search._tuned import with_deadline
from skbert.model_selection import Recording, recorded_model

# The best of many tries at pure noise lies up to about this many standard errors above guessing.
_CLEAR_GAP = 3
_N_SHUFFLES = 3
# A refit may run this far past the limit, as a share of it, before the next best is taken.
_OVERRUN = 0.06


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


def score_shuffled(board: Board) -> float:
    """Score the top candidate's outputs on the wrong rows. In F1, that beats one fixed answer."""
    top, rng, scores = board.top(board.fast_enough()), np.random.default_rng(0), []
    for _ in range(_N_SHUFFLES):
        entry = Entry("shuffled", top.kind)
        outputs = [rng.permutation(fold, axis=1) for fold in top.recording.by_fold]
        board.record(entry, [Recording(outputs, top.recording.seconds)])
        scores.append(entry.score)
    return float(np.mean(scores))


def beats_guessing(board: Board, guess: Entry, shuffled: float) -> bool:
    top = board.top(board.fast_enough())
    is_ahead = top.score - shuffled > _CLEAR_GAP * board.error(top)
    return is_ahead and not board.is_within(guess, top, _CLEAR_GAP)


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
    failed = [entry for entry in entries if entry.status.startswith("failed")]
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
            warn(
                SkbertWarning(f"{entry.name} was {entry.status} The next best is taken."),
                stacklevel=3,
            )
        else:
            _ready_to_serve(fitted)
            return entry, fitted


def held_out_confidence(board: Board, entry: Entry) -> dict[str, np.ndarray]:
    """Return, for each row that was tested, the winner's confidence and how it fared."""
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
    }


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
