"""Read several files of one text a line: a file for each class, or texts beside their labels."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath

from skbert.exceptions import InputError
from skbert.formats._archives import TABLE_SUFFIXES, is_data
from skbert.formats._cells import KNOWN_NAMES, SPLIT_NAMES, folded, replace_lone_surrogates
from skbert.formats._delimited import has_columns
from skbert.formats._encoding import find_encoding, read_lines
from skbert.formats._labelled_lines import is_fasttext
from skbert.formats._records import HEAD_ROWS, File, Record, Source

_LABEL_WORDS = {"label", "labels", "y", "target", "targets", "class", "classes", "intents"}
# The names of the two files may differ in these words too, as seq.in and label do.
_TEXT_WORDS = {"text", "texts", "sentence", "sentences", "x", "data", "seq", "in", "txt"}


def labels_of_texts(names: list[str]) -> dict[str, str]:
    """Map the name of each file of texts to that of its labels, such as train_labels.txt."""
    words = {
        name: frozenset(re.findall(r"[^\W_]+", PurePosixPath(name).name.lower()))
        | {f"{PurePosixPath(name).parent}/"}
        for name in names
        if PurePosixPath(name).suffix.lower() not in TABLE_SUFFIXES
    }
    labels = {w - _LABEL_WORDS - _TEXT_WORDS: name for name, w in words.items() if w & _LABEL_WORDS}
    return {name: labels[w - _TEXT_WORDS] for name, w in words.items() if w - _TEXT_WORDS in labels}


def classes_of_files(names: list[str]) -> dict[str, str]:
    """Map each name to a class, if the files are like spam.txt and ham.txt, or a.pos and a.neg."""
    paths = {name: PurePosixPath(name) for name in sorted(names) if is_data(name)}
    suffixes = {path.suffix.lower() for path in paths.values()}
    if len({path.parent for path in paths.values()}) > 1 or suffixes & TABLE_SUFFIXES:
        return {}
    classes = {name: path.stem for name, path in paths.items() if path.suffix.lower() == ".txt"}
    if len({path.stem for path in paths.values()}) == 1:
        classes = {name: path.suffix[1:] for name, path in paths.items()}
    are_splits = any(SPLIT_NAMES.search(label.lower()) for label in classes.values())
    return classes if len(classes) > 1 and not are_splits else {}


class _Lines:
    """A file's lines without their ends. An error names the file."""

    def __init__(self, file: File, encoding: str | None) -> None:
        self.file, self.encoding = file, encoding

    def __iter__(self) -> Iterator[str]:
        try:
            self.encoding = self.encoding or find_encoding(self.file)
            yield from (line.rstrip("\r\n") for line in read_lines(self.file, self.encoding))
        except ValueError as error:
            raise InputError("In {file!r}: {cause}", file=self.file.name, cause=error) from error

    def count(self) -> int:
        """Count the lines up to the last that is not blank."""
        return max((k for k, line in enumerate(self, 1) if line.strip()), default=0)


def open_class_files(files: list[File], classes: list[str], encoding: str | None) -> Source | None:
    """Return None if one of the files is a table with labels of its own."""
    readers = [_Lines(file, encoding) for file in files]
    for reader in readers:
        head = list(islice(reader, HEAD_ROWS))
        if is_fasttext(head) or has_columns(head, least_share=0.9):
            return None

    def records() -> Iterator[Record]:
        rows = (
            [text, *map(replace_lone_surrogates, (label, reader.file.name))]
            for reader, label in zip(readers, classes, strict=True)
            for text in filter(str.strip, reader)
        )
        return (Record(number, cells) for number, cells in enumerate(rows, 1))

    notes = ["Each line is a text, and the name of its file is its label."]
    return Source(records, "text", ["text", "label", "file"], notes=notes, encoding=_used(readers))


def open_texts_and_labels(texts: File, labels: File, encoding: str | None) -> Source:
    readers = [_Lines(texts, encoding), _Lines(labels, encoding)]
    n_texts, n_labels = (reader.count() for reader in readers)
    if n_texts != n_labels:
        raise ValueError(
            f"{texts.name!r} has {n_texts:,} lines, but {labels.name!r} has {n_labels:,}. Give "
            "each text one line, and its label the same line of the other file."
        )

    def records() -> Iterator[Record]:
        for number, (text, label) in enumerate(islice(zip(*readers, strict=False), n_texts), 1):
            if number > 1 or not {folded(text), folded(label)} <= KNOWN_NAMES:  # not a header
                yield Record(number, [text, label.strip()])

    notes = [f"The texts are in {texts.name!r}, and their labels in {labels.name!r}."]
    return Source(records, "line", ["text", "label"], notes=notes, encoding=_used(readers))


def _used(readers: list[_Lines]) -> str:
    return ", ".join(sorted({reader.encoding or "utf-8" for reader in readers}))
