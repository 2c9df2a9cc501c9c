"""The order of a model search: encoder by encoder, and within each the cheap kinds first."""

from skbert.model_selection._context import SearchContext
from skbert.model_selection._encoders import Encoder
from skbert.model_selection.kinds import KINDS


def score_candidates(context: SearchContext, spares: list[Encoder]) -> None:
    """One of the ``spares`` is used only if none of the context's encoders can be opened."""
    asked = list(context.leaderboard.kinds)
    needed = {*asked, *(other for name in asked for other in KINDS[name].needs(asked))}
    context.kinds = {name: kind(context) for name, kind in KINDS.items() if name in needed}
    first = next((each for each in (*context.encoders, *spares) if _open(context, each)), None)
    if first is None:
        return
    context.encoders = [first, *(each for each in context.encoders if each.is_open is None)]
    for encoder in context.encoders:
        if encoder is not first and context.spare_seconds() <= 0:
            context.kinds[asked[0]].add(encoder)  # so that the leaderboard lists it as out of time
        elif encoder is first or _open(context, encoder):
            for kind in context.kinds.values():
                if context.budget.is_limited:
                    kind.explore(encoder, is_first=encoder is first)
                else:
                    kind.score_all(encoder)
    for kind in context.kinds.values() if context.budget.is_limited else ():
        kind.refine()


def _open(context: SearchContext, encoder: Encoder) -> bool:
    """An encoder that cannot be opened stays on the leaderboard as one failed candidate."""
    encoder.is_open = False
    row = context.kinds[context.leaderboard.kinds[0]].add(encoder)
    with context.attempting(row):
        encoder.open(context.inputs.X, context.budget)
        _ = encoder.sizes
        encoder.is_open = True
        del context.leaderboard.candidates[row.name]
    return encoder.is_open
