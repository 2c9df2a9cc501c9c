import json
from collections.abc import Callable
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from skbert.backends._windows import Window, Windows
from skbert.utils.process import PROCESS

_FIELDS = ("input_ids", "special_tokens_mask", "token_type_ids")


class SharedTokenizer:
    """A transformers tokenizer that many threads may call. It never pads or truncates.

    With a ``definition``, the content of tokenizer.json, ``load`` is called only once something
    needs more than tokens. That spares a model of n-grams the seconds that importing torch takes.
    """

    def __init__(self, load: Callable[[], Any], definition: str | None = None) -> None:
        self._load, self._definition = load, definition
        self._loaded: Any = None
        self._own_backend: Any = None
        self.has_offsets: bool = definition is not None or self._tokenizer.is_fast

    @property
    def _tokenizer(self) -> Any:
        """Read this before taking the tokenizers' lock, since loading takes the process's."""
        if self._loaded is None:
            tokenizer = self._load()
            # This call turns off the backend's own padding and truncation.
            tokenizer([""], padding=False, truncation=False)
            self._loaded, self._own_backend = tokenizer, None
        return self._loaded

    @property
    def _backend(self) -> Any:
        if self._loaded is not None or self._definition is None:
            return self._tokenizer.backend_tokenizer
        if (backend := self._own_backend) is None:
            from tokenizers import Tokenizer

            backend = Tokenizer.from_str(self._definition)
            backend.no_padding()
            backend.no_truncation()
            self._own_backend = backend
        return backend

    stated_limit = cached_property(lambda self: self._tokenizer.model_max_length)
    vocabulary_size = cached_property(lambda self: len(self._tokenizer))
    unknown_id = cached_property(lambda self: self._tokenizer.unk_token_id)
    start_id = cached_property(lambda self: self._tokenizer.bos_token_id)
    special_ids = cached_property(lambda self: frozenset(self._tokenizer.all_special_ids))
    gives_segments = cached_property(
        lambda self: "token_type_ids" in self._tokenizer.model_input_names
    )
    has_own_code = cached_property(lambda self: bool(self._tokenizer.init_kwargs.get("auto_map")))

    @cached_property
    def n_special(self) -> dict[int, int]:
        return {n: self._tokenizer.num_special_tokens_to_add(pair=n == 2) for n in (1, 2)}

    def __call__(self, *columns: list[str], **options: Any) -> Any:
        tokenizer = self._tokenizer
        with PROCESS.tokenizer_lock:
            return tokenizer(*columns, padding=False, truncation=False, verbose=False, **options)

    def windows(self, columns: list[list[str]], *, offsets: bool, segments: bool) -> Windows:
        """Return all tokens of each text or pair. The offsets and segments not asked for are 0."""
        if self.has_offsets:  # transformers' wrapper would take longer than the tokenizer itself
            encode = self._backend.encode_batch if offsets else self._backend.encode_batch_fast
            with PROCESS.tokenizer_lock:
                rows = encode(list(zip(*columns, strict=True)) if columns[1:] else columns[0])
            ids, special = [row.ids for row in rows], (row.special_tokens_mask for row in rows)
            types: Any = (row.type_ids for row in rows)
        else:
            found = self(*columns, return_special_tokens_mask=True, return_token_type_ids=True)
            ids, special, types = (found[name] for name in _FIELDS)
        lengths = np.fromiter(map(len, ids), np.int64, len(ids))
        total = int(lengths.sum())

        def flat(lists: Any, dtype: Any, is_wanted: bool = True) -> np.ndarray:
            if not is_wanted:
                return np.zeros(total, dtype)
            return np.fromiter(chain.from_iterable(lists), dtype, total)

        pair, has_spans = np.dtype((np.int32, 2)), offsets and self.has_offsets
        spans = flat(has_spans and (row.offsets for row in rows), pair, has_spans)
        whole = flat(ids, np.int32), flat(types, np.int8, segments), flat(special, bool), spans
        return Windows(Window(*whole), lengths)

    def plain_ids(self, texts: list[str]) -> list[list[int]]:
        if not self.has_offsets:
            return self(texts, add_special_tokens=False)["input_ids"]
        backend = self._backend
        with PROCESS.tokenizer_lock:
            return [row.ids for row in backend.encode_batch_fast(texts, add_special_tokens=False)]

    def names(self, ids: list[int]) -> list[str]:
        tokenizer = self._tokenizer
        with PROCESS.tokenizer_lock:
            return tokenizer.convert_ids_to_tokens(ids)

    def spell_all(self) -> list[str]:
        """Return the text of each token of the vocabulary."""
        tokenizer, singles = self._tokenizer, [[k] for k in range(self.vocabulary_size)]
        with PROCESS.tokenizer_lock:
            return tokenizer.batch_decode(singles)

    def rules(self) -> dict[str, Any]:
        """Return the settings by which a text is normalised and cut."""
        tokenizer = self._tokenizer
        with PROCESS.tokenizer_lock:
            if self.has_offsets:
                return json.loads(tokenizer.backend_tokenizer.to_str())
            return {k: v for k, v in tokenizer.init_kwargs.items() if isinstance(v, bool)}

    def save(self, folder: Path) -> None:
        tokenizer = self._tokenizer
        with PROCESS.tokenizer_lock:
            tokenizer.save_pretrained(folder)
