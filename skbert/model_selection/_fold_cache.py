"""The one store of finished folds, from which an interrupted or repeated search carries on."""

import hashlib
import json
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy

from skbert.cache import FINISHED_FOLD, entry_key, open_stores
from skbert.model_selection._fold_results import FoldResult
from skbert.model_selection._folds import Fold
from skbert.utils.process import PROCESS

_MAX_BYTES = 2**26
_LIBRARIES = ("scikit-learn", "numpy", "scipy", "torch", "transformers")


class FinishedFold(NamedTuple):
    """A result for each model of a family, and the warnings that their fit raised."""

    results: list[FoldResult]
    warnings: list[dict[str, Any]]


@dataclass(frozen=True)
class FoldCache:
    """Keeps folds in the user's ``cache``, under a digest of everything that they depend on."""

    cache: Any = None
    digest: bytes = b""

    def given(self, *facts: Any) -> Self:
        """Return the store for results that depend on these facts too."""
        if self.cache is None:
            return self
        digest = hashlib.blake2b(self.digest or _code_digest(), digest_size=16)
        for fact in facts:
            content = fact.tobytes() if isinstance(fact, np.ndarray) else ascii(fact).encode()
            digest.update(hashlib.blake2b(content).digest())
        return replace(self, digest=digest.digest())

    def get(self, fold: Fold) -> FinishedFold | None:
        stores = open_stores(self.cache)
        entry = stores and stores.results.get([self._key(fold)])[0]
        if not entry:
            return None
        header, _, content = entry.partition(b"\n")
        (plain, warnings), arrays = json.loads(header), safetensors.numpy.load(content)
        results = [
            FoldResult(scores, {name: arrays[f"{k} {name}"] for name in names}, *rest)
            for k, (scores, names, *rest) in enumerate(plain)
        ]
        return FinishedFold(results, warnings)

    def put(self, fold: Fold, finished: FinishedFold) -> None:
        if (stores := open_stores(self.cache)) is None:
            return
        arrays = {
            f"{k} {name}": np.ascontiguousarray(values)
            for k, result in enumerate(finished.results)
            for name, values in result.outputs.items()
        }
        if sum(values.nbytes for values in arrays.values()) < _MAX_BYTES:
            plain = [(scores, list(outputs), *rest) for scores, outputs, *rest in finished.results]
            header = json.dumps([plain, finished.warnings], default=float).encode()
            stores.results.put({self._key(fold): header + b"\n" + safetensors.numpy.save(arrays)})

    def _key(self, fold: Fold) -> bytes:
        return entry_key(FINISHED_FOLD, self.given(*fold).digest)


def settings_of(estimator: Any) -> list[Any]:
    """Return the parameters that decide what an estimator learns, as text."""
    irrelevant = ("cache", "callbacks", "n_jobs", "verbose", "steps")
    return [
        (name, type(value).__name__ if hasattr(value, "get_params") else repr(value))
        for name, value in sorted(estimator.get_params().items())
        if name.rpartition("__")[2] not in irrelevant
    ]


@PROCESS.memoize(1)
def _code_digest() -> bytes:
    """skbert's own code is read, because it changes more often than its version number."""
    modules = sorted(Path(__file__).parents[1].rglob("*.py"))
    versions = " ".join(metadata.version(name) for name in _LIBRARIES).encode()
    return hashlib.blake2b(versions + b"".join(module.read_bytes() for module in modules)).digest()
