"""Keep the modules that released pickles name importable, wherever their classes are now."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from typing import Any

_NEW_NAMES = {
    "skbert._confidence": "skbert.utils.confidence",
    "skbert._layer_axis": "skbert.utils.layer_axis",
    "skbert.datasets._reading": "skbert.tables",
    "skbert.encoder._cache": "skbert.cache._stores",
    "skbert.encoder._checkpoint": "skbert.backends._checkpoint",
    "skbert.neural._losses": "skbert.training._losses",
    "skbert.neural._net": "skbert.training._net",
    "skbert.neural._tuned_encoder": "skbert.backends._trainable",
    "skbert.tables._reading": "skbert.tables",
}


class MovedModules:
    """An import finder and loader, which answers an old name with the new module."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        return ModuleSpec(name, self) if name in _NEW_NAMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        sys.modules[module.__name__] = import_module(_NEW_NAMES[module.__name__])
