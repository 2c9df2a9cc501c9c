"""Decide which blocks each text needs, and cut the texts into jobs."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from skbert.cache import Stores
from skbert.encoder._forward import Job, Outcome, batch_tokens
from skbert.encoder._spec import ResolvedSpec
from skbert.encoder._windows import Tokenized
from skbert.exceptions import CacheWarning
from skbert.utils.warnings import warn


@dataclass(slots=True)
class Pending:
    """A text, and the layers of it that the cache lacks."""

    row: int
    key: bytes
    state_key: bytes
    tokens: Tokenized
    layers: list[int]
    visited: int = -1  # the deepest layer that an earlier pass reached


class Planner:
    """Plans the work so that a grid over layers costs one pass, and one layer only its blocks.

    Every layer that a pass goes through is kept, which serves a descending grid. The token states
    where it stops are kept too, and an ascending grid resumes from them. If a text comes back for a
    deeper layer and those states are gone, a search is under way, and the text is run to the top.

    ``n_tokens_in_all`` is for texts that come in several batches, which must share the cache.
    """

    def __init__(
        self,
        spec: ResolvedSpec,
        stores: Stores | None,
        pending: list[Pending],
        searching: bool,
        n_tokens_in_all: int = 0,
    ) -> None:
        self._spec = spec
        self._stores = stores
        self._searching = searching and stores is not None
        self._top = spec.checkpoint.depth
        self._vector_bytes = 4 * spec.checkpoint.width
        pooled = spec.pooling is not None
        n_vectors = len(pending) if pooled else sum(item.tokens.n_tokens for item in pending)
        self._layer_bytes = max(n_vectors, n_tokens_in_all) * self._vector_bytes
        if stores is not None and self._searching:
            visits = stores.visits.get([item.key for item in pending])
            for item, visit in zip(pending, visits, strict=True):
                item.visited = -1 if visit is None else _depth(visit)
            self._warn_if_encoded_again(pending)

    def jobs(self, pending: list[Pending]) -> Iterator[tuple[list[Pending], Job]]:
        """Sort longest first, so that memory runs out early if at all, and batches pad little."""
        budget = batch_tokens(self._spec.device)
        group: list[Pending] = []
        size = 0
        for item in sorted(pending, key=lambda item: (item.visited, -item.tokens.n_tokens)):
            if group and size + item.tokens.n_tokens > budget:
                yield from self._plan(group)
                group, size = [], 0
            group.append(item)
            size += max(item.tokens.n_tokens, 1)
        yield from self._plan(group)

    def record(self, items: list[Pending], job: Job, outcome: Outcome) -> None:
        if self._stores is None or not self._searching or job.stop == 0:
            return
        depth = job.stop.to_bytes(4, "little")
        self._stores.visits.put({item.key: depth for item in items})
        if outcome.states is not None:
            pairs = zip(items, outcome.states, strict=True)
            self._stores.states.put({item.state_key: depth + s.tobytes() for item, s in pairs})

    def _plan(self, group: list[Pending]) -> Iterator[tuple[list[Pending], Job]]:
        saved: list[bytes | None] = [None] * len(group)
        if self._stores is not None and self._searching:
            saved = self._stores.states.get([item.state_key for item in group])
        by_span = defaultdict(list)
        for item, states in zip(group, saved, strict=True):
            start, stop = 0, max(item.layers)
            if states is not None and _depth(states) <= min(item.layers):
                start = _depth(states)
            elif 0 < item.visited < stop and self._has_room_for(self._top + 1):
                stop = self._top
            by_span[start, stop].append((item, states))
        for (start, stop), members in by_span.items():
            items = [item for item, _ in members]
            job = Job(
                [item.tokens for item in items],
                start,
                stop,
                self._layers_to_keep(items, start, stop),
            )
            if start:
                arrays = [np.frombuffer(states or b"", "<f4", offset=4) for _, states in members]
                job.resumed = np.concatenate(arrays).reshape(-1, self._spec.checkpoint.width)
            if self._stores is not None and self._searching and start < stop < self._top:
                size = sum(item.tokens.n_tokens for item in items) * self._vector_bytes
                job.keep_states = fits(size, self._stores.states.max_bytes)
            yield items, job

    def _layers_to_keep(self, items: list[Pending], start: int, stop: int) -> list[int]:
        wanted = {layer for item in items for layer in item.layers}
        if self._has_room_for(stop + 1):
            # An earlier pass kept the layers up to where this one resumes.
            wanted.update(range(start + 1 if start else 0, stop + 1))
        return sorted(wanted)

    def _has_room_for(self, n_layers: int) -> bool:
        if self._stores is None:
            return False
        limit = self._stores.results.max_bytes
        if limit is None:
            # Token states are large, so a folder gets only the layers that were asked for.
            return self._spec.pooling is not None
        return fits(n_layers * self._layer_bytes, limit)

    def _warn_if_encoded_again(self, pending: list[Pending]) -> None:
        repeats = [item.visited for item in pending if item.visited >= max(item.layers) > 0]
        bounded = self._stores is not None and self._stores.results.max_bytes is not None
        if repeats and bounded and not self._has_room_for(max(repeats) + 1):
            message = (
                "Texts are being encoded again because their layers do not all fit in the cache. "
                "Pass {option:'some/folder'}, or raise the environment variable SKBERT_CACHE_MB."
            )
            warn(CacheWarning(message, option="cache"))


def share_name(item: Pending) -> str:
    """Name the share of the work that a text belongs to. Every worker finds the same name.

    Texts of similar length go together, which keeps batches efficient.
    """
    return f"{int(2 * math.log2(item.tokens.n_tokens + 1)):03d}-{item.state_key[0] % 4}"


def _depth(entry: bytes) -> int:
    return int.from_bytes(entry[:4], "little")


def fits(size: int, limit: int | None) -> bool:
    # The margin is for keys, and for the test fold that follows a training fold.
    return limit is None or size <= 0.7 * limit
