"""The settings that say how a row is read and encoded, as one value."""

import inspect
import os
from dataclasses import dataclass, fields
from typing import Any, Self


@dataclass(frozen=True)
class EncoderSpec:
    """The only list of these settings. Each is documented in ``BertLayerFeaturizer``."""

    model: str | os.PathLike[str]
    revision: str | None = None
    pooling: str | None = "mean"
    special_tokens: bool = True
    prefix: str = ""
    pairs: bool = False
    max_length: int | None = None
    long_texts: str = "truncate"
    precision: str = "float32"
    device: str = "auto"

    @classmethod
    def of(cls, owner: Any) -> Self:
        """Read the settings from an estimator. Those that it does not have keep their defaults."""
        names = (field.name for field in fields(cls))
        return cls(**{name: getattr(owner, name) for name in names if hasattr(owner, name)})

    def params_for(self, estimator_class: type) -> dict[str, Any]:
        """Return the settings that a class takes, as keyword arguments for it."""
        taken = inspect.signature(estimator_class).parameters
        return {name: value for name, value in vars(self).items() if name in taken}
