from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from skbert.encoder import TokenStates
from skbert.features._columns import check_input_features
from skbert.features._output import refuse_table_of_tokens
from skbert.linear import fit_mix
from skbert.utils.choices import check_choice
from skbert.utils.estimator import VersionedEstimator
from skbert.utils.export_steps import LayerMix
from skbert.utils.layer_axis import layers_of, split_layers, with_layers
from skbert.utils.target import TASKS, Target, read_sample_weight

_LEARNED = ("softmax", "free")


@dataclass(eq=False, repr=False)
class LayerMixTransformer(TransformerMixin, VersionedEstimator):
    """Combine an encoder's layers into one vector: ``gamma_ * Σ weights_[j] * layer j``.

    Learned weights are fitted to convergence together with a ridge head, which is then dropped.
    The fit is deterministic, and does not depend on the layers' scales. A layer that is not shown
    to help gets no weight, and unless the mix clearly beats an even one, all get an equal say.

    Parameters
    ----------
    weights : {"softmax", "free", "mean", "concat"} or array-like, default="softmax"
        "softmax" is ELMo's mix, learned from ``y``: weights of 0 or more that sum to 1. "free"
        also learns negative ones; their sizes sum to 1. "concat" puts the layers side by side.
        Numbers, one a layer, are applied as they are.
    concat_embedding : bool, default=False
        Put the input's first layer before the mix.
    layer_norm : bool, default=False
        First bring each vector of each layer to mean 0 and variance 1.
    layers : list of int or None, default=None
        The numbers of the input's layers. None is those that a featurizer gave it, or else 0, 1,
        2 and so on. With it, a 2-D input is read as that many layers side by side.
    task : {"classification", "regression"}, default="classification"

    Attributes
    ----------
    weights_ : ndarray of shape (n_layers,)
        As applied to the input, so a layer of small scale needs a larger weight for the same say.
    gamma_ : float
        The learned mix's scale, which gives it unit variance on average. Otherwise 1.
    center_of_gravity_ : float
        The mean layer number, weighted by the sizes of the weights.
    layers_ : ndarray of shape (n_layers,)
    hidden_size_ : int
        The width of one layer.
    n_features_in_ : int
        The length of the input's last axis.
    feature_names_in_ : ndarray of str
        Set only when ``X`` has string column names.

    Examples
    --------
    >>> import numpy as np
    >>> from skbert import LayerMixTransformer
    >>> y = np.arange(300) % 2
    >>> X = np.random.default_rng(0).normal(size=(300, 3, 8))
    >>> X[:, 1] += y[:, None]
    >>> mix = LayerMixTransformer().fit(X, y)
    >>> mix.weights_.round(2)
    array([0., 1., 0.])
    >>> mix.transform(X).shape
    (300, 8)
    """

    __module__ = "skbert"

    weights: str | Sequence[float] = "softmax"
    _: KW_ONLY
    concat_embedding: bool = False
    layer_norm: bool = False
    layers: Sequence[int] | None = None
    task: str = "classification"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn or set the weights.

        Parameters
        ----------
        X : array-like of shape (n, n_layers, d), or TokenStates of several layers
            Token states are learned from through each text's mean.
        y : array-like of shape (n,) or (n, k), optional
            Needed for "softmax" and "free".
        sample_weight : array-like of shape (n,), optional
        """
        check_choice("task", self.task, TASKS)
        check_choice("concat_embedding", self.concat_embedding, (True, False))
        check_choice("layer_norm", self.layer_norm, (True, False))
        if isinstance(X, TokenStates):
            pooled = [self._normalize(self._tokens(item)).sum(0) / max(len(item), 1) for item in X]
            stack, layers = self._read(with_layers(np.array(pooled), X.layers, None), reset=True)
        else:
            stack, layers = self._read(X, reset=True)
            stack = self._normalize(stack)
        sample_weight = read_sample_weight(sample_weight, len(stack))
        self.gamma_ = 1.0
        if self._is(*_LEARNED):
            coefficients = self._learn(stack, y, sample_weight)
            self.gamma_ = float(np.abs(coefficients).sum())
            self.weights_ = coefficients / self.gamma_
        else:
            self.weights_ = self._fixed_weights(len(layers))
        self.layers_, self.hidden_size_ = layers, stack.shape[2]
        self.center_of_gravity_ = float(np.average(layers, weights=np.abs(self.weights_)))
        return self

    def transform(self, X: Any) -> Any:
        """Mix the layers: (n, n_layers, d) becomes (n, d), and token states likewise."""
        check_is_fitted(self, "weights_")
        if not isinstance(X, TokenStates):
            return self._mix(self._read(X, reset=False)[0])
        refuse_table_of_tokens(self)
        mixed = [self._mix(self._tokens(item)) for item in X]
        return TokenStates(mixed, offsets=X.offsets, special_mask=X.special_mask)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the mix's columns ``mix_0`` and so on, and an unmixed layer's ``layer3_0``."""
        check_is_fitted(self, "weights_")
        check_input_features(self, input_features)
        blocks = [f"layer{layer}" for layer in self.layers_] if self._is("concat") else ["mix"]
        if self.concat_embedding:
            blocks.insert(0, "embedding")
        names = [f"{block}_{unit}" for block in blocks for unit in range(self.hidden_size_)]
        return np.array(names, dtype=object)

    def _is(self, *kinds: str) -> bool:
        return isinstance(self.weights, str) and self.weights in kinds

    def _read(self, X: Any, *, reset: bool) -> tuple[np.ndarray, np.ndarray]:
        array = check_array(X, dtype=[np.float64, np.float32], allow_nd=True, input_name="X")
        flat = X if array.ndim == 2 else array[:, 0]
        validate_data(self, flat, skip_check_array=True, reset=reset)
        return split_layers(array, layers_of(X, self.layers))

    def _tokens(self, item: np.ndarray) -> np.ndarray:
        if item.ndim != 3:
            raise ValueError("The token states hold one layer. Set layer='all' on the featurizer.")
        return item

    def _normalize(self, stack: np.ndarray) -> np.ndarray:
        if not self.layer_norm:
            return stack
        centred = stack - stack.mean(axis=2, keepdims=True)
        deviations = np.sqrt(np.einsum("nld,nld->nl", centred, centred) / stack.shape[2])
        centred /= np.where(deviations > 0, deviations, 1)[..., None]
        return centred

    def _learn(self, stack: np.ndarray, y: Any, sample_weight: np.ndarray) -> np.ndarray:
        return fit_mix(
            stack,
            Target.read(y, len(stack), self.task).columns(),
            sample_weight,
            signed=self._is("free"),
            beside_first=self.concat_embedding,
        )

    def _fixed_weights(self, n_layers: int) -> np.ndarray:
        if isinstance(self.weights, str):
            check_choice("weights", self.weights, (*_LEARNED, "mean", "concat"))
            return np.full(n_layers, 1.0 if self._is("concat") else 1 / n_layers)
        weights = np.array(self.weights, dtype=np.float64)
        if weights.shape != (n_layers,) or not np.isfinite(weights).all() or not weights.any():
            raise ValueError(
                f"weights must be {n_layers} finite numbers, one for each layer of X and not all "
                f"zero; got {self.weights!r}."
            )
        return weights

    def _mix(self, stack: np.ndarray) -> np.ndarray:
        fitted = (len(self.layers_), self.hidden_size_)
        if stack.shape[1:] != fitted:
            raise ValueError(
                f"X has {stack.shape[1]} layers of width {stack.shape[2]}, but the mix was fitted "
                f"on {fitted[0]} of width {fitted[1]}."
            )
        stack = self._normalize(stack)
        if self._is("concat"):
            mixed = stack.reshape(len(stack), fitted[0] * fitted[1]).copy()
        else:
            mixed = (self.gamma_ * self.weights_).astype(stack.dtype) @ stack
        return np.hstack([stack[:, 0], mixed]) if self.concat_embedding else mixed

    def __skbert_export__(self) -> LayerMix:
        weights = None if self._is("concat") else self.gamma_ * self.weights_
        shape = len(self.layers_), self.hidden_size_
        return LayerMix(*shape, weights, self.layer_norm, self.concat_embedding)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = self._is(*_LEARNED)
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
