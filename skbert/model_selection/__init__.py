"""The cross-validated search over an encoder's layers."""

from skbert.model_selection._search import LayerSearchCV

__all__ = ["LayerSearchCV"]
