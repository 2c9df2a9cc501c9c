from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from skbert.encoder import TokenStates
from skbert.features._bert_layer import BertLayerFeaturizer, with_default_featurizer
from skbert.features._columns import check_columns, check_input_features, record_columns
from skbert.features._output import wants_table
from skbert.features._tags import TextInputMixin
from skbert.text import read_texts
from skbert.utils.choices import check_choice
from skbert.utils.estimator import VersionedEstimator
from skbert.utils.export_steps import Siamese
from skbert.utils.layer_axis import like

_PARTS = ("u", "v", "difference", "product")


class SiameseFeaturizer(TextInputMixin, TransformerMixin, VersionedEstimator):
    """Run one text transformer over both texts of each pair, and compare the two vectors.

    Parameters
    ----------
    transformer : transformer or Pipeline, default=None
        Takes a list of strings. It is fitted on the texts of both columns, without ``y``. None is
        a default :class:`BertLayerFeaturizer`, which ``transformer__layer`` and the like also set.
    combine : {"features", "cosine"}, default="features"
        "features" gives ``[u, v, |u - v|, u * v]``. "cosine" gives one column, which is 0 where
        a vector is zero. A layer axis is kept.

    Attributes
    ----------
    transformer_ : transformer
        The fitted clone.
    n_features_in_ : int
        2. Set only when ``X`` is a table.
    feature_names_in_ : ndarray of str
        Set only when ``X`` has string column names.

    Examples
    --------
    >>> from skbert import BertLayerFeaturizer, SiameseFeaturizer
    >>> bert = BertLayerFeaturizer("google/bert_uncased_L-2_H-128_A-2")
    >>> pairs = [("The bus is late.", "The bus is delayed."), ("The bus is late.", "I like figs.")]
    >>> near, far = SiameseFeaturizer(bert, combine="cosine").fit_transform(pairs)[:, 0]
    >>> bool(near > far)
    True
    """

    __module__ = "skbert"

    def __init__(self, transformer: Any = None, *, combine: str = "features") -> None:
        self.transformer = transformer
        self.combine = combine

    def set_params(self, **params: Any) -> Self:
        """Set parameters, also those of the default transformer."""
        params = with_default_featurizer(params, "transformer", self.transformer)
        return super().set_params(**params)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the transformer on the texts of ``X``: two columns, or a list of 2-tuples."""
        check_choice("combine", self.combine, ("features", "cosine"))
        first, second = zip(*read_texts(X, pairs=True), strict=True)
        transformer = BertLayerFeaturizer() if self.transformer is None else clone(self.transformer)
        with config_context(transform_output="default"):
            self.transformer_ = transformer.fit([*first, *second])
        record_columns(self, X)
        return self

    def transform(self, X: Any) -> Any:
        """Return (n, 4 d) or (n, 1); with a layer axis, (n, n_layers, 4 d) or (n, n_layers, 1)."""
        check_is_fitted(self)
        pairs = read_texts(X, pairs=True)
        check_columns(self, X)
        row_of: dict[str, int] = {}
        rows = np.array([[row_of.setdefault(text, len(row_of)) for text in pair] for pair in pairs])
        vectors = self._vectors(list(row_of))
        combined = self._combine(vectors[rows[:, 0]], vectors[rows[:, 1]])
        if combined.ndim < 3:
            return combined
        stack = np.asarray(combined)
        return stack.reshape(len(pairs), -1) if wants_table(self) else like(stack, vectors)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Put ``u__``, ``v__``, ``difference__`` or ``product__`` before the inner names."""
        check_is_fitted(self)
        check_input_features(self, input_features)
        shape = self._vectors([""]).shape
        n_layers = shape[1] if len(shape) == 3 else 1
        if self.combine == "cosine":
            names = [f"cosine_{k}" for k in range(n_layers)] if n_layers > 1 else ["cosine"]
        else:
            by_layer = np.split(self.transformer_.get_feature_names_out(), n_layers)
            names = [f"{part}__{name}" for own in by_layer for part in _PARTS for name in own]
        return np.array(names, dtype=object)

    def _vectors(self, texts: list[str]) -> Any:
        # A table would flatten the layer axis.
        with config_context(transform_output="default"):
            vectors = self.transformer_.transform(texts)
        if isinstance(vectors, TokenStates):
            raise ValueError("SiameseFeaturizer needs one vector a text. Set pooling='mean'.")
        is_sparse = sparse.issparse(vectors)
        vectors = sparse.csr_array(vectors) if is_sparse else like(np.asarray(vectors), vectors)
        return vectors if vectors.dtype.kind == "f" else vectors.astype(np.float64)

    def _combine(self, u: Any, v: Any) -> Any:
        if self.combine == "features":
            parts = [u, v, abs(u - v), u * v]
            return sparse.hstack(parts, "csr") if sparse.issparse(u) else np.concatenate(parts, -1)
        norms = np.sqrt((u * u).sum(axis=-1)) * np.sqrt((v * v).sum(axis=-1))
        return ((u * v).sum(axis=-1) / np.where(norms > 0, norms, 1))[..., None]

    def __skbert_export__(self) -> Siamese:
        return Siamese([self.transformer_], is_cosine=self.combine == "cosine")
