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
# On real texts, chardet gives a valid file a confidence of 0.03 or more.
_MIN_CONFIDENCE = 0.02


def find_encoding(file: File) -> str:
    """If the encoding is in doubt, return UTF-8, so that reading stops at the first other line."""
    import chardet

    with file.open() as stream:
        blocks = iter(partial(stream.read, _BLOCK_BYTES), b"")
        # Skip leading ASCII, which fits every encoding and may run for gigabytes.
        informative = dropwhile(lambda block: block.isascii() and b"\0" not in block, blocks)
        sample = b"".join(islice(informative, _SAMPLE_BYTES // _BLOCK_BYTES + 1))
    found = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, prefer_superset=True)
    if found["encoding"] is None:
        message = "It is not a table, nor any text. If it is, name its encoding with {option}."
        raise InputError(message, option="encoding")
    if found["confidence"] < _MIN_CONFIDENCE or _is_damaged_utf8(sample):
        return "utf-8"
    return found["encoding"].lower()


def _is_damaged_utf8(sample: bytes) -> bool:
    """chardet takes UTF-8 with a bad byte for another encoding, with a confidence of up to 0.8."""
    text = sample.decode(errors="ignore")
    n_valid = len(text) - len(text.encode("ascii", "ignore"))
    return 0 < len(sample) - len(text.encode()) <= n_valid and b"\0" not in sample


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
                line += _count_lines(block)
    except UnicodeError as error:
        before = error.start if isinstance(error, UnicodeEncodeError) else 0
        raise _invalid(line + _count_lines(block[:before]), encoding) from error


def _count_lines(text: str) -> int:
    return max(text.count("\n"), text.count("\r"))


def _invalid(line: int, encoding: str) -> InputError:
    return InputError(
        "Line {line} is not valid {name} text. If only that line is damaged, correct it. Otherwise "
        "save the file as UTF-8, or name its encoding with {option}.",
        line=line,
        name=encoding,
        option="encoding",
    )
