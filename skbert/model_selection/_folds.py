"""Split the rows, and report what would make the scores mislead."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import model_selection

from skbert._target import Target
from skbert._warnings import ignoring, warn
from skbert.exceptions import DataWarning

Fold = tuple[np.ndarray, np.ndarray]


def make_folds(cv: Any, X: Any, target: Target, groups: Any, random_state: Any) -> list[Fold]:
    return check_folds(split(cv, X, target, groups, random_state), target)


def split(cv: Any, X: Any, target: Target, groups: Any, random_state: Any) -> list[Fold]:
    if cv is None or isinstance(cv, Integral):
        name = "KFold" if groups is None else "GroupKFold"
        splitter = getattr(model_selection, f"Stratified{name}" if target.is_single_label else name)
        cv = splitter(10 if cv is None else cv, shuffle=True, random_state=random_state)
    rows = np.arange(len(target))
    if groups is not None and np.asarray(groups, dtype=object).ndim == 2:  # pairs of texts, say
        groups = [repr(row) for row in np.asarray(groups, dtype=object).tolist()]
    with ignoring("The least populated class"):  # ours names the classes
        splits = model_selection.check_cv(cv).split(X, target.y, groups)
        return [(rows[train], rows[test]) for train, test in splits]


def check_folds(folds: list[Fold], target: Target) -> list[Fold]:
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise ValueError("cv must give folds that have training rows and test rows. Use fewer.")
    if not target.is_regression:
        _check_classes(target, folds)
    if not all(target.weights[rows].any() for fold in folds for rows in fold):
        raise ValueError("sample_weight is zero on one side of a fold. Drop the rows of weight 0.")
    return folds


def some_fold_lacks_a_class(target: Target, folds: list[Fold]) -> bool:
    """Tell whether a class that is tested at all is missing from some test fold."""
    if target.is_regression:
        return False
    present = np.array([target.take(test).members().any(axis=0) for _, test in folds])
    return bool((present.any(axis=0) & ~present.all(axis=0)).any())


def _check_classes(target: Target, folds: list[Fold]) -> None:
    for number, (train, _) in enumerate(folds):
        if target.is_single_label and np.ptp(target.codes[train]) == 0:
            raise ValueError(
                f"The training rows of fold {number} hold one class only ({target.y[train[0]]}). "
                "Add examples of the others, or shuffle and stratify the folds."
            )
    # Repeated and random splits have many folds, but what counts is the share that each tests.
    n_parts = min(len(folds), round(len(target) / np.mean([len(test) for _, test in folds])))
    sizes = target.y.sum(axis=0, dtype=int) if target.is_multilabel else np.bincount(target.codes)
    rare, findings = np.flatnonzero(sizes < n_parts), []
    what, members = ("label", "positives") if target.is_multilabel else ("class", "members")
    if len(rare):
        listed = ", ".join(f"{str(target.names[k])!r} has {sizes[k]}" for k in rare[:5])
        plural = "label(s)" if target.is_multilabel else "class(es)"
        findings.append(
            f"{len(rare)} {plural} have fewer {members} than the {n_parts} folds ({listed}), so "
            "some folds cannot test them. Use fewer folds, or merge the rare ones."
        )
    if some_fold_lacks_a_class(target, folds):
        findings.append(
            f"As a test fold lacks a {what}, balanced accuracy, F1, AUC and scikit-learn's other "
            "scorers are computed on the pooled out-of-fold predictions, and not fold by fold."
        )
    if findings:
        warn(DataWarning(" ".join(findings)), stacklevel=7)


def warn_of_duplicates(keys: Sequence[Any], folds: list[Fold]) -> None:
    first_row: dict[Any, int] = {}
    originals = np.array([first_row.setdefault(key, row) for row, key in enumerate(keys)])
    leaked = np.zeros(len(keys), dtype=bool)
    for train, test in folds:
        leaked[test] |= np.isin(originals[test], originals[train])
    if rows := np.flatnonzero(leaked).tolist():
        message = (
            f"{len(rows)} of {len(keys)} rows are tested on while a duplicate is trained on (the "
            "first is {place}), which can inflate the scores. Drop the duplicates, or {advice} to "
            "keep them in one fold."
        )
        fields = {"rows": rows, "place": f"row {rows[0]}", "option": "groups"}
        warn(DataWarning(message, advice="pass the texts as groups", **fields), stacklevel=4)
