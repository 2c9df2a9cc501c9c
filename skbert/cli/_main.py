import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from skbert.cli._arguments import build_parser
from skbert.cli._messages import Messages, say
from skbert.cli._streams import discard, forgiving_stderr, print_result

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@forgiving_stderr()
def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = build_parser()
    args = parser.parse_args(arguments)
    if args.command is None:
        parser.print_help()
        return 0
    if hasattr(sys.stdout, "reconfigure"):  # a label may lie outside the terminal's alphabet
        sys.stdout.reconfigure(errors="backslashreplace")
    # A notebook passes on its own backend, which matplotlib may then refuse. None is needed.
    os.environ.pop("MPLBACKEND", None)
    messages = Messages(args)
    try:
        with _stopping_cleanly(), _collecting_rarely(), messages.showing_warnings():
            import_module(f"skbert.cli._{args.command}").run(args, messages)
            print_result("", end="")  # flushes, so that a failure is reported here
    except KeyboardInterrupt as stop:
        advice = "" if getattr(args, "no_cache", True) else " Run the same command to carry on."
        say(f"skbert: interrupted.{advice}")
        return 128 + (stop.args[0] if stop.args else signal.SIGINT)
    except BrokenPipeError:  # the reader, such as head, has had enough
        discard(sys.stdout)
        return 141
    except Exception as error:
        if os.environ.get("SKBERT_DEBUG"):
            raise
        causes = "".join(f" Note: {warning}" for warning in messages.unshown_warnings())
        say(f"skbert: error: {_describe(error, messages)}{causes}")
        return 1
    return 0


def _describe(error: Exception, messages: Messages) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer rows, a smaller model, or a machine with more memory."
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return messages.word(error)
    return f"{error!r}. To see where, set the environment variable SKBERT_DEBUG=1."


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Treat `kill` as Ctrl-C, so that work is stored and no part of a file is left."""

    def interrupt(number: int, frame: Any) -> None:
        raise KeyboardInterrupt(number)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """The imports make a million lasting objects. Searching them for garbage takes seconds."""
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)  # Python would search them again as it exits
    before = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
