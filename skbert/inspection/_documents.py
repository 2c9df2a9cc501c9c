"""A row as its model reads it: one document or a pair, and the words that they are made of."""

import re
from typing import Any, NamedTuple

import pandas as pd

from skbert.ensemble import table_model_in
from skbert.text import Text, as_frame, read_texts_or_pairs
from skbert.utils.cells import cell_text
from skbert.utils.scripts import UNSPACED

# ASCII's, the general block, and that of East Asian scripts. Marks and emoji belong to words.
_PUNCTUATION = r"!-/:-@\[-`{-~\u2010-\u2027\u3001-\u303f\uff01-\uff0f\uff1a-\uff1f"
_LETTERS = rf"[^\s{_PUNCTUATION}{UNSPACED}]+"
_WORD = re.compile(rf"[{UNSPACED}]|{_LETTERS}(?:['\u2019]{_LETTERS})*|[{_PUNCTUATION}]+")


class Word(NamedTuple):
    """``start`` and ``end`` are in its own cell, which begins at ``shift`` in the text ``side``."""

    column: Any
    word: str
    start: int
    end: int
    side: int
    shift: int


class Document(NamedTuple):
    text: Text
    words: list[Word]

    def without(self, words: list[Word]) -> Text:
        sides = list(self.text)
        for word in reversed(words):
            text, start, end = sides[word.side], word.shift + word.start, word.shift + word.end
            # Some tokenizers would make a token of the space that is left over.
            start -= text[start - 1 : start] == " " and not text[end : end + 1].isalnum()
            sides[word.side] = text[:start] + text[end:]
        return tuple(sides)


def texts_of(model: Any, X: Any) -> list[Text]:
    table = table_model_in(model)
    return read_texts_or_pairs(X if table is None else table.texts_of(X))


def documents_of(model: Any, X: Any) -> list[Document]:
    texts, table = texts_of(model, X), table_model_in(model)
    if table is None:
        names = list(X.columns) if isinstance(X, pd.DataFrame) else [0, 1]
        return [
            Document(text, [w for k, part in enumerate(text) for w in _words(names[k], part, k)])
            for text in texts
        ]
    found, frame = [], as_frame(X)
    for text, *cells in zip(texts, *(frame[name].tolist() for name in table.text_), strict=True):
        words, shift = [], 0
        for name, cell in zip(table.text_, map(cell_text, cells), strict=True):
            side = int(table.pairs and name == table.text_[-1])
            if cell.strip():  # the document has a line for each cell that is not empty
                words += _words(name, cell, side, 0 if side else shift)
                shift += len(cell) + 1
        found.append(Document(text, words))
    return found


def _words(column: Any, cell: str, side: int, shift: int = 0) -> list[Word]:
    return [Word(column, match[0], *match.span(), side, shift) for match in _WORD.finditer(cell)]
