"""Read a command's CoNLL file, whose rows are words."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import is_regressor

import skbert
from skbert.cli._messages import Messages
from skbert.cli._options import encoder_options
from skbert.datasets import read_conll

_SUFFIXES = (".conllu", ".conll")
_FOR_TABLES = (
    "text", "text_pair", "group", "header", "separator", "labels_separator", "sheet", "decimal",
)  # fmt: skip
OFFSETS = ["start", "end"]


def is_conll(path: str | None) -> bool:
    return Path(path or "").suffix.lower() in _SUFFIXES


def refuse_conll(path: str | None) -> None:
    if is_conll(path):
        raise ValueError(
            f"{path!r} holds tagged words, and this works on whole texts. For words, use 'skbert "
            "search', and then the model that it saves."
        )


def tags_spans(model: Any) -> bool:
    parts = model.get_params().values() if hasattr(model, "get_params") else ()
    return any(isinstance(part, skbert.BertSpanFeaturizer) for part in parts)


def read_words(args: Namespace, messages: Messages, task: str | None, usual: str = "upos") -> Any:
    """Return the words in the form that ``read_table`` gives texts, with their offsets."""
    label, *others = args.label or [usual]
    if others or task == "multilabel":
        raise ValueError("A word in a CoNLL file has one label. Search each --label by itself.")
    X, y = read_spans(args, messages, label)
    table = X.assign(label=y).reset_index()
    table.attrs = X.attrs | {"task": task or "classification"}
    if task == "regression":
        table["label"] = pd.to_numeric(table.label, errors="coerce").astype(float)
        if table.label.isna().any():
            line = table.line[table.label.isna()].iloc[0]
            raise ValueError(f"The label on line {line} is no number. Choose another --label.")
    return table


def read_test_words(args: Namespace, messages: Messages, model: Any) -> tuple[Any, Any]:
    """Return spans and labels: by default, of the column that the model was fitted on."""
    if not is_conll(args.file):
        raise ValueError(
            "This model tags words. Name a .conllu or .conll file, or call skbert.evaluate."
        )
    task = "regression" if is_regressor(model) else "classification"
    table = read_words(args, messages, task, getattr(model, "label_column_", "upos"))
    return spans_of(table), table.label


def spans_of(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_index("line")[["text", *OFFSETS]]


def make_span_featurizer(args: Namespace, cache: Any) -> Any:
    if args.probe == "fine-tune":
        raise ValueError("--probe fine-tune is for whole texts. Use logistic or ridge for words.")
    options = {k: v for k, v in encoder_options(args).items() if k != "long_texts"}
    options |= {"cache": cache, "device": args.device, "verbose": not args.quiet}
    return skbert.BertSpanFeaturizer(layer=args.layers, **options)


def read_spans(args: Namespace, messages: Messages, label: Any) -> tuple[pd.DataFrame, Any]:
    for name in _FOR_TABLES:
        if getattr(args, name, None) is not None:
            flag = name.replace("_", "-")
            raise ValueError(f"--{flag} is for tables, and not for a CoNLL file. Leave it out.")
    X, y = read_conll(args.file, label=label, encoding=args.encoding, line_numbers=True)
    messages.note(*X.attrs["notes"])
    messages.lines = X.index.tolist()
    return X, y
