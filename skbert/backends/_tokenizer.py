import json
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from skbert.backends._windows import Window, Windows
from skbert.utils.process import PROCESS

_FIELDS = ("input_ids", "special_tokens_mask", "token_type_ids")


class SharedTokenizer:
    """A transformers tokenizer that many threads may call. It never pads or truncates."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self.stated_limit: int = tokenizer.model_max_length
        self.vocabulary_size = len(tokenizer)
        self.unknown_id: int | None = tokenizer.unk_token_id
        self.start_id: int | None = tokenizer.bos_token_id
        self.special_ids = frozenset(tokenizer.all_special_ids)
        self.has_offsets: bool = tokenizer.is_fast
        self.gives_segments = "token_type_ids" in tokenizer.model_input_names
        self.has_own_code = bool(tokenizer.init_kwargs.get("auto_map"))
        self.n_special = {n: tokenizer.num_special_tokens_to_add(pair=n == 2) for n in (1, 2)}
        self([""])  # turns off the backend's own padding and truncation

    def __call__(self, *columns: list[str], **options: Any) -> Any:
        with PROCESS.tokenizer_lock:
            return self._tokenizer(
                *columns, padding=False, truncation=False, verbose=False, **options
            )

    def windows(self, columns: list[list[str]], *, offsets: bool, segments: bool) -> Windows:
        """Return all tokens of each text or pair. The offsets and segments not asked for are 0."""
        segments = segments or self.gives_segments
        if self.has_offsets:  # transformers' wrapper would take longer than the tokenizer itself
            backend = self._tokenizer.backend_tokenizer
            encode = backend.encode_batch if offsets else backend.encode_batch_fast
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
        return self(texts, add_special_tokens=False)["input_ids"]

    def names(self, ids: list[int]) -> list[str]:
        with PROCESS.tokenizer_lock:
            return self._tokenizer.convert_ids_to_tokens(ids)

    def spell_all(self) -> list[str]:
        """Return the text of each token of the vocabulary."""
        with PROCESS.tokenizer_lock:
            return self._tokenizer.batch_decode([[k] for k in range(self.vocabulary_size)])

    def rules(self) -> dict[str, Any]:
        """Return the settings by which a text is normalised and cut."""
        with PROCESS.tokenizer_lock:
            if self.has_offsets:
                return json.loads(self._tokenizer.backend_tokenizer.to_str())
            return {k: v for k, v in self._tokenizer.init_kwargs.items() if isinstance(v, bool)}

    def save(self, folder: Path) -> None:
        with PROCESS.tokenizer_lock:
            self._tokenizer.save_pretrained(folder)
