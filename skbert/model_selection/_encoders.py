"""The encoders that a search tries: the user's, or a short list that suits the texts' language."""

import os
import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from sklearn.base import clone
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from skbert.backends import Checkpoint, count_parameters, describe_model, open_checkpoint
from skbert.features import BertLayerFeaturizer
from skbert.model_selection._budget import Budget
from skbert.text import Text

# Cheapest first. Each is a name, and the prefix that it was trained with.
_Listed = tuple[tuple[str, str], ...]
ENGLISH: _Listed = (
    ("sentence-transformers/all-MiniLM-L6-v2", ""),
    ("intfloat/e5-small-v2", "query: "),
    ("sentence-transformers/all-mpnet-base-v2", ""),
)
MULTILINGUAL: _Listed = (("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", ""),)
# "auto" never downloads these. It uses one that is on the disk if none of the above can be opened.
ENGLISH_SPARES = ("distilbert/distilbert-base-uncased", "google-bert/bert-base-uncased")
MULTILINGUAL_SPARES = ("FacebookAI/xlm-roberta-base", "google-bert/bert-base-multilingual-cased")

# Without the words that other languages use often.
_ENGLISH_WORDS = ENGLISH_STOP_WORDS - {"a", "an", "con", "de", "i", "in", "me", "no", "on", "un"}
_MIN_ENGLISH_SHARE = 0.15
_MAX_ACCENTED_SHARE = 0.03
_WEIGHT_FILES = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


@dataclass(eq=False)
class Encoder:
    """One encoder of a search. ``name`` is short, and no other of the search has it.

    The times are those of a pass over all rows, and of one fold of a linear probe on one layer.
    They are 0 until its frozen layers have been measured.
    """

    name: str
    featurizer: BertLayerFeaturizer
    is_open: bool | None = None  # None until it has been tried
    seconds_without_blocks: float = 0.0
    seconds_per_block: float = 0.0
    probe_seconds: float = 0.0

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
        """A count of the arithmetic for one token, which is the same on any machine."""
        return self.checkpoint.width * (1 + 12 * self.checkpoint.width * depth)

    def pass_seconds(self, depth: int) -> float:
        return self.seconds_without_blocks + self.seconds_per_block * depth

    def open(self, X: Any, budget: Budget) -> None:
        """Fetch the configuration and the tokenizer, and check that they suit the texts."""
        with nullcontext() if _is_here(self.source, ["config.json"]) else budget.paused():
            clone(self.featurizer).fit(X)

    def fetch_weights(self, budget: Budget) -> None:
        if not _is_here(self.source, _WEIGHT_FILES):
            with budget.paused():
                self.checkpoint.load_model()


def read_encoders(
    models: Any, texts: Sequence[Text], **shared: Any
) -> tuple[list[Encoder], list[Encoder]]:
    """Return the models to try, and those to fall back on.

    ``shared`` goes to each featurizer, except where the user has given it a setting of its own.
    """
    spares: Sequence[str] = ()
    if isinstance(models, str) and models == "auto":
        listed, spares = MULTILINGUAL, MULTILINGUAL_SPARES
        if is_english(texts):
            listed, spares = ENGLISH, (*ENGLISH_SPARES, MULTILINGUAL[0][0], *spares)
        models = [BertLayerFeaturizer(name, prefix=prefix) for name, prefix in listed]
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
        found[name] = Encoder(name, featurizer)
    return list(found.values())[: len(models)], list(found.values())[len(models) :]


def is_english(texts: Sequence[Text]) -> bool:
    """If in doubt, say no, because a multilingual model reads English too."""
    sample = " ".join(part[:300] for text in texts[:: -(-len(texts) // 500)] for part in text)
    words = re.findall(r"[^\W\d_]+", sample.lower())
    n_english = sum(word in _ENGLISH_WORDS for word in words)
    n_accented = sum(not word.isascii() for word in words)
    return n_english >= _MIN_ENGLISH_SHARE * len(words) and n_accented <= _MAX_ACCENTED_SHARE * len(
        words
    )


def _is_here(name: str, files: Sequence[str]) -> bool:
    from huggingface_hub import try_to_load_from_cache

    if Path(name).expanduser().is_dir():
        return True
    try:
        return any(isinstance(try_to_load_from_cache(name, file), str) for file in files)
    except ValueError:  # it is no valid hub name either, so there will be no download
        return True
