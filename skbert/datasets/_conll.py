import codecs
import os
from itertools import chain
from numbers import Integral
from typing import Any

import pandas as pd

from skbert.datasets._conll_columns import ColumnReader, is_word
from skbert.datasets._conll_lines import Line, Word, read_sentences
from skbert.datasets._conllu import COLUMNS, ConlluReader, looks_like_conllu
from skbert.exceptions import DataWarning, InputError
from skbert.formats import naming_file_in_errors
from skbert.utils.files import PathLike, check_path
from skbert.utils.warnings import warn

_NO_WORDS = "It holds no words. Check that this is the right file."


def read_conll(
    path: PathLike,
    *,
    label: str | int | None = "upos",
    encoding: str | None = None,
    line_numbers: bool = False,
) -> tuple[pd.DataFrame, Any]:
    """Read a tagged corpus as a row for each word, for :class:`skbert.BertSpanFeaturizer`.

    The file is CoNLL-U, or has a word and its tags on each line, perhaps after the word's number. A
    blank line ends a sentence. Empty nodes are skipped. The words of a multiword token share its
    span ("de" and "le" in "du"), unless they spell it out ("do" and "n't"). A malformed line is an
    error with its number.

    Parameters
    ----------
    path : str or path
    label : str, int or None, default="upos"
        A column of CoNLL-U, such as "xpos" or "deprel"; a feature, such as "Number", or an
        attribute in MISC; or a column's number, from 1. In a file of two columns, the default is
        the tag. Words that lack the label are left out. None keeps all words, and reads no label.
    encoding : str, optional
        By default it is detected.
    line_numbers : bool, default=False
        Index the rows by their lines in the file.

    Returns
    -------
    X : DataFrame
        The columns ``text`` (the sentence), ``start`` and ``end``. ``X.attrs["notes"]`` tells what
        was left out.
    y : Series of str, or None

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skbert.datasets import read_conll
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "places.conll")
    ...     _ = path.write_text("Visit O\\nOslo B-location\\n")
    ...     X, y = read_conll(path)
    >>> X.to_numpy().tolist(), y.tolist()
    ([['Visit Oslo', 0, 5], ['Visit Oslo', 6, 10]], ['O', 'B-location'])
    """
    check_path(path)
    if not isinstance(label, str | Integral | None):
        raise TypeError(f"label must be one column or feature, or None; got {label!r:.60}.")
    with naming_file_in_errors(path) as location:
        blocks, found_encoding = read_sentences(location, encoding)
        rows, name = _read_words(blocks, None if label is None else str(label), path)
    kept = [(text, *word) for text, word in rows if label is None or word.label is not None]
    table = pd.DataFrame(kept, columns=["text", *Word._fields])
    table = table.set_index("line") if line_numbers else table
    notes = []
    if encoding is None and not _is_ascii_or_unicode(blocks, found_encoding):
        message = (
            "{path!r} is not UTF-8, and was read as {name}. If its words look wrong, name its "
            "encoding with {option}."
        )
        fields = {"path": os.fspath(path), "name": found_encoding, "option": "encoding"}
        warn(DataWarning(message, **fields))
    if len(kept) < len(rows):
        notes.append(
            f"{len(rows) - len(kept):,} of {len(rows):,} words have no {name}, and are left out."
        )
    X = table[["text", "start", "end"]]
    X.attrs = {
        "n_rows": len(rows),
        "notes": notes,
        "columns": {"text": "text", "label": name},
        "source": {"path": os.fspath(path), "label": label, "encoding": encoding},
    }
    return X, None if label is None else table["label"].rename(name)


def _is_ascii_or_unicode(blocks: list[list[Line]], encoding: str) -> bool:
    is_unicode = codecs.lookup(encoding).name.startswith("utf")
    return is_unicode or all(line.text.isascii() for line in chain.from_iterable(blocks))


def _read_words(
    blocks: list[list[Line]], label: str | None, path: PathLike
) -> tuple[list[tuple[str, Word]], Any]:
    """Return each word with its sentence, and the label's name."""
    first = _first_word(blocks)
    reader: ConlluReader | ColumnReader
    if looks_like_conllu(first) or os.fspath(path).lower().endswith(".conllu"):
        label = label and _column_or_attribute(label)
        reader = ConlluReader(label)
    else:
        reader = ColumnReader(first, label, blocks)
        label = label and (f"column {label}" if label.isdecimal() else "tag")
    sentences = map(reader.read, blocks)
    rows = [(sentence.text, word) for sentence in sentences for word in sentence.words]
    if not rows:
        raise InputError(_NO_WORDS)
    if isinstance(reader, ConlluReader):
        _check_annotations(reader, rows, label)
    return rows, label


def _first_word(blocks: list[list[Line]]) -> Line:
    """Prefer a line that does not start with "#", which could be a comment or a hashtag."""
    first = None
    for line in filter(is_word, chain.from_iterable(blocks)):
        if not line.text.startswith("#"):
            return line
        first = first or line
    if first is None:
        raise InputError(_NO_WORDS)
    return first


def _column_or_attribute(label: str) -> str:
    if label.isdecimal() and 1 <= int(label) <= len(COLUMNS):
        return COLUMNS[int(label) - 1]
    return label.lower() if label.lower() in COLUMNS else label


def _check_annotations(reader: ConlluReader, rows: list[tuple[str, Word]], label: Any) -> None:
    if label is not None and all(word.label is None for _, word in rows):
        raise InputError(
            "No word has a value for {label!r}. Set {option} to a column that is filled in, such "
            "as upos, xpos or deprel, or to one of the file's features: {features}.",
            label=label,
            features=", ".join(sorted(reader.attributes)[:40]) or "it has none",
            option="label",
        )
    if lines := reader.lines_of_wrong_texts:
        message = (
            "The words of {n} sentence(s) do not spell their '# text' (the first is on line "
            "{line}). Those texts are put together from the words."
        )
        warn(DataWarning(message, n=len(lines), line=lines[0]))
