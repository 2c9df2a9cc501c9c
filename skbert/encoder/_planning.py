"""Decide which blocks each text needs, and cut the texts into jobs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skbert.cache import Stores
from skbert.encoder._forward import Job, Outcome, batch_tokens
from skbert.encoder._spec import ResolvedSpec
from skbert.encoder._windows import TokenizedTexts
from skbert.exceptions import CacheWarning
from skbert.text import Text
from skbert.utils.process import PROCESS
from skbert.utils.ragged import runs_within
from skbert.utils.warnings import warn

_DEPTH_BYTES = 4


class Work(NamedTuple):
    """A job, and the rows of the request that it is for."""

    rows: np.ndarray
    job: Job


class Planner:
    """Plans the work so that a grid over layers costs one pass, and one layer only its blocks.

    Every layer that a pass goes through is kept, which serves a descending grid. The token states
    where it stops are kept too, and an ascending grid resumes from them. If a text comes back for a
    deeper layer and those states are gone, a search is under way, and the text is run to the top.

    ``is_missing`` has a row for each of the request's texts, and a column for each of the model's
    layers. ``n_vectors`` counts those of one layer that will have to share the cache.
    """

    def __init__(
        self,
        spec: ResolvedSpec,
        stores: Stores | None,
        texts: list[Text],
        keys: list[bytes],
        is_missing: np.ndarray,
        n_vectors: int,
    ) -> None:
        self._spec, self._stores, self._texts, self._keys = spec, stores, texts, keys
        self._is_missing, self._top = is_missing, spec.checkpoint.depth
        self._vector_bytes = 4 * spec.checkpoint.width
        self._layer_bytes = n_vectors * self._vector_bytes
        is_search = stores is not None and spec.checkpoint.revision in PROCESS.searched_revisions
        self._visits = stores.visits if stores and is_search else None
        self._states = stores.states if stores and is_search else None
        self._visited = np.full(len(texts), -1)  # the deepest layer that an earlier pass reached
        if self._visits is not None:
            rows = np.flatnonzero(is_missing.any(axis=1))
            self._visited[rows] = _depths(self._visits.get([keys[row] for row in rows.tolist()]))
            self._warn_if_encoded_again(rows)

    def jobs(self, rows: np.ndarray, tokens: TokenizedTexts) -> Iterator[Work]:
        """Sort longest first, so that memory runs out early if at all, and batches pad little."""
        order = np.lexsort((-tokens.n_tokens, self._visited[rows]))
        for run in runs_within(np.maximum(tokens.n_tokens[order], 1), batch_tokens(self._spec)):
            yield from self._plan(rows[order[run]], tokens.take(order[run]))

    def record(self, work: Work, outcome: Outcome) -> None:
        if self._visits is None or work.job.stop == 0:
            return
        depth = work.job.stop.to_bytes(_DEPTH_BYTES, "little")
        self._visits.put({self._keys[row]: depth for row in work.rows.tolist()})
        if self._states is not None and outcome.states is not None:
            by_text = np.split(outcome.states, np.cumsum(work.job.texts.n_tokens)[:-1])
            pairs = zip(self._state_keys(work.rows), by_text, strict=True)
            self._states.put({key: depth + states.tobytes() for key, states in pairs})

    def _plan(self, rows: np.ndarray, tokens: TokenizedTexts) -> Iterator[Work]:
        saved = self._states.get(self._state_keys(rows)) if self._states else [None] * len(rows)
        depths, stops, visited = _depths(saved), self._deepest_missing(rows), self._visited[rows]
        resumes = (depths >= 0) & (depths <= self._is_missing[rows].argmax(axis=1))
        starts = np.where(resumes, depths, 0)
        if self._has_room_for(self._top + 1):
            stops[~resumes & (visited > 0) & (visited < stops)] = self._top
        for start, stop in sorted(set(zip(starts.tolist(), stops.tolist(), strict=True))):
            members = np.flatnonzero((starts == start) & (stops == stop))
            texts = tokens if len(members) == len(rows) else tokens.take(members)
            job = Job(texts, start, stop, self._layers_to_keep(rows[members], start, stop))
            if start:
                arrays = [
                    np.frombuffer(saved[k] or b"", "<f4", offset=_DEPTH_BYTES) for k in members
                ]
                job.resumed = np.concatenate(arrays).reshape(-1, self._spec.checkpoint.width)
            if self._states is not None and start < stop < self._top:
                size = int(texts.n_tokens.sum()) * self._vector_bytes
                job.keep_states = fits(size, self._states.max_bytes)
            yield Work(rows[members], job)

    def _state_keys(self, rows: np.ndarray) -> list[bytes]:
        return self._spec.state_keys([self._texts[row] for row in rows.tolist()])

    def _deepest_missing(self, rows: np.ndarray) -> np.ndarray:
        return self._is_missing.shape[1] - 1 - self._is_missing[rows, ::-1].argmax(axis=1)

    def _layers_to_keep(self, rows: np.ndarray, start: int, stop: int) -> list[int]:
        wanted = self._is_missing[rows].any(axis=0)
        if self._has_room_for(stop + 1):
            # An earlier pass kept the layers up to where this one resumes.
            wanted[start + 1 if start else 0 : stop + 1] = True
        return np.flatnonzero(wanted).tolist()

    def _has_room_for(self, n_layers: int) -> bool:
        if self._stores is None:
            return False
        limit = self._stores.results.max_bytes
        if limit is None:
            # Token states are large, so a folder gets only the layers that were asked for.
            return self._spec.pooling is not None
        return fits(n_layers * self._layer_bytes, limit)

    def _warn_if_encoded_again(self, rows: np.ndarray) -> None:
        visited, deepest = self._visited[rows], self._deepest_missing(rows)
        repeats = visited[(visited >= deepest) & (deepest > 0)]
        bounded = self._stores is not None and self._stores.results.max_bytes is not None
        if len(repeats) and bounded and not self._has_room_for(int(repeats.max()) + 1):
            message = (
                "Texts are being encoded again because their layers do not all fit in the cache. "
                "Pass {option:'some/folder'}, or raise the environment variable SKBERT_CACHE_MB."
            )
            warn(CacheWarning(message, option="cache"))


def _depths(entries: list[bytes | None] | list[None]) -> np.ndarray:
    return np.array([int.from_bytes(e[:_DEPTH_BYTES], "little") if e else -1 for e in entries], int)


def fits(size: int, limit: int | None) -> bool:
    # The margin is for keys, and for the test fold that follows a training fold.
    return limit is None or size <= 0.7 * limit
