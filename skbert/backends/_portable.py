"""A model's configuration and tokenizer as plain bytes, so that an estimator can store them."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skbert.backends._checkpoint import (
    Checkpoint,
    SharedTokenizer,
    auto_class,
    cut_config,
    quiet_loading,
)
from skbert.backends._hub import TOKENIZER_SETTINGS
from skbert.utils.files import staging_place
from skbert.utils.process import PROCESS

_CONFIG = "config.json"
# With these a configuration can ask transformers to fetch code, as a kernel from the hub.
_NAMES_OF_CODE = ("implementation", "auto_map", "quantization_config", "kernel_config")
_Items = tuple[tuple[str, bytes], ...]


def describe_model(checkpoint: Checkpoint, n_blocks: int) -> dict[str, bytes]:
    """Return all files except the weights, for the model cut to ``n_blocks`` blocks."""
    config = cut_config(checkpoint.config, n_blocks)
    if hasattr(config, "decoder_layers"):
        config.decoder_layers = 0
    return dict(_tokenizer_files(checkpoint)) | {_CONFIG: config.to_json_string().encode()}


def read_tokenizer(files: dict[str, bytes]) -> SharedTokenizer:
    # All depths of a model share one: a multilingual tokenizer takes 300 MB, and seconds to load.
    config = json.loads(files[_CONFIG])
    naming = {key: config[key] for key in ("model_type", "tokenizer_class") if key in config}
    return _read_tokenizer(tuple((files | {_CONFIG: json.dumps(naming).encode()}).items()))


def read_config(files: dict[str, bytes]) -> Any:
    """Return the configuration, which is shared: copy it before a change."""
    return _read_config(files[_CONFIG])


def build_from(config: Any) -> Any:
    """Return the model with random weights."""
    import torch

    with quiet_loading():
        model = auto_class(config).from_config(config, dtype=torch.float32, trust_remote_code=False)
    return model.eval()


def write_model(folder: str | os.PathLike[str], model: Any, files: dict[str, bytes]) -> None:
    """Write to a temporary folder first, so that a full disk cannot damage an older model."""
    target = Path(folder).expanduser()
    if target.exists() and not target.is_dir():
        raise NotADirectoryError(f"{str(target)!r} is a file. Pass a folder to write the model to.")
    target.mkdir(parents=True, exist_ok=True)
    with staging_place(target, is_folder=True) as staged:
        _write_files(staged, tuple(files.items()))
        with quiet_loading():
            model.save_pretrained(staged)
        for path in list(staged.iterdir()):
            path.replace(target / path.name)


@PROCESS.memoize(8)
def _tokenizer_files(checkpoint: Checkpoint) -> _Items:
    with _as_folder(()) as folder:
        checkpoint.tokenizer.save(folder)
        paths = sorted(path for path in folder.iterdir() if path.is_file())
        return tuple((path.name, path.read_bytes()) for path in paths)


@PROCESS.memoize(8)
def _read_tokenizer(items: _Items) -> SharedTokenizer:
    def load() -> Any:
        with quiet_loading(), _as_folder(items) as folder:
            from transformers import AutoTokenizer

            return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)

    files = dict(items)
    # This setting is the one that tokenizer.json does not hold.
    splits_special = json.loads(files.get(TOKENIZER_SETTINGS, "{}")).get("split_special_tokens")
    definition = None if splits_special else files.get("tokenizer.json")
    return SharedTokenizer(load, definition.decode() if definition else None)


@PROCESS.memoize(16)
def _read_config(content: bytes) -> Any:
    with quiet_loading(), _as_folder(((_CONFIG, content),)) as folder:
        from transformers import AutoConfig

        return AutoConfig.from_pretrained(folder, trust_remote_code=False)


@contextmanager
def _as_folder(items: _Items) -> Iterator[Path]:
    try:
        folder = tempfile.TemporaryDirectory(prefix=".skbert-")
    except OSError as error:
        raise OSError(
            "transformers reads a tokenizer only from a folder, and no temporary one can be made "
            f"({error}). Set TMPDIR to a folder that can be written to."
        ) from error
    with folder as name:
        _write_files(Path(name), items)
        yield Path(name)


def _write_files(folder: Path, items: _Items) -> None:
    for file, content in items:
        safe = _without_code(content) if Path(file).name == _CONFIG else content
        (folder / Path(file).name).write_bytes(safe)


def _without_code(config: bytes) -> bytes:
    def keep(fields: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in fields.items() if not any(name in k for name in _NAMES_OF_CODE)}

    return json.dumps(json.loads(config, object_hook=keep), indent=2).encode()
