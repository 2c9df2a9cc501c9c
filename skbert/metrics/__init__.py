"""How well the classes of an array separate. Greater is better in every score."""

from skbert.metrics._choosing import nearest_of_other_classes, representatives_of
from skbert.metrics._functions import (
    discriminability_samples,
    discriminability_score,
    h_score,
    knn_score,
    logme_score,
    silhouette_samples,
    silhouette_score,
)
from skbert.metrics._neighbors import uses_faiss
from skbert.metrics._scorer import DiscriminabilityScorer

__all__ = [
    "DiscriminabilityScorer",
    "discriminability_samples",
    "discriminability_score",
    "h_score",
    "knn_score",
    "logme_score",
    "silhouette_samples",
    "silhouette_score",
]
