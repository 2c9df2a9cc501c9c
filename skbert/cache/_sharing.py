"""The private folder and the locks through which a process and its joblib workers share work.

The folder's name is derived from ``multiprocessing``'s authentication key, which every child
process inherits. So workers find it without being told, even those that were started earlier.
"""

import atexit
import hashlib
import multiprocessing
import os
import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from skbert.utils.process import PROCESS
from skbert.utils.workers import in_worker_process

_PREFIX = "skbert-workers-"
_OWNER = "owner-"


def shared_folder(*, create: bool) -> Path | None:
    """Return the shared folder, or None if it is missing or other users can access it."""
    digest = hashlib.sha256(b"skbert" + multiprocessing.current_process().authkey).hexdigest()
    try:
        folder = Path(tempfile.gettempdir()) / f"{_PREFIX}{digest[:24]}"
        if create and not folder.exists():
            folder.mkdir(mode=0o700, exist_ok=True)
            parent = multiprocessing.parent_process() if in_worker_process() else None
            (folder / f"{_OWNER}{parent.pid if parent else os.getpid()}").touch()
        return folder if _is_private(folder) else None
    except OSError:
        return None


def _is_private(folder: Path) -> bool:
    stat = folder.lstat()
    return not hasattr(os, "getuid") or (stat.st_uid == os.getuid() and not stat.st_mode & 0o077)


def _owners(folder: Path) -> list[int]:
    return [int(path.name.removeprefix(_OWNER)) for path in folder.glob(f"{_OWNER}*")]


@atexit.register
def _remove_own_folder() -> None:
    folder = shared_folder(create=False)
    if folder is not None and os.getpid() in _owners(folder):
        shutil.rmtree(folder, ignore_errors=True)


@PROCESS.memoize(1)
def remove_orphaned_folders() -> None:
    """Remove the folders of killed processes. This runs once in each process."""
    with suppress(OSError):
        for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
            with suppress(OSError, ValueError):
                owners = _owners(folder) if _is_private(folder) else []
                if owners and not any(map(psutil.pid_exists, owners)):
                    shutil.rmtree(folder, ignore_errors=True)


def claim_each(names: Iterable[str]) -> Iterator[str]:
    """Yield each name once, while holding its lock. Those locked by other workers come last.

    Only one lock is held at a time, so there is no deadlock. The system frees a dead worker's lock.
    """
    folder = shared_folder(create=True) if in_worker_process() else None
    waiting = deque(names)
    n_refused = 0
    while waiting:
        name = waiting.popleft()
        lock: Any = (
            FileLock(folder / f"{name}.lock", mode=0o600)
            if folder
            else PROCESS.share_locks.setdefault(name, threading.Lock())
        )
        try:
            acquired = lock.acquire(blocking=n_refused > len(waiting))
        except Timeout:
            acquired = False
        except OSError:  # a full disk, say: doing the work twice is harmless
            yield name
            continue
        if not acquired:
            waiting.append(name)
            n_refused += 1
            continue
        n_refused = 0
        try:
            yield name
        finally:
            lock.release()
