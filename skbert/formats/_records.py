"""The input (``File``) and output (``Source``) of every format's reader, and the size limits."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple, Self

MAX_BYTES = 2 * 10**9
MAX_ROWS = 10**7
MAX_COLUMNS = 16_384
MAX_CHARACTERS = 10**7
MAX_DEPTH = 100
# The limit for data that has to be unpacked or parsed in one piece.
MAX_BYTES_AT_ONCE = 5 * 10**8
# The layout of a file is guessed from this many rows at its start.
HEAD_ROWS = 1000


class File(NamedTuple):
    """Bytes on a disk or in an archive. Each call of ``open`` gives a new stream."""

    name: str
    open: Callable[[], AbstractContextManager[Any]]

    @classmethod
    def at(cls, path: Path, name: str) -> Self:
        return cls(name, partial(path.open, "rb"))

    @property
    def suffix(self) -> str:
        return PurePath(self.name).suffix.lower()

    def start(self, n_bytes: int) -> bytes:
        with self.open() as stream:
            return stream.read(n_bytes)


class Record(NamedTuple):
    place: int  # the line or row, as an editor or a spreadsheet numbers it
    cells: list[str]


@dataclass
class Source:
    """An opened table. Each call of ``records`` reads it again from the first row.

    ``unit`` is the word for a row's place in messages, such as "line". ``names`` is set only where
    the format itself names the columns. ``class_names`` holds the names that the file gives to a
    column's class numbers.
    """

    records: Callable[[], Iterator[Record]]
    unit: str
    names: list[str] | None = None
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    encoding: str | None = None
    arrow_types: dict[str, Any] = field(default_factory=dict)
    class_names: dict[str, list[str]] = field(default_factory=dict)


def check_limit(count: int, limit: int, what: str, advice: str = "Split it.") -> None:
    if count > limit:
        raise ValueError(f"It has more than {limit:,} {what}, which is the limit. {advice}")


@contextmanager
def reporting_damage(kind: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # the libraries raise many different types for a damaged file
        raise ValueError(
            f"It cannot be read as {kind} ({error!s:.120}). If it is damaged, packed or protected "
            "by a password, save it again as CSV or .xlsx."
        ) from error
