"""The search over an encoder's layers, and the search over encoders and kinds of model."""

from skbert.model_selection._candidate import Status
from skbert.model_selection._layer_search import LayerSearchCV
from skbert.model_selection._model_search import ModelSearchCV
from skbert.model_selection._recorded import recorded_model
from skbert.model_selection._refit import refit
from skbert.model_selection._results import (
    LayerSearchResult,
    ModelSearchResult,
    Result,
    SearchResult,
    read_result,
    rule_of,
)
from skbert.model_selection._scoring import make_scoring
from skbert.model_selection._training_rows import find_training_rows

__all__ = ["LayerSearchCV", "ModelSearchCV", "refit"]
