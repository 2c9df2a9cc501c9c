"""Find which layer of a BERT-like encoder suits your texts, inside scikit-learn."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skbert._dask import dask_backend
    from skbert.encoder import TokenStates, cache_info, clear_cache
    from skbert.features import BertLayerFeaturizer, LayerMixTransformer, SiameseFeaturizer
    from skbert.metrics import DiscriminabilityScorer
    from skbert.model_selection import LayerSearchCV
    from skbert.neural import (
        BertFineTuneClassifier,
        BertFineTuneRegressor,
        BertMultitaskEstimator,
        BiLSTMClassifier,
        ShallowClassifier,
    )
    from skbert.storage import load, save

__all__ = [
    "BertFineTuneClassifier",
    "BertFineTuneRegressor",
    "BertLayerFeaturizer",
    "BertMultitaskEstimator",
    "BiLSTMClassifier",
    "DiscriminabilityScorer",
    "LayerMixTransformer",
    "LayerSearchCV",
    "ShallowClassifier",
    "SiameseFeaturizer",
    "TokenStates",
    "cache_info",
    "clear_cache",
    "dask_backend",
    "load",
    "save",
]

# Names load on first use, so that a program pays only for the packages that it needs.
_PACKAGE_OF = {
    "BertFineTuneClassifier": "neural",
    "BertFineTuneRegressor": "neural",
    "BertLayerFeaturizer": "features",
    "BertMultitaskEstimator": "neural",
    "BiLSTMClassifier": "neural",
    "DiscriminabilityScorer": "metrics",
    "LayerMixTransformer": "features",
    "LayerSearchCV": "model_selection",
    "ShallowClassifier": "neural",
    "SiameseFeaturizer": "features",
    "TokenStates": "encoder",
    "cache_info": "encoder",
    "clear_cache": "encoder",
    "dask_backend": "_dask",
    "load": "storage",
    "save": "storage",
}
_SUBMODULES = ("datasets", "exceptions", "geometry", "metrics", "plot")


def __getattr__(name: str) -> Any:
    if name in _PACKAGE_OF:
        return getattr(import_module(f"skbert.{_PACKAGE_OF[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"skbert.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("skbert")
    raise AttributeError(f"module 'skbert' has no attribute {name!r}")


def __dir__() -> list[str]:
    # help() fetches every name listed, and an install of the scorer alone has no matplotlib.
    return sorted({*__all__, *_SUBMODULES, "__version__"} - {"plot"})
