"""Read a corpus, and analogy questions."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

_CHARACTERS_PER_READ = 2**20
_COLUMNS = ["section", "a", "b", "c", "d"]


@contextmanager
def _open_text(path: Any, name: str, other_form: str) -> Iterator[TextIO]:
    if not os.path.isfile(os.path.expanduser(path)):  # noqa: PTH111, PTH113 (never raises)
        raise FileNotFoundError(f"There is no file {str(path)!r:.80}. Pass {name} {other_form}.")
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig") as file:
            if "\0" in file.read(200):
                raise UnicodeError("it holds NUL characters, as UTF-16 does")
            file.seek(0)
            yield file
    except UnicodeError as error:
        raise ValueError(
            f"{str(path)!r} is not UTF-8 text: {error}. Unpack it, or save it as UTF-8."
        ) from error


def stream_words(corpus: Any) -> Iterator[list[str]]:
    """Yield what white space separates, a bounded amount at a time even from one long line."""
    if not isinstance(corpus, str | os.PathLike):
        if isinstance(corpus, pd.DataFrame | Mapping) or not isinstance(corpus, Iterable):
            raise TypeError("corpus must be a file's path, or strings such as df['text'].")
        for row, text in enumerate(corpus):
            if not isinstance(text, str):
                raise ValueError(
                    f"Row {row} of the corpus is not text but {text!r:.60}. "
                    "Drop missing rows, and join lists of words with spaces."
                )
            if row == 0 and os.sep in text and os.path.isfile(text):  # noqa: PTH113 (never raises)
                raise ValueError(
                    f"The corpus's first text is the path {text!r}. Pass one path alone."
                )
            starts = range(0, len(text), _CHARACTERS_PER_READ)
            yield from _split(text[start : start + _CHARACTERS_PER_READ] for start in starts)
        return
    with _open_text(corpus, "corpus", "as a file's path, or as a list of texts") as file:
        yield from _split(iter(lambda: file.read(_CHARACTERS_PER_READ), ""))


def _split(pieces: Iterable[str]) -> Iterator[list[str]]:
    unfinished = ""
    for piece in pieces:
        words = (unfinished + piece).split()
        goes_on = not piece[-1].isspace() and len(words[-1]) <= _CHARACTERS_PER_READ
        unfinished = words.pop() if goes_on else ""
        yield words
    yield unfinished.split()


def read_questions(questions: Any) -> pd.DataFrame:
    """Return the columns section, a, b, c and d, from a word2vec file, its lines, or a table."""
    if isinstance(questions, str | os.PathLike):
        with _open_text(questions, "questions", "as a file's path, or as rows of 4 words") as file:
            rows = list(_parse(file))
    elif isinstance(questions, pd.DataFrame) and set(_COLUMNS[1:]) <= set(questions.columns):
        sections = questions.get("section", [""] * len(questions))
        found = _parse(questions[_COLUMNS[1:]].to_numpy())
        rows = [(section, *row[1:]) for section, row in zip(sections, found, strict=True)]
    else:
        rows = list(_parse(questions.to_numpy() if hasattr(questions, "to_numpy") else questions))
    if not rows:
        raise ValueError("There are no questions. Each is a line like 'man woman king queen'.")
    return pd.DataFrame(rows, columns=_COLUMNS).fillna({"section": ""})


def _parse(lines: Iterable[Any]) -> Iterator[tuple[str, ...]]:
    section = ""
    for number, line in enumerate(lines, start=1):
        words = line.split() if isinstance(line, str) else list(line)
        if isinstance(line, str) and line.lstrip().startswith(":"):
            section = line.strip()[1:].strip()
        elif isinstance(line, str) and (words[:1] in ([], ["#"]) or words == _COLUMNS[1:]):
            continue  # an empty line, a comment or a header
        elif len(words) != 4 or not all(isinstance(word, str) for word in words):
            raise ValueError(
                f"Line {number} of the questions is not four words: {words!r:.80}. A line holds "
                "four words with spaces between them, or ': ' and a section's name."
            )
        else:
            yield section, *(word.strip() for word in words)
