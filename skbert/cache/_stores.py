"""Turn the ``cache`` parameter into stores, and show and empty them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from skbert.cache._disk_store import DiskStore
from skbert.cache._memory_store import MemoryStore, Store
from skbert.cache._sharing import remove_orphaned_folders, shared_folder
from skbert.exceptions import InputError
from skbert.utils.files import written_whole
from skbert.utils.private_api import is_pickling_for_worker
from skbert.utils.process import PROCESS
from skbert.utils.workers import in_worker_process

_BUDGET_VARIABLE = "SKBERT_CACHE_MB"
_DEFAULT_BUDGET_MB = 3072
_USER_FOLDER_BYTES = 10 * 2**30
_SHARE_OF_BUDGET = {"results": 0.65, "states": 0.33, "visits": 0.02}
_FOLDER_FILE = "skbert-cache.sqlite3"
_LIMIT_FILE = "skbert-cache.max-bytes"
_MIN_LIMIT = 2**20


class Stores(NamedTuple):
    """The three parts of a cache.

    ``results`` holds finished vectors. ``states`` holds each text's token states at the deepest
    layer reached, so that encoding can resume there. ``visits`` holds how deep each text was run.
    """

    results: Store
    states: Store
    visits: Store


class CacheInfo(NamedTuple):
    """What :func:`skbert.cache_info` returns."""

    location: str
    entries: int
    bytes: int
    max_bytes: int | None


class _MemoryThenWorkers:
    """Looks in this process's memory first, and then in the store that its workers write."""

    is_format_1 = False

    def __init__(self, memory: Store, workers: Store) -> None:
        self._memory, self._workers = memory, workers
        self.max_bytes = memory.max_bytes

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        values = self._memory.get(keys)
        missing = [key for key, value in zip(keys, values, strict=True) if value is None]
        others = iter(self._workers.get(missing) if missing else [])
        return [next(others) if value is None else value for value in values]

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        self._memory.put(entries)

    def usage(self) -> tuple[int, int]:
        own, shared = self._memory.usage(), self._workers.usage()
        return own[0] + shared[0], own[1] + shared[1]

    def clear(self) -> None:
        self._memory.clear()
        self._workers.clear()


def check_cache(cache: Any) -> None:
    if cache is not None and not (isinstance(cache, str | os.PathLike) and os.fspath(cache)):
        raise ValueError(f"cache must be 'auto', 'user', a folder or None; got {cache!r}.")
    folder = _folder(cache)
    if folder is not None and os.path.isfile(folder):  # noqa: PTH113 (never raises)
        raise InputError(
            "{option:{path!r}} is a file. Pass a folder.", option="cache", path=str(folder)
        )


_scratch: ContextVar[Stores | None] = ContextVar("skbert_scratch_cache", default=None)


@contextmanager
def scratch_cache() -> Iterator[None]:
    """In this block, all featurizers share one new store, whatever their ``cache``."""
    token = _scratch.set(Stores(MemoryStore(2**40), MemoryStore(0), MemoryStore(0)))
    try:
        yield
    finally:
        _scratch.reset(token)


def open_stores(cache: Any) -> Stores | None:
    if (scratch := _scratch.get()) is not None:
        return scratch
    if cache is None:
        return None
    remove_orphaned_folders()
    worker = in_worker_process()
    shared = shared_folder(create=worker)
    stores: dict[str, Store] = {}
    for name, budget in _budgets().items():
        stores[name] = _memory_store(name)
        stores[name].max_bytes = budget
        if shared is not None:
            disk = DiskStore(shared / f"{name}.sqlite3", budget, durable=False)
            stores[name] = disk if worker else _MemoryThenWorkers(stores[name], disk)
    folder = _folder(cache)
    if folder is not None:
        limit = _USER_FOLDER_BYTES if cache == "user" else None
        with suppress(OSError, ValueError):
            limit = int((folder / _LIMIT_FILE).read_text())
        stores["results"] = DiskStore(folder / _FOLDER_FILE, limit)
    return Stores(**stores)


