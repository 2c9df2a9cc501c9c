"""The one owner of what a process shares among its estimators and threads."""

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
        self.runners: OrderedDict[Any, Any] = OrderedDict()
        self.stores: dict[str, Any] = {}
        self.share_locks: dict[str, threading.Lock] = {}
        # Models that were fitted on here. A process that only serves keeps no states to resume.
        self.searched_revisions: set[str] = set()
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
            for store in self.stores.values():
                store.clear()
            for function in self._memoized:
                function.cache_clear()


PROCESS = ProcessState()
