"""Keep the results of recent searches in the cache folder, so that a repeat fits nothing."""

import hashlib
import json
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

import skbert
from skbert.tables import remove_abandoned, written_whole

_SUBFOLDER = "skbert-searches"
_MAX_SEARCHES = 20
_LIBRARIES = ("skbert", "scikit-learn", "numpy", "scipy", "pandas", "torch", "transformers")


def key_of(table: pd.DataFrame, settings: dict[str, Any]) -> str:
    """Name all that the scores depend on. skbert's code changes more often than its version."""
    versions = [metadata.version(name) for name in _LIBRARIES]
    digest = hashlib.sha256(json.dumps([settings, versions]).encode())
    for _, column in table.drop(columns="line").items():
        digest.update(json.dumps(column.tolist()).encode())
    for module in sorted(Path(skbert.__file__).parent.rglob("*.py")):
        digest.update(module.read_bytes())
    return digest.hexdigest()[:32]


def recall(folder: str | None, key: str) -> dict[str, Any] | None:
    if folder is not None:
        with suppress(OSError, ValueError, TypeError):
            checksum, content = Path(folder, _SUBFOLDER, key).read_bytes().split(b"\n", 1)
            if checksum == _checksum(content):
                return json.loads(content)
    return None


def keep(folder: str | None, key: str, result: dict[str, Any]) -> None:
    if folder is None:
        return
    content = json.dumps(result).encode()
    with suppress(OSError):  # the featurizer has warned of a cache that cannot be written
        Path(folder, _SUBFOLDER).mkdir(mode=0o700, exist_ok=True)
        with written_whole(Path(folder, _SUBFOLDER, key)) as file:
            file.write(_checksum(content) + b"\n" + content)
        for old in sorted(stored(folder), key=lambda path: path.stat().st_mtime)[:-_MAX_SEARCHES]:
            old.unlink()


def tidy(folder: str) -> None:
    for each in (Path(folder), Path(folder, _SUBFOLDER)):
        remove_abandoned(each)


def stored(folder: str) -> list[Path]:
    return list(Path(folder, _SUBFOLDER).glob("[0-9a-f]" * 32))


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
