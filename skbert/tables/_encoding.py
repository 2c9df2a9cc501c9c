"""Read the lines of a text file, in the encodings that spreadsheets write."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from skbert.exceptions import InputError
from skbert.tables._records import MAX_CHARACTERS

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_ADVICE = "Save it as UTF-8, or name its encoding with {option}."


def find_encoding(path: Path) -> str:
    """Go by the mark, or else by validity: a statistical guess can garble valid UTF-8."""
    with path.open("rb") as file:
        start = file.read(4096)
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    for encoding, high_bytes in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
        if 2 * high_bytes.count(0) > len(high_bytes) and len(start) > 1.9 * start.count(0):
            return encoding
    total = valid = invalid = 0
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        while text := file.read(2**22):
            decoded = text.encode(errors="ignore").decode()
            total += len(text)
            invalid += len(text) - len(decoded)
            valid += len(decoded) - len(decoded.encode("ascii", errors="ignore"))
    # Damaged UTF-8 is left to fail at its line.
    if invalid <= 10 * valid:
        return "utf-8"
    if invalid > 0.25 * total:
        message = f"It is not text in UTF-8, UTF-16 or Windows-1252. {_ADVICE}"
        raise InputError(message, option="encoding")
    return "windows-1252"


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield lines with their ends, whichever kind those are."""
    number = 0
    try:
        with path.open(encoding=encoding, errors="surrogateescape", newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_CHARACTERS:
                    raise ValueError(
                        f"Line {number} has more than {MAX_CHARACTERS:,} characters, which is the "
                        "limit. Shorten it, or put each row on a line of its own."
                    )
                line.encode()  # fails on an escaped byte
                yield line.removeprefix("\ufeff")
    except UnicodeError as error:
        message = "Line {line} is not valid {name} text. " + _ADVICE
        raise InputError(message, line=number or 1, name=encoding, option="encoding") from error
    except LookupError as error:
        raise ValueError(f"There is no encoding {encoding!r}. Try 'utf-8' or 'cp1251'.") from error
