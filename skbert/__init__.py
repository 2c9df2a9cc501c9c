"""Find which layer of a BERT-like encoder suits your texts, inside scikit-learn."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from skbert.utils import process as _process  # noqa: F401 (registers the fork handlers)
from skbert.utils.moved import MovedModules

if TYPE_CHECKING:
    from skbert.cache import cache_info as cache_info
    from skbert.cache import clear_cache as clear_cache
    from skbert.cache import limit_cache as limit_cache
    from skbert.encoder import TokenStates as TokenStates
    from skbert.ensemble import *
    from skbert.export import *
    from skbert.features import *
    from skbert.linear import *
    from skbert.metrics import DiscriminabilityScorer as DiscriminabilityScorer
    from skbert.model_selection import *
    from skbert.neural import *
    from skbert.reporting import *
    from skbert.storage import *
    from skbert.utils.dask import dask_backend as dask_backend

# Each name is imported on first use, so that a program loads only the packages that it needs.
_EXPORTS = {
    "utils.dask": ["dask_backend"],
    "cache": ["cache_info", "clear_cache", "limit_cache"],
    "encoder": ["TokenStates"],
    "ensemble": [
        "AbstainingRegressor", "BlendClassifier", "BlendRegressor", "BoostedTreesClassifier",
        "BoostedTreesRegressor", "CalibratedClassifier", "LabelSimilarityClassifier",
        "NamedLabelsClassifier", "TableClassifier", "TableRegressor",
    ],
    "export": ["export_onnx"],
    "features": [
        "BertLayerFeaturizer", "BertSpanFeaturizer", "ColumnEncoder", "LayerMixTransformer",
        "SiameseFeaturizer", "TokenNgramVectorizer",
    ],
    "linear": ["ClassMeansClassifier", "Float64Ridge"],
    "metrics": ["DiscriminabilityScorer"],
    "model_selection": ["LayerSearchCV", "ModelSearchCV", "refit"],
    "neural": [
        "BertFineTuneClassifier", "BertFineTuneRegressor", "BertMultitaskEstimator",
        "BiLSTMClassifier", "DistilledClassifier", "DistilledRegressor", "ShallowClassifier",
    ],
    "reporting": ["Report", "evaluate", "predict_table", "report"],
    "storage": ["ModelMetadata", "load", "metadata_of", "save"],
}  # fmt: skip
_PACKAGE_OF = {name: package for package, names in _EXPORTS.items() for name in names}
__all__ = sorted(_PACKAGE_OF)
_SUBMODULES = ("datasets", "exceptions", "geometry", "inspection", "metrics", "plot")

sys.meta_path.append(MovedModules())


def __getattr__(name: str) -> Any:
    if name in _PACKAGE_OF:
        return getattr(import_module(f"skbert.{_PACKAGE_OF[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"skbert.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("skbert")
    raise AttributeError(f"module 'skbert' has no attribute {name!r}")


def __dir__() -> list[str]:
    # help() imports every name listed, and plot needs matplotlib, which may not be installed.
    return sorted({*__all__, *_SUBMODULES, "__version__"} - {"plot"})
