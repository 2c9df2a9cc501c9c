"""Notes, warnings and errors for standard error: one line each, naming the command's flags."""

import ast
import shlex
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from skbert.exceptions import NeverPredictedWarning, TruncationWarning

# The command's own advice, for parameters that it has no flag for.
_ADVICE = {"Cs": "Try --probe ridge"}
_FLAGS = {"max_latency_ms": "max-latency", "features": "feature"}
_REPEATED = ("text", "features")


def say(text: str) -> None:
    print(printable(" ".join(text.splitlines())), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Escape control characters, so that users' text cannot send commands to the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class Messages:
    """Holds notes back until the input has passed its checks, so that an error is shown alone."""

    def __init__(self, args: Namespace) -> None:
        self._options = set(vars(args))
        if args.command in ("evaluate", "refit"):  # their advice names options of the next fit
            self._options |= {"scoring", "class_weight"}
        self._is_quiet = getattr(args, "quiet", False)
        self._held: list[str] | None = []
        self.warnings: list[str] = []
        self.hints: list[str] = []  # shown only with an error in the input
        self.name_rows(())

    def name_rows(self, numbers: Sequence[int], prefix: str = "on line") -> None:
        """Give the file's number for each row that the library is about to get."""
        self._row_numbers, self._row_prefix = numbers, prefix

    def note(self, *texts: str) -> None:
        for text in () if self._is_quiet else texts:
            self._show(text)

    def warn(self, warning: Any) -> None:
        text = self.word(warning)
        # The report's recommendation already says these.
        is_in_recommendation = hasattr(warning, "winner") or isinstance(
            warning, NeverPredictedWarning
        )
        if text not in self.warnings and not is_in_recommendation:
            self.warnings.append(text)
            self._show(f"Warning: {text}")

    def progress(self, description: str, total: int, unit: str) -> Any:
        from tqdm import tqdm

        seconds = 0.1 if sys.stderr.isatty() else 5  # a log needs fewer updates
        options = {"disable": self._is_quiet, "mininterval": seconds, "unit_scale": total >= 10_000}
        return tqdm(desc=description, total=total, unit=unit, **options)

    def release(self) -> None:
        """Print the messages that were held back, and from now on print each one at once."""
        held, self._held = self._held or [], None
        for text in held:
            say(text)

    def possible_causes(self) -> list[str]:
        """Return the warnings and hints that may explain an error, unless the checks passed."""
        return [] if self._held is None else self.warnings + self.hints

    def word(self, problem: Any) -> str:
        """Return an error's or a warning's message, with this command's flags and file's lines."""
        if not hasattr(problem, "reword"):
            return str(problem)
        own = {"advice": _ADVICE.get(problem.option)}
        if problem.rows and len(self._row_numbers):
            own["place"] = f"{self._row_prefix} {self._row_numbers[problem.rows[0]]}"
        return problem.reword(self.word_option, **{k: v for k, v in own.items() if v})

    def word_option(self, name: str, value: str) -> str:
        """Turn task='regression' into --task regression."""
        if name not in self._options:
            return f"{name}={value}"
        flag, setting = _FLAGS.get(name, name.replace("_", "-")), ast.literal_eval(value or "True")
        if isinstance(setting, bool):
            return f"--{flag}" if setting else f"--no-{flag}"
        values = [str(each) for each in (setting if type(setting) is list else [setting])]
        if name in _REPEATED:
            return " ".join(shlex.join([f"--{flag}", each]) for each in values)
        return shlex.join([f"--{flag}", *values])

    @contextmanager
    def showing_warnings(self) -> Iterator[None]:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.simplefilter("ignore", FutureWarning)  # meant for programmers
            warnings.showwarning = lambda message, *_, **__: self.warn(message)
            yield
        self.release()

    @contextmanager
    def summing_long_texts(self) -> Iterator[None]:
        """Each chunk of a file reports its own long texts. Report their sum, once."""
        found: list[Any] = []

        def show(message: Any, *_: Any, **__: Any) -> None:
            (found.append if isinstance(message, TruncationWarning) else self.warn)(message)

        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
        if found:
            count, limit = sum(len(warning.rows) for warning in found), found[0].max_length
            self.warn(f"{count} text(s) are longer than {limit} tokens, and were cut.")

    def _show(self, text: str) -> None:
        if self._held is None:
            say(text)
        else:
            self._held.append(text)
