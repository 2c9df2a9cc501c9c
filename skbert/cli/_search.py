"""skbert search: check everything, find or recall the scores, and hand over the results."""

import json
from argparse import Namespace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pandas as pd

import skbert
from skbert._files import written_whole
from skbert.cli import _memo
from skbert.cli._findings import Findings, describe, summarize
from skbert.cli._labelled import read_labelled
from skbert.cli._messages import Messages, ignoring_data_warnings
from skbert.cli._options import cache_of, check_outputs, encoder_options
from skbert.cli._printing import print_search
from skbert.cli._recommendation import recommend

_REGRESSION_SCORES = ("r2", "explained_variance", "neg_m", "neg_root", "d2_absolute")
# Past this share of a bounded cache, the featurizer no longer keeps all layers of one pass.
_SHARE_OF_CACHE = 0.7


def run(given: Namespace, messages: Messages) -> None:
    check_outputs([given.report, given.save], [given.file])
    if Path(given.report or "").suffix.lower() not in ("", ".html", ".htm"):
        raise ValueError("The report is an HTML page. End --report in .html.")
    if given.include_encoder and given.save is None:
        raise ValueError("--include-encoder needs --save.")
    is_regression = (given.scoring or "").startswith(_REGRESSION_SCORES)
    table = read_labelled(given, messages, given.task or ("regression" if is_regression else None))
    _check_folds(table, given.cv)
    options = _search_options(given, table.attrs["task"])
    # In memory, the report and the refit still need no second pass.
    cache = cache_of(given, without_disk="auto")
    running = {"cache": cache, "device": given.device, "verbose": not given.quiet}
    featurizer = skbert.BertLayerFeaturizer(**encoder_options(given), **running)
    featurizer.set_params(layer=given.layers).fit(table.text)
    folder = None if given.no_cache else _check_room(featurizer, len(table))
    featurizer.set_params(layer=-1)
    search = skbert.LayerSearchCV(featurizer, refit=False, verbose=not given.quiet, **options)
    _check_scoring(search, table)
    messages.release()

    settings = options | encoder_options(given) | {"device": given.device}
    key = _memo.key_of(table, settings | {"revision": featurizer.revision_})
    findings = _memo.recall(folder, key)
    if findings is None:
        findings = _fit(search, table, messages)
        _memo.keep(folder, key, findings)
    else:
        messages.note("The scores are those of an earlier run on the same rows and options.")
        for warning in findings.warnings:
            messages.warn(warning)

    result = describe(findings, table, featurizer, options) | {"warnings": messages.warnings}
    result["recommendation"] = recommend(result)
    if not given.json:  # now, so that a failure to write a file does not lose it
        print_search(result)
    if given.save is not None:
        skbert.save(
            _refit(search, findings, table), given.save, include_encoder=given.include_encoder
        )
        messages.note(f"Saved layer {findings.best_params['layer']}'s model to {given.save!r}.")
    if given.report is not None:
        from skbert.cli._report import render_report

        messages.note("Drawing the report.")
        page = render_report(result, findings, table, featurizer, given, options)
        with written_whole(given.report) as file:
            file.write(page.encode(errors="backslashreplace"))
        messages.note(f"Wrote the report to {given.report!r}.")
    if given.json:
        print(json.dumps(result, indent=1, allow_nan=False))


def _check_folds(table: pd.DataFrame, n_folds: int) -> None:
    if table.attrs["task"] == "regression":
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


def _search_options(given: Namespace, task: str) -> dict[str, Any]:
    from sklearn.metrics import get_scorer_names

    names = [*get_scorer_names(), "adjusted_balanced_accuracy"]
    if given.scoring not in (None, *names):
        close = get_close_matches(given.scoring, names) or ["accuracy", "f1_macro", "r2"]
        raise ValueError(f"There is no scoring {given.scoring!r}. Try {', '.join(close)}.")
    if task == "regression" and (given.probe == "logistic" or given.class_weight):
        raise ValueError(
            "Numbers take neither --probe logistic nor --class-weight. Leave them out."
        )
    if given.scoring and given.scoring.startswith(_REGRESSION_SCORES) != (task == "regression"):
        raise ValueError(f"--scoring {given.scoring} does not suit {task}. Change it, or --task.")
    probe = given.probe or ("ridge" if task == "regression" else "logistic")
    names = ["layers", "cv", "scoring", "tolerance", "class_weight"]
    return {"probe": probe, "task": task} | {name: getattr(given, name) for name in names}


def _check_scoring(search: Any, table: pd.DataFrame) -> None:
    """The library finds these too, but its scorers speak of arguments that the command lacks."""
    classes = set(table.label)
    if search.scoring in ("f1", "precision", "recall", "jaccard") and classes != {0, 1}:
        raise ValueError(
            f"--scoring {search.scoring} needs the labels 0 and 1. Use {search.scoring}_macro."
        )
    if search.scoring == "roc_auc" and len(classes) > 2:
        raise ValueError("--scoring roc_auc needs two classes. Use roc_auc_ovr.")


def _check_room(featurizer: Any, n_rows: int) -> str:
    info = skbert.cache_info(featurizer.cache)
    needed = 4 * n_rows * (max(featurizer.layers_) + 1) * featurizer.hidden_size_
    if info.max_bytes is not None and needed > _SHARE_OF_CACHE * info.max_bytes:
        raise ValueError(
            f"The layers of {n_rows:,} texts take {needed / 1e9:.1f} GB, too much for the bounded "
            "cache. Pass --cache DIR, with a folder that has the room."
        )
    return info.location


def _fit(search: Any, table: pd.DataFrame, messages: Messages) -> Findings:
    earlier = len(messages.warnings)
    search.fit(table.text, table.label, groups=table.get("group"))
    return summarize(search, messages.warnings[earlier:])


def _refit(search: Any, findings: Findings, table: pd.DataFrame) -> Any:
    """Return the ``best_estimator_`` that the search would have, from its choice alone."""
    params = findings.best_params
    choice = {f"{name}s": [value] for name, value in params.items()}
    rows = list(range(len(table)))
    # A search needs at least one split. Its score is not used.
    search.set_params(
        **choice, cv=[(rows, rows)], scoring=None, baselines=False, refit=True, verbose=False
    )
    with ignoring_data_warnings():
        model = search.fit(table.text, table.label).best_estimator_
    model.text_column_ = table.attrs["columns"]["text"]  # for skbert predict
    return model.set_params(features__verbose="auto")
