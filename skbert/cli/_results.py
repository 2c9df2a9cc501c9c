"""Hand over what a search or an evaluation found: the text, the model, the page and the JSON."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

import skbert
from skbert.cli._messages import Messages, printable
from skbert.cli._options import check_outputs


def check_results(args: Namespace, inputs: list[str | None]) -> None:
    check_outputs([args.report, getattr(args, "save", None)], inputs)
    if Path(args.report or "").suffix.lower() not in ("", ".html", ".htm"):
        raise ValueError("The report is an HTML page. End --report in .html.")
    if getattr(args, "include_encoder", False) and args.save is None:
        raise ValueError("--include-encoder needs --save.")


def print_text(args: Namespace, report: Any) -> None:
    """Called first, so that a failure to write a file does not lose it."""
    if not args.json:
        print(*map(printable, str(report).split("\n")), sep="\n", flush=True)


def save_model(args: Namespace, model: Any, table: pd.DataFrame) -> None:
    # For skbert predict and evaluate, which then read and write files like this one.
    columns = table.attrs["columns"]
    model.text_column_ = columns["text"]
    more = {
        "text_pair_column_": columns.get("text_pair"),
        "labels_separator_": table.attrs["source"].get("labels_separator"),
        "positive_class_": args.positive,
    }
    vars(model).update({name: value for name, value in more.items() if value is not None})
    skbert.save(model, args.save, include_encoder=args.include_encoder)


def write_report(args: Namespace, messages: Messages, report: Any) -> None:
    if args.report is not None:
        messages.note("Drawing the report.")
        report.write_html(args.report)
        messages.note(f"Wrote the report to {args.report!r}.")
    if args.json:
        print(json.dumps(report.to_dict(), indent=1, allow_nan=False))
