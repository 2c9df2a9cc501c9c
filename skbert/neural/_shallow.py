from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import validate_data

from skbert.backends import resolve_device
from skbert.neural._auto import enough_epochs
from skbert.neural._base import arrays_of
from skbert.neural._docstrings import with_shared_docs
from skbert.neural._predictors import NeuralClassifier
from skbert.utils.export_steps import ShallowNet


@with_shared_docs
@dataclass(eq=False, repr=False, kw_only=True)
class ShallowClassifier(NeuralClassifier):
    """A net of one hidden CELU layer, on one vector a text.

    ``X`` has the shape (n, d). The net trains in float64 if ``X`` is that, or else in float32.

    Parameters
    ----------
    hidden_size : int, default=384
    learning_rate : float, default=2**-8
        Adam's rate, which is constant.
    batch_size : int, default=64
    max_epochs : int or "auto", default="auto"
        "auto" is the geometry paper's 5, or as many more as it takes to make 50 steps.
    {class_weight}
    {training}

    Attributes
    ----------
    {fitted_classes}
    n_features_in_ : int
    max_epochs_ : int
        The value used, with "auto" resolved.
    {fitted}

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from skbert import ShallowClassifier
    >>> X, y = make_blobs(300, n_features=8, random_state=0)
    >>> ShallowClassifier().fit(X, y).score(X, y)
    1.0
    """

    __module__ = "skbert"
    _automatic = ("max_epochs",)
    _first_defaults: ClassVar[dict[str, Any]] = {"max_epochs": 5}

    hidden_size: int = field(default=384, kw_only=False)
    learning_rate: float = 2**-8
    batch_size: int = 64
    max_epochs: int | str = "auto"

    def _auto_settings(self, n_rows: int) -> dict[str, Any]:
        return {"max_epochs": enough_epochs(n_rows, self.batch_size, min_epochs=5, min_steps=50)}

    def _read_inputs(self, X: Any, *, reset: bool) -> np.ndarray:
        if len(getattr(X, "shape", ())) == 3:
            raise ValueError(
                f"X has the shape {X.shape}, with several layers. Set one layer on the featurizer, "
                "or put a LayerMixTransformer before this step."
            )
        X = validate_data(self, X, dtype=[np.float32, np.float64], reset=reset)
        if reset:
            has_float64 = not resolve_device(self.device).startswith("mps")
            self._architecture = {
                "n_features": X.shape[1],
                "hidden_size": int(self.hidden_size),
                "dtype": X.dtype.name if has_float64 else "float32",
            }
        return X

    def _module_class(self) -> type:
        from skbert.neural._feature_nets import ShallowModule

        return ShallowModule

    def __skbert_export__(self) -> ShallowNet:
        hidden = arrays_of(self.net_.module_.hidden)
        return ShallowNet(hidden["weight"], hidden["bias"], self._describe_head())
