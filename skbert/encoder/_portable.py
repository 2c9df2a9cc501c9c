"""A cut model's configuration and tokenizer as plain bytes, which travel with tuned weights."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from skbert.encoder._checkpoint import (
    Checkpoint,
    SharedTokenizer,
    auto_class,
    cut_config,
    quiet_loading,
)

_CONFIG = "config.json"
_Items = tuple[tuple[str, bytes], ...]


def describe_model(checkpoint: Checkpoint, n_blocks: int) -> dict[str, bytes]:
    """Return the files, but for the weights, of the model with its first ``n_blocks`` blocks."""
    config = cut_config(checkpoint.config, n_blocks)
    if hasattr(config, "decoder_layers"):
        config.decoder_layers = 0
    return dict(_tokenizer_files(checkpoint)) | {_CONFIG: config.to_json_string().encode()}


def read_tokenizer(files: dict[str, bytes]) -> SharedTokenizer:
    return _read_tokenizer(tuple(files.items()))


def load_cut_model(checkpoint: Checkpoint, files: dict[str, bytes]) -> Any:
    import torch

    from skbert.encoder._runners import take_weights

    return take_weights(checkpoint.load_as(_read_config(files)), "cpu", torch.float32)


def build_model(files: dict[str, bytes]) -> Any:
    """Return the model with random weights."""
    import torch

    config = _read_config(files)
    with quiet_loading():
        model = auto_class(config).from_config(config, dtype=torch.float32, trust_remote_code=False)
    return model.eval()


def write_model(folder: str | os.PathLike[str], model: Any, files: dict[str, bytes]) -> None:
    """Write the files aside first, so that a full disk leaves an older model there whole."""
    target = Path(folder).expanduser()
    if target.exists() and not target.is_dir():
        raise NotADirectoryError(f"{str(target)!r} is a file. Pass a folder to write the model to.")
    target.mkdir(parents=True, exist_ok=True)
    with _as_folder(tuple(files.items()), within=target) as staged:
        with quiet_loading():
            model.save_pretrained(staged)
        for path in list(staged.iterdir()):
            path.replace(target / path.name)


@lru_cache(maxsize=8)
def _tokenizer_files(checkpoint: Checkpoint) -> _Items:
    with _as_folder(()) as folder:
        checkpoint.tokenizer.save(folder)
        paths = sorted(path for path in folder.iterdir() if path.is_file())
        return tuple((path.name, path.read_bytes()) for path in paths)


@lru_cache(maxsize=4)
def _read_tokenizer(items: _Items) -> SharedTokenizer:
    with quiet_loading(), _as_folder(items) as folder:
        from transformers import AutoTokenizer

        return SharedTokenizer(AutoTokenizer.from_pretrained(folder, trust_remote_code=False))


def _read_config(files: dict[str, bytes]) -> Any:
    with quiet_loading(), _as_folder(((_CONFIG, files[_CONFIG]),)) as folder:
        from transformers import AutoConfig

        return AutoConfig.from_pretrained(folder, trust_remote_code=False)


@contextmanager
def _as_folder(items: _Items, within: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=within, prefix=".skbert-") as name:
        for file, content in items:
            (Path(name) / Path(file).name).write_bytes(content)
        yield Path(name)
