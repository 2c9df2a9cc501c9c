import os
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skbert.backends import Checkpoint, Declared, read_declared
from skbert.encoder import EncoderSpec, ResolvedSpec, TokenStates
from skbert.exceptions import InputError
from skbert.features._columns import check_columns
from skbert.features._dense import output_width, with_dense_layers
from skbert.features._frozen import FrozenFeaturizer
from skbert.features._output import refuse_table_of_tokens, wants_table
from skbert.text import read_texts, spelling_of
from skbert.utils.export_steps import FrozenEncoder
from skbert.utils.layer_axis import with_layers
from skbert.utils.readings import Reading, tell


@dataclass(eq=False, repr=False, kw_only=True)
class BertLayerFeaturizer(FrozenFeaturizer):
    """Turn texts into the hidden states of a frozen encoder, at any layer.

    States are cached and shared by every clone, so a grid search over ``layer`` costs about one
    pass of the encoder. They do not depend on the other rows, so nothing leaks between folds.

    Parameters
    ----------
    model : str or path, default="google-bert/bert-base-uncased"
        A name on the Hugging Face hub, or a folder written by ``save_pretrained``.
    layer : int, list of int or "all", default=-1
        0 is the embedding output and ``k`` the output of block ``k``; a negative number counts
        from the end. A list or "all" adds a layer axis to the output.
    pooling : {"auto", "mean", "cls", "max", "last"} or None, default="auto"
        How a text's tokens become one vector. "auto" follows what a sentence-transformers
        checkpoint declares: its pooling, prompt and length, and its dense layers after the last
        layer. For any other model it is "mean". "cls" is the first token's state, never the
        pooler's. None keeps every token, in a :class:`TokenStates`.
    special_tokens : bool, default=True
        False leaves ``[CLS]``, ``[SEP]`` and the like out of "mean", "max" and token states.
        The model always sees them.
    normalize : bool, default=False
        Scale each output vector to unit length.
    prefix : str or None, default=None
        Goes before every text and window, and is pooled with it. With ``pooling="auto"``, None is
        the checkpoint's default prompt, or "query: " for an e5 model. Otherwise it is no prefix.
    pairs : bool, default=False
        Read two columns, and encode each row as one sequence of two segments.
    max_length : int or None, default=None
        Tokens in a sequence, special ones included. None is the most that the model takes, or
        with ``pooling="auto"`` the length that it declares.
    long_texts : {"truncate", "chunk", "error"}, default="truncate"
        "truncate" keeps the start and warns. "chunk" covers the text with windows and pools over
        all their tokens; "cls" and "last" are then averaged over the windows.
    cache : "auto", "user", path or None, default="auto"
        "auto" is bounded memory, shared with joblib workers. A folder persists, and "user" is the
        user's cache folder. None turns caching off.
    device : str, default="auto"
        A torch device. "auto" takes CUDA or MPS where present.
    precision : {"float32", "bfloat16", "float16"}, default="float32"
        The type that the model computes in. The output is always float32.
    revision : str or None, default=None
        A branch, tag or commit. None is the copy already downloaded, or else the latest.
    n_jobs : int or None, default=None
        joblib workers to encode with. One process already uses all cores.
    verbose : bool or "auto", default="auto"
        Show a progress bar. "auto" does so on a terminal or in a notebook, after a few seconds.

    Attributes
    ----------
    revision_ : str
        The model's commit, or its folder's fingerprint. ``transform`` uses only this version.
    layers_ : list of int
        The layers returned, counted from 0.
    n_layers_ : int
        The layers that the model has, the embedding output included.
    hidden_size_ : int
        The width of a state.
    max_length_ : int
        The length at which texts are cut.
    n_features_in_ : int
        The number of text columns. Set only when ``X`` is a table.
    feature_names_in_ : ndarray of str
        Their names. Set only when ``X`` has string column names.

    Examples
    --------
    >>> from skbert import BertLayerFeaturizer
    >>> featurizer = BertLayerFeaturizer("google/bert_uncased_L-2_H-128_A-2", layer=1)
    >>> featurizer.fit_transform(["A first text.", "And another."]).shape
    (2, 128)
    >>> featurizer.set_params(layer="all").fit_transform(["A first text."]).shape
    (1, 3, 128)
    """

    __module__ = "skbert"
    _state_version = 4

    pooling: Any = "auto"
    prefix: str | None = None
    special_tokens: bool = True
    pairs: bool = False
    long_texts: str = "truncate"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the texts and the parameters, and pin the model's version. No text is encoded.

        Parameters
        ----------
        X : list, array, Series or table
            Strings in one column, or in two with ``pairs=True``.
        y : ignored
        """
        self._check_parameters()
        texts = read_texts(X, pairs=self.pairs)
        self._asks_for_segments = True
        self._declared: dict[str, Any] = {}
        self._spelling = spelling_of(texts)
        return self._fit(X, texts)

    def transform(self, X: Any) -> Any:
        """Encode texts. Safe to call from many threads.

        Parameters
        ----------
        X : list, array, Series or table
            Strings in one column, or in two with ``pairs=True``.

        Returns
        -------
        ndarray of shape (n, d) or (n, n_layers, d), or TokenStates
            It carries the layers' numbers to skbert's mix, scorer and search. As a DataFrame,
            several layers stand side by side.
        """
        check_is_fitted(self)
        self._check_parameters()
        texts = read_texts(X, pairs=self.pairs)
        check_columns(self, X)
        if self.pooling is None:
            refuse_table_of_tokens(self)
        checkpoint, layers = self._fitted_checkpoint(), self._layers()
        states = self._encoder(checkpoint).encode(texts, layers)
        if self.pooling is None:
            has_numbers = not isinstance(self.layer, Integral) and len(set(layers)) == len(layers)
            return TokenStates(
                [self._finish(item) for item in states],
                offsets=states.offsets,
                special_mask=states.special_mask,
                layers=layers if has_numbers else None,
            )
        vectors = self._finish(states)
        tell(Reading(self, vectors))
        if wants_table(self):
            return vectors.reshape(len(vectors), -1)
        return with_layers(vectors, layers, checkpoint.n_blocks)

    def _resolve_spec(self, checkpoint: Checkpoint, **overrides: Any) -> ResolvedSpec:
        spec = EncoderSpec.of(self).resolve(checkpoint, self._declaration(checkpoint), **overrides)
        return spec if self._asks_for_segments else replace(spec, asks_for_segments=False)

    def _declaration(self, checkpoint: Checkpoint | None = None) -> Declared:
        """It is read once and kept, so that a saved model does not depend on those files."""
        if self.pooling != "auto":
            return Declared()
        if not self._declared:
            declared = read_declared(checkpoint or self._fitted_checkpoint())
            if declared.unsupported:
                raise InputError(
                    "{model!r} declares {unsupported}, which skbert cannot follow. To use its "
                    "layers without that, set {option:'mean'}.",
                    model=os.fspath(self.model),
                    unsupported=declared.unsupported,
                    option="pooling",
                )
            self._declared = dict(vars(declared))
        return Declared(**self._declared)

    def _is_last(self) -> list[bool]:
        return [layer == self.n_layers_ - 1 for layer in self._layers()]

    def _width(self) -> int:
        declared = self._declaration()
        pooled = self.hidden_size_ * len(declared.pooling.split("+"))
        return output_width(pooled, self._is_last(), declared.dense)

    def _finish(self, states: np.ndarray) -> np.ndarray:
        states = with_dense_layers(states, self._is_last(), self._declaration().dense)
        states = self._normalized(states)
        return states[:, 0] if isinstance(self.layer, Integral) else states

    def __skbert_export__(self) -> FrozenEncoder:
        spec = self._resolve_spec(self._fitted_checkpoint(), device="cpu")
        has_layer_axis, dense = not isinstance(self.layer, Integral), self._declaration().dense
        return FrozenEncoder(
            spec,
            self._layers(),
            has_layer_axis,
            self.normalize,
            dense,
            self._width(),
            spelling=self._spelling,
        )

    def _upgrade_state(self, state: dict[str, Any], version: int) -> None:
        if version < 2 and "revision_" in state:
            state["_asks_for_segments"] = False  # it was fitted without token type ids
        if version < 3 and "revision_" in state:
            state["_declared"] = {}
        if version < 4 and "revision_" in state:
            state["_spelling"] = None


def with_default_featurizer(params: dict[str, Any], name: str, current: Any) -> dict[str, Any]:
    """Let ``set_params`` reach into a parameter whose None stands for the default featurizer."""
    if params.get(name, current) is None and any(key.startswith(f"{name}__") for key in params):
        return params | {name: BertLayerFeaturizer()}
    return params
