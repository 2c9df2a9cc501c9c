"""Keep working when a standard stream is a full disk or a closed pipe."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from typing import Any, TextIO


def discard(stream: TextIO) -> None:
    """Redirect a broken stream to the null device, or Python fails on it again as it exits."""
    with suppress(OSError, ValueError), open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


class _IgnoringWriteErrors:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            discard(self._stream)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def ignoring_stderr_errors() -> Iterator[None]:
    """A line of progress that cannot be shown, as after ``2>&1 | head``, must not end a search."""
    with redirect_stderr(sys.stderr and _IgnoringWriteErrors(sys.stderr)):
        yield


def print_result(text: str, end: str = "\n") -> None:
    try:
        print(text, end=end, flush=True)
    except OSError as error:
        discard(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise
        raise OSError(f"Cannot write to standard output: {error.strerror}.") from error