def share_if_dispatching() -> None:
    """Copy the memory cache to the shared folder, if joblib is pickling a task for a worker."""
    if not is_pickling_for_worker():
        return
    for name, budget in _budgets().items():
        entries = _memory_store(name).export()
        if entries and (folder := shared_folder(create=True)):
            DiskStore(folder / f"{name}.sqlite3", budget, durable=False).put(entries)


def cache_info(cache: Any = "auto") -> CacheInfo:
    """Show what a cache holds.

    Parameters
    ----------
    cache : "auto", "user", path or None, default="auto"
        As for :class:`skbert.BertLayerFeaturizer`.

    Returns
    -------
    CacheInfo
        A named tuple: ``location`` ("memory", "off" or a folder), ``entries`` (one for each text
        and layer), ``bytes``, and ``max_bytes`` (None where there is no bound).

    Examples
    --------
    >>> import skbert
    >>> skbert.clear_cache()
    >>> skbert.cache_info().entries
    0
    """
    check_cache(cache)
    stores = open_stores(cache)
    if stores is None:
        return CacheInfo("off", 0, 0, 0)
    entries, size = stores.results.usage()
    if cache != "auto":
        return CacheInfo(str(_folder(cache)), entries, size, stores.results.max_bytes)
    size += stores.states.usage()[1] + stores.visits.usage()[1]
    return CacheInfo("memory", entries, size, _budget())


def clear_cache(cache: Any = "auto") -> None:
    """Empty a cache. Of a folder, only skbert's own file is removed.

    Parameters
    ----------
    cache : "auto", "user", path or None, default="auto"
        As for :class:`skbert.BertLayerFeaturizer`. "auto" also lets go of all else that this
        process holds for its estimators: models, tokenizers and configurations.
    """
    check_cache(cache)
    stores = open_stores(cache)
    for store in stores or ():
        store.clear()
    if cache == "auto":
        PROCESS.release()


def limit_cache(cache: Any, max_bytes: int | None) -> None:
    """Bound the size of a cache folder, from now on and for all who use it.

    The oldest entries go first, at once if need be.

    Parameters
    ----------
    cache : "user" or path
    max_bytes : int or None
        At least 1 MB. None restores the usual: 10 GB for "user", and no bound for a path.
    """
    check_cache(cache)
    folder = _folder(cache)
    if folder is None:
        raise ValueError(f"Only a folder takes a bound. For memory, set {_BUDGET_VARIABLE}.")
    if max_bytes is None:
        (folder / _LIMIT_FILE).unlink(missing_ok=True)
        return
    if not (isinstance(max_bytes, int | float) and _MIN_LIMIT <= max_bytes < float("inf")):
        raise ValueError(f"max_bytes must be None, or at least {_MIN_LIMIT:,}; got {max_bytes!r}.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with written_whole(folder / _LIMIT_FILE) as file:
        file.write(b"%d" % max_bytes)
    DiskStore(folder / _FOLDER_FILE, int(max_bytes)).shrink()


def _memory_store(name: str) -> MemoryStore:
    return PROCESS.stores.setdefault(name, MemoryStore(0))


def _folder(cache: Any) -> Path | None:
    if cache is None or cache == "auto":
        return None
    return platformdirs.user_cache_path("skbert") if cache == "user" else Path(cache).expanduser()


def _budget() -> int:
    megabytes = os.environ.get(_BUDGET_VARIABLE, str(_DEFAULT_BUDGET_MB))
    if not megabytes.isdecimal():
        raise ValueError(f"{_BUDGET_VARIABLE} must be a whole number of MB; got {megabytes!r}.")
    return int(megabytes) * 2**20


def _budgets() -> dict[str, int]:
    return {name: int(share * _budget()) for name, share in _SHARE_OF_BUDGET.items()}
