"""Find a model's files, pin their version, and load them through transformers."""

import copy
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from skbert.backends._hub import (
    TOKENIZER_SETTINGS,
    check_hub_status,
    complete_tokenizer,
    explain_hub_error,
    resolve_commit,
)
from skbert.backends._tokenizer import SharedTokenizer
from skbert.exceptions import ModelError
from skbert.utils.process import PROCESS
from skbert.utils.warnings import ignoring
from skbert.utils.workers import expect_model_in_worker

_MODEL_SUFFIXES = {".safetensors", ".bin", ".model", ".spm", ".codes"}
_MODEL_FILE = re.compile(
    r"(config|tokenizer.*|special_tokens_map|added_tokens|.*\.index)\.json|(vocab|merges)\..*"
)
_DEFAULT_MAX_LENGTH = 512
_NO_STATED_LIMIT = 10**6


@dataclass(frozen=True)
class Checkpoint:
    """One version of a model: a hub name and its commit, or a folder and its fingerprint."""

    source: str
    revision: str
    is_folder: bool

    # Whether it is small enough to send with each job: workers then load the model themselves.
    is_portable: ClassVar[bool] = True

    @property
    def depth(self) -> int:
        """The deepest layer that can be run."""
        return self.n_blocks

    @property
    def cache_name(self) -> str:
        return self.revision

    @property
    def config(self) -> Any:
        return _config(self)

    @property
    def n_blocks(self) -> int:
        return int(self.config.num_hidden_layers)

    @property
    def width(self) -> int:
        return int(self.config.hidden_size)

    @property
    def tokenizer(self) -> SharedTokenizer:
        with PROCESS.lock:
            return _tokenizer(self)

    @property
    def position_limit(self) -> int | None:
        """The most tokens that the position table holds; None where positions are relative."""
        return _position_limit(self)

    @property
    def needs_a_block(self) -> bool:
        """Whether transformers fails to run this family with no block."""
        return self.config.model_type in ("modernbert", "deberta-v2", "longformer")

    @property
    def hides_segments(self) -> bool:
        """Whether the model has segments that its tokenizer gives only when asked, as ALBERT's."""
        return getattr(self.config, "type_vocab_size", 0) > 1 and not self.tokenizer.gives_segments

    @property
    def default_max_length(self) -> int:
        stated = self.tokenizer.stated_limit
        return self.position_limit or (stated if stated < _NO_STATED_LIMIT else _DEFAULT_MAX_LENGTH)

    def build_skeleton(self) -> Any:
        """Build the model on torch's meta device, which allocates no weights."""
        import torch

        with quiet_loading(), torch.device("meta"):
            return encoder_of(auto_class(self.config).from_config(copy.deepcopy(self.config)))

    def load_model(self, *, n_blocks: int | None = None) -> Any:
        """Load the encoder in float32 on the CPU, whole or with its first ``n_blocks`` blocks."""
        config = cut_config(self.config, self.n_blocks if n_blocks is None else n_blocks)
        return encoder_of(self.load_as(config)).requires_grad_(False)

    def load_as(self, config: Any) -> Any:
        """Load those of the weights that a model of this configuration has."""
        import torch

        def load(**where: Any) -> Any:
            return auto_class(config).from_pretrained(
                self.source,
                config=config,
                dtype=torch.float32,
                output_loading_info=True,
                use_kernels=False,  # on a GPU, transformers would fetch their code from the hub
                **where,
            )

        model, report = self._load("weights", load)
        # transformers fills gaps with random numbers. The pooler is never used.
        missing = sorted(key for key in report["missing_keys"] if "pooler" not in key)
        if missing:
            raise OSError(
                f"The weights of {self.source!r} lack {len(missing)} of the encoder's tensors, "
                f"such as {missing[0]!r}. Check that its config.json belongs to these weights."
            )
        return model.eval()

    def _load(self, part: str, load: Callable[..., Any]) -> Any:
        expect_model_in_worker()
        with quiet_loading():
            where: dict[str, Any] = {"trust_remote_code": False}
            if not self.is_folder:
                where["revision"] = self.revision
            try:
                # Try the local files first: without a network, every request to the hub times out.
                return load(local_files_only=True, **where)
            except Exception as error:
                if self.is_folder:
                    raise OSError(
                        f"Cannot load the {part} from the folder {self.source!r}: {error}"
                    ) from error
            try:
                return load(**where)
            except Exception as error:
                advice = explain_hub_error(error) or check_hub_status(self.source, self.revision)
                advice = advice or (
                    "Check the network, or pass a local folder as {option}. If you changed model "
                    "after fit, fit again. The cause: {cause}"
                )
                message = "Cannot load the {part} of {model!r} at revision {revision}. " + advice
                facts = {"part": part, "model": self.source, "revision": self.revision}
                raise ModelError(message, option="model", cause=str(error), **facts) from error


