"""Arrays that hold several layers, stacked or side by side, and those layers' numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np


class LayerStack(np.ndarray):
    """(n, n_layers, d) of some of an encoder's layers. A Pipeline passes on nothing but the array.

    Indexing, copying, arithmetic and pickling keep the numbers. Whatever else might move the
    layers forgets them.
    """

    layers: list[int] | None = None
    n_blocks: int | None = None

    def __getitem__(self, key: Any) -> Any:
        found = np.asarray(self)[key]
        parts = list(key) if isinstance(key, tuple) else [key]
        if self.layers is None or np.ndim(found) != 3:
            return found
        if any(part is None or np.ndim(part) > 1 for part in parts):  # these rearrange the axes
            return found
        at = next((k for k, part in enumerate(parts) if part is ...), len(parts))
        before, after = parts[:at], parts[at + 1 :]
        parts = [*before, *[slice(None)] * (3 - len(before) - len(after)), *after]
        numbers = np.array(self.layers)[parts[1]]
        fits = numbers.shape == found.shape[1:2]
        return with_layers(found, numbers.tolist(), self.n_blocks) if fits else found

    def copy(self, *args: Any, **options: Any) -> Any:
        return like(np.asarray(self).copy(*args, **options), self)

    def astype(self, *args: Any, **options: Any) -> Any:
        return like(np.asarray(self).astype(*args, **options), self)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        array = np.asarray(array)
        if context is None or array.shape != self.shape:  # not element by element
            return array[()] if return_scalar else array
        agree = all(layers_of(other) in (None, self.layers) for other in context[1])
        return like(array, self) if agree else array

    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_layers, (np.asarray(self), self.layers, self.n_blocks)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def with_layers(array: np.ndarray, layers: Sequence[int] | None, n_blocks: int | None) -> Any:
    """Mark an array, unless it holds all layers in order, or one of them twice."""
    if layers is None or array.ndim != 3 or len(set(layers)) < len(layers):
        return array
    if n_blocks is not None and list(layers) == list(range(n_blocks + 1)):
        return array
    stack = array.view(LayerStack)
    stack.layers, stack.n_blocks = list(layers), n_blocks
    return stack


def like(array: np.ndarray, source: Any) -> Any:
    return with_layers(array, layers_of(source), getattr(source, "n_blocks", None))


def layers_of(X: Any, stated: Any = None) -> Any:
    """Return the numbers that the user stated, or else those that ``X`` carries, or else None."""
    carried = vars(X).get("layers") if hasattr(X, "__dict__") else None
    return carried if stated is None else stated


def split_layers(X: np.ndarray, layers: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return ``X`` as (n, n_layers, d), and the numbers of those layers."""
    if layers is None:
        if X.ndim != 3:
            raise ValueError(
                f"X must be (n, n_layers, d); got the shape {X.shape}. Set layer='all' on the "
                "featurizer, or if the layers stand side by side, as in a DataFrame, "
                "pass layers=[...]."
            )
        return X, np.arange(X.shape[1])
    numbers = np.asarray(layers)
    if numbers.ndim != 1 or numbers.dtype.kind not in "iu" or len(set(numbers)) < len(numbers):
        raise ValueError(f"layers must be None or a list of distinct ints; got {layers!r}.")
    if X.ndim == 2 and X.shape[1] % len(numbers) == 0:
        X = X.reshape(len(X), len(numbers), -1)
    if X.ndim != 3 or X.shape[1] != len(numbers):
        found = f"{X.shape[1]} {'layers' if X.ndim == 3 else 'feature(s)'}"
        raise ValueError(f"layers names {len(numbers)} layers, which does not fit X's {found}.")
    return X, numbers
