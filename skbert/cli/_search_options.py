"""Check a search's options against its data, before any encoding."""

import shlex
from argparse import Namespace
from difflib import get_close_matches
from typing import Any

import pandas as pd
from sklearn.metrics import get_scorer_names

import skbert
from skbert.cli._labelled import has_numbers, has_several_labels, read_labelled
from skbert.cli._messages import Messages

REGRESSION_SCORES = ("r2", "explained_variance", "neg_m", "neg_root", "d2_absolute")
_BINARY_SCORES = ("f1", "precision", "recall", "jaccard")
# The featurizer caches all layers of a pass only if they take less than this share of the limit.
_SHARE_OF_CACHE = 0.7


def read_for_search(args: Namespace, messages: Messages) -> pd.DataFrame:
    is_regression = (args.scoring or "").startswith(REGRESSION_SCORES)
    table = read_labelled(args, messages, args.task or ("regression" if is_regression else None))
    if args.time is None:
        _check_folds(table, args.cv)
    elif pd.notna(first := table.time.min()):
        messages.note(f"The times run from {first} to {table.time.max()}.")
    _check_scoring(args.scoring, table, args.positive)
    if has_numbers(table) and args.class_weight:
        raise ValueError("Numbers take no --class-weight. Leave it out.")
    types = table.attrs.get("unused_types", {})
    if args.time is None and (dates := [name for name in types if types[name] == "date"]):
        messages.note(
            f"Column {dates[0]!r} holds dates. The folds are random, which flatters a model if the "
            f"rows change over time. To test on later rows, pass --time {shlex.quote(dates[0])}."
        )
    return table


def _check_folds(table: pd.DataFrame, n_folds: int) -> None:
    if has_numbers(table) or has_several_labels(table):
        most, reason = len(table) // 2, f"There are only {len(table)} rows"
    else:
        most = int(table.label.value_counts().max())
        reason = f"The largest class has only {most} rows"
    if "group" in table and table.group.nunique() < most:
        most = table.group.nunique()
        reason = f"There are only {most} group(s)"
    if most < n_folds:
        fix = f"Pass --cv {most}, or add rows." if most >= 2 else "Add more."
        raise ValueError(f"{reason}, too few for {n_folds} folds. {fix}")


def search_options(args: Namespace, table: pd.DataFrame) -> dict[str, Any]:
    is_numeric = has_numbers(table)
    if is_numeric and (args.probe == "logistic" or args.calibrate):
        raise ValueError("Numbers take neither --probe logistic nor --calibrate. Leave them out.")
    probe = args.probe or ("ridge" if is_numeric else "logistic")
    # With several labels, accuracy needs all of a row's labels to be right, so it says little.
    scoring = args.scoring or ("f1_macro" if has_several_labels(table) else None)
    names = ["layers", "cv", "positive", "tolerance", "class_weight"]
    derived = {"probe": probe, "task": table.attrs["task"], "scoring": scoring}
    return derived | {name: getattr(args, name) for name in names}


def _check_scoring(scoring: str | None, table: pd.DataFrame, positive: str | None) -> None:
    """The library finds these mistakes too, but its messages name no flag of the command."""
    names = [*get_scorer_names(), "adjusted_balanced_accuracy"]
    if scoring is None:
        return
    if scoring not in names:
        close = get_close_matches(scoring, names) or ["accuracy", "f1_macro", "r2"]
        raise ValueError(f"There is no scoring {scoring!r}. Try {', '.join(close)}.")
    if scoring.startswith(REGRESSION_SCORES) != has_numbers(table):
        task = table.attrs["task"]
        raise ValueError(f"--scoring {scoring} does not suit {task}. Change it, or --task.")
    classes = sorted(set(table.label.explode().dropna()))
    is_binary = len(classes) == 2 and not has_several_labels(table)
    if scoring in _BINARY_SCORES and not is_binary:
        raise ValueError(f"--scoring {scoring} needs two classes. Use {scoring}_macro.")
    needs_positive = scoring in _BINARY_SCORES or (
        scoring == "average_precision" and 1 not in classes
    )
    if needs_positive and is_binary and positive is None and classes != [0, 1]:
        other = f" Or use {scoring}_macro." if scoring in _BINARY_SCORES else ""
        raise ValueError(
            f"--scoring {scoring} is about one of the classes {classes[0]!r:.40} and "
            f"{classes[1]!r:.40}. Name it with --positive.{other}"
        )
    if scoring == "roc_auc" and len(classes) > 2 and not has_several_labels(table):
        raise ValueError("--scoring roc_auc needs two classes. Use roc_auc_ovr.")


def check_room(featurizer: Any, n_rows: int) -> str:
    """Refuse rows whose layers would not fit in a bounded cache. Return the cache's folder."""
    info = skbert.cache_info(featurizer.cache)
    needed = 4 * n_rows * (max(featurizer.layers_) + 1) * featurizer.hidden_size_
    if info.max_bytes is not None and needed > _SHARE_OF_CACHE * info.max_bytes:
        raise ValueError(
            f"The layers of {n_rows:,} texts take {needed / 2**20:,.0f} MB, too much for the "
            "bounded cache. Pass --cache DIR, with a folder that has room, or raise --cache-size."
        )
    return info.location
