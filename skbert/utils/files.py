"""Write a file whole or not at all."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_STAGED = f".skbert-{'[0-9a-f]' * 16}.part"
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
        try:
            Path(file.name).replace(target)
        except PermissionError as error:  # Windows replaces no file that a program has open
            advice = "Close any program that has it open, or choose another path."
            raise OSError(
                f"Cannot write {os.fspath(path)!r}: {error.strerror}. {advice}"
            ) from error


@contextmanager
def staging_place(folder: Path, *, is_folder: bool = False) -> Iterator[Path]:
    """Yield a new file or folder, and remove it afterwards. After a kill, the next one does."""
    remove_abandoned(folder)
    while True:
        place = folder / f".skbert-{secrets.token_hex(8)}.part"
        place.mkdir() if is_folder else place.touch(exist_ok=False)
        # Another process may take it for abandoned before it is locked.
        with _locked(place) as is_ours:
            if is_ours and place.exists():
                try:
                    yield place
                finally:
                    _remove(place)
                return


def remove_abandoned(folder: Path) -> None:
    for place in folder.glob(_STAGED):
        with suppress(OSError), _locked(place, if_unknown=False) as is_free:
            # Windows has no such lock, but refuses to remove a file that its writer has open.
            if is_free or (sys.platform == "win32" and place.is_file()):
                _remove(place)


@contextmanager
def _locked(place: Path, *, if_unknown: bool = True) -> Iterator[bool]:
    """Yield whether the lock was got. The system frees it when its process dies."""
    with ExitStack() as stack:
        is_locked = if_unknown
        if sys.platform != "win32":
            import fcntl

            try:
                handle = os.open(place, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_locked = True
            except (BlockingIOError, FileNotFoundError):
                is_locked = False
            except OSError:  # a file system without locks
                pass
        yield is_locked


def _remove(place: Path) -> None:
    shutil.rmtree(place, ignore_errors=True) if place.is_dir() else place.unlink(missing_ok=True)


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
