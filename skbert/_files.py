"""Write a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


def check_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be the name of a file; got {path!r:.60}.")


def check_writable(path: PathLike) -> None:
    """Fail now, not after long work, if ``written_whole`` could not write ``path``."""
    target = _target(path)
    if not _is_stream(target):
        with _staged(target, path):
            pass


@contextmanager
def written_whole(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` only when the block ends without an error."""
    target = _target(path)
    if _is_stream(target):
        with target.open("wb") as stream:
            yield stream
        return
    with _staged(target, path) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
        file.close()
        if target.exists():
            shutil.copymode(target, file.name)
        Path(file.name).replace(target)


def _target(path: PathLike) -> Path:
    check_path(path)
    expanded = Path(path).expanduser()
    if expanded.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise IsADirectoryError(f"{os.fspath(path)!r} is a folder. Name a file to write.")
    return expanded if _is_stream(expanded) else expanded.resolve()


def _is_stream(path: Path) -> bool:
    """A pipe or a device, such as /dev/stdout, must not be replaced."""
    return path.exists() and not path.is_file()


@contextmanager
def _staged(target: Path, path: PathLike) -> Iterator[BinaryIO]:
    name = os.fspath(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {name!r}: its folder does not exist. Make it first.")
    staged = target.with_name(f".skbert-{secrets.token_hex(8)}.part")
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(0, "it is read-only")
        file = staged.open("xb")
    except OSError as error:
        raise OSError(f"Cannot write {name!r}: {error.strerror}. Choose another path.") from error
    try:
        yield file
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        advice = "Make room, or choose another path."
        raise OSError(f"Cannot write {name!r}: {error.strerror}. {advice}") from error
    finally:
        with suppress(OSError):  # a full disk fails again here, and would hide the first error
            file.close()
        staged.unlink(missing_ok=True)
