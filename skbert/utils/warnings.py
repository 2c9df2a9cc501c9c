"""Raise, record and ignore warnings in a way that is safe under threads.

``warnings.catch_warnings`` swaps state that all threads share, so two threads that use it can
leave each other's settings in force for good. Here that state is in a context variable.
"""

import inspect
import re
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple

from skbert import exceptions
from skbert.exceptions import CacheWarning, CheckpointWarning, SkbertWarning
from skbert.utils.plain import to_plain
from skbert.utils.private_api import active_warning_filters

# A category, or a pattern for the start of another library's message.
Ignored = type[Warning] | str
_NOT_THE_USER = ("skbert", "sklearn", "skorch", "joblib", "contextlib", "functools")


class _State(NamedTuple):
    ignored: tuple[Ignored, ...] = ()
    records: list[dict[str, Any]] | None = None


_STATE: ContextVar[_State] = ContextVar("skbert's warnings", default=_State())  # noqa: B039


class _AsksTheContext(type):
    """Makes a filter's category match only in the threads that are inside ``ignoring``."""

    def __subclasscheck__(cls, category: type) -> bool:
        ignored = _STATE.get().ignored
        if cls is _AnyWithThatMessage:
            return any(isinstance(item, str) for item in ignored)
        return any(isinstance(item, type) and issubclass(category, item) for item in ignored)


class _IgnoredCategory(Warning, metaclass=_AsksTheContext):
    pass


class _AnyWithThatMessage(Warning, metaclass=_AsksTheContext):
    pass


def warn(warning: Warning) -> None:
    """Record a warning for the report of the search that is running, if any, and then raise it.

    Warnings about this machine's disks say nothing of the result, and are not recorded.
    """
    if issubclass(type(warning), _IgnoredCategory):
        return
    record = {"category": type(warning).__name__, "message": str(warning)}
    if isinstance(warning, SkbertWarning) and warning.template:
        record |= {"template": warning.template, "fields": to_plain(warning.fields)}
    if not isinstance(warning, CacheWarning | CheckpointWarning):
        add_to_record([record])
    warnings.warn(warning, stacklevel=_level_of_caller())


def _level_of_caller() -> int:
    """Return the stack level of the user's code, so that a warning points at the user's line."""
    for level, (frame, _) in enumerate(traceback.walk_stack(inspect.currentframe())):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _NOT_THE_USER:
            return level
    return 1


def add_to_record(raised: list[dict[str, Any]]) -> None:
    """Record warnings that were raised already, as in a worker."""
    if (records := _STATE.get().records) is not None:
        records.extend(record for record in raised if record not in records)


def warn_again(records: list[dict[str, Any]]) -> None:
    """Raise the recorded warnings of an earlier run, unless this run has raised them too."""
    for record in records:
        if record in (_STATE.get().records or ()):
            continue
        category = getattr(exceptions, record["category"], SkbertWarning)
        text = record.get("template", record["message"])
        warn(category(text, **record.get("fields", {})))


@contextmanager
def recording_warnings() -> Iterator[list[dict[str, Any]]]:
    """List skbert's warnings as plain data, whether or not the user's filters show them."""
    records: list[dict[str, Any]] = []
    with _using(_STATE.get()._replace(records=records)):
        yield records


@contextmanager
def ignoring(*ignored: Ignored) -> Iterator[None]:
    """Ignore some warnings of any library, in this thread only."""
    state = _STATE.get()
    with _using(state._replace(ignored=state.ignored + ignored)):
        yield


def with_these_warnings(function: Callable[[], Any]) -> Callable[[], Any]:
    """Return a task that ignores and records what this thread does, wherever it is run."""
    return partial(_run, _STATE.get(), function)


def _run(state: _State, function: Callable[[], Any]) -> Any:
    with _using(state):
        return function()


@contextmanager
def _using(state: _State) -> Iterator[None]:
    """If another thread's ``catch_warnings`` keeps one of these filters, it matches nothing."""
    filters: list[Any] = [("ignore", None, _IgnoredCategory, None, 0)]
    patterns = (re.compile(item, re.I) for item in state.ignored if isinstance(item, str))
    filters += [("ignore", pattern, _AnyWithThatMessage, None, 0) for pattern in patterns]
    active = active_warning_filters()
    active[:0], token = filters, _STATE.set(state)
    try:
        yield
    finally:
        _STATE.reset(token)
        for item in filters:
            with suppress(ValueError):
                active.remove(item)
