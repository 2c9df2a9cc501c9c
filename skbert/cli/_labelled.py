"""Read a command's labelled rows, and refuse labels that no model could learn."""

from argparse import Namespace
from typing import Any

import pandas as pd

from skbert.cli._arguments import Task
from skbert.cli._messages import Messages
from skbert.cli._options import options_for
from skbert.cli._words import is_conll, read_spans, refuse_conll
from skbert.datasets import inputs_of, labels_of, load_demo, read_table

_MAX_CLASSES = 2000


def read_labelled(args: Namespace, messages: Messages, task: str | None) -> pd.DataFrame:
    """Return the rows of FILE, or the demo data, in the form that ``read_table`` gives."""
    if is_conll(args.file) and args.command == "search":
        table = read_words(args, messages, task)
        check_labels(table, messages)
        return table
    refuse_conll(args.file)
    options = options_for(read_table, args, task=task)
    if args.file is None:
        table = _demo(options)
    else:
        table = read_table(args.file, line_numbers=True, verbose=False, **options)
    announce(table, messages)
    check_labels(table, messages)
    return table


def read_words(
    args: Namespace, messages: Messages, task: str | None, default_label: Any = None
) -> pd.DataFrame:
    """Return a CoNLL file's words in the form that ``read_table`` gives, with their offsets."""
    label = args.label or default_label or "upos"
    label, *others = label if isinstance(label, list) else [label]
    X, y = read_spans(args, label)
    table = X.assign(label=y).reset_index()
    table.attrs = X.attrs | {"task": task or "classification"}
    announce(table, messages)
    if others or has_several_labels(table):
        raise ValueError("A word in a CoNLL file has one label. Search each --label by itself.")
    if has_numbers(table):
        table["label"] = pd.to_numeric(table.label, errors="coerce").astype(float)
        if table.label.isna().any():
            line = table.line[table.label.isna()].iloc[0]
            raise ValueError(f"The label on line {line} is not a number. Choose another --label.")
    return table


def has_numbers(table: pd.DataFrame) -> bool:
    return Task(table.attrs["task"]) is Task.REGRESSION


def has_several_labels(table: pd.DataFrame) -> bool:
    return Task(table.attrs["task"]) is Task.MULTILABEL


def has_pairs(table: pd.DataFrame) -> bool:
    return "text_pair" in table


def texts_of(table: pd.DataFrame) -> Any:
    """Return the texts, the pairs or the table of inputs, indexed by their line numbers."""
    return inputs_of(table.set_index("line"))


def announce(table: pd.DataFrame, messages: Messages) -> None:
    """Say how the file was read, and let later messages name its rows by their lines."""
    notes, encoding = table.attrs["notes"], table.attrs.get("encoding")
    messages.note(*notes)
    # The reader's own notes name the encoding only if it was guessed and is not Unicode.
    if encoding and not any(f"read as {encoding}" in note for note in notes):
        messages.note(f"Encoding: {encoding}.")
    messages.name_rows(table.line.tolist())


def check_labels(table: pd.DataFrame, messages: Messages) -> None:
    if has_several_labels(table):
        if not 2 <= (n_labels := table.label.explode().nunique()) <= _MAX_CLASSES:
            raise ValueError(
                f"The rows have {n_labels:,} distinct label(s) in all, and must have from 2 to "
                f"{_MAX_CLASSES:,}. Check --label and --labels-separator."
            )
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
    # Booleans and whole numbers get their type, so that they sort well and are predicted as such.
    table["label"] = labels_of(table)
    if table.label.dtype.kind == "i" and len(counts) > 2:
        messages.note(
            f"The labels are read as {len(counts)} classes. If they are quantities, pass --task "
            "regression."
        )


def _demo(options: dict[str, Any]) -> pd.DataFrame:
    """Return the demo data, and refuse any option that would read it in another way."""
    implied = {"text": "text", "label": "label", "task": "classification", "skip_ragged": False}
    for name, value in options.items():
        if value not in (None, implied.get(name)):
            option = value if name == "task" else f"--{name.replace('_', '-').removesuffix('s')}"
            raise ValueError(f"Name a FILE: {option} does not apply to the demo data.")
    table: pd.DataFrame = load_demo()
    table["line"] = table.index + 1
    note = "No file was named, so this is the demo data: model-written and model-labelled."
    table.attrs = {"n_rows": len(table), "task": implied["task"], "notes": [note]}
    table.attrs |= {"columns": {"text": "text", "label": "label"}, "source": {}}
    return table
