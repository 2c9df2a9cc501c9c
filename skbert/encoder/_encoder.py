"""Answer a request for states from the cache, and compute what it lacks."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from skbert.backends import Window, Windows
from skbert.cache import CachedVectors, claim_each, open_stores
from skbert.encoder._forward import Outcome, batch_tokens, on_checked_device, run_job
from skbert.encoder._planning import Planner, Work, fits
from skbert.encoder._pooling import pooled_tokens
from skbert.encoder._spec import ResolvedSpec
from skbert.encoder._token_states import TokenStates
from skbert.encoder._windows import CHARACTERS_PER_CALL, TokenizedTexts, count_characters
from skbert.text import Text
from skbert.utils.process import PROCESS
from skbert.utils.progress import progress_bar
from skbert.utils.ragged import bounds_of, ranges, runs_within
from skbert.utils.threads import map_ahead
from skbert.utils.workers import in_dask_task, in_joblib_task

_JOBS_PER_WORKER = 32
_BATCH_BYTES = 2**26
_CHARACTERS_PER_TOKEN = 4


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
        spec, distinct = on_checked_device(self.spec, texts, max(layers)), list(row_of)
        tokens = None
        if spec.pooling is None or spec.refuses_long_texts:
            tokens = spec.tokenize(distinct)
            spec.report_long_texts(texts, tokens.too_long[rows])
        request = _Request(replace(self, spec=spec), distinct, rows, layers, tokens)
        missing = request.look_up(np.arange(len(distinct)))
        if len(missing):
            with self._progress(int(request.sizes[missing].sum())) as bar:
                request.compute(missing, bar)
        if tokens is None:
            spec.report_long_texts(texts, request.too_long[rows])
        return request.result()

    def encode_windows(
        self, windows: Sequence[Window], layers: Sequence[int]
    ) -> Iterator[list[np.ndarray]]:
        """Yield the windows' states as (tokens, n_layers, d): in order, and a few at a time."""
        encoder = replace(self, spec=self.spec.for_windows())
        token_bytes = 4 * len(layers) * self.spec.checkpoint.width
        size = batch_tokens(self.spec)
        size *= max(_BATCH_BYTES // (size * token_bytes), 1) * effective_n_jobs(self.n_jobs)
        total = sum(int((~window.special).sum()) for window in windows)
        lengths = [len(window.ids) for window in windows]
        n_left, bar = sum(lengths), None
        with ExitStack() as stack:
            for run in runs_within(lengths, size):
                names: list[Text] = [(window.ids.tobytes().hex(),) for window in windows[run]]
                tokens = TokenizedTexts.of_windows(Windows.of(windows[run]))
                rows = np.arange(len(names))
                request = _Request(encoder, names, rows, layers, tokens, total)
                missing = request.look_up(rows)
                if len(missing) and bar is None:  # show no bar while all comes from the cache
                    bar = stack.enter_context(self._progress(n_left))
                if bar is not None:
                    bar.update(int(request.sizes.sum() - request.sizes[missing].sum()))
                    request.compute(missing, bar)
                n_left -= sum(lengths[run])
                yield np.split(request.values, request.starts[1:])

    def _progress(self, n_tokens: int) -> Any:
        return progress_bar(self.verbose, total=n_tokens, description="Encoding", unit="token")


class _Request:
    """Collects the vectors of distinct texts, from the cache and from the model.

    A text has one vector at each layer, or one for each token. They lie end to end in ``values``,
    for the texts that ``order`` lists, which may repeat. ``tokens`` are given if the texts are
    already tokenised. If they are one batch of a larger request, ``n_tokens_in_all`` is its size.
    """

    def __init__(
        self,
        encoder: Encoder,
        texts: list[Text],
        order: np.ndarray,
        layers: Sequence[int],
        tokens: TokenizedTexts | None,
        n_tokens_in_all: int = 0,
    ) -> None:
        spec, n_layers = encoder.spec, encoder.spec.checkpoint.n_blocks + 1
        self._spec, self._n_jobs, self._stores = spec, encoder.n_jobs, open_stores(encoder.cache)
        self._texts, self._layers, self._tokens = texts, list(layers), tokens
        self._n_tokens_in_all = n_tokens_in_all
        self.sizes = _estimate_tokens(texts, spec) if tokens is None else tokens.n_tokens
        self._counts = np.ones(len(texts), dtype=int)
        if tokens is not None and spec.pooling is None:
            self._is_kept = pooled_tokens(tokens.windows, spec, "mean")
            self._counts = np.diff(bounds_of(self._is_kept)[bounds_of(tokens.n_tokens)])
        self._order, self._bounds = order, bounds_of(self._counts[order])
        self.starts = self._bounds[np.unique(order, return_index=True)[1]]
        self.values = np.empty((self._bounds[-1], len(layers), spec.width), np.float32)
        self.too_long = np.zeros(len(texts), dtype=bool)
        self._is_missing = np.zeros((len(texts), n_layers), dtype=bool)
        self._keys: list[bytes] = []
        self._cached = self._written = None
        if self._stores is not None:
            store, self._keys = self._stores.results, spec.result_keys(texts)
            self._cached = CachedVectors(
                store, self._keys, self.starts, self._counts, self.values, layers, n_layers
            )
            # A request that is too large for the cache is not written: it would evict everything.
            size = 4 * n_tokens_in_all * len(set(layers)) * spec.checkpoint.width
            self._written = self._cached if fits(size, store.max_bytes) else None

    def look_up(self, rows: np.ndarray) -> np.ndarray:
        """Fill in what the cache has, and return the rows that still lack a layer."""
        found = np.zeros((len(rows), len(self._layers)), dtype=bool)
        if self._cached is not None:
            found, self.too_long[rows] = self._cached.read(rows)
        self._is_missing[rows[:, None], self._layers] = ~found
        return rows[~found.all(axis=1)]

    def compute(self, rows: np.ndarray, bar: Any) -> None:
        n_vectors = max(int(self._counts[rows].sum()), self._n_tokens_in_all)
        planner = Planner(
            self._spec, self._stores, self._texts, self._keys, self._is_missing, n_vectors
        )
        with closing(self._shares(rows, bar)) as shares:
            for share in shares:
                try:
                    with closing(self._jobs(planner, share)) as jobs:
                        for work, outcome in self._run(jobs, int(self.sizes[share].sum())):
                            self._accept(work, outcome)
                            planner.record(work, outcome)
                            bar.update(int(self.sizes[work.rows].sum()))
                finally:  # before another worker looks, and also after Ctrl-C
                    if self._written is not None:
                        self._written.flush()

    def result(self) -> Any:
        counts = self._counts[self._order]
        sources = ranges(self.starts[self._order], counts)
        repeats = np.flatnonzero(sources != np.arange(len(sources)))
        self.values[repeats] = self.values[sources[repeats]]
        if self._tokens is None or self._spec.pooling is not None:
            return self.values
        tokens = self._tokens.windows.tokens.take(self._is_kept)
        tokens = tokens.take(ranges(bounds_of(self._counts)[self._order], counts))
        values, offsets, special = (
            np.split(flat, self._bounds[1:-1])
            for flat in (self.values, tokens.offsets, tokens.special)
        )
        return TokenStates(values, offsets=offsets, special_mask=special)

    def _shares(self, rows: np.ndarray, bar: Any) -> Generator[np.ndarray]:
        """Yield the rows to compute; among joblib workers, those that no other has computed.

        Every worker gives a text's share the same name. A share's texts have similar lengths.
        """
        if self._stores is None or not in_joblib_task():
            yield rows
            return
        texts = [self._texts[row] for row in rows.tolist()]
        quarters = np.array([key[0] % 4 for key in self._spec.state_keys(texts)], dtype=int)
        numbers = 4 * (2 * np.log2(count_characters(texts))).astype(int) + quarters
        with closing(claim_each(map(str, np.unique(numbers)[::-1]))) as names:  # type: ignore[type-var]
            for name in names:
                share = rows[numbers == int(name)]
                missing = self.look_up(share)
                bar.update(int(self.sizes[share].sum() - self.sizes[missing].sum()))
                yield missing

    def _jobs(self, planner: Planner, rows: np.ndarray) -> Generator[Work]:
        """Start with the longest texts, and tokenise the next ones while a GPU runs these."""
        if self._tokens is not None:
            yield from planner.jobs(rows, self._tokens.take(rows))
            return
        rows = rows[np.argsort(-self.sizes[rows], kind="stable")]
        budget = CHARACTERS_PER_CALL // _CHARACTERS_PER_TOKEN
        chunks = [rows[run] for run in runs_within(self.sizes[rows], budget)]
        texts = [[self._texts[row] for row in chunk.tolist()] for chunk in chunks]
        # On a CPU, the tokenizer and the model would only take cores from each other.
        n_threads = 0 if self._spec.device == "cpu" else 1
        with closing(map_ahead(self._spec.tokenize, texts, n_threads)) as tokenized:
            for chunk, tokens in zip(chunks, tokenized, strict=True):
                yield from planner.jobs(chunk, tokens)

    def _run(self, jobs: Iterator[Work], n_tokens: int) -> Iterator[tuple[Work, Outcome]]:
        is_small = n_tokens <= batch_tokens(self._spec)
        # A Dask task that waited for others would hold a lock that they may be waiting for.
        stays_here = is_small or in_dask_task() or not self._spec.checkpoint.is_portable
        n_workers = 1 if stays_here else effective_n_jobs(self._n_jobs)
        if n_workers == 1:
            yield from ((work, run_job(work.job, self._spec)) for work in jobs)
            return
        # Dispatch in rounds, so that results cannot pile up faster than the cache takes them.
        while some := list(islice(jobs, _JOBS_PER_WORKER * n_workers)):
            # Use the same settings as a search does, or joblib would start new workers.
            parallel = Parallel(self._n_jobs, return_as="generator")
            outcomes = parallel(delayed(run_job)(work.job, self._spec) for work in some)
            for outcome, work in zip(outcomes, some, strict=True):
                yield work, outcome

    def _accept(self, work: Work, outcome: Outcome) -> None:
        rows, job = work
        places = ranges(self.starts[rows], self._counts[rows])
        self.too_long[rows] = job.texts.too_long
        for column, layer in enumerate(self._layers):
            if layer in job.layers:
                self.values[places, column] = outcome.values[job.layers.index(layer)]
        if self._written is not None:
            self._written.write(rows, job.layers, outcome.values, job.texts.too_long)


def _estimate_tokens(texts: list[Text], spec: ResolvedSpec) -> np.ndarray:
    estimates = 1 + count_characters(texts) // _CHARACTERS_PER_TOKEN
    return estimates if spec.is_chunked else np.minimum(estimates, spec.max_length)
