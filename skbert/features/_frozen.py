"""What the featurizers of texts and of spans share: a pinned encoder, and how it is stored."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skbert.backends import (
    Checkpoint,
    IncludedCheckpoint,
    find_checkpoint,
    open_checkpoint,
    usable_device,
)
from skbert.cache import check_cache, share_if_dispatching
from skbert.encoder import Encoder, ResolvedSpec, resolve_layers, warn_if_unsuited
from skbert.features._columns import check_input_features, record_columns
from skbert.features._dense import unit_length
from skbert.features._tags import TextInputMixin
from skbert.text import Text
from skbert.utils.choices import check_choice
from skbert.utils.estimator import State, VersionedEstimator
from skbert.utils.progress import check_verbose


@dataclass(eq=False, repr=False)
class FrozenFeaturizer(TextInputMixin, TransformerMixin, VersionedEstimator):
    """A subclass supplies ``fit``, ``transform`` and ``_resolve_spec``."""

    __skbert_frozen__ = True

    model: str | os.PathLike[str] = "google-bert/bert-base-uncased"
    _: KW_ONLY
    layer: int | Sequence[int] | str = -1
    pooling: Any = "mean"
    normalize: bool = False
    prefix: Any = ""
    max_length: int | None = None
    cache: str | os.PathLike[str] | None = "auto"
    device: str = "auto"
    precision: str = "float32"
    revision: str | None = None
    n_jobs: int | None = None
    verbose: bool | str = "auto"

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the output's columns ``layer3_0``, ``layer3_1`` and so on, layer by layer."""
        check_is_fitted(self)
        check_input_features(self, input_features)
        layers = self._layers()
        names = [f"layer{layer}_{unit}" for layer in layers for unit in range(self._width())]
        return np.array(names, dtype=object)

    def _width(self) -> int:
        return self.hidden_size_

    def _check_parameters(self) -> None:
        check_choice("normalize", self.normalize, (True, False))
        check_cache(self.cache)
        check_verbose(self.verbose)
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise ValueError(f"n_jobs must be None or an int other than 0; got {self.n_jobs!r}.")

    def _resolve_spec(self, checkpoint: Checkpoint) -> ResolvedSpec:
        raise NotImplementedError

    def _encoder(self, checkpoint: Checkpoint) -> Encoder:
        return Encoder(self._resolve_spec(checkpoint), self.cache, self.n_jobs, self.verbose)

    def _fit(self, X: Any, texts: Sequence[Text]) -> Self:
        checkpoint = open_checkpoint(self.model, self.revision)
        layers = resolve_layers(self.layer, checkpoint.n_blocks)
        encoder = self._encoder(checkpoint)
        warn_if_unsuited(texts, checkpoint)
        encoder.expect_search()
        record_columns(self, X)
        self.__dict__.pop("_included", None)
        self.revision_ = checkpoint.revision
        self.layers_ = layers
        self.n_layers_ = checkpoint.n_blocks + 1
        self.hidden_size_ = checkpoint.width
        self.max_length_ = encoder.spec.max_length
        return self

    def _layers(self) -> list[int]:
        """Unlike ``layers_``, this follows a change of ``layer`` after ``fit``."""
        return resolve_layers(self.layer, self.n_layers_ - 1)

    def _fitted_checkpoint(self) -> Checkpoint:
        """Return the blocks that came in a saved file if they suffice, or else the whole model."""
        included = getattr(self, "_included", None)
        if not included:
            return find_checkpoint(self.model, self.revision_)
        if max(self._layers()) <= included["top"]:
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
        return unit_length(states) if self.normalize else states

    def __skbert_state__(self) -> State:
        attributes = super().__skbert_state__().attributes
        attributes.pop("_included", None)
        if not hasattr(self, "revision_"):
            return State(attributes)
        top = max(self._layers())
        return State(attributes, encoder=(self._fitted_checkpoint(), top))

    def __skbert_restore__(self, *, device: str, cache: Any, weights: Any) -> None:
        super().__skbert_restore__(device=device, cache=cache, weights=weights)
        if weights is not None:
            self._included = weights

    def __getstate__(self) -> dict[str, Any]:
        share_if_dispatching()
        return super().__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "revision_" in state and self.device != "auto" and usable_device(self.device) == "cpu":
            self.device = "cpu"
