from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np


class TokenStates:
    """The hidden states of every token of some texts, without padding.

    ``states[i]`` is text ``i``'s float32 array, of shape ``(tokens, d)`` or
    ``(tokens, n_layers, d)``. A slice, a list of positions or a boolean mask gives another
    ``TokenStates`` that shares those arrays, so scikit-learn can split it into folds.

    Parameters
    ----------
    states : sequence of ndarray
        An array for each text, with the tokens on the first axis.
    offsets, special_mask : sequence of ndarray, optional
        See the attributes. By default no token has a span and none is special.
    layers : list of int, optional
        The numbers of the layers, if there are several. None is 0, 1, 2 and so on.

    Attributes
    ----------
    lengths : ndarray of shape (n,)
        The number of tokens of each text.
    offsets : list of ndarray of shape (tokens, 2)
        Each token's start and end as character positions in its own text. ``(0, 0)`` marks a token
        that has no place there: a special one, or one of the prefix.
    special_mask : list of ndarray of shape (tokens,)
        True for the tokens that the tokenizer added, such as ``[CLS]`` and ``[SEP]``.

    Examples
    --------
    >>> import numpy as np
    >>> from skbert import TokenStates
    >>> states = TokenStates([np.zeros((3, 8)), np.zeros((5, 8))])
    >>> states.lengths
    array([3, 5])
    >>> states[[1]]
    TokenStates(1 texts, 5 tokens, each of shape (8,))
    """

    __module__ = "skbert"
    layers: list[int] | None = None

    def __init__(
        self,
        states: Sequence[np.ndarray],
        *,
        offsets: Sequence[np.ndarray] | None = None,
        special_mask: Sequence[np.ndarray] | None = None,
        layers: Sequence[int] | None = None,
    ) -> None:
        self._states = [np.asarray(item, dtype=np.float32) for item in states]
        shapes = {item.shape[1:] for item in self._states}
        if len(shapes) > 1 or any(len(shape) not in (1, 2) for shape in shapes):
            raise ValueError(
                "Every text's array must be (tokens, d) or (tokens, n_layers, d), alike but for "
                f"the tokens; got tokens of the shapes {sorted(shapes)}."
            )
        lengths = [len(item) for item in self._states]
        if offsets is None:
            offsets = [np.zeros((n, 2), dtype=np.int32) for n in lengths]
        if special_mask is None:
            special_mask = [np.zeros(n, dtype=bool) for n in lengths]
        for name, arrays in (("offsets", offsets), ("special_mask", special_mask)):
            if [len(item) for item in arrays] != lengths:
                raise ValueError(f"{name} must have an entry for every token of every text.")
        self.lengths = np.array(lengths, dtype=np.intp)
        self.layers = None if layers is None else list(layers)
        self.offsets = list(offsets)
        self.special_mask = list(special_mask)

    @property
    def shape(self) -> tuple[int]:
        """``(n,)``: the other axes are ragged."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self._states)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self._states)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            # Cross-validation asks for X[rows, ...].
            if not key or any(part is not Ellipsis for part in key[1:]):
                raise IndexError("TokenStates is indexed by text; use states[i][...] for tokens.")
            key = key[0]
        if isinstance(key, Integral):
            return self._states[int(key)]
        rows = np.arange(len(self))[key]
        return TokenStates(
            [self._states[row] for row in rows],
            offsets=[self.offsets[row] for row in rows],
            special_mask=[self.special_mask[row] for row in rows],
            layers=self.layers,
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if np.dtype(dtype) != np.dtype(object):
            raise ValueError(
                "TokenStates holds a vector for each token, but this step needs one for each "
                "text. Set pooling='mean' on the featurizer, or ask NumPy for dtype=object."
            )
        # Filled one by one: texts of equal length would otherwise collapse into one block.
        array = np.empty(len(self), dtype=object)
        for row, item in enumerate(self._states):
            array[row] = item
        return array

    def __repr__(self) -> str:
        each = f", each of shape {self._states[0].shape[1:]}" if self._states else ""
        return f"TokenStates({len(self)} texts, {self.lengths.sum()} tokens{each})"
