"""Analyses of an encoder's embeddings and layers. Each takes a hub name or a folder first."""

from skbert.geometry._analogies import AnalogyRanks, evaluate_analogies
from skbert.geometry._embeddings import (
    EmbeddingCorrelations,
    embedding_correlations,
    norm_by_frequency,
)
from skbert.geometry._layers import anisotropy, layer_cka, layer_correlations
from skbert.geometry._words import nearest_words, project_words

__all__ = [
    "AnalogyRanks",
    "EmbeddingCorrelations",
    "anisotropy",
    "embedding_correlations",
    "evaluate_analogies",
    "layer_cka",
    "layer_correlations",
    "nearest_words",
    "norm_by_frequency",
    "project_words",
]
