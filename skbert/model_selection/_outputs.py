"""A candidate's raw outputs on a fold's test rows, and the cache's record of finished folds."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from skbert.cache import entry_key, open_stores
from skbert.ensemble import scores_of
from skbert.model_selection._folds import Fold
from skbert.utils.process import PROCESS
from skbert.utils.target import Target

# No encoder has this many layers, so the cache's own entries never have such a key.
_AS_LAYER = 0xFFFF
_MAX_BYTES = 2**26


class FoldOutputs(NamedTuple):
    """``values`` is (n_candidates, n_test_rows, k): a score a class or label, or the numbers."""

    values: np.ndarray
    seconds: float


def raw_outputs(model: Any, X: Any, target: Target) -> np.ndarray:
    if target.is_regression:
        predicted = np.asarray(model.predict(X), dtype=np.float64)
        return predicted.reshape(len(predicted), -1)
    scores = scores_of(model, X, target.classes, is_multilabel=target.is_multilabel)
    return scores.astype(np.float32)


@dataclass(frozen=True)
class Journal:
    """Keeps outputs in a cache, under a digest of all that they depend on, to resume a search."""

    cache: Any
    digest: bytes = b""

    @classmethod
    def of_rows(cls, cache: Any, texts: list[Any], target: Target) -> Self:
        rows = texts, target.kind, target.columns().tobytes(), target.weights.tobytes()
        return cls(cache).of(_code_digest(), *rows, np.ravel(target.classes).tolist())

    def of(self, *facts: Any) -> Self:
        digest = hashlib.blake2b(self.digest, digest_size=16)
        for fact in facts:
            digest.update(hashlib.blake2b(_as_bytes(fact)).digest())
        return replace(self, digest=digest.digest())

    def get(self, fold: Fold, target: Target) -> FoldOutputs | None:
        stores = open_stores(self.cache)
        entry = stores and stores.results.get([self._key(fold)])[0]
        if not entry:
            return None
        seconds, width = np.frombuffer(entry, "<f8", count=2)
        values = np.frombuffer(entry, "<f8" if target.is_regression else "<f4", offset=16)
        return FoldOutputs(values.reshape(-1, len(fold[1]), int(width)), float(seconds))

    def put(self, fold: Fold, outputs: FoldOutputs) -> None:
        stores = open_stores(self.cache)
        if stores is not None and outputs.values.nbytes < _MAX_BYTES:
            head = np.array([outputs.seconds, outputs.values.shape[2]], "<f8")
            stores.results.put({self._key(fold): head.tobytes() + outputs.values.tobytes()})

    def _key(self, fold: Fold) -> bytes:
        return entry_key(_AS_LAYER, self.of(*(rows.tobytes() for rows in fold)).digest)


def settings_of(estimator: Any) -> list[Any]:
    """Return the parameters that decide what an estimator learns, as text."""
    running = ("cache", "callbacks", "n_jobs", "verbose", "steps")
    return [
        (name, type(value).__name__ if hasattr(value, "get_params") else repr(value))
        for name, value in sorted(estimator.get_params().items())
        if name.rpartition("__")[2] not in running
    ]


def _as_bytes(fact: Any) -> bytes:
    return fact if isinstance(fact, bytes) else ascii(fact).encode()


@PROCESS.memoize(1)
def _code_digest() -> bytes:
    """skbert's code changes more often than its version."""
    modules = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.blake2b(b"".join(module.read_bytes() for module in modules)).digest()
