"""Split the rows, and report what would make the scores mislead."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn import model_selection
from sklearn.utils import check_random_state

from skbert.exceptions import DataWarning, InputError
from skbert.model_selection._time_folds import TimeFolds
from skbert.utils.target import Target
from skbert.utils.warnings import ignoring, warn

Fold = tuple[np.ndarray, np.ndarray]


def without_leaks(
    folds: list[Fold], cv: Any, target: Target, groups: Any, random_state: Any, digests: np.ndarray
) -> list[Fold]:
    """Mend the folds of ``split`` so that none trains on a duplicate of a text that it tests.

    Rows with equal ``digests`` are duplicates. The folds of the user's own splitter stay.
    """
    if isinstance(cv, TimeFolds):
        return check_folds(folds, target)  # new rows will repeat earlier texts just as these do
    if not is_number_of_folds(cv):
        _warn_of_duplicates(digests, folds)
    elif groups is None and len(np.unique(digests)) < len(digests):
        folds = _deal_duplicates(len(folds), target, digests, random_state)
    else:
        # One text that all groups have, such as "Thanks", would tie them into a single group. So
        # the user's groups decide the folds, and copies of a tested text sit that fold out.
        folds = [(train[~np.isin(digests[train], digests[test])], test) for train, test in folds]
        if not all(len(train) for train, _ in folds):
            raise InputError(
                "The groups have the same texts, so none is left to train on when a group is "
                "tested. Add other texts, or leave the groups out."
            )
    return check_folds(folds, target)


def is_number_of_folds(cv: Any) -> bool:
    return cv is None or isinstance(cv, Integral)


def in_time_order(cv: Any, time: Any, n_rows: int) -> TimeFolds:
    if not is_number_of_folds(cv) or (cv is not None and cv < 2):
        raise ValueError(
            f"time makes the folds, so cv must be a number, 2 or more; got {cv!r:.60}."
        )
    return TimeFolds.read(time, cv or 10, n_rows)


def _deal_duplicates(
    n_folds: int, target: Target, digests: np.ndarray, random_state: Any
) -> list[Fold]:
    """Deal the distinct texts to the folds in turn: class by class, those with most copies first.

    ``StratifiedGroupKFold`` would do, but it takes minutes where nearly every row is its own group.
    """
    _, firsts, texts, sizes = np.unique(
        digests, return_index=True, return_inverse=True, return_counts=True
    )
    if len(sizes) < n_folds:
        raise InputError(
            "There are only {n} distinct text(s), too few for {cv} folds, since duplicates stay in "
            "one fold. Add other texts, or lower {option:{cv}}.",
            n=len(sizes),
            cv=n_folds,
            option="cv",
        )
    classes = target.codes[firsts] if target.is_single_label else np.zeros(len(sizes))
    shuffled = check_random_state(random_state).permutation(len(digests))[firsts]
    turns = np.argsort(np.lexsort((shuffled, -sizes, classes)))
    fold_of = (turns % n_folds)[texts]
    return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(n_folds)]


def split(cv: Any, X: Any, target: Target, groups: Any, random_state: Any) -> list[Fold]:
    if is_number_of_folds(cv):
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
                "Add other texts of the other classes, or use shuffled and stratified folds."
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
        warn(DataWarning(" ".join(findings)))


def _warn_of_duplicates(digests: np.ndarray, folds: list[Fold]) -> None:
    leaked = np.zeros(len(digests), dtype=bool)
    for train, test in folds:
        leaked[test] |= np.isin(digests[test], digests[train])
    if rows := np.flatnonzero(leaked).tolist():
        message = (
            f"{len(rows)} of {len(digests)} rows are tested on while a duplicate is trained on "
            "(the first is {place}), which can inflate the scores. To keep duplicates in one "
            "fold, set {option} to a number of folds."
        )
        warn(DataWarning(message, rows=rows, place=f"row {rows[0]}", option="cv"))
