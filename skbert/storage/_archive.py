"""The zip file and its manifest. docs/saving.md gives the format."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skbert.utils.files import PathLike, written_whole

FORMAT_VERSION = 1
ESTIMATOR = "estimator.skops"
WEIGHTS_KEY = "_weights_member"  # the attribute that names the member with a net's weights
_MANIFEST = "skbert.json"
_PICKLE_PREFIXES = (b"\x80", b"\x78", b"\x1f\x8b")  # plain, and as joblib compresses them


class Archive:
    """An open model file. Each member's CRC is checked as it is read."""

    def __init__(self, path: PathLike, members: zipfile.ZipFile) -> None:
        self.name, self.folder = os.fspath(path), Path(path).expanduser().resolve().parent
        self._members = members
        if "schema.json" in members.namelist():
            raise ValueError(f"{self.name!r} was written by skops. Open it with skops.io.load.")
        with reporting_damage(path):
            self.manifest: dict[str, Any] = json.loads(members.read(_MANIFEST))
            is_newer = self.manifest["format"] > FORMAT_VERSION
        if is_newer:
            raise ValueError(
                f"{self.name!r} has format {self.manifest['format']}, and this skbert reads up to "
                f"{FORMAT_VERSION}. It was saved by a newer release: upgrade skbert."
            )

    def read(self, name: str) -> bytes:
        with reporting_damage(self.name):
            return self._members.read(name)


def write_archive(path: PathLike, manifest: dict[str, Any], members: dict[str, bytes]) -> None:
    text = json.dumps({"format": FORMAT_VERSION} | manifest, indent=1)
    with written_whole(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in ({_MANIFEST: text.encode()} | members).items():
            # Compressing weights takes seconds and saves almost nothing.
            method = zipfile.ZIP_STORED if name.endswith(".safetensors") else zipfile.ZIP_DEFLATED
            archive.writestr(name, content, method, compresslevel=3)


@contextmanager
def open_archive(path: PathLike) -> Iterator[Archive]:
    name, location = os.fspath(path), Path(path).expanduser()
    if not location.is_file():
        raise FileNotFoundError(f"There is no file {name!r}. Pass one that skbert.save wrote.")
    with location.open("rb") as file:
        if file.read(2).startswith(_PICKLE_PREFIXES):
            raise ValueError(
                f"{name!r} looks like a pickle, which can run any code. If you trust it, open it "
                "with joblib.load; skbert.save can then store it safely."
            )
        with reporting_damage(path):
            members = zipfile.ZipFile(file)
        with members:
            yield Archive(path, members)


@contextmanager
def reporting_damage(path: PathLike, *others: type[Exception]) -> Iterator[None]:
    """Report any error as a damaged file, except those of the types in ``others``."""
    try:
        yield
    except Exception as error:  # zipfile alone raises eight types for a changed byte
        if isinstance(error, (MemoryError, Warning, *others)):
            raise
        raise ValueError(
            f"{os.fspath(path)!r} is damaged, or was not written by skbert.save ({error!r:.200}). "
            "Copy it again, or save the model again."
        ) from error