def open_checkpoint(model: Any, revision: str | None = None) -> Checkpoint:
    """Pin ``model`` for a new fit, and refuse it if transformers would not run it correctly."""
    checkpoint = find_checkpoint(model, revision)
    config, kind = checkpoint.config, getattr(checkpoint.config, "position_embedding_type", None)
    if getattr(config, "auto_map", None) or checkpoint.tokenizer.has_own_code:
        raise ValueError(
            f"{checkpoint.source!r} brings code of its own (auto_map), which skbert never runs. As "
            f"a stock {config.model_type!r} model it could give wrong states. Use another model, "
            "or, if you know that the two are alike, a copy without auto_map."
        )
    if kind not in (None, "absolute") and not hasattr(type(config)(), "position_embedding_type"):
        raise ValueError(
            f"{checkpoint.source!r} has position_embedding_type={kind!r}, but transformers runs a "
            f"{config.model_type!r} model with absolute positions only. Use another model."
        )
    return checkpoint


def find_checkpoint(model: Any, revision: str | None = None) -> Checkpoint:
    """Pin ``model``, a hub name or a folder, to the version that it has now."""
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise TypeError(
            f"model must be a hub name or the path of a folder; got {model!r:.60}. For a loaded "
            "model, call save_pretrained(folder) on it and on its tokenizer, and pass the folder."
        )
    if revision is not None and not isinstance(revision, str):
        raise TypeError(f"revision must be a string or None; got {revision!r}.")
    name = os.fspath(model)
    folder = Path(name).expanduser()
    if folder.is_dir():
        return _open_folder(folder.resolve(), revision)
    if folder.is_file():
        message = "{option:{model!r}} is a file. Pass the folder that holds config.json."
        raise ModelError(message, option="model", model=name)
    if isinstance(model, os.PathLike) or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise FileNotFoundError(f"There is no folder {name!r}, nor is that a hub name like 'a/b'.")
    return Checkpoint(name, resolve_commit(name, revision), is_folder=False)


def _open_folder(folder: Path, revision: str | None) -> Checkpoint:
    if not (folder / "config.json").is_file():
        raise OSError(
            f"The folder {str(folder)!r} has no config.json. Write a model there with "
            "model.save_pretrained(folder) and tokenizer.save_pretrained(folder)."
        )
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.is_file() and (path.suffix in _MODEL_SUFFIXES or _MODEL_FILE.fullmatch(path.name)):
            stat = path.stat()
            stamp = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            digest.update(path.name.encode() + _file_digest(path, stamp))
    fingerprint = digest.hexdigest()[:40]
    if revision is not None and revision != fingerprint:
        raise OSError(
            f"The model in {str(folder)!r} has changed: its fingerprint is {fingerprint}, not "
            f"{revision}. Restore its files, or fit again with revision=None."
        )
    return Checkpoint(str(folder), fingerprint, is_folder=True)


@PROCESS.memoize(1024)
def _file_digest(path: Path, stamp: tuple[int, ...]) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


