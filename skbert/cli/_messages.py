"""Everything for standard error: one line each, and in terms of the command's options."""

import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from skbert.exceptions import BaselineWarning, DataWarning, TokenizerWarning, TruncationWarning

_PHRASES = {
    "header=True or header=False": "--header or --no-header",
    "save with include_encoder=True": "save it with --include-encoder",
    "pass the texts as groups": "name the text column in --group",
    "pass a local folder as model": "pass a local folder as --model",
    "Try smaller Cs.": "Try --probe ridge.",
}
_KEYWORD = re.compile(r"(?<![\w'\"=-])([a-z_]+)=(?:'([^'\s]*)'|\[([^\]]*)\]|(\d+)|(?=[.,\s]|$))")


def say(text: str) -> None:
    print(printable(" ".join(text.splitlines())), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


class Messages:
    """Holds notes back until the input has passed its checks, so that an error stands alone."""

    def __init__(self, given: Namespace) -> None:
        self._options = set(vars(given))
        self._is_quiet = getattr(given, "quiet", False)
        self._held: list[str] | None = []
        self.warnings: list[str] = []
        self.lines: Sequence[int] = ()

    def note(self, *texts: str) -> None:
        for text in () if self._is_quiet else texts:
            self._show(self.for_the_command(text))

    def warn(self, text: str) -> None:
        # The library counts the rows that it was given from 0.
        text = re.sub(r"(?<=\(the first is )row (\d+)", self._as_line, self.for_the_command(text))
        if text not in self.warnings:
            self.warnings.append(text)
            self._show(f"Warning: {text}")

    def release(self) -> None:
        held, self._held = self._held or [], None
        for text in held:
            say(text)

    def unshown_warnings(self) -> list[str]:
        return [] if self._held is None else self.warnings

    def for_the_command(self, text: str) -> str:
        """Turn the library's advice, such as task='regression', into --task regression."""

        def as_option(match: re.Match[str]) -> str:
            name, value = match[1], match[2] or match[4] or (match[3] or "").replace(",", "")
            is_option = name in self._options
            return f"--{name.replace('_', '-')} {value}".rstrip() if is_option else match[0]

        for phrase, replacement in _PHRASES.items():
            text = text.replace(phrase, replacement)
        return _KEYWORD.sub(as_option, text)

    @contextmanager
    def showing_warnings(self) -> Iterator[None]:
        def show(message: Any, *_: Any, **__: Any) -> None:
            self.warn(str(message))

        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.simplefilter("ignore", FutureWarning)  # meant for programmers
            # The recommendation says these, with their noise in mind.
            warnings.filterwarnings("ignore", "TF-IDF with|Always guessing", BaselineWarning)
            warnings.showwarning = show
            yield
        self.release()

    @contextmanager
    def summing_long_texts(self) -> Iterator[None]:
        """Each chunk of a file reports its own long texts. Report their sum, once."""
        counts: list[int] = []
        limit = ""

        def show(message: Any, category: type, *_: Any, **__: Any) -> None:
            nonlocal limit
            found = re.match(r"(\d+) of \d+ texts are longer than (\d+) tokens", str(message))
            if issubclass(category, TruncationWarning) and found:
                counts.append(int(found[1]))
                limit = found[2]
            else:
                self.warn(str(message))

        with warnings.catch_warnings():
            warnings.showwarning = show
            yield
        if counts:
            self.warn(f"{sum(counts)} text(s) are longer than {limit} tokens, and were cut.")

    def _as_line(self, match: re.Match[str]) -> str:
        return f"on line {self.lines[int(match[1])]}" if len(self.lines) else match[0]

    def _show(self, text: str) -> None:
        if self._held is None:
            say(text)
        else:
            self._held.append(text)


@contextmanager
def ignoring_data_warnings() -> Iterator[None]:
    """For a second look at texts whose faults have been reported."""
    with warnings.catch_warnings():
        for category in (DataWarning, TokenizerWarning, TruncationWarning):
            warnings.simplefilter("ignore", category)
        yield
