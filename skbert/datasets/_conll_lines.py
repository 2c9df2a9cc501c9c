"""What both kinds of CoNLL file share: numbered lines, in sentences that blank lines end."""

import io
import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from skbert.exceptions import InputError
from skbert.utils.files import PathLike

_ADVICE = "Save it as UTF-8, or name its encoding with {option}."


class Line(NamedTuple):
    number: int
    text: str

    def malformed(self, problem: str, **fields: Any) -> InputError:
        """``problem`` is a template, which goes on from "Line 7"."""
        return InputError("Line {line} " + problem, line=self.number, **fields)


class Word(NamedTuple):
    line: int
    start: int
    end: int
    label: str | None


class Sentence(NamedTuple):
    text: str
    words: list[Word]


def decode(path: PathLike, encoding: str | None) -> tuple[str, str]:
    """Return the file's text, and the encoding that it was read in."""
    import chardet

    if not Path(path).expanduser().exists():
        name = os.fspath(path)
        raise FileNotFoundError(f"There is no file {name!r}. Check its name and its folder.")
    data = Path(path).expanduser().read_bytes()
    if encoding is None:
        encoding = chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=True)["encoding"]
    if encoding is None:
        raise InputError(
            "It is not text. If it is packed, unpack it. " + _ADVICE, option="encoding"
        )
    try:
        return data.decode(encoding), encoding
    except UnicodeDecodeError as error:
        line = 1 + data[: error.start].decode(encoding, "replace").count("\n")
        message = "Line {line} is not valid {name} text. " + _ADVICE
        raise InputError(message, line=line, name=encoding, option="encoding") from error
    except LookupError as error:
        message = "There is no encoding {name!r}. Try {option:'utf-8'} or {option:'cp1251'}."
        raise InputError(message, name=encoding, option="encoding") from error


def blocks_of(text: str) -> Iterator[list[Line]]:
    # Not splitlines, which also ends a line at characters that a word may hold.
    lines = (
        Line(number, line.removeprefix("\ufeff").lstrip(" ").rstrip(" \t\n"))
        for number, line in enumerate(io.StringIO(text, newline=None), 1)
    )
    return (list(block) for is_filled, block in groupby(lines, _is_filled) if is_filled)


def _is_filled(line: Line) -> bool:
    return bool(line.text.strip())
