"""How a step turns texts into token ids, and the inputs that the graph gets from that."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from skbert.export._blocks import Tokens
from skbert.export._graph import FLOAT, Graph, Value


@dataclass(frozen=True)
class Reading:
    """``pairs`` is None, "joint" for one sequence, or "separate" for a row for each text."""

    tokenizer: Any = field(compare=False)
    prefix: str
    max_length: int
    long_texts: str
    pairs: str | None
    asks_for_segments: bool

    @cached_property
    def tokenizer_json(self) -> str:
        """A publisher's file may pad or truncate by itself. This one says what the model means."""
        truncation = {"max_length": self.max_length, "strategy": "LongestFirst", "stride": 0}
        settings = {"padding": None, "truncation": truncation | {"direction": "Right"}}
        if self.long_texts != "truncate":
            settings["truncation"] = None
        return json.dumps(self.tokenizer.rules() | settings, separators=(",", ":"))

    @cached_property
    def sample(self) -> Any:
        """A short text as the tokenizer frames it."""
        columns = [["a"]] * (2 if self.pairs == "joint" else 1)
        options = {"return_token_type_ids": self.asks_for_segments or None}
        encoded = self.tokenizer(*columns, return_special_tokens_mask=True, **options)
        return {name: rows[0] for name, rows in encoded.items()}

    def config(self) -> dict[str, Any]:
        # A space that ends the prefix belongs to the next word's token.
        n_prefix = len(self.tokenizer.plain_ids([self.prefix.rstrip(" ")])[0]) if self.prefix else 0
        names = ("prefix", "max_length", "long_texts", "pairs")
        return {name: getattr(self, name) for name in names} | {"n_prefix_tokens": n_prefix}

    def tokens(self, graph: Graph) -> Tokens:
        ids, mask = graph.input("input_ids"), graph.input("attention_mask")
        has_segments = any(self.sample.get("token_type_ids", ()))
        segments = graph.input("token_type_ids") if has_segments or self.pairs else None
        return Tokens(ids, mask, segments if has_segments else None)

    def owners(self, graph: Graph) -> Value | None:
        """Return the text of each row, if a text may take several."""
        return graph.input("text_index", ["rows"]) if self.long_texts == "chunk" else None

    def membership(self, graph: Graph) -> Value | None:
        """Return a 0/1 matrix of (texts, rows), if a text may take several rows."""
        if (owners := self.owners(graph)) is None:
            return None
        texts = graph.op("Range", 0, owners.op("ReduceMax", keepdims=0) + 1, 1)
        return texts.new_axis(1).op("Equal", owners).cast(FLOAT)
