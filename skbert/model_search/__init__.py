"""The search over encoders, layers and kinds of model, within a limit on time."""

from skbert.model_search._search import ModelSearchCV

__all__ = ["ModelSearchCV"]
