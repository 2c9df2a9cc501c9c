"""Split either kind of CoNLL file into sentences of numbered lines."""

import io
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from skbert.exceptions import InputError
from skbert.formats import File, check_encoding, find_encoding, read_lines


class Line(NamedTuple):
    number: int
    text: str

    def malformed(self, problem: str, **fields: Any) -> InputError:
        """``problem`` is a template, which continues a sentence that starts "Line 7"."""
        return InputError("Line {line} " + problem, line=self.number, **fields)


class Word(NamedTuple):
    line: int
    start: int
    end: int
    label: str | None


class Sentence(NamedTuple):
    text: str
    words: list[Word]


def read_sentences(path: Path, encoding: str | None) -> tuple[list[list[Line]], str]:
    """Return the lines of each sentence, and the encoding. A blank line ends a sentence."""
    file = File(path.name, partial(io.BytesIO, path.read_bytes()))
    encoding = encoding or find_encoding(file)
    check_encoding(encoding)
    texts = read_lines(file, encoding)
    lines = (Line(k, text.lstrip(" ").rstrip(" \t\r\n")) for k, text in enumerate(texts, 1))
    groups = groupby(lines, lambda line: bool(line.text.strip()))
    return [list(group) for is_filled, group in groups if is_filled], encoding
