"""Write a file atomically: it appears whole or not at all.

New content is written inside a hidden staging folder beside its target, and then renamed. The
writer holds a lock file in that folder. The system frees the lock if the writer is killed, so the
next writer can tell that the folder was abandoned, and removes it.
"""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from filelock import BaseFileLock

_STAGING_PATTERN = f".skbert-{'[0-9a-f]' * 16}.part"
PathLike = str | os.PathLike[str]


def check_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be the name of a file; got {path!r:.60}.")


def check_writable(path: PathLike) -> None:
    """Fail now, not after long work, if ``written_whole`` could not write ``path``."""
    target = _target(path)
    if not _is_stream(target):
        with _staged_file(target, path):
            pass


@contextmanager
def written_whole(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` only when the block ends without an error."""
    target = _target(path)
    if _is_stream(target):
        with target.open("wb") as stream:
            yield stream
        return
    with _staged_file(target, path) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
        file.close()
        if target.exists():
            shutil.copymode(target, file.name)
        try:
            Path(file.name).replace(target)
        except PermissionError as error:  # Windows replaces no file that a program has open
            advice = "Close any program that has it open, or choose another path."
            raise OSError(
                f"Cannot write {os.fspath(path)!r}: {error.strerror}. {advice}"
            ) from error


@contextmanager
def staging_place(folder: Path, *, is_folder: bool = False) -> Iterator[Path]:
    """Yield an empty file or folder in a new staging folder, which is removed afterwards."""
    remove_abandoned(folder)
    staging, lock = _make_staging_folder(folder)
    try:
        place = staging / "content"
        place.mkdir() if is_folder else place.touch()
        yield place
    finally:
        lock.release()
        shutil.rmtree(staging, ignore_errors=True)


def remove_abandoned(folder: Path) -> None:
    """Remove what killed writers left in ``folder``, and skip what is still locked."""
    for staging in folder.glob(_STAGING_PATTERN):
        with suppress(OSError, NotImplementedError):
            if staging.is_symlink():
                continue
            if staging.is_file():  # earlier releases staged a bare file
                staging.unlink()
                continue
            with _lock_of(staging):
                shutil.rmtree(staging, ignore_errors=True)
            staging.rmdir()  # Windows removes the lock file only when it is released


def _make_staging_folder(parent: Path) -> tuple[Path, "BaseFileLock"]:
    """Try again if another process removes the new folder before it is locked."""
    while True:
        staging = parent / f".skbert-{secrets.token_hex(8)}.part"
        staging.mkdir()
        lock = _lock_of(staging)
        try:
            lock.acquire()
        except (TimeoutError, FileNotFoundError):
            continue
        except (OSError, NotImplementedError):  # the file system has no locks
            pass
        if staging.exists():
            return staging, lock


def _lock_of(staging: Path) -> "BaseFileLock":
    from filelock import FileLock  # imported late, since reading files does not need it

    return FileLock(staging / "lock", timeout=0, thread_local=False)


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
def _staged_file(target: Path, path: PathLike) -> Iterator[BinaryIO]:
    name = os.fspath(path)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {name!r}: its folder does not exist. Make it first.")
    with ExitStack() as stack:
        try:
            if target.exists() and not os.access(target, os.W_OK):
                raise PermissionError(0, "it is read-only")
            if target.exists():  # fails on Windows if a spreadsheet, say, has it open
                target.open("ab").close()
            file = stack.enter_context(staging_place(target.parent)).open("wb")
        except OSError as error:
            raise OSError(
                f"Cannot write {name!r}: {error.strerror}. Choose another path."
            ) from error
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
