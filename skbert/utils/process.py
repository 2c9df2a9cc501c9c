"""The one owner of what a process shares among its estimators and threads."""

import os
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


class ProcessState:
    """Clones of an estimator share nothing of their own, so what they must share lives here."""

    def __init__(self) -> None:
        # Held to change transformers' logging or torch's generators, which are process-wide.
        self.lock = threading.RLock()
        self.tokenizer_lock = threading.Lock()  # fast tokenizers are not safe in two threads
        self.store_lock = threading.Lock()
        self.runners: OrderedDict[Any, Any] = OrderedDict()
        self.stores: dict[str, Any] = {}
        self.share_locks: dict[str, threading.Lock] = {}
        # Models that were fitted on here. A process that only serves keeps no states to resume.
        self.searched_revisions: set[str] = set()
        self.checked_devices: dict[Any, str] = {}
        # The most tokens in a batch, for each model and device that has run out of memory.
        self.batch_limits: dict[Any, int] = {}
        self._memoized: list[Any] = []

    def memoize(self, max_entries: int) -> Callable[[_Function], _Function]:
        def decorate(function: _Function) -> Any:
            self._memoized.append(lru_cache(max_entries)(function))
            return self._memoized[-1]

        return decorate

    def release(self) -> None:
        """Let go of everything. ``skbert.clear_cache()`` is the public way to call this."""
        with self.lock:
            self.runners.clear()
            self.searched_revisions.clear()
            self.checked_devices.clear()
            self.batch_limits.clear()
            for store in self.stores.values():
                store.clear()
            for function in self._memoized:
                function.cache_clear()

    def before_fork(self) -> None:
        """A child gets no other thread, so none may hold a lock, or be awaited by OpenMP."""
        for lock in (self.lock, self.tokenizer_lock, self.store_lock):
            lock.acquire()
        for library in _gnu_openmp_libraries():
            if hasattr(library.dynlib, "omp_pause_resource_all"):
                library.dynlib.omp_pause_resource_all(1)  # its threads start again when needed

    def after_fork(self) -> None:
        for lock in (self.lock, self.tokenizer_lock, self.store_lock):
            lock.release()

    def after_fork_in_child(self) -> None:
        self.after_fork()
        self.share_locks.clear()
        for library in _gnu_openmp_libraries():
            if not hasattr(library.dynlib, "omp_pause_resource_all"):
                library.set_num_threads(1)


def _gnu_openmp_libraries() -> list[Any]:
    """torch, FAISS and scikit-learn each bring one. Other OpenMP runtimes survive a fork."""
    if not {"torch", "faiss"} & sys.modules.keys():
        return []
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(prefix="libgomp").lib_controllers


PROCESS = ProcessState()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=PROCESS.before_fork,
        after_in_parent=PROCESS.after_fork,
        after_in_child=PROCESS.after_fork_in_child,
    )
