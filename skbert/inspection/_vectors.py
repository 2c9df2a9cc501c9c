"""One dense vector for each row, from a model's own steps, in which neighbours are looked for."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.random_projection import SparseRandomProjection

from skbert.ensemble import unit_rows
from skbert.utils.readings import Reading
from skbert.utils.warnings import ignoring

_WIDTH_OF_NGRAMS = 512


def joined_vectors(readings: list[Reading], n_rows: int) -> np.ndarray:
    """Put the encoders' unit vectors side by side. N-grams serve only where there is no encoder."""
    own = [reading.vectors for reading in readings if reading.vectors.shape[0] == n_rows]
    if not own:
        raise ValueError(
            "This needs a model that reads its texts with one of skbert's featurizers or "
            "fine-tuning estimators, such as a search's winner."
        )
    dense: list[Any] = [vectors for vectors in own if not sparse.issparse(vectors)]
    if not dense:
        # Denser than usual, because a short text has only a few n-grams.
        projection = SparseRandomProjection(_WIDTH_OF_NGRAMS, density=1 / 16, random_state=0)
        with ignoring("The number of components is higher"):
            dense = [projection.set_params(dense_output=True).fit_transform(own[0])]
    return unit_rows(np.hstack([unit_rows(vectors) for vectors in dense])).astype(np.float32)
