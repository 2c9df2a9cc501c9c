"""Run a command, and turn each way in which it can end into a message and an exit status."""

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
from skbert.cli._streams import discard, ignoring_stderr_errors, print_result

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@ignoring_stderr_errors()
def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = build_parser()
    args = parser.parse_args(arguments)
    if args.command is None:
        parser.print_help()
        return 0
    if hasattr(sys.stdout, "reconfigure"):  # the terminal's encoding may lack a label's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    # A notebook sets this to its own backend, which matplotlib may refuse. Reports need none.
    os.environ.pop("MPLBACKEND", None)
    messages = Messages(args)
    try:
        with _sigterm_as_interrupt(), _less_garbage_collection(), messages.showing_warnings():
            import_module(f"skbert.cli._{args.command}").run(args, messages)
            print_result("", end="")  # flushes, so that a failure is reported here
    except KeyboardInterrupt as stop:
        advice = "" if getattr(args, "no_cache", True) else " Run the same command to carry on."
        say(f"skbert: interrupted.{advice}")
        return 128 + (stop.args[0] if stop.args else signal.SIGINT)
    except BrokenPipeError:  # the program that reads the output, such as head, has exited
        discard(sys.stdout)
        return 141
    except Exception as error:
        if os.environ.get("SKBERT_DEBUG"):
            raise
        causes = "".join(f" Note: {cause}" for cause in messages.possible_causes())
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
def _sigterm_as_interrupt() -> Iterator[None]:
    """Treat `kill` as Ctrl-C, so that finished work is cached and no partial file is left."""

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
def _less_garbage_collection() -> Iterator[None]:
    """The imports create a million long-lived objects, and scanning them takes seconds."""
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)  # otherwise Python scans them again as it exits
    before = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)
