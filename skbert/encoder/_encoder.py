"""Answer a request for states from the cache, and compute what it lacks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from skbert.cache import (
    WriteBuffer,
    claim_each,
    entry_key,
    make_entry,
    open_stores,
    values_of,
    was_too_long,
)
from skbert.encoder._forward import Job, Outcome, batch_tokens, batches, on_checked_device, run_job
from skbert.encoder._planning import Pending, Planner, fits, share_name
from skbert.encoder._spec import ResolvedSpec
from skbert.encoder._token_states import TokenStates
from skbert.encoder._windows import Tokenized, Window
from skbert.text import Text
from skbert.utils.process import PROCESS
from skbert.utils.progress import progress_bar
from skbert.utils.workers import in_dask_task, in_joblib_task

_LOOKUP_BATCH_SIZE = 1000
_JOBS_PER_WORKER = 32
_BATCH_BYTES = 2**26


@dataclass(frozen=True)
class Encoder:
    spec: ResolvedSpec
    cache: Any = "auto"
    n_jobs: int | None = None
    verbose: bool | str = "auto"

    def expect_search(self) -> None:
        PROCESS.searched_revisions.add(self.spec.checkpoint.revision)

    def encode(self, texts: Sequence[Text], layers: Sequence[int]) -> Any:
        """Return an array (n, n_layers, d), or TokenStates of (tokens, n_layers, d)."""
        row_of: dict[Text, int] = {}
        rows = np.array([row_of.setdefault(text, len(row_of)) for text in texts])
        spec = on_checked_device(self.spec, texts, max(layers))
        request = _Request(replace(self, spec=spec), list(row_of), layers)
        missing = request.look_up(range(len(row_of)))
        pending = request.tokenize(missing)
        spec.report_long_texts(texts, request.too_long[rows])
        if pending:
            with self._progress(sum(item.tokens.n_tokens for item in pending)) as bar:
                request.compute(pending, bar)
        return request.result(rows)

    def encode_windows(
        self, windows: Sequence[Window], layers: Sequence[int]
    ) -> Iterator[list[np.ndarray]]:
        """Yield the windows' states as (tokens, n_layers, d): in order, and a few at a time."""
        encoder = replace(self, spec=self.spec.for_windows())
        token_bytes = 4 * len(layers) * self.spec.checkpoint.width
        size = batch_tokens(self.spec.device)
        size *= max(_BATCH_BYTES // (size * token_bytes), 1) * effective_n_jobs(self.n_jobs)
        total = sum(int((~window.special).sum()) for window in windows)
        n_left, bar = sum(len(window.ids) for window in windows), None
        with ExitStack() as stack:
            for batch in batches(windows, size, is_padded=False):
                names: list[Text] = [(window.ids.tobytes().hex(),) for window in batch]
                tokens = [Tokenized([window], too_long=False) for window in batch]
                request = _Request(encoder, names, layers, tokens, total)
                pending = request.tokenize(request.look_up(range(len(batch))))
                n_tokens = sum(item.n_tokens for item in tokens)
                if pending and bar is None:  # show no bar while everything comes from the cache
                    bar = stack.enter_context(self._progress(n_left))
                if bar is not None:
                    bar.update(n_tokens - sum(item.tokens.n_tokens for item in pending))
                    request.compute(pending, bar)
                n_left -= n_tokens
                yield request.values

    def _progress(self, n_tokens: int) -> Any:
        return progress_bar(self.verbose, total=n_tokens, description="Encoding", unit="token")


class _Request:
    """Collects the states of distinct texts, from the cache and from the model.

    ``tokens`` are given if the texts are already tokenised. If they are one batch of a larger
    request, ``n_tokens_in_all`` is the size of that request.
    """

    def __init__(
        self,
        encoder: Encoder,
        texts: list[Text],
        layers: Sequence[int],
        tokens: list[Tokenized] | None = None,
        n_tokens_in_all: int = 0,
    ) -> None:
        self._encoder = encoder
        self._spec = spec = encoder.spec
        self._stores = open_stores(encoder.cache)
        self._n_tokens_in_all = n_tokens_in_all
        self._writes = None
        # Write nothing if the whole request is too large for the cache: it would evict everything.
        size = 4 * n_tokens_in_all * len(set(layers)) * spec.checkpoint.width
        if self._stores is not None and fits(size, self._stores.results.max_bytes):
            self._writes = WriteBuffer(self._stores.results)
        self._texts = texts
        self._keys = spec.result_keys(texts)
        self._columns: dict[int, list[int]] = defaultdict(list)
        for column, layer in enumerate(layers):
            self._columns[layer].append(column)
        self._shape = (len(layers), spec.width)
        self.too_long = np.zeros(len(texts), dtype=bool)
        self.values: Any
        self._tokens: list[Tokenized] = []
        if spec.pooling is None:
            self._tokens = tokens or spec.tokenize(texts)
            lengths = [self._chosen(item).sum() for item in self._tokens]
            self.values = [np.empty((n, *self._shape), np.float32) for n in lengths]
        else:
            self.values = np.empty((len(texts), *self._shape), np.float32)

    def look_up(self, rows: Sequence[int]) -> dict[int, list[int]]:
        """Fill in what the cache has, and return the layers that each row still lacks."""
        if self._stores is None:
            return {row: list(self._columns) for row in rows}
        missing = defaultdict(list)
        for start in range(0, len(rows), _LOOKUP_BATCH_SIZE):
            some = rows[start : start + _LOOKUP_BATCH_SIZE]
            cells = [(row, layer) for row in some for layer in self._columns]
            entries = self._stores.results.get([entry_key(k, self._keys[r]) for r, k in cells])
            for (row, layer), entry in zip(cells, entries, strict=True):
                if entry is None:
                    missing[row].append(layer)
                else:
                    self.too_long[row] = was_too_long(entry)
                    self._fill(row, layer, values_of(entry))
        return missing

    def tokenize(self, missing: dict[int, list[int]]) -> list[Pending]:
        if not missing:
            return []
        texts = [self._texts[row] for row in missing]
        if self._tokens:
            tokens = [self._tokens[row] for row in missing]
        else:
            tokens = self._spec.tokenize(texts)
        self.too_long[list(missing)] = [item.too_long for item in tokens]
        state_keys = self._spec.state_keys(texts)
        return [
            Pending(row, self._keys[row], state_key, item, missing[row])
            for row, state_key, item in zip(missing, state_keys, tokens, strict=True)
        ]

    def compute(self, pending: list[Pending], bar: Any) -> None:
        searching = self._spec.checkpoint.revision in PROCESS.searched_revisions
        planner = Planner(self._spec, self._stores, pending, searching, self._n_tokens_in_all)
        with closing(self._shares(pending, bar)) as shares:
            for share in shares:
                try:
                    for items, job, outcome in self._run(planner, share):
                        self._accept(items, outcome)
                        planner.record(items, job, outcome)
                        bar.update(sum(item.tokens.n_tokens for item in items))
                finally:  # before another worker looks, and also after Ctrl-C
                    if self._writes is not None:
                        self._writes.flush()

    def result(self, rows: np.ndarray) -> Any:
        if self._spec.pooling is not None:
            return self.values if len(rows) == len(self.values) else self.values[rows]
        offsets, special = [], []
        for tokens in self._tokens:
            chosen = self._chosen(tokens)
            offsets.append(np.concatenate([w.offsets for w in tokens.windows])[chosen])
            special.append(np.concatenate([w.special for w in tokens.windows])[chosen])
        # A repeated text gets an array of its own, so that a change in place counts once.
        firsts = set(np.unique(rows, return_index=True)[1].tolist())
        return TokenStates(
            [
                self.values[r] if at in firsts else self.values[r].copy()
                for at, r in enumerate(rows)
            ],
            offsets=[offsets[row] for row in rows],
            special_mask=[special[row] for row in rows],
        )

    def _shares(self, pending: list[Pending], bar: Any) -> Any:
        """Yield the texts to compute; among joblib workers, those that no other has computed."""
        if self._stores is None or not in_joblib_task():
            yield pending
            return
        shares = defaultdict(list)
        for item in pending:
            shares[share_name(item)].append(item)
        with closing(claim_each(sorted(shares, reverse=True))) as names:  # type: ignore[type-var]
            for name in names:
                missing = self.look_up([item.row for item in shares[name]])
                for item in shares[name]:
                    item.layers = missing.get(item.row, [])
                bar.update(sum(item.tokens.n_tokens for item in shares[name] if not item.layers))
                yield [item for item in shares[name] if item.layers]

    def _run(
        self, planner: Planner, pending: list[Pending]
    ) -> Iterator[tuple[list[Pending], Job, Outcome]]:
        size = sum(item.tokens.n_tokens for item in pending)
        is_small = size <= batch_tokens(self._spec.device)
        # A Dask task that waited for others would hold a lock that they may be waiting for.
        stays_here = is_small or in_dask_task() or not self._spec.checkpoint.is_portable
        n_workers = 1 if stays_here else effective_n_jobs(self._encoder.n_jobs)
        jobs = planner.jobs(pending)
        if n_workers == 1:
            for items, job in jobs:
                yield items, job, run_job(job, self._spec)
            return
        # Dispatch in rounds, so that results cannot pile up faster than the cache takes them.
        while some := list(islice(jobs, _JOBS_PER_WORKER * n_workers)):
            # Use the same settings as a search does, or joblib would start new workers.
            parallel = Parallel(self._encoder.n_jobs, return_as="generator")
            outcomes = parallel(delayed(run_job)(job, self._spec) for _, job in some)
            for outcome, (items, job) in zip(outcomes, some, strict=True):
                yield items, job, outcome

    def _accept(self, items: list[Pending], outcome: Outcome) -> None:
        entries = {}
        for layer, arrays in outcome.results.items():
            for item, array in zip(items, arrays, strict=True):
                self._fill(item.row, layer, array)
                if self._writes is not None:
                    key = entry_key(layer, self._keys[item.row])
                    entries[key] = make_entry(array, too_long=item.tokens.too_long)
        if self._writes is not None:
            self._writes.put(entries)

    def _fill(self, row: int, layer: int, values: np.ndarray) -> None:
        for column in self._columns.get(layer, ()):
            target = self.values[row][..., column, :]
            target[...] = values.reshape(target.shape)

    def _chosen(self, tokens: Tokenized) -> np.ndarray:
        special = np.concatenate([window.special for window in tokens.windows])
        return ~special | self._spec.special_tokens
