"""Turn a file's bytes into text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import dropwhile, islice
from typing import TextIO

from skbert.exceptions import InputError
from skbert.formats._records import MAX_CHARACTERS, File

_BLOCK_BYTES = 4096
_SAMPLE_BYTES = 2**20
_ADVICE = "Save it as UTF-8, or name its encoding with {option}."


def find_encoding(file: File) -> str:
    import chardet

    with file.open() as stream:
        blocks = iter(partial(stream.read, _BLOCK_BYTES), b"")
        # Skip leading ASCII, which fits every encoding and may run for gigabytes.
        informative = dropwhile(lambda block: block.isascii() and b"\0" not in block, blocks)
        sample = b"".join(islice(informative, _SAMPLE_BYTES // _BLOCK_BYTES + 1))
    encoding = chardet.detect(
        sample,
        max_bytes=_SAMPLE_BYTES,
        prefer_superset=True,
        # With all encodings allowed, chardet takes some Windows-1252 for Mac Roman or Latin-9.
        encoding_era=chardet.EncodingEra.MODERN_WEB,
    )["encoding"]
    if encoding is None:
        message = "It is not a table, nor any text. If it is, name its encoding with {option}."
        raise InputError(message, option="encoding")
    return encoding.lower()


def check_encoding(encoding: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError as error:
        message = "There is no encoding {name!r}. Try {option:'utf-8'} or {option:'cp1251'}."
        raise InputError(message, name=encoding, option="encoding") from error


@contextmanager
def _open_text(file: File, encoding: str) -> Iterator[TextIO]:
    """An invalid byte is escaped, so that the error can name its line."""
    with file.open() as stream, io.TextIOWrapper(stream, encoding, "surrogateescape", "") as text:
        yield text


def read_lines(file: File, encoding: str) -> Iterator[str]:
    """Yield lines with their ends, whichever kind those are."""
    number = 0
    try:
        with _open_text(file, encoding) as text:
            for number, line in enumerate(iter(partial(text.readline, MAX_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_CHARACTERS:
                    raise ValueError(
                        f"Line {number} has more than {MAX_CHARACTERS:,} characters, which is the "
                        "limit. Shorten it, or put each row on a line of its own."
                    )
                line.encode()  # fails on an escaped byte
                yield line.removeprefix("\ufeff")
    except UnicodeError as error:
        raise _invalid(number or 1, encoding) from error


def read_blocks(file: File, encoding: str) -> Iterator[str]:
    """Yield the text in pieces, however long its lines are."""
    line, block = 1, ""
    try:
        with _open_text(file, encoding) as text:
            for number, block in enumerate(iter(partial(text.read, 2**20), "")):
                block.encode()
                yield block if number else block.removeprefix("\ufeff")
                line += block.count("\n")
    except UnicodeError as error:
        before = error.start if isinstance(error, UnicodeEncodeError) else 0
        raise _invalid(line + block.count("\n", 0, before), encoding) from error


def _invalid(line: int, encoding: str) -> InputError:
    message = "Line {line} is not valid {name} text. " + _ADVICE
    return InputError(message, line=line, name=encoding, option="encoding")
