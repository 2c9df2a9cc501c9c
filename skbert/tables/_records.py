"""What every file format is read into: numbered rows of strings."""

import datetime
import json
import math
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

MAX_BYTES = 2 * 10**9
MAX_ROWS = 10**7
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 10**7
# The rows from which a file's layout is told.
HEAD_ROWS = 1000


class Record(NamedTuple):
    place: int  # the line or row, as an editor or a spreadsheet numbers it
    cells: list[str]


@dataclass
class Source:
    """``records`` starts from the top at each call. ``names`` is set where the format has them."""

    records: Callable[[], Iterator[Record]]
    unit: str
    names: list[str] | None = None
    separator: str | None = None
    notes: list[str] = field(default_factory=list)


def as_text(value: Any) -> str:
    """Spell a typed value as a CSV file would."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):  # a column of whole numbers turns to floats when it has a gap
        return repr(value).removesuffix(".0")
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def n_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def folded(text: str) -> str:
    """Return what is left when case, spacing and the coding of accents do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\ufeff", "").split()).casefold()


def listed(items: list[Any], limit: int = 8) -> str:
    shown = [
        item[:40] + "…" if isinstance(item, str) and len(item) > 40 else item
        for item in items[:limit]
    ]
    return ", ".join(map(repr, shown)) + (
        f" and {len(items) - limit} more" if len(items) > limit else ""
    )


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"It has more than {limit:,} {what}, which is the limit. Split it.")


@contextmanager
def reporting_damage(kind: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # each reader has many types for a damaged file
        raise ValueError(
            f"It cannot be read as {kind} ({error!s:.120}). If it is damaged, packed or protected "
            "by a password, save it again as CSV or .xlsx."
        ) from error


def whole_characters(text: str) -> str:
    """JSON and Excel can hold half of a surrogate pair, which no file or table can."""
    return (
        text
        if text.isascii()
        else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )
