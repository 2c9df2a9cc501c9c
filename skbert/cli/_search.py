"""skbert search: check everything, find or recall the scores, and hand over the results."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

import skbert
from skbert._files import written_whole
from skbert.cli import _memo
from skbert.cli._findings import Findings, describe, summarize
from skbert.cli._labelled import read_labelled
from skbert.cli._messages import Messages, ignoring_data_warnings
from skbert.cli._options import cache_of, check_outputs, encoder_options, make_featurizer
from skbert.cli._printing import print_search
from skbert.cli._recommendation import recommend
from skbert.cli._search_options import (
    REGRESSION_SCORES,
    check_folds,
    check_room,
    check_scoring,
    search_options,
)


def run(given: Namespace, messages: Messages) -> None:
    check_outputs([given.report, given.save], [given.file])
    if Path(given.report or "").suffix.lower() not in ("", ".html", ".htm"):
        raise ValueError("The report is an HTML page. End --report in .html.")
    if given.include_encoder and given.save is None:
        raise ValueError("--include-encoder needs --save.")
    is_regression = (given.scoring or "").startswith(REGRESSION_SCORES)
    table = read_labelled(given, messages, given.task or ("regression" if is_regression else None))
    check_folds(table, given.cv)
    options = search_options(given, table.attrs["task"])
    # In memory, the report and the refit still need no second pass.
    cache = cache_of(given, without_disk="auto")
    featurizer = make_featurizer(given, given.layers, cache=cache, verbose=not given.quiet)
    featurizer.fit(table.text)
    folder = None if given.no_cache else check_room(featurizer, len(table))
    search = skbert.LayerSearchCV(featurizer, refit=False, verbose=not given.quiet, **options)
    check_scoring(search, table)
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
