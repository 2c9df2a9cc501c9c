"""The lowest blocks of a frozen encoder, held as bytes, so that a model needs no other files."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from skbert.backends._checkpoint import Checkpoint, SharedTokenizer, cut_config, encoder_of
from skbert.backends._portable import build_from, describe_model, read_config, read_tokenizer
from skbert.exceptions import ModelError


@dataclass(frozen=True)
class StoredCheckpoint(Checkpoint):
    """A model's configuration and tokenizer, read from the files that an estimator holds."""

    files: dict[str, bytes] = field(compare=False, repr=False)

    @property
    def config(self) -> Any:
        return read_config(self.files)

    @property
    def tokenizer(self) -> SharedTokenizer:
        return read_tokenizer(self.files)


@dataclass(frozen=True)
class IncludedCheckpoint(StoredCheckpoint):
    """An encoder that was included in a saved model. It has the weights up to layer ``top``."""

    top: int
    digest: str
    weights: bytes = field(compare=False, repr=False)

    is_portable = False

    @property
    def depth(self) -> int:
        return self.top

    @property
    def cache_name(self) -> str:
        # An untrusted file could claim any revision and poison a shared cache, so use the digest.
        return self.digest

    def load_model(self, *, n_blocks: int | None = None) -> Any:
        from safetensors.torch import load

        config = cut_config(self.config, _n_built(self, self.top) if n_blocks is None else n_blocks)
        model = encoder_of(build_from(config)).requires_grad_(False)
        stored, wanted = load(self.weights), _tensors_used(model, self.top)
        if missing := sorted(set(wanted) - set(stored)):
            raise ModelError(
                f"The included encoder lacks {missing[0]!r}, which this version of transformers "
                "needs. Load it with {option} set to the original encoder.",
                option="model",
            )
        for name, tensor in wanted.items():
            tensor.copy_(stored[name])
        return model


class CutModel:
    """The weights that layers 0 to ``top`` depend on, loaded once to be hashed and stored."""

    def __init__(self, checkpoint: Checkpoint, top: int) -> None:
        self.checkpoint, self.top = checkpoint, top
        self._model = checkpoint.load_model(n_blocks=_n_built(checkpoint, top))
        self.tensors = {k: v.contiguous() for k, v in _tensors_used(self._model, top).items()}

    def top_states(self, windows: Any) -> Any:
        """Return the tokens' states at layer ``top``, as an array."""
        import torch

        from skbert.backends._library import PlainRunner

        states: dict[int, Any] = {}
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            PlainRunner(self._model).run(windows, 0, self.top, None, states.__setitem__)
        return states[self.top].numpy()

    def contents(self) -> tuple[dict[str, bytes], bytes]:
        """Return the model's small files, and the weights as safetensors."""
        from safetensors.torch import save

        if isinstance(self.checkpoint, IncludedCheckpoint):
            return self.checkpoint.files, save(self.tensors)
        return describe_model(self.checkpoint, self.checkpoint.n_blocks), save(self.tensors)


def describe_included(top: int, files: dict[str, bytes], weights: bytes) -> dict[str, Any]:
    """Return what a featurizer keeps: plain values, so that its pickle names no private class."""
    digest = digest_of([str(top).encode(), *files.values(), weights])
    return {"top": top, "digest": digest, "files": files, "weights": weights}


def digest_of(parts: Iterable[Any]) -> str:
    digests = sorted(hashlib.sha256(part).digest() for part in parts)
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _n_built(checkpoint: Checkpoint, top: int) -> int:
    """Build one extra block that never runs, so that layer ``top`` gets no final norm."""
    is_whole = getattr(checkpoint.config, "num_hidden_groups", 1) > 1  # it cannot be cut
    return checkpoint.n_blocks if is_whole else min(top + 1, checkpoint.n_blocks)


def _tensors_used(model: Any, top: int) -> dict[str, Any]:
    from skbert.backends._library import find_blocks

    unused = set()
    if top < model.config.num_hidden_layers and model.config.model_type != "albert":
        with suppress(LookupError):
            blocks = find_blocks(model)
            unused = set(blocks[top:].parameters()) - set(blocks[:top].parameters())
    stored = model.state_dict()
    return {
        name: tensor.detach()
        for name, tensor in (*model.named_parameters(), *model.named_buffers())
        if name in stored and "pooler" not in name and tensor not in unused
    }
