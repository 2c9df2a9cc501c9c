"""Split spans so that no text is on both sides of a fold, whatever ``cv`` is."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit

from skbert.exceptions import DataWarning, InputError
from skbert.model_selection._folds import Fold, check_folds, split
from skbert.utils.target import Target
from skbert.utils.warnings import warn


def make_span_folds(
    cv: Any, X: Any, target: Target, groups: Any, random_state: Any, text_ids: np.ndarray
) -> list[Fold]:
    n_texts = int(text_ids.max()) + 1
    n_folds = 10 if cv is None else cv
    if isinstance(n_folds, Integral) and n_texts < int(n_folds):
        raise InputError(
            "The spans lie in only {n} text(s), and each text stays in one fold. Add texts, or "
            "lower {option:{cv}}.",
            n=n_texts,
            option="cv",
            cv=n_folds,
        )
    if isinstance(cv, PredefinedSplit):
        folds = split(cv, X, target, groups, random_state)
    elif _ignores_groups(cv):
        firsts = np.unique(text_ids, return_index=True)[1]
        groups = None if groups is None else np.asarray(groups)[firsts]
        by_text = split(cv, firsts, target.take(firsts), groups, random_state)
        folds = [(_rows_of(train, text_ids), _rows_of(test, text_ids)) for train, test in by_text]
    else:
        folds = split(cv, X, target, text_ids if groups is None else groups, random_state)
    return check_folds(_without_tested_texts(folds, text_ids), target)


def _ignores_groups(cv: Any) -> bool:
    """Tell ``KFold`` and its kin, which can split the texts as well as they would the rows."""
    is_built_in = type(cv).__module__.startswith("sklearn.") and hasattr(cv, "get_metadata_routing")
    return is_built_in and not cv.get_metadata_routing().consumes("split", ["groups"])


def _rows_of(texts: np.ndarray, text_ids: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.isin(text_ids, texts))


def _without_tested_texts(folds: list[Fold], text_ids: np.ndarray) -> list[Fold]:
    """The user's own splits or groups may part two copies of a sentence, such as "Thanks."."""
    kept, left_out = [], set()
    for number, (train, test) in enumerate(folds):
        is_tested = np.isin(text_ids[train], text_ids[test])
        if is_tested.sum() > len(train) / 2:
            raise InputError(
                "In fold {fold}, most training rows share their text with a test row, so the "
                "scores would be inflated. Split whole texts, as {option:5} without groups does.",
                fold=number,
                option="cv",
            )
        left_out.update(train[is_tested].tolist())
        kept.append((train[~is_tested], test))
    if rows := sorted(left_out):
        message = (
            "{n} row(s) share their text with a test row (the first is {place}). They are left "
            "out of that fold's training."
        )
        warning = DataWarning(message, n=len(rows), rows=rows, place=f"row {rows[0]}")
        warn(warning)
    return kept