@PROCESS.memoize(64)
def _config(checkpoint: Checkpoint) -> Any:
    with PROCESS.lock:  # transformers' lazy imports are not safe from two threads at once
        from transformers import AutoConfig

    # With these two, a configuration can have transformers fetch a kernel's code from the hub.
    defaults = {"attn_implementation": None, "experts_implementation": None}
    load = partial(AutoConfig.from_pretrained, checkpoint.source, **defaults)
    config = checkpoint._load("configuration", load)
    if not (hasattr(config, "num_hidden_layers") and hasattr(config, "vocab_size")):
        raise ValueError(
            f"{checkpoint.source!r} is a {config.model_type!r} model, not a stack of text blocks. "
            "Use a text encoder such as 'google-bert/bert-base-uncased'."
        )
    return config


@PROCESS.memoize(8)
def _tokenizer(checkpoint: Checkpoint) -> SharedTokenizer:
    from transformers import AutoTokenizer

    def load(**where: Any) -> Any:
        if checkpoint.is_folder:
            has_settings = Path(checkpoint.source, TOKENIZER_SETTINGS).exists()
        else:
            unverified_files = complete_tokenizer(checkpoint.source, checkpoint.revision)
            has_settings = TOKENIZER_SETTINGS not in unverified_files
        tokenizer = AutoTokenizer.from_pretrained(checkpoint.source, **where)
        # With no files, transformers builds a tokenizer that knows its special tokens alone.
        if len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
            raise OSError("it has no tokenizer files. Add them with tokenizer.save_pretrained().")
        if not has_settings and _lowercases_a_cased_vocabulary(tokenizer):
            raise OSError(
                f"{TOKENIZER_SETTINGS} is missing, so its cased vocabulary would read lower case."
            )
        return tokenizer

    return SharedTokenizer(lambda: checkpoint._load("tokenizer", load))


def _lowercases_a_cased_vocabulary(tokenizer: Any) -> bool:
    words = [word for word in tokenizer.get_vocab() if word.isascii() and word.isalpha()]
    is_cased = sum(not word.islower() for word in words) > 0.05 * len(words)
    return is_cased and tokenizer.tokenize("The") == tokenizer.tokenize("the")


@PROCESS.memoize(64)
def _position_limit(checkpoint: Checkpoint) -> int | None:
    positions = getattr(checkpoint.config, "max_position_embeddings", None)
    if not positions or positions < 0:
        return None
    embeddings = getattr(checkpoint.build_skeleton(), "embeddings", None)
    padding = getattr(getattr(embeddings, "position_embeddings", None), "padding_idx", None)
    # Models like RoBERTa count positions from after the padding index.
    return int(positions if padding is None else positions - padding - 1)


def cut_config(config: Any, n_blocks: int) -> Any:
    """Return a copy of a configuration, for its first ``n_blocks`` blocks."""
    whole, config = config.num_hidden_layers, copy.deepcopy(config)
    if n_blocks == whole:
        return config
    if getattr(config, "num_hidden_groups", 1) > 1:
        raise ValueError("An ALBERT with several groups of blocks cannot be cut. Use layer=-1.")
    if n_blocks == 0 and config.model_type == "modernbert":
        raise ValueError("transformers cannot build a ModernBERT without blocks. Start at layer=1.")
    for name in ("layer_types", "attention_window"):
        if isinstance(getattr(config, name, None), list):
            setattr(config, name, getattr(config, name)[:n_blocks])
    config.num_hidden_layers = n_blocks
    return config


def auto_class(config: Any) -> Any:
    from transformers import AutoModel, AutoModelForTextEncoding

    is_t5 = config.model_type in ("t5", "mt5", "umt5")
    return AutoModelForTextEncoding if is_t5 else AutoModel


def encoder_of(model: Any) -> Any:
    return model.get_encoder() if model.config.is_encoder_decoder else model


@contextmanager
def quiet_loading() -> Iterator[None]:
    """Hide the report on unused weights, and keep torch's random state unchanged."""
    with PROCESS.lock:
        import torch
        from transformers.utils import logging

        verbosity = logging.get_verbosity()
        logging.set_verbosity_error()
        hook = logging.set_tqdm_hook(lambda bar, args, kw: bar(*args, **{**kw, "disable": True}))
        try:
            with torch.random.fork_rng(devices=[]), ignoring(DeprecationWarning):
                yield
        finally:
            logging.set_tqdm_hook(hook)
            logging.set_verbosity(verbosity)
