"""Read the labelled texts of a command, and refuse at once what cannot be learned from."""

import re
from argparse import Namespace
from typing import Any

import pandas as pd

from skbert.cli._messages import Messages
from skbert.cli._options import label_options, layout_options
from skbert.cli._words import is_conll, read_words, refuse_conll
from skbert.datasets import load_demo, read_table

_MAX_CLASSES = 2000


def read_labelled(args: Namespace, messages: Messages, task: str | None) -> pd.DataFrame:
    """Return what ``read_table`` does."""
    if is_conll(args.file) and args.command == "search":
        table = read_words(args, messages, task)
        check_labels(table, messages)
        return table
    refuse_conll(args.file)
    options: Any = {name: getattr(args, name, None) for name in ("text", "text_pair", "group")}
    options |= label_options(args) | layout_options(args)
    if args.file is None:
        table = _demo(options, task)
    else:
        table = read_table(args.file, task=task, line_numbers=True, verbose=False, **options)
    messages.note(*table.attrs["notes"], *describe_encoding(table))
    messages.lines = table.line.tolist()
    check_labels(table, messages)
    return table


def has_numbers(table: pd.DataFrame) -> bool:
    return table.attrs["task"] == "regression"


def has_several_labels(table: pd.DataFrame) -> bool:
    return table.attrs["task"] == "multilabel"


def has_pairs(table: pd.DataFrame) -> bool:
    return "text_pair" in table


def texts_of(table: pd.DataFrame) -> Any:
    """Return the texts or the pairs, numbered by their lines."""
    rows = table.set_index("line")
    # Without names, so that the model takes any two columns later.
    return rows[["text", "text_pair"]].set_axis([0, 1], axis=1) if has_pairs(table) else rows.text


def describe_encoding(table: pd.DataFrame) -> list[str]:
    """The reader's own notes name only an encoding that it guessed, and that is not Unicode."""
    encoding = table.attrs.get("encoding")
    is_said = not encoding or any(f"read as {encoding}" in note for note in table.attrs["notes"])
    return [] if is_said else [f"Encoding: {encoding}."]


def _check_lists(table: pd.DataFrame) -> None:
    n_labels = table.label.explode().nunique()
    if not 2 <= n_labels <= _MAX_CLASSES:
        raise ValueError(
            f"The rows have {n_labels:,} distinct label(s) in all, and must have from 2 to "
            f"{_MAX_CLASSES:,}. Check --label and --labels-separator."
        )


def check_labels(table: pd.DataFrame, messages: Messages) -> None:
    if has_several_labels(table):
        _check_lists(table)
        return
    column, counts = table.attrs["columns"]["label"], table.label.value_counts()
    if len(counts) < 2:
        raise ValueError(
            f"Every row has the label {counts.index.tolist()[0]!r:.40} in column {column!r}. Add "
            "rows with other labels, or name another column with --label."
        )
    if has_numbers(table):
        return
    if len(counts) > _MAX_CLASSES or (counts == 1).sum() > len(table) / 2:
        limit = f", and the limit is {_MAX_CLASSES:,}" if len(counts) > _MAX_CLASSES else ""
        raise ValueError(
            f"Column {column!r} has {len(counts):,} distinct labels in {len(table):,} rows{limit}. "
            "If they are quantities, pass --task regression; else name another column with --label."
        )
    # Plain whole numbers lose nothing as ints, and then sort well and suit --scoring f1.
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", label) for label in counts.index):
        table["label"] = table.label.astype(int)
        if len(counts) > 2:
            messages.note(
                f"The labels are read as {len(counts)} classes. If they are quantities, pass "
                "--task regression."
            )


def _demo(options: dict[str, Any], task: str | None) -> pd.DataFrame:
    given = [name for name, value in options.items() if value not in (None, name)]
    stray = [f"--{name.replace('_', '-')}" for name in given if options[name] or name == "header"]
    if stray or task not in (None, "classification"):
        raise ValueError(
            f"Name a FILE: {stray[0] if stray else task} does not apply to the demo data."
        )
    table: pd.DataFrame = load_demo()
    table["line"] = table.index + 1
    note = "No file was named, so this is the demo data: model-written and model-labelled."
    table.attrs = {"n_rows": len(table), "task": "classification", "notes": [note]}
    table.attrs |= {"columns": {"text": "text", "label": "label"}, "source": {}}
    return table
