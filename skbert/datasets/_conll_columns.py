"""Read the plain CoNLL format of entity corpora: a word and its tags on each line."""

import re
from itertools import pairwise

from skbert.datasets._conll_lines import Line, Sentence, Word
from skbert.exceptions import InputError

# Names for the tag in a file of two columns. They include "upos", since that is the default label.
_NAMES_OF_THE_TAG = ("upos", "tag", "label", "ner", "entity")
_NEW_DOCUMENT = "-DOCSTART-"


class ColumnReader:
    """The line ``first`` sets the separator and the number of columns."""

    def __init__(self, first: Line, label: str | None, blocks: list[list[Line]]) -> None:
        self._first = first
        self._has_tabs = "\t" in first.text
        self._n_columns = len(self._cells(first))
        has_room = self._n_columns > 1 + (label is not None)
        self._word_column = int(has_room and self._are_numbered(blocks))
        self._column = None if label is None else self._find_column(label)

    def read(self, block: list[Line]) -> Sentence:
        forms: list[str] = []
        words: list[Word] = []
        for line in block:
            cells = self._cells(line)
            if cells[0] == _NEW_DOCUMENT or (not words and is_comment(line, self._has_tabs)):
                continue
            if self._word_column and line.text.startswith("#"):  # a word would have a number
                continue
            if not cells[0]:
                raise line.malformed("has a tag, but no word. Add the word, or remove the line.")
            if len(cells) != self._n_columns:
                raise line.malformed(
                    "has {n} column(s), but line {first} has {expected}: {text!r:.60}. Give each "
                    "word all its tags, with {separator} between them.",
                    n=len(cells),
                    first=self._first.number,
                    expected=self._n_columns,
                    text=line.text,
                    separator="tabs" if self._has_tabs else "spaces",
                )
            start = words[-1].end + 1 if words else 0
            label = None if self._column is None else cells[self._column]
            forms.append(cells[self._word_column])
            words.append(Word(line.number, start, start + len(forms[-1]), label))
        return Sentence(" ".join(forms), words)

    def _are_numbered(self, blocks: list[list[Line]]) -> bool:
        """Return whether the first column counts the words, which are then in the second."""
        sentences = (
            [self._cells(line)[0] for line in block if is_word(line) and line.text[0] != "#"]
            for block in blocks
        )
        return all(
            all(map(str.isdecimal, firsts))
            and all(int(a) + 1 == int(b) for a, b in pairwise(firsts))
            for firsts in sentences
        )

    def _cells(self, line: Line) -> list[str]:
        return re.split(" *\t[ \t]*" if self._has_tabs else "[ \t]+", line.text)

    def _find_column(self, label: str) -> int:
        if self._n_columns == 1:
            raise self._first.malformed(
                "has no tag: {text!r:.60}. Put a word and its tag on each line, with a tab "
                "between them.",
                text=self._first.text,
            )
        if label.isdecimal() and 1 <= int(label) <= self._n_columns:
            return int(label) - 1
        if self._n_columns == 2 and label.lower() in _NAMES_OF_THE_TAG:
            return 1
        raise InputError(
            "Line {line} has {n} columns, so this is not CoNLL-U, and no column is named "
            "{label!r}. Choose one by its number, such as {option:{n}} for the last.",
            line=self._first.number,
            n=self._n_columns,
            label=label,
            option="label",
        )


def is_comment(line: Line, has_tabs: bool = False) -> bool:
    """A hashtag is a word, and so is a "#" that has tags after it."""
    if not line.text.startswith("# ") or "\t" in line.text:
        return False
    return has_tabs or " = " in line.text or line.text in ("# newdoc", "# newpar")


def is_word(line: Line) -> bool:
    return not (is_comment(line) or line.text.startswith(_NEW_DOCUMENT))
