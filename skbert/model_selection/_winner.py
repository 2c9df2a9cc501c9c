"""The end of a model search: fit the winner on all rows, or say why there is none."""

import math
import time
from typing import Any

from sklearn.exceptions import FitFailedWarning

from skbert.ensemble import AbstainingRegressor, fit_with_weights
from skbert.exceptions import InputError, ModelError, SkbertWarning
from skbert.model_selection._candidate import Candidate, Status
from skbert.model_selection._context import SearchContext
from skbert.model_selection._depths import with_deadline
from skbert.utils.warnings import warn

_MAX_CAUSES_SHOWN = 5
# A refit may run this far past the limit, as a share of it, before the next best is taken.
_OVERRUN = 0.04


class _Failed(SkbertWarning, FitFailedWarning):
    pass


def warn_of_failures(context: SearchContext) -> None:
    message = "{name}{others} failed, so a better model may have been missed. The cause: {cause}"
    for cause, names in list(context.failures.items())[:_MAX_CAUSES_SHOWN]:
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        warn(_Failed(message, name=names[0], others=others, cause=cause, failed=names))


def check_something_can_win(context: SearchContext) -> None:
    leaderboard, budget = context.leaderboard, context.budget
    if leaderboard.eligible():
        return
    timed = [each for each in leaderboard.listed() if math.isfinite(each.cost.latency_ms)]
    fastest = min(timed, key=lambda each: each.cost.latency_ms, default=None)
    if fastest and fastest.cost.latency_ms > leaderboard.max_latency_ms:
        raise InputError(
            "No model answers in {limit:g} ms. The fastest, {name}, takes {latency:.2f} ms. "
            "Set {option:{needed}} or more.",
            limit=leaderboard.max_latency_ms,
            name=fastest.name,
            latency=fastest.cost.latency_ms,
            needed=math.ceil(1.2 * fastest.cost.latency_ms),
            option="max_latency_ms",
        )
    failed = [each for each in leaderboard.listed() if each.status is Status.FAILED]
    needed = budget.limit_needed
    if failed and math.isinf(needed):
        error = ModelError if all(each.estimator is None for each in failed) else InputError
        message = "No model could be scored. {name} failed: {cause}"
        raise error(message, name=failed[0].name, cause=failed[0].reason)
    if not leaderboard.listed() and math.isinf(needed):
        message = "These encoders and limits allow no {kinds} model. Add an encoder, or a kind."
        raise InputError(message, kinds=" or ".join(leaderboard.kinds))
    raise InputError(
        "{limit:g} s is too short for any model on {n_rows:,} rows. It needs about {seconds} s: "
        "set {option:{seconds}} or more.",
        limit=budget.limit,
        n_rows=len(context.inputs),
        seconds=math.ceil(1.25 * (needed if math.isfinite(needed) else 2 * budget.elapsed)),
        option="time_limit",
    )


def refit_winner(context: SearchContext, *, beats_guessing: bool) -> tuple[Candidate, Any]:
    """If the refit fails or cannot end in time, the next best candidate is taken."""
    leaderboard, budget, target = context.leaderboard, context.budget, context.target
    eligible, y = leaderboard.eligible(), target.as_given(target.y)
    X = context.table.frame if context.table else context.inputs.X
    # Where nothing beats guessing, the top score is likely luck, so more count as tied.
    n_errors = 1 if beats_guessing else 2
    while True:
        left = budget.left + _OVERRUN * budget.limit
        in_time = [each for each in eligible if each.cost.refit_seconds <= left]
        in_time = in_time or [min(eligible, key=lambda each: each.cost.refit_seconds)]
        # A candidate that is too slow to refit still sets the score that the others must reach.
        if (winner := leaderboard.choose(eligible, n_errors)) not in in_time:
            winner = leaderboard.choose(in_time, n_errors)
            for late in set(eligible) - set(in_time):
                late.set_status(Status.NO_TIME_TO_REFIT)
        eligible.remove(winner)
        reserve = min((other.cost.refit_seconds for other in eligible), default=-math.inf)
        estimator = context.kinds[winner.kind].build(winner)
        estimator = AbstainingRegressor(estimator) if target.is_regression else estimator
        estimator = with_deadline(estimator, time.time() + left - reserve)
        context.progress.doing = f"fitting {winner.name} on all rows"
        context.progress.say(context.progress.doing)
        try:
            fitted = fit_with_weights(estimator, X, y, target.sample_weight, winner.all_unlabelled)
        except (TimeoutError, ValueError, MemoryError, RuntimeError) as error:
            if not eligible:
                raise
            winner.set_status(Status.REFIT_FAILED, str(error))
            if isinstance(error, TimeoutError):
                status = winner.status.as_text(winner.reason)
                warn(SkbertWarning(f"{winner.name} was {status} The next best is taken."))
            else:
                context.note_failure(error, [winner])
        else:
            return winner, fitted


def prepare_for_serving(estimator: Any) -> None:
    """Drop the deadline, and a cache on disk, which would slow each answer down.

    This reaches the fitted clones inside too, which ``set_params`` does not.
    """
    if hasattr(estimator, "callbacks"):
        estimator.callbacks = None
        return
    if getattr(estimator, "cache", "auto") != "auto":
        estimator.cache = None
    steps = (
        step for _, step in getattr(estimator, "steps", getattr(estimator, "transformer_list", ()))
    )
    for part in (*vars(estimator).values(), *steps):
        if hasattr(part, "get_params"):
            prepare_for_serving(part)
