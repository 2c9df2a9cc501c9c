"""Do the host's work in threads, for libraries that let go of Python's lock while they work."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from skbert.utils.warnings import with_these_warnings

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def start(function: Callable[[], _Result]) -> Future[_Result]:
    """Run a function in a thread of its own. ``result()`` waits for it, and raises its error."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(with_these_warnings(function))
    pool.shutdown(wait=False)
    return future


def map_ahead(
    function: Callable[[_Item], _Result], items: Sequence[_Item], n_threads: int
) -> Generator[_Result]:
    """Yield the results in order, while threads work on the later items. Closing stops them."""
    if len(items) <= 1 or n_threads == 0:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(n_threads)
    try:
        tasks = [with_these_warnings(partial(function, item)) for item in items]
        yield from pool.map(lambda task: task(), tasks)
    finally:
        pool.shutdown(cancel_futures=True)
