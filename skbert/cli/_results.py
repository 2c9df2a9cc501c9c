"""Hand over what a search or an evaluation found: the text, the model, the page and the JSON."""

import json
from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

import skbert
from skbert.cli._messages import Messages, printable, say
from skbert.cli._options import check_outputs
from skbert.cli._streams import print_result
from skbert.cli._words import is_conll


def check_results(args: Namespace, inputs: list[str | None]) -> None:
    check_outputs([args.report, getattr(args, "save", None)], inputs)
    if Path(args.report or "").suffix.lower() not in ("", ".html", ".htm"):
        raise ValueError("The report is an HTML page. End --report in .html.")
    if getattr(args, "include_encoder", False) and args.save is None:
        raise ValueError("--include-encoder needs --save.")


def hand_over_search(
    args: Namespace, messages: Messages, search: Any, X: Any, table: pd.DataFrame, winner: str
) -> None:
    options: Any = {"warnings": messages.warnings, "word_option": messages.word_option}

    def save() -> None:
        _save_model(args, search.best_estimator_, table)
        messages.note(f"Saved {winner} to {args.save!r}.")

    make_report = partial(skbert.report, search, X, table.label, **options)
    hand_over(args, messages, make_report, None if args.save is None else save)


def hand_over(
    args: Namespace,
    messages: Messages,
    make_report: Callable[[], Any],
    save: Callable[[], None] | None = None,
) -> None:
    """Write each output whatever became of the others, the model first. Then raise any errors."""
    report, errors = cache(make_report), []

    def write_page() -> None:
        messages.note("Drawing the report.")
        report().write_html(args.report)
        messages.note(f"Wrote the report to {args.report!r}.")

    def print_text() -> None:
        print_result("\n".join(map(printable, str(report()).split("\n"))))

    def print_json() -> None:
        print_result(json.dumps(report().to_dict(), indent=1, allow_nan=False))

    for write in filter(
        None, [save, print_json if args.json else print_text, args.report and write_page]
    ):
        try:
            write()
        except Exception as error:
            errors.append(error)
    # A reader that has had enough is the least of the troubles.
    errors.sort(key=lambda error: isinstance(error, BrokenPipeError))
    for other in errors[1:]:
        if not isinstance(other, BrokenPipeError) and str(other) != str(errors[0]):
            say(f"skbert: error: {messages.word(other)}")
    if errors:
        raise errors[0]


def _save_model(args: Namespace, model: Any, table: pd.DataFrame) -> None:
    # For skbert predict and evaluate, which then read and write files like this one.
    columns, source = table.attrs["columns"], table.attrs["source"]
    facts = {
        "text_column_": columns["text"],
        "text_pair_column_": columns.get("text_pair"),
        "label_column_": source["label"] if is_conll(args.file) else columns["label"],
        "unused_columns_": table.attrs.get("unused_columns"),
        "labels_separator_": source.get("labels_separator"),
    }
    vars(model).update({key: value for key, value in facts.items() if value is not None})
    skbert.save(model, args.save, include_encoder=args.include_encoder)
