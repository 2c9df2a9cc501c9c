"""The interface of a key-value store, and its in-memory implementation."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Protocol

from skbert.cache._entries import texts_in
from skbert.utils.process import PROCESS

# The bytes that an entry takes besides its value: the key, two headers and the dict's slot.
ENTRY_OVERHEAD = 200


class Store(Protocol):
    """Bytes by key. A store may evict any entry, but never returns a wrong one."""

    max_bytes: int | None
    is_format_1: bool  # known after the first call of get

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]: ...

    def put(self, entries: Mapping[bytes, bytes]) -> None: ...

    def usage(self) -> tuple[int, int]:
        """Return the number of vectors, and the size of all entries in bytes."""

    def clear(self) -> None: ...


class MemoryStore:
    """An LRU cache: evicts the least recently used entries once it exceeds ``max_bytes``."""

    is_format_1 = False

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes: int | None = max_bytes
        self._entries: OrderedDict[bytes, bytes] = OrderedDict()
        self._size = 0
        self._n_unexported = 0

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        with PROCESS.store_lock:
            values = [self._entries.get(key) for key in keys]
            for key, value in zip(keys, values, strict=True):
                if value is not None:
                    self._entries.move_to_end(key)
        return values

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        with PROCESS.store_lock:
            for key, value in entries.items():
                if key in self._entries:
                    self._size -= len(self._entries.pop(key)) + ENTRY_OVERHEAD
                self._entries[key] = value
                self._size += len(value) + ENTRY_OVERHEAD
            self._n_unexported += len(entries)
            while self.max_bytes is not None and self._size > self.max_bytes:
                self._size -= len(self._entries.popitem(last=False)[1]) + ENTRY_OVERHEAD

    def export(self) -> dict[bytes, bytes]:
        """Return all entries if any is new since the last export, and otherwise none."""
        with PROCESS.store_lock:
            entries = dict(self._entries) if self._n_unexported else {}
            self._n_unexported = 0
        return entries

    def usage(self) -> tuple[int, int]:
        with PROCESS.store_lock:
            return sum(map(texts_in, self._entries)), self._size

    def clear(self) -> None:
        with PROCESS.store_lock:
            self._entries.clear()
            self._size = 0
