"""Write the outputs of a search or an evaluation: the model, the text or JSON, and the report."""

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
from skbert.tables import check_format


def check_results(args: Namespace, inputs: list[str | None]) -> None:
    review = getattr(args, "review", None)
    check_outputs([args.report, getattr(args, "save", None), review], inputs)
    check_format(review)
    if Path(args.report or "").suffix.lower() not in ("", ".html", ".htm"):
        raise ValueError("The report is an HTML page. End --report in .html.")
    if getattr(args, "include_encoder", False) and args.save is None:
        raise ValueError("--include-encoder needs --save.")


def hand_over_search(
    args: Namespace, messages: Messages, search: Any, X: Any, table: pd.DataFrame, winner: str
) -> None:
    options: Any = {"warnings": messages.warnings, "word_option": messages.word_option}

    def save() -> None:
        model, metadata = search.best_estimator_, _metadata_of(table)
        skbert.save(model, args.save, include_encoder=args.include_encoder, metadata=metadata)
        messages.note(f"Saved {winner} to {args.save!r}.")

    def review() -> None:
        from skbert.cli._review import write_review

        messages.note(write_review(args.review, search, table))

    make_report = partial(skbert.report, search, X, table.label, **options)
    hand_over(
        args, messages, make_report, args.save and save, getattr(args, "review", None) and review
    )


def _metadata_of(table: pd.DataFrame) -> skbert.ModelMetadata:
    """Record how the training file was read, so that later commands read theirs in the same way."""
    columns, source, has_spans = table.attrs["columns"], table.attrs["source"], "start" in table
    takes: Any = "spans" if has_spans else "pairs" if "text_pair" in columns else "texts"
    return skbert.ModelMetadata(
        takes="table" if "features" in columns else takes,
        task=table.attrs["task"],
        text_column=columns["text"],
        text_pair_column=columns.get("text_pair"),
        label_column=(source if has_spans else columns)["label"],
        unused_columns=table.attrs.get("unused_columns"),
        labels_separator=source.get("labels_separator"),
        missing_label=source.get("missing_label"),
    )


def hand_over(
    args: Namespace,
    messages: Messages,
    make_report: Callable[[], Any],
    save: Callable[[], None] | None = None,
    review: Callable[[], None] | None = None,
) -> None:
    """Write every output even if another fails, the model first. Then raise the first error."""
    report, errors = cache(make_report), []

    def write_page() -> None:
        messages.note("Drawing the report.")
        report().write_html(args.report)
        messages.note(f"Wrote the report to {args.report!r}.")

    def print_text() -> None:
        print_result("\n".join(map(printable, str(report()).split("\n"))))

    def print_json() -> None:
        print_result(json.dumps(report().to_dict(), indent=1, allow_nan=False))

    writers = [save, print_json if args.json else print_text, args.report and write_page, review]
    for write in filter(None, writers):
        try:
            write()
        except Exception as error:
            errors.append(error)
    # A closed pipe is the least important error, so it is raised only if there is no other.
    errors.sort(key=lambda error: isinstance(error, BrokenPipeError))
    for other in errors[1:]:
        if not isinstance(other, BrokenPipeError) and str(other) != str(errors[0]):
            say(f"skbert: error: {messages.word(other)}")
    if errors:
        raise errors[0]
