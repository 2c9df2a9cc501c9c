"""Compare scored candidates on the folds that they share. This is the one rule for ties."""

import math

import numpy as np

from skbert.model_selection._candidate import Candidate

# Scores that differ by less than this share of their size are equal. An error may have any unit.
_ROUNDING = 1e-9
# A score is close to the top one within this many standard errors of their difference.
_CLOSE = 2


def top_of(candidates: list[Candidate]) -> Candidate:
    """Return the best. One with fewer folds is compared with the leader on its own folds."""
    leader, *others = sorted(candidates, key=lambda each: (-each.n_folds, -each.score))
    for candidate in others:
        leader = candidate if gap(leader, candidate) < 0 else leader
    return leader


def gap(ahead: Candidate, behind: Candidate) -> float:
    n_folds = min(ahead.n_folds, behind.n_folds)
    return ahead.result.score_on(n_folds) - behind.result.score_on(n_folds)


def paired_log_losses(candidate: Candidate, other: Candidate) -> tuple[np.ndarray, np.ndarray]:
    """Return both candidates' log losses on each row that both were tested on."""
    first, second = candidate.result.log_losses, other.result.log_losses
    return first[: len(second)], second[: len(first)]


def log_loss_ratio(candidate: Candidate, other: Candidate) -> float:
    own, others = paired_log_losses(candidate, other)
    return float(own.sum() / others.sum())


def cautious_ratio(candidate: Candidate, other: Candidate) -> float:
    """Add a standard error to the ratio if the candidate has fewer folds, and so more luck."""
    own, others = paired_log_losses(candidate, other)
    error = (own - others).std() * math.sqrt(len(own)) * (candidate.n_folds < other.n_folds)
    return float((own.sum() + error) / others.sum())


def close_contenders(candidates: list[Candidate]) -> list[Candidate]:
    top = top_of(candidates)
    return [each for each in candidates if is_tied(each, top, _CLOSE)]


def surest_of(candidates: list[Candidate]) -> Candidate:
    """Return the one with the least log loss, of those whose score is close to the top one."""
    best, *others = sorted(close_contenders(candidates), key=lambda each: -each.n_folds)
    for candidate in others:
        best = candidate if cautious_ratio(candidate, best) < 1 - _ROUNDING else best
    return best


def standard_error(candidate: Candidate, other: Candidate | None = None) -> float:
    """Return the jackknife standard error of a score, or of its difference from another's.

    It is NaN if there is nothing to leave out, as in a layer search with one fold.
    """
    n_folds = min(candidate.n_folds, (other or candidate).n_folds)
    values = candidate.result.jackknife(n_folds) - (other.result.jackknife(n_folds) if other else 0)
    if not len(values):
        return math.nan
    values = values[np.isfinite(values)]
    return float(values.std() * math.sqrt(len(values) - 1)) if len(values) else 0.0


def is_within(candidate: Candidate, top: Candidate, tolerance: float) -> bool:
    return gap(top, candidate) <= tolerance + _ROUNDING * abs(top.score)


def is_tied(candidate: Candidate, top: Candidate, n_errors: float = 1) -> bool:
    """A candidate ties with the top one if their gap is within its own standard error."""
    error = standard_error(candidate, top)
    return is_within(candidate, top, math.inf if math.isnan(error) else n_errors * error)


def lowest_layer_within(
    candidates: list[Candidate], tolerance: float | str, slack: float = 0
) -> Candidate:
    """With the tolerance "one_se", take the standard error of the top score."""
    defined = sorted((c for c in candidates if math.isfinite(c.score)), key=lambda c: c.layer)
    if not defined:
        raise ValueError(
            "The selecting metric is NaN for every layer. Check that it is defined on every test "
            "fold; fewer folds or another scoring may help."
        )
    top = top_of(defined)
    margin = np.nan_to_num(standard_error(top)) if isinstance(tolerance, str) else tolerance
    return next(candidate for candidate in defined if is_within(candidate, top, margin + slack))
