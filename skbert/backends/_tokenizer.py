import json
from pathlib import Path
from typing import Any

from skbert.utils.process import PROCESS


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

    def __call__(self, *columns: list[str], **options: Any) -> Any:
        with PROCESS.tokenizer_lock:
            return self._tokenizer(
                *columns, padding=False, truncation=False, verbose=False, **options
            )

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
