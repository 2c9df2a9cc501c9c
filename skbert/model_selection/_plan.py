"""The order of a model search: run next whatever has the best expected gain for its cost."""

import math
from functools import partial

from skbert.model_selection._candidate import Candidate, Status
from skbert.model_selection._context import SearchContext
from skbert.model_selection._encoders import Encoder
from skbert.model_selection._outlook import Outlook, Step
from skbert.model_selection.kinds import KINDS, Columns

# A step is run if it has this gain, or if it takes less than this share of the time limit.
_MIN_GAIN, _TRIVIAL_SHARE = 0.01, 0.003
# A step that takes this share waits for the trivial ones, which may show that it is needless.
_LONG_SHARE = 0.15
# With this gain, a step for which there is no time is a reason to advise a higher limit.
_GAIN_WORTH_MORE_TIME = 0.025
# This share of the spare time is added to each cost, so that cost matters less while time is ample.
_BASE_COST = 0.1
# A step may use up the time for another one only if that has at most this many times its gain.
_MAX_GAIN_DISPLACED = 2.0
_UNLIKELY = "it is unlikely to win"


def score_candidates(context: SearchContext, spares: list[Encoder]) -> None:
    """One of the ``spares`` is used only if none of the context's encoders can be opened."""
    asked = list(context.leaderboard.kinds)
    needed = {*asked, *(other for name in asked for other in KINDS[name].needs(asked))}
    context.kinds = {name: kind(context) for name, kind in KINDS.items() if name in needed}
    if context.table and context.table.features:
        context.kinds[Columns.name] = Columns(context)
    closed = list(context.encoders)
    if not any(_open(context, each) for each in (*closed, *spares)):
        return
    done: set[tuple[str, int, str]] = set()
    while True:
        outlook = Outlook(context)
        offered = [step for kind in context.kinds.values() for step in kind.steps(outlook)]
        opening = [_opening(context, each) for each in closed if each.is_open is None]
        steps = [step for step in (*offered, *opening) if _key(step) not in done]
        if (step := _choose(steps, outlook, context)) is None:
            break
        done.add(_key(step))
        context.progress.doing = f"{step.doing} {step.candidate.name}"
        with context.attempting(step.candidate):
            step.run()
        context.show_new_scores()
    _explain_the_rest(context, steps, outlook)


def _choose(steps: list[Step], outlook: Outlook, context: SearchContext) -> Step | None:
    """Without a time limit, every step is run, in an order that no measurement changes."""
    if not context.budget.is_limited:
        return min(steps, key=lambda step: (step.is_last, step.gain < math.inf), default=None)
    others, spare = [step for step in steps if not step.is_last], outlook.spare_seconds
    last = next((step for step in steps if step.is_last and step.seconds < spare), None)
    return _most_useful(others, spare - (last.seconds if last else 0), outlook, context) or last


def _most_useful(
    steps: list[Step], spare: float, outlook: Outlook, context: SearchContext
) -> Step | None:
    trivial = _TRIVIAL_SHARE * context.budget.limit
    seconds = {step: outlook.seconds_for(step) for step in steps}
    useful = [s for s in steps if s.gain >= _MIN_GAIN or s.seconds <= trivial or not outlook.winner]
    if not (possible := [step for step in useful if seconds[step] < spare]):
        return None
    best = max(possible, key=lambda step: step.gain)
    allowed = [
        step
        for step in possible
        if step.gain * _MAX_GAIN_DISPLACED >= best.gain or seconds[step] + seconds[best] < spare
    ]
    chosen = max(allowed, key=lambda step: step.gain / (seconds[step] + _BASE_COST * spare))
    if chosen.seconds < _LONG_SHARE * context.budget.limit:
        return chosen
    quick = [s for s in possible if s.seconds <= trivial and seconds[s] + seconds[chosen] < spare]
    return max(quick, key=lambda step: step.gain, default=chosen)


def _key(step: Step) -> tuple[str, int, str]:
    return step.candidate.name, step.candidate.n_folds, step.doing


def _explain_the_rest(context: SearchContext, steps: list[Step], outlook: Outlook) -> None:
    """Only a candidate that had a real chance stays out of time. The others are dropped."""
    board, budget = context.leaderboard, context.budget
    for step in steps:
        budget.note_need(budget.limit + outlook.seconds_for(step) - outlook.spare_seconds)
    late = [board.add(step.candidate) for step in steps if step.gain >= _GAIN_WORTH_MORE_TIME]
    late += [each for each in board.candidates.values() if each in context.timed_out]
    tried = {(each.kind, each.encoder) for each in board.candidates.values() if each.n_folds}
    for each in list(board.candidates.values()) if outlook.winner else ():
        if each.status is Status.OUT_OF_TIME and each not in late:
            each.set_status(Status.DROPPED, _UNLIKELY)
            # Where none of an encoder's layers was tried, its last one stands for them all.
            is_lower = each.layer is not None and each.layer < each.encoder.top
            if is_lower and (each.kind, each.encoder) not in tried:
                del board.candidates[each.name]


def _opening(context: SearchContext, encoder: Encoder) -> Step:
    return Step(
        _row_of(context, encoder), partial(_open, context, encoder), math.inf, doing="opening"
    )


def _row_of(context: SearchContext, encoder: Encoder) -> Candidate:
    return context.kinds[context.leaderboard.kinds[0]].new(encoder)


def _open(context: SearchContext, encoder: Encoder) -> bool:
    """An encoder that cannot be opened stays on the leaderboard as one failed candidate."""
    encoder.is_open = False
    with context.attempting(row := _row_of(context, encoder)):
        encoder.open(context.inputs.X, context.budget)
        _ = encoder.sizes
        context.readings += encoder.readings(context.sample_texts)
        encoder.is_open = True
    if not encoder.is_open:
        context.leaderboard.add(row)
    return encoder.is_open
