"""The dense layers that a sentence-transformers checkpoint puts after its last layer's pooling."""

from typing import Any

import numpy as np

from skbert.backends import ACTIVATIONS


def with_dense_layers(
    vectors: np.ndarray, is_last: list[bool], dense: list[dict[str, Any]]
) -> np.ndarray:
    """Apply them to the last layer of (n, n_layers, d). Narrower layers are padded with zeros."""
    if not (dense and any(is_last)):
        return vectors
    top = vectors[:, is_last]
    for part in dense:
        top = unit_length(top) if part["is_normalized"] else top
        top = ACTIVATIONS[part["activation"]](top @ part["weight"].T + part["bias"])
    width = output_width(vectors.shape[2], is_last, dense)
    found = np.zeros((*vectors.shape[:2], width), np.float32)
    for column, last in enumerate(is_last):
        values = top[:, 0] if last else vectors[:, column]
        found[:, column, : values.shape[1]] = values
    return found


def output_width(pooled_width: int, is_last: list[bool], dense: list[dict[str, Any]]) -> int:
    return max(len(dense[-1]["bias"]) if last and dense else pooled_width for last in is_last)


def unit_length(vectors: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.einsum("nld,nld->nl", vectors, vectors))[..., None]
    return vectors / np.where(norms > 0, norms, 1)
