"""What the featurizers of texts and of spans share: a pinned encoder, and how it is stored."""

import os
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skbert.backends import Checkpoint, IncludedCheckpoint, find_checkpoint
from skbert.cache import check_cache, share_if_dispatching
from skbert.encoder import Encoder, resolve_layers
from skbert.features._columns import check_input_features, record_columns
from skbert.utils.choices import check_choice
from skbert.utils.estimator import State, VersionedEstimator
from skbert.utils.progress import check_verbose


class FrozenFeaturizer(TransformerMixin, VersionedEstimator):
    """A subclass is a dataclass with the parameters below, and has ``fit`` and ``transform``."""

    __skbert_frozen__ = True

    model: Any
    layer: Any
    normalize: bool
    cache: Any
    device: str
    n_jobs: int | None
    verbose: bool | str

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the output's columns ``layer3_0``, ``layer3_1`` and so on, layer by layer."""
        check_is_fitted(self)
        check_input_features(self, input_features)
        layers = resolve_layers(self.layer, self.n_layers_ - 1)
        names = [f"layer{layer}_{unit}" for layer in layers for unit in range(self.hidden_size_)]
        return np.array(names, dtype=object)

    def _check_parameters(self) -> None:
        check_choice("normalize", self.normalize, (True, False))
        check_cache(self.cache)
        check_verbose(self.verbose)
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise ValueError(f"n_jobs must be None or an int other than 0; got {self.n_jobs!r}.")

    def _record_fit(self, X: Any, encoder: Encoder, layers: list[int]) -> Self:
        checkpoint = encoder.settings.checkpoint
        encoder.expect_search()
        record_columns(self, X)
        self.__dict__.pop("_included", None)
        self.revision_ = checkpoint.revision
        self.layers_ = layers
        self.n_layers_ = checkpoint.n_blocks + 1
        self.hidden_size_ = checkpoint.width
        self.max_length_ = encoder.settings.max_length
        return self

    def _fitted_checkpoint(self) -> Checkpoint:
        """Return the blocks that came in a saved file if they suffice, or else the whole model."""
        included = getattr(self, "_included", None)
        if not included:
            return find_checkpoint(self.model, self.revision_)
        if max(resolve_layers(self.layer, self.n_layers_ - 1)) <= included["top"]:
            return IncludedCheckpoint(os.fspath(self.model), self.revision_, False, **included)
        try:
            checkpoint = find_checkpoint(self.model, self.revision_)
            _ = checkpoint.config  # a hub model's files are first looked for here
        except OSError as error:
            raise OSError(
                f"The saved file holds the layers up to {included['top']}. A deeper one needs the "
                f"original encoder: pass it to skbert.load as model=. The cause: {error}"
            ) from error
        return checkpoint

    def _normalized(self, states: np.ndarray) -> np.ndarray:
        if not self.normalize:
            return states
        norms = np.sqrt(np.einsum("nld,nld->nl", states, states))[..., None]
        return states / np.where(norms > 0, norms, 1)

    def __skbert_state__(self) -> State:
        attributes = self.__getstate__() | {"cache": None, "device": "auto"}
        attributes.pop("_included", None)
        if not hasattr(self, "revision_"):
            return State(attributes)
        top = max(resolve_layers(self.layer, self.n_layers_ - 1))
        return State(attributes, encoder=(self._fitted_checkpoint(), top))

    def __skbert_restore__(self, *, device: str, cache: Any, weights: Any) -> None:
        self.device, self.cache = device, cache
        if weights is not None:
            self._included = weights

    def __getstate__(self) -> dict[str, Any]:
        share_if_dispatching()
        return super().__getstate__()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags
