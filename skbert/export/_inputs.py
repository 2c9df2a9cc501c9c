"""How an export turns texts into token ids, and the inputs that its graph takes for them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from skbert.encoder import ResolvedSpec, Window, uncut_windows
from skbert.export._blocks import Tokens
from skbert.export._graph import FLOAT, Graph, Value
from skbert.export._vocabulary import pruned_rules, tokens_to_keep
from skbert.text import Spelling


@dataclass(frozen=True)
class TextInput:
    """With ``is_siamese``, the two texts of a pair are encoded as separate rows.

    A model whose parts read texts differently has several. Their inputs differ by a ``suffix``.
    If only some tokens are ``kept``, the folder's tokenizer numbers them anew.
    """

    spec: ResolvedSpec
    is_siamese: bool = False
    suffix: str = ""
    kept: np.ndarray | None = None

    @property
    def takes_pairs(self) -> bool:
        return self.spec.pairs or self.is_siamese

    @cached_property
    def rules(self) -> dict[str, Any]:
        """The tokenizer's settings, without any padding and truncation that its publisher set."""
        return self.spec.tokenizer.rules() | {"padding": None, "truncation": None}

    def tokenizer_json(self) -> str:
        truncation = {"max_length": self.spec.max_length, "strategy": "LongestFirst", "stride": 0}
        settings = {"truncation": truncation | {"direction": "Right"}}
        is_cut = not (self.spec.is_chunked or self.spec.refuses_long_texts)
        rules = self.rules if self.kept is None else pruned_rules(self.rules, self.kept)
        return json.dumps(rules | settings if is_cut else rules, separators=(",", ":"))

    def has_tokenizer_of(self, other: "TextInput") -> bool:
        return self.spec.tokenizer is other.spec.tokenizer or self.rules == other.rules

    @cached_property
    def sample(self) -> Window:
        """A short text or pair, which shows where the special tokens and the segments go."""
        return next(uncut_windows([("a",) * (1 + self.spec.pairs)], replace(self.spec, prefix="")))

    def config(self) -> dict[str, Any]:
        """Return the entries of config.json by which predict.py tokenises."""
        spec = self.spec
        return {
            "prefix": spec.prefix,
            "lowercase": spec.lowercase,
            "max_length": spec.max_length,
            "long_texts": spec.long_texts,
            "pairs": "separate" if self.is_siamese else "joint" if spec.pairs else None,
            "n_prefix_tokens": spec.n_prefix_tokens,
        }

    def tokenizes_like(self, other: "TextInput") -> bool:
        return (
            self.config() == other.config()
            and self.spec.asks_for_segments == other.spec.asks_for_segments
            and self.has_tokenizer_of(other)
        )

    def input(self, graph: Graph, name: str, axes: Sequence[str] = ("rows", "tokens")) -> Value:
        return graph.input(name + self.suffix, [axis + self.suffix for axis in axes])

    def tokens(self, graph: Graph) -> Tokens:
        ids, mask = self.input(graph, "input_ids"), self.input(graph, "attention_mask")
        if self.kept is not None:  # the rest of the graph works with the original ids
            ids = graph.op("Gather", self.kept, ids)
        has_segments = self.sample.segments.any()
        segments = self.input(graph, "token_type_ids") if has_segments or self.takes_pairs else None
        return Tokens(ids, mask, segments if has_segments else None)

    def text_index(self, graph: Graph) -> Value | None:
        """Return the text that each row belongs to, if a text may take several rows."""
        return self.input(graph, "text_index", ["rows"]) if self.spec.is_chunked else None

    def membership(self, graph: Graph) -> Value | None:
        """Return ``text_index`` as a 0/1 matrix of shape (texts, rows)."""
        if (index := self.text_index(graph)) is None:
            return None
        texts = graph.op("Range", 0, index.op("ReduceMax", keepdims=0) + 1, 1)
        return texts.new_axis(1).op("Equal", index).cast(FLOAT)


def pruned(inputs: list[TextInput], spellings: list[Spelling]) -> list[TextInput]:
    """Inputs that share a tokenizer keep the same tokens."""
    prefixes = [each.spec.prefix for each in inputs]
    found: list[TextInput] = []
    for each in inputs:
        kept = next((other.kept for other in found if each.has_tokenizer_of(other)), None)
        kept = tokens_to_keep(each.rules, spellings, prefixes) if kept is None else kept
        found.append(replace(each, kept=kept))
    return found
