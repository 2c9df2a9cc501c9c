"""Copy an estimator into a form that skops stores correctly, and restore it after loading."""

import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from skbert.storage._stand_ins import MARK, from_stand_in, to_stand_in

# The path from the estimator to a value inside it, as pairs of an attribute's name and its value.
# The name is None for an item of a container.
Trail = tuple[tuple[str | None, Any], ...]


class Unstorable(Exception):
    def __init__(self, trail: Trail, reason: str) -> None:
        self.trail, self.reason = trail, reason


class Packer:
    """``state_of`` gives the attributes to store for an object. The original is never changed."""

    def __init__(self, state_of: Callable[[Any], dict[str, Any]]) -> None:
        self._state_of = state_of
        self._copies: dict[int, tuple[Any, Any]] = {}
        self.opaque: list[Trail] = []  # objects that are handed to skops as they are
        self.in_main: set[str] = set()  # classes and functions that __main__ defines

    def pack(self, value: Any, trail: Trail = (), name: str | None = None) -> Any:
        if value is None or type(value) in (str, int, float, bool, bytes):
            return value
        if id(value) not in self._copies:
            if any(value is outer for _, outer in trail):
                raise Unstorable(trail, "refers back to an object that holds it")
            # Keep the original alive, so that Python does not reuse its id.
            self._copies[id(value)] = value, self._copy(value, (*trail, (name, value)))
        return self._copies[id(value)][1]

    def _copy(self, value: Any, trail: Trail) -> Any:
        if stand_in := to_stand_in(value):
            kind, parts = stand_in
            return {MARK: kind, "parts": [self.pack(part, trail) for part in parts]}
        if type(value) in (list, tuple):
            return type(value)(self.pack(item, trail) for item in value)
        if type(value) is dict:
            return {key: self.pack(item, trail) for key, item in value.items()}
        self._check_name(value if isinstance(value, type | FunctionType) else type(value), trail)
        if not _is_plain_object(value):
            if not isinstance(value, np.ndarray | np.generic):
                self.opaque.append(trail)
            return value
        copy = object.__new__(type(value))
        vars(copy).update({k: self.pack(v, trail, k) for k, v in self._state_of(value).items()})
        return copy

    def _check_name(self, code: Any, trail: Trail) -> None:
        """Refuse a class or a function that cannot be imported by its name. skops does not."""
        if "<" in code.__qualname__:
            is_lambda = code.__name__ == "<lambda>"
            raise Unstorable(trail, "holds a lambda" if is_lambda else "is local to a function")
        is_found = getattr(sys.modules.get(code.__module__), code.__name__, None) is code
        if isinstance(trail[-1][1], FunctionType) and not is_found:
            raise Unstorable(trail, "cannot be imported by its name")
        if code.__module__ == "__main__":
            self.in_main.add(code.__name__)


class Unpacker:
    """Replaces the stand-ins with their values, in place, and lists the objects that it visits."""

    def __init__(self) -> None:
        self._restored: dict[int, tuple[Any, Any]] = {}
        self.objects: list[Any] = []

    def unpack(self, value: Any) -> Any:
        if id(value) not in self._restored:
            self._restored[id(value)] = value, self._restore(value)
        return self._restored[id(value)][1]

    def _restore(self, value: Any) -> Any:
        if type(value) is dict and MARK in value:
            return from_stand_in(value[MARK], self.unpack(value["parts"]))
        if type(value) in (list, tuple):
            return type(value)(map(self.unpack, value))
        if type(value) is dict:
            return {key: self.unpack(item) for key, item in value.items()}
        if _is_plain_object(value):
            vars(value).update({name: self.unpack(item) for name, item in vars(value).items()})
            self.objects.append(value)
        elif isinstance(value, BaseEstimator):
            self.objects.append(value)
        return value


def _is_plain_object(value: Any) -> bool:
    """Return whether an object's state is its ``__dict__``, with no custom pickling."""
    kind = type(value)
    if isinstance(value, type | FunctionType | ModuleType | np.ufunc) or not hasattr(
        value, "__dict__"
    ):
        return False
    get_state = kind.__getstate__
    is_usual = get_state in (object.__getstate__, BaseEstimator.__getstate__)
    return (
        (is_usual or getattr(get_state, "__module__", "").startswith("skbert."))
        and kind.__reduce__ is object.__reduce__
        and kind.__reduce_ex__ is object.__reduce_ex__
        and kind.__new__ is object.__new__
        and not getattr(kind, "__slots__", ())
    )
