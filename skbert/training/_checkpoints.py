"""The file from which an interrupted fit resumes. docs/neural.md gives its format."""

import hashlib
import json
import tempfile
import zlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from skbert.exceptions import CheckpointWarning
from skbert.utils.warnings import warn

_FORMAT = 1


class Snapshot(NamedTuple):
    seed: int
    is_finished: bool
    history: list[dict[str, Any]]
    updater: dict[str, Any]
    tensors: dict[str, dict[str, Tensor]]


class CheckpointFile:
    """The one file in ``folder`` that belongs to a fit.

    Its name is a digest of ``arrays`` and of one of ``names``, which all describe the same fit:
    the first that has a file, or else the very first.
    """

    def __init__(self, folder: Any, names: list[dict[str, Any]], arrays: list[Any]) -> None:
        folder = Path(folder).expanduser()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise OSError(
                f"checkpoint={str(folder)!r} must be a folder that can be written to: {error}"
            ) from error
        paths = [folder / _file_name(facts, arrays) for facts in names]
        self._path = next((path for path in paths if path.exists()), paths[0])
        self._may_write = True

    def read(self) -> Snapshot | None:
        if not self._path.exists():
            return None
        try:
            with safe_open(self._path, framework="pt") as file:
                metadata = file.metadata()
                if int(metadata["format"]) > _FORMAT:
                    self._may_write = False
                    raise ValueError("it is from a newer skbert, and is left alone")
                flat = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            # This covers the tensors' bytes. The fit checks their names and shapes against its net.
            if metadata["checksum"] != _checksum(metadata["state"], flat):
                raise ValueError("it is damaged")
        except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
            self.reject(str(error))
            return None
        tensors: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, value in flat.items():
            group, _, name = key.partition("/")
            tensors[group][name] = value
        return Snapshot(**json.loads(metadata["state"]), tensors=tensors)

    def write(self, snapshot: Snapshot) -> None:
        """Replace the file whole. If that fails, the fit goes on and the older file stays."""
        if not self._may_write:
            return
        values = snapshot._asdict()
        flat = {
            f"{group}/{name}": value.cpu().contiguous()
            for group, tensors in values.pop("tensors").items()
            for name, value in tensors.items()
        }
        state = json.dumps(values, default=_plain)
        metadata = {"format": str(_FORMAT), "state": state, "checksum": _checksum(state, flat)}
        partial = self._path.with_suffix(".partial")
        try:
            with FileLock(self._path.parent / ".lock"):
                for left in self._path.parent.glob("*-" + "[0-9a-f]" * 32 + ".partial"):
                    left.unlink()  # its writer was killed, or else it would hold the lock
                try:
                    save_file(flat, partial, metadata)
                    partial.replace(self._path)
                finally:
                    with suppress(OSError):
                        partial.unlink()
        except (OSError, SafetensorError) as error:
            self._warn(f"cannot be written ({error}). Training goes on; free some disk space.")

    def reject(self, reason: str) -> None:
        self._warn(f"cannot be used ({reason}). Training starts from the beginning.")

    def _warn(self, problem: str) -> None:
        warn(CheckpointWarning(f"The checkpoint {self._path} {problem}"))


def _file_name(facts: dict[str, Any], arrays: list[Any]) -> str:
    digest = hashlib.sha256(json.dumps(facts, default=_plain).encode())
    _update_digest(digest, arrays)
    return f"{facts['estimator']}-{digest.hexdigest()[:32]}.safetensors"


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)


def _update_digest(digest: Any, value: Any) -> None:
    if hasattr(value, "windows"):  # a tokenised text
        value = [(window.ids, window.segments) for window in value.windows]
    if isinstance(value, list | tuple) or np.asarray(value).dtype == object:
        digest.update(f"[{len(value)}".encode())
        for item in value:
            _update_digest(digest, item)
    else:
        array = np.ascontiguousarray(value)
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8))


def _checksum(state: str, tensors: dict[str, Tensor]) -> str:
    checksum = zlib.crc32(state.encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].numpy().reshape(-1).data, checksum)
    return str(checksum)
