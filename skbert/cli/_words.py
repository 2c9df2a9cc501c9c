"""Read a command's CoNLL file, whose rows are words."""

from argparse import Namespace
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pandas as pd

import skbert
from skbert.cli._options import options_for
from skbert.datasets import TableChunk, read_conll

_SUFFIXES = (".conllu", ".conll")
_FOR_TABLES = (
    "text", "text_pair", "group", "header", "separator", "labels_separator", "sheet", "decimal",
    "time", "missing_label",
)  # fmt: skip
_WORDS_PER_CHUNK = 4096
OFFSETS = ["start", "end"]


def is_conll(path: str | None) -> bool:
    return Path(path or "").suffix.lower() in _SUFFIXES


def refuse_conll(path: str | None) -> None:
    if is_conll(path):
        raise ValueError(
            f"{path!r} holds tagged words, and this works on whole texts. For words, use 'skbert "
            "search', and then the model that it saves."
        )


def spans_of(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_index("line")[["text", *OFFSETS]]


def make_span_featurizer(args: Namespace, cache: Any) -> Any:
    if args.probe == "fine-tune":
        raise ValueError("--probe fine-tune is for whole texts. Use logistic or ridge for words.")
    options = options_for(skbert.BertSpanFeaturizer, args, cache=cache, verbose=not args.quiet)
    options["pooling"] = "mean" if args.pooling == "auto" else args.pooling
    return skbert.BertSpanFeaturizer(layer=args.layers, **options)


def read_spans(args: Namespace, label: Any) -> tuple[pd.DataFrame, Any]:
    for name in _FOR_TABLES:
        if getattr(args, name, None) is not None:
            flag = name.replace("_", "-")
            raise ValueError(f"--{flag} is for tables, and not for a CoNLL file. Leave it out.")
    return read_conll(args.file, label=label, encoding=args.encoding, line_numbers=True)


def read_words_in_chunks(args: Namespace) -> Generator[TableChunk, None, None]:
    """Yield a row for each word, as ``read_table_in_chunks`` does for each row of a table."""
    spans = read_spans(args, None)[0]
    for position in range(0, len(spans), _WORDS_PER_CHUNK):
        some = spans.iloc[position : position + _WORDS_PER_CHUNK]
        words = [text[start:end] for text, start, end in some.itertuples(index=False)]
        yield TableChunk(some.assign(word=words).reset_index(), some.text, len(spans))
