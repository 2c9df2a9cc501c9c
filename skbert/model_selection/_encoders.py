"""The encoders that a search tries: the user's, or a short list that suits the texts' language."""

import math
import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from skbert.backends import Checkpoint, count_parameters, describe_model, open_checkpoint
from skbert.features import BertLayerFeaturizer
from skbert.model_selection._budget import Budget
from skbert.model_selection._languages import languages_of
from skbert.text import Text

# Cheapest first.
ENGLISH = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "sentence-transformers/all-mpnet-base-v2",
)
MULTILINGUAL = ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",)
# "auto" never downloads these. It uses one that is on the disk if none of the above can be opened.
ENGLISH_SPARES = ("distilbert/distilbert-base-uncased", "google-bert/bert-base-uncased")
MULTILINGUAL_SPARES = ("FacebookAI/xlm-roberta-base", "google-bert/bert-base-multilingual-cased")

# An encoder reads at least this many tokens, and each longer reading four times as many as that.
_SHORTEST_READING, _GROWTH = 128, 4
# A shorter reading is tried only if the next one covers this much more of the average text.
_MIN_SHARE_MORE = 0.05
_MAX_CHARACTERS_COUNTED = 50_000
_CHARACTERS_PER_TOKEN = 5
_WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


@dataclass(eq=False)
class Encoder:
    """One encoder of a search. ``name`` is short, and no other of the search has it.

    If it ``chooses_length``, long texts give it several readings. Each is an ``Encoder`` too, with
    the settings in ``reading``. The times are those of a pass over all rows, once it is measured.
    """

    name: str
    featurizer: BertLayerFeaturizer
    chooses_length: bool = False
    reading: dict[str, Any] = field(default_factory=dict)
    is_open: bool | None = None  # None until it has been tried
    max_tokens: float = math.inf
    mean_tokens: float = 1.0
    seconds_without_blocks: float = 0.0
    seconds_per_block: float = 0.0

    def __post_init__(self) -> None:
        self.whole = self  # the encoder of which this is a reading

    @property
    def is_measured(self) -> bool:
        return self.seconds_per_block > 0

    @property
    def source(self) -> str:
        return os.fspath(self.featurizer.model)

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return open_checkpoint(self.featurizer.model, self.featurizer.revision)

    @property
    def top(self) -> int:
        return self.checkpoint.n_blocks

    @cached_property
    def tokenizer_bytes(self) -> int:
        return sum(map(len, describe_model(self.checkpoint, self.top).values()))

    @cached_property
    def sizes(self) -> list[int]:
        """The bytes of the weights and the tokenizer that each layer needs."""
        return [4 * count + self.tokenizer_bytes for count in count_parameters(self.checkpoint)]

    def work(self, depth: int) -> float:
        """Count the arithmetic for an average text, which is the same on any machine."""
        return self.mean_tokens * self.checkpoint.width * (1 + 12 * self.checkpoint.width * depth)

    def characters_read(self, text: Text) -> float:
        """Estimate it, with a few more for the special tokens."""
        return 10 + min(sum(map(len, text)), _CHARACTERS_PER_TOKEN * self.max_tokens)

    def pass_seconds(self, depth: int) -> float:
        return self.seconds_without_blocks + self.seconds_per_block * depth

    def open(self, X: Any, budget: Budget) -> None:
        """Fetch the configuration and the tokenizer, and check that they suit the texts."""
        with nullcontext() if _is_here(self.source, ["config.json"]) else budget.paused():
            length = clone(self.featurizer).fit(X).max_length_
        self.max_tokens = math.inf if self.featurizer.long_texts == "chunk" else length

    def readings(self, sample: Sequence[Text]) -> list["Encoder"]:
        """Return the encoder at each length that is worth trying, the shortest first."""
        starts = [" ".join(text)[:_MAX_CHARACTERS_COUNTED] for text in sample]
        lengths = np.array([len(ids) + 2 for ids in self.checkpoint.tokenizer.plain_ids(starts)])

        def is_much_more(longer: float, shorter: float) -> bool:
            more = np.minimum(lengths, longer) - np.minimum(lengths, shorter)
            return self.chooses_length and np.mean(more / lengths) >= _MIN_SHARE_MORE

        found, length = [], _SHORTEST_READING
        while is_much_more(self.max_tokens, length):
            found.append(self._reading(str(length), length, max_length=length))
            length *= _GROWTH
        found.append(self)
        if is_much_more(math.inf, self.max_tokens):
            found.append(self._reading("all", math.inf, long_texts="chunk"))
        for each in found:
            each.mean_tokens = float(np.minimum(lengths, each.max_tokens).mean())
        return found

    def _reading(self, name: str, max_tokens: float, **settings: Any) -> "Encoder":
        featurizer = clone(self.featurizer).set_params(**settings)
        found = Encoder(f"{self.name}@{name}", featurizer, False, settings, True, max_tokens)
        found.whole = self
        return found

    def fetch_weights(self, budget: Budget) -> None:
        if not _is_here(self.source, _WEIGHT_FILES):
            with budget.paused():
                self.checkpoint.load_model()


def read_encoders(
    models: Any, texts: Sequence[Text], long_texts: str, **shared: Any
) -> tuple[list[Encoder], list[Encoder]]:
    """Return the models to try, and those to fall back on.

    ``shared`` goes to each featurizer, except where the user has given it a setting of its own.
    """
    spares: Sequence[str] = ()
    if long_texts != "auto":
        shared["long_texts"] = long_texts
    if isinstance(models, str) and models == "auto":
        has_english, has_others = languages_of(texts)
        models = list(MULTILINGUAL * has_others + ENGLISH * has_english)
        spares = (*ENGLISH_SPARES, *MULTILINGUAL) * (not has_others) + MULTILINGUAL_SPARES
    elif not isinstance(models, list | tuple):
        models = [models]
    kinds = str | os.PathLike | BertLayerFeaturizer
    if not models or not all(isinstance(item, kinds) and item != "" for item in models):
        raise ValueError(
            "models must be 'auto', or a list of names, folders or BertLayerFeaturizers; got "
            f"{models!r:.80}."
        )
    found: dict[str, Encoder] = {}
    for item in (*models, *(name for name in spares if _is_here(name, _WEIGHT_FILES))):
        featurizer = clone(item) if hasattr(item, "fit") else BertLayerFeaturizer(item)
        if featurizer.pooling is None:
            raise ValueError(
                "A featurizer in models must give a vector a text. Set pooling='mean'."
            )
        name = short = Path(featurizer.model).name or os.fspath(featurizer.model)
        while name in found:
            name = f"{short}#{1 + sum(other.partition('#')[0] == short for other in found)}"
        usual = BertLayerFeaturizer()
        unset = {k: v for k, v in shared.items() if getattr(featurizer, k) == getattr(usual, k)}
        featurizer.set_params(layer=-1, verbose=False, **unset)
        is_open_ended = featurizer.max_length is None and featurizer.long_texts == usual.long_texts
        found[name] = Encoder(name, featurizer, long_texts == "auto" and is_open_ended)
    return list(found.values())[: len(models)], list(found.values())[len(models) :]


def _is_here(name: str, files: Sequence[str]) -> bool:
    from huggingface_hub import try_to_load_from_cache

    if Path(name).expanduser().is_dir():
        return True
    try:
        return any(isinstance(try_to_load_from_cache(name, file), str) for file in files)
    except ValueError:  # it is no valid hub name either, so there will be no download
        return True
