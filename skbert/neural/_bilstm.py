from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from skbert.encoder import TokenStates
from skbert.neural._auto import enough_epochs
from skbert.neural._docstrings import with_shared_docs
from skbert.neural._predictors import NeuralClassifier
from skbert.utils.layer_axis import layers_of

_ACCEPTED = "Pass what BertLayerFeaturizer(pooling=None) gives, or a list of (tokens, d) arrays."


@with_shared_docs
@dataclass(eq=False, repr=False, kw_only=True)
class BiLSTMClassifier(NeuralClassifier):
    """A bidirectional LSTM over the states of a text's tokens.

    ``X`` is a :class:`TokenStates` or a list of arrays of shape (tokens, d); with ``mix``, of
    shape (tokens, n_layers, d). Each sequence is read to its own end, with no padding. The last
    forward and backward outputs go to a linear head.

    Parameters
    ----------
    hidden_size : int, default=384
        The width of each direction.
    num_layers : int, default=2
    dropout : float, default=0.2
        Between the LSTM's layers, and before the head.
    mix : {None, "softmax", "free"}, default=None
        Mix the input's layers, with weights that are trained with the net.
    concat_embedding : bool, default=False
        Put the input's first layer beside the mix.
    learning_rate : float, default=2**-11
        Adam's rate, which is constant.
    batch_size : int or "auto", default="auto"
        "auto" is the geometry paper's 64. It is 32 under 1,024 rows, and 16 under 512.
    max_epochs : int or "auto", default="auto"
        "auto" is the paper's 12, or as many more as it takes to make 192 steps.
    {mix_rate}
    {class_weight}
    {training}

    Attributes
    ----------
    {fitted_classes}
    batch_size_, max_epochs_ : int
        The values used, with "auto" resolved.
    {fitted}
    {fitted_mix}
    layers_ : ndarray of shape (n_layers,)
        The layers that those weights belong to. Set if ``X`` carries their numbers.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from skbert import BertLayerFeaturizer, BiLSTMClassifier
    >>> bert = BertLayerFeaturizer("google/bert_uncased_L-2_H-128_A-2", layer=0, pooling=None)
    >>> model = make_pipeline(bert, BiLSTMClassifier(32))
    >>> model.fit(["What a day!", "Never again."], ["glad", "cross"]).predict(["Never again."])
    array(['cross'], dtype='<U5')
    """

    __module__ = "skbert"
    _automatic = ("batch_size", "max_epochs")
    _first_defaults: ClassVar[dict[str, Any]] = {"batch_size": 64, "max_epochs": 12}

    hidden_size: int = field(default=384, kw_only=False)
    num_layers: int = 2
    dropout: float = 0.2
    mix: str | None = None
    concat_embedding: bool = False
    mix_learning_rate: float | str = "auto"
    learning_rate: float = 2**-11
    batch_size: int | str = "auto"
    max_epochs: int | str = "auto"

    def _auto_settings(self, n_rows: int) -> dict[str, Any]:
        """Smaller batches come first, because they add steps at less cost than more epochs do."""
        size = 64 if n_rows >= 1024 else 32 if n_rows >= 512 else 16
        size = size if self.batch_size == "auto" else int(self.batch_size)
        epochs = enough_epochs(n_rows, size, min_epochs=12, min_steps=192)
        return {"batch_size": size, "max_epochs": epochs}

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.concat_embedding and self.mix is None:
            raise ValueError("concat_embedding puts a layer beside the mix. Set mix='softmax' too.")

    def _read_inputs(self, X: Any, *, reset: bool) -> np.ndarray:
        sequences = _read_sequences(X)
        shape = list(sequences[0].shape[1:])
        if not reset:
            if shape != self._architecture["token_shape"]:
                raise ValueError(
                    f"Each token of X has the shape {tuple(shape)}, but in fit it had "
                    f"{tuple(self._architecture['token_shape'])}. Use the same featurizer."
                )
            return sequences
        if self.mix is None and len(shape) == 2:
            raise ValueError(
                f"X holds {shape[0]} layers. Set mix='softmax', or one layer on the featurizer."
            )
        if self.mix is not None and len(shape) == 1:
            raise ValueError(
                "mix needs several layers, but X holds one. Set layer='all' before it."
            )
        if layers_of(X) is not None:
            self.layers_ = np.array(layers_of(X))
        self._architecture = {
            "token_shape": shape,
            "hidden_size": int(self.hidden_size),
            "num_layers": int(self.num_layers),
            "dropout": float(self.dropout),
            "mix": self.mix,
            "concat_embedding": bool(self.concat_embedding),
        }
        return sequences

    def _module_class(self) -> type:
        from skbert.neural._feature_nets import BiLSTMModule

        return BiLSTMModule

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


def _read_sequences(X: Any) -> np.ndarray:
    """Return an array of objects that shares the caller's float32 arrays."""
    if len(getattr(X, "shape", ())) == 2:
        raise ValueError(f"X is a table, not a vector for each token. {_ACCEPTED}")
    if isinstance(X, str | dict) or not hasattr(X, "__len__") or len(X) == 0:
        raise ValueError(f"X holds no sequences. {_ACCEPTED}")
    if not isinstance(X, TokenStates):
        try:
            X = TokenStates(list(X))
        except (ValueError, TypeError) as error:
            raise ValueError(f"X cannot be read as token states. {_ACCEPTED} {error}") from error
    for row, item in enumerate(X):
        if not np.isfinite(item).all():
            raise ValueError(f"The sequence in row {row} holds NaN or infinity. Drop such rows.")
    return np.asarray(X, dtype=object)
