"""A store of bytes in one SQLite file. A failure gives a warning, and counts as a cache miss."""

import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from skbert.cache._entries import END_OF_VECTORS, texts_in
from skbert.exceptions import CacheWarning
from skbert.utils.ragged import runs_within
from skbert.utils.warnings import warn

FORMAT_VERSION = 2
_KEYS_PER_QUERY = 500
_BYTES_PER_INSERT = 2**18
_ROW_OVERHEAD = 64  # a row's key, checksum and place in the index
_LOCK_TIMEOUT_SECONDS = 60
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_PAGE_BYTES = 32768
_SCHEMA = f"""
    PRAGMA page_size = {_PAGE_BYTES};
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, checksum INTEGER, value BLOB);
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
_Row = tuple[bytes, int, bytes]


class DiskStore:
    """Evicts the oldest entries once its size exceeds ``max_bytes``.

    Each call opens its own connection, which makes it safe across threads and forks. The journal
    is SQLite's default one, since a write-ahead log fails on network and read-only file systems.
    An instance is made for one request, and warns at most once.
    """

    def __init__(self, path: Path, max_bytes: int | None = None, *, durable: bool = True) -> None:
        self.path = path
        self.max_bytes = max_bytes
        self.is_format_1 = False
        self._durable = durable
        self._has_warned = False
        self._reading = threading.Lock()  # no thread may read the file while another rebuilds it

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        rows: list[_Row] = []
        for _ in range(2):  # the second try reads what was rescued from a damaged file
            with self._reading, self._errors_as_warnings("read"):
                if self.path.exists():
                    with self._connect() as database:
                        for start in range(0, len(keys), _KEYS_PER_QUERY):
                            some = keys[start : start + _KEYS_PER_QUERY]
                            rows += _select(database, f"key IN ({','.join('?' * len(some))})", some)
                break
        found = self._intact(rows)
        return [found.get(key) for key in keys]

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        if not entries:
            return
        # Insert in key order, so that each page of the index is visited once.
        keys = sorted(entries)
        with self._errors_as_warnings("written"), self._connect() as database:
            database.execute("BEGIN IMMEDIATE")
            # Evict after each small batch, so that the file never grows far past its limit.
            for run in runs_within([len(entries[key]) for key in keys], _BYTES_PER_INSERT):
                some = [(key, _checksum(key, entries[key]), entries[key]) for key in keys[run]]
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", some)
                self._evict(database)
            database.execute("COMMIT")

    def shrink(self) -> None:
        """Evict entries until the file is within its limit, and release the freed disk space."""
        with self._errors_as_warnings("written"):
            if (
                self.max_bytes is not None
                and self.path.exists()
                and self.path.stat().st_size > self.max_bytes
            ):
                with self._connect() as database:
                    database.execute("BEGIN IMMEDIATE")
                    self._evict(database)
                    database.execute("COMMIT")
                    database.execute("VACUUM")

    def usage(self) -> tuple[int, int]:
        with self._errors_as_warnings("read"):
            if self.path.exists():
                with self._connect() as database:
                    keys = database.execute(
                        "SELECT key FROM entries WHERE key < ?", [END_OF_VECTORS]
                    )
                    return sum(texts_in(key) for (key,) in keys), _size(database)
        return 0, 0

    def clear(self) -> None:
        for suffix in ("", "-journal", ".damaged"):
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        if not self.path.exists():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Embeddings can be inverted, so keep the file private. SQLite's journal inherits that.
            # O_EXCL never opens an existing file: closing it would drop SQLite's locks on it.
            with suppress(FileExistsError):
                os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        with closing(_open(self.path)) as database:
            if not self._durable:
                database.execute("PRAGMA synchronous = OFF")
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version == 0:
                database.executescript(_SCHEMA)
            elif version > FORMAT_VERSION:
                raise OSError(f"its format, {version}, needs a newer skbert")
            self.is_format_1 = version == 1
            yield database

    def _evict(self, database: sqlite3.Connection) -> None:
        sizes = "SELECT rowid, ifnull(length(value), 0) FROM entries ORDER BY rowid"
        while self.max_bytes is not None and (excess := _size(database) - self.max_bytes) > 0:
            last = None
            with closing(database.execute(sizes)) as oldest:
                while excess > 0 and (entry := oldest.fetchone()):
                    last, excess = entry[0], excess - entry[1] - _ROW_OVERHEAD
            if last is None:
                break
            database.execute("DELETE FROM entries WHERE rowid <= ?", [last])

    def _intact(self, rows: list[_Row]) -> dict[bytes, bytes]:
        intact = {
            key: value
            for key, checksum, value in rows
            if type(key) is type(value) is bytes and checksum == _checksum(key, value)
        }
        if len(intact) < len(rows):
            self._warn("has damaged entries, which are computed again")
        return intact

    @contextmanager
    def _errors_as_warnings(self, action: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
                self._warn(f"is damaged ({error}); what cannot be rescued is computed again")
                with suppress(sqlite3.Error, OSError):
                    self._rebuild()
            else:
                self._warn(
                    f"cannot be {action} ({error}), so texts may be encoded again. Check its "
                    "permissions and the free space, or choose another folder"
                )

    def _rebuild(self) -> None:
        """Replace a damaged file with a new one that holds every entry that is still readable."""
        damaged = self.path.replace(f"{self.path}.damaged")
        try:
            with closing(_open(damaged)) as old, self._connect() as new:
                last = old.execute("SELECT max(rowid) FROM entries").fetchone()[0] or 0
                new.execute("BEGIN IMMEDIATE")
                if old.execute("PRAGMA user_version").fetchone()[0] == 1:
                    new.execute("PRAGMA user_version = 1")
                # The last rowid may be damaged too, so cap it by the file's size in bytes.
                for rowid in range(min(last, damaged.stat().st_size) + 1):
                    with suppress(sqlite3.DatabaseError):
                        entries = self._intact(_select(old, "rowid = ?", [rowid]))
                        rows = [(k, _checksum(k, value), value) for k, value in entries.items()]
                        new.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", rows)
                new.execute("COMMIT")
        finally:
            damaged.unlink(missing_ok=True)

    def _warn(self, problem: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(CacheWarning(f"The cache {str(self.path)!r} {problem}."))


def _open(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None)
    database.text_factory = bytes  # damage can make a blob look like text that does not decode
    return database


def _select(database: sqlite3.Connection, condition: str, values: Sequence[object]) -> list[_Row]:
    query = f"SELECT key, checksum, value FROM entries WHERE {condition}"
    return database.execute(query, values).fetchall()


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))


def _size(database: sqlite3.Connection) -> int:
    pages, free = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count")
    )
    return (pages - free) * _PAGE_BYTES
