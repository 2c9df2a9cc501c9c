"""Check a search's options against its data, before any encoding."""

from argparse import Namespace
from difflib import get_close_matches
from typing import Any

import pandas as pd
from sklearn.metrics import get_scorer_names

import skbert
from skbert.cli._labelled import has_numbers, read_labelled
from skbert.cli._messages import Messages

REGRESSION_SCORES = ("r2", "explained_variance", "neg_m", "neg_root", "d2_absolute")
# Past this share of a bounded cache, the featurizer no longer keeps all layers of one pass.
_SHARE_OF_CACHE = 0.7


def read_for_search(args: Namespace, messages: Messages) -> pd.DataFrame:
    is_regression = (args.scoring or "").startswith(REGRESSION_SCORES)
    table = read_labelled(args, messages, args.task or ("regression" if is_regression else None))
    _check_folds(table, args.cv)
    _check_scoring(args.scoring, table)
    if has_numbers(table) and args.class_weight:
        raise ValueError("Numbers take no --class-weight. Leave it out.")
    return table


def _check_folds(table: pd.DataFrame, n_folds: int) -> None:
    if has_numbers(table):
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
    names = ["layers", "cv", "scoring", "tolerance", "class_weight"]
    return {"probe": probe, "task": table.attrs["task"]} | {k: getattr(args, k) for k in names}


def _check_scoring(scoring: str | None, table: pd.DataFrame) -> None:
    """The library finds these too, but its scorers speak of arguments that the command lacks."""
    names, classes = [*get_scorer_names(), "adjusted_balanced_accuracy"], set(table.label)
    if scoring is None:
        return
    if scoring not in names:
        close = get_close_matches(scoring, names) or ["accuracy", "f1_macro", "r2"]
        raise ValueError(f"There is no scoring {scoring!r}. Try {', '.join(close)}.")
    if scoring.startswith(REGRESSION_SCORES) != has_numbers(table):
        task = table.attrs["task"]
        raise ValueError(f"--scoring {scoring} does not suit {task}. Change it, or --task.")
    if scoring in ("f1", "precision", "recall", "jaccard") and classes != {0, 1}:
        raise ValueError(f"--scoring {scoring} needs the labels 0 and 1. Use {scoring}_macro.")
    if scoring == "roc_auc" and len(classes) > 2:
        raise ValueError("--scoring roc_auc needs two classes. Use roc_auc_ovr.")


def check_room(featurizer: Any, n_rows: int) -> str:
    """Return the cache's folder."""
    info = skbert.cache_info(featurizer.cache)
    needed = 4 * n_rows * (max(featurizer.layers_) + 1) * featurizer.hidden_size_
    if info.max_bytes is not None and needed > _SHARE_OF_CACHE * info.max_bytes:
        raise ValueError(
            f"The layers of {n_rows:,} texts take {needed / 2**20:,.0f} MB, too much for the "
            "bounded cache. Pass --cache DIR, with a folder that has room, or raise --cache-size."
        )
    return info.location
