"""Measure how much each column of a table matters, by shuffling it among the held-out rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from skbert.model_selection._candidate import Candidate
from skbert.model_selection._comparison import gap, standard_error
from skbert.model_selection._context import SearchContext
from skbert.model_selection._out_of_fold import RawOutputs
from skbert.model_selection._probes import fit_weighted
from skbert.model_selection.kinds import Columns, evidence_of

# Few rows are shuffled several times, until about this many cells have been.
_CELLS_SHUFFLED, _MAX_SHUFFLES = 10_000, 10
# With a time limit, the measuring may take this share of it, besides what was set aside.
_SHARE_OF_LIMIT = 0.02


def column_summary(context: SearchContext) -> list[dict[str, Any]]:
    """Return a row for the texts and for each other column of a table.

    The importances are those of the winner, or else of the best candidate that uses the columns.
    """
    if (table := context.table) is None:
        return []
    rows = [{"column": " + ".join(table.text), "type": "text"}, *table.summary]
    board, found = context.leaderboard, {}
    if sums := [each for each in board.scored() if each.uses_columns]:
        winner = board.choose(board.eligible())
        whole = winner if winner.uses_columns else board.best(sums)
        with context.attempting(whole):
            found = dict(
                zip([rows[0]["column"], *table.features], _falls(context, whole), strict=False)
            )
    unknown = dict.fromkeys(["column", "type", "n_values", "n_missing", "importance", "std_error"])
    return [unknown | row | found.get(row["column"], {}) for row in rows]


def _falls(context: SearchContext, whole: Candidate) -> Iterator[dict[str, float]]:
    """Yield the fall in the score for the texts, and then for each feature while there is time."""
    kind: Any = context.kinds[Columns.name]
    (text, part), target, rng = whole.parts, context.target, np.random.default_rng(0)
    allowed, seconds = _SHARE_OF_LIMIT * context.budget.limit, max(part.cost.fit_seconds, 1e-9)
    n_folds = int(np.clip(allowed / 2 / seconds, 1, whole.n_folds))
    end, fits = context.budget.elapsed + seconds + allowed, []
    for train, test in context.evaluator.folds[:n_folds]:
        model = fit_weighted(clone(part.estimator), kind.frame.iloc[train], target.take(train))
        fits.append((model, model[0].transform(kind.frame.iloc[test]), target.take(train)))

    def scored(*, of_text: bool = False, column: str | None = None) -> Candidate:
        of_texts, of_columns = [], []
        for (model, X, train), outputs in zip(fits, text.result.raw.by_fold, strict=False):
            order = rng.permutation(X.shape[0])
            own = X.multiply(model[0].sources_ == column).tocsr()
            of_texts.append(outputs[:, order] if of_text else outputs)
            of_columns.append(evidence_of(model[-1], X - own + own[order], train)[None])
        raws = (RawOutputs(each, [0.0] * n_folds) for each in (of_texts, of_columns))
        return Candidate("", {}, result=kind.score_outputs(kind.summands(*raws)))

    start = context.budget.elapsed
    intact = scored()
    now, n_columns = context.budget.elapsed, 1 + kind.frame.shape[1]
    # If time is short, one shuffle of every column says more than many shuffles of the first.
    affordable = (end - now) / max(now - start, 1e-9) / 2
    n_shuffles = min(_CELLS_SHUFFLED / intact.result.n_rows, affordable) / n_columns
    n_shuffles = int(np.clip(n_shuffles, 1, _MAX_SHUFFLES))
    shuffled: Any
    for shuffled in [{"of_text": True}, *({"column": name} for name in kind.frame)]:
        if context.budget.elapsed > end:
            return
        others = [scored(**shuffled) for _ in range(n_shuffles)]
        importance = float(np.mean([gap(intact, other) for other in others]))
        error = float(np.mean([standard_error(other, intact) for other in others]))
        yield {"importance": importance, "std_error": error}
