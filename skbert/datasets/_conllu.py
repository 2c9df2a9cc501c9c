"""Read CoNLL-U: check each line, and find each word's place in its sentence.

The ``conllu`` library parses the fields. Its own file reader is not used, because it accepts lines
with missing columns and gives no line numbers in errors.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from skbert.datasets._conll_lines import Line, Sentence, Word

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
# In these "_" is a value. In the others it says that the word was not annotated.
_MAY_BE_EMPTY = ("form", "lemma", "feats", "misc")
_SPACE = re.compile(r"\s*")


class _Entry(NamedTuple):
    line: Line
    id: Any
    cells: dict[str, str]
    attributes: dict[str, str | None]  # of FEATS and MISC together


class _Token(NamedTuple):
    """A token as it is written, such as "du", and its words, such as "de" and "le"."""

    written: _Entry
    words: list[_Entry]


class ConlluReader:
    """``label`` is a column or an attribute. ``attributes`` gathers those that the file has."""

    def __init__(self, label: str | None) -> None:
        self._label = label
        self.attributes: set[str] = set()
        self.lines_of_wrong_texts: list[int] = []

    def read(self, block: list[Line]) -> Sentence:
        from conllu.parser import parse_comment_line

        tokens = _tokens([_entry(line) for line in block if not line.text.startswith("#")])
        forms = [token.written.cells["form"] for token in tokens]
        for line in block if tokens else ():
            comment = dict(parse_comment_line(line.text)) if line.text.startswith("#") else {}
            if text := comment.get("text"):
                if (starts := _find(forms, text)) is not None:
                    return Sentence(text, list(self._words(tokens, starts)))
                self.lines_of_wrong_texts.append(line.number)
        text, starts = "", []
        for form, token in zip(forms, tokens, strict=True):
            starts.append(len(text))
            text += form if token.written.attributes.get("SpaceAfter") == "No" else f"{form} "
        return Sentence(text.removesuffix(" "), list(self._words(tokens, starts)))

    def _words(self, tokens: list[_Token], starts: list[int]) -> Iterator[Word]:
        for (written, words), start in zip(tokens, starts, strict=True):
            whole, forms = written.cells["form"], [word.cells["form"] for word in words]
            # "do" and "n't" each have their own letters in "don't"; "de" and "le" share "du".
            is_divided = "".join(forms) == whole
            for word, form in zip(words, forms, strict=True):
                end = start + len(form if is_divided else whole)
                yield Word(word.line.number, start, end, self._label_of(word))
                start = end if is_divided else start

    def _label_of(self, word: _Entry) -> str | None:
        self.attributes.update(word.attributes)
        if self._label not in COLUMNS:
            return word.attributes.get(self._label or "") or None
        cell = word.cells[self._label]
        return None if cell == "_" and self._label not in _MAY_BE_EMPTY else cell


def looks_like_conllu(line: Line) -> bool:
    cells = line.text.split("\t" if "\t" in line.text else None)
    return len(cells) > len(COLUMNS) / 2 and line.text[0].isdecimal()


def _entry(line: Line) -> _Entry:
    from conllu.exceptions import ParseException
    from conllu.parser import parse_dict_value, parse_id_value, parse_int_value

    values = [value.strip(" ") for value in line.text.split("\t")]
    if len(values) == 1 and len(line.text.split()) == len(COLUMNS):  # an editor expanded the tabs
        values = line.text.split()
    if len(values) != len(COLUMNS):
        raise line.malformed(
            "has {n} column(s), but CoNLL-U has 10, with tabs between them: {text!r:.60}. Write _ "
            "in an empty one, and begin a comment with #.",
            n=len(values),
            text=line.text,
        )
    cells = dict(zip(COLUMNS, values, strict=True))
    if "" in values:
        raise line.malformed("has no {column}. Write _ there.", column=COLUMNS[values.index("")])
    parsed = {}
    for column, parse in (("id", parse_id_value), ("head", parse_int_value)):
        try:
            parsed[column] = parse(cells[column])
        except ParseException as error:
            message = "has the {column} {value!r:.40}, which is no word's number. Correct it."
            raise line.malformed(message, column=column, value=cells[column]) from error
    features = parse_dict_value(cells["feats"]) or {}
    if "" in features.values():
        message = "has the {column} {value!r:.40}. Write them as Case=Nom|Number=Sing, or as _."
        raise line.malformed(message, column="feats", value=cells["feats"])
    return _Entry(line, parsed["id"], cells, (parse_dict_value(cells["misc"]) or {}) | features)


def _tokens(entries: list[_Entry]) -> list[_Token]:
    tokens: list[_Token] = []
    expected, last_of_token = 1, 0
    for entry in entries:
        first, kind, last = entry.id if isinstance(entry.id, tuple) else (entry.id, "", entry.id)
        if kind == ".":  # an empty node, which is not in the text
            continue
        if first != expected or (kind == "-" and expected <= last_of_token):
            raise entry.line.malformed(
                "has the id {value}, where word {expected} is due. Number each sentence's words "
                "from 1, and put a blank line only between sentences.",
                value=entry.cells["id"],
                expected=expected,
            )
        if expected > last_of_token:
            tokens.append(_Token(entry, []))
            last_of_token = last
        if not kind:
            tokens[-1].words.append(entry)
            expected += 1
    if expected <= last_of_token:
        raise tokens[-1].written.line.malformed(
            "is a token of the words {value}, but the sentence ends before word {expected}. Add "
            "the missing line.",
            value=tokens[-1].written.cells["id"],
            expected=expected,
        )
    return tokens


def _find(forms: list[str], text: str) -> list[int] | None:
    """Return where each form starts, if they spell the text with only white space between them."""
    starts, position = [], 0
    for form in forms:
        if not text.startswith(form, position):
            position = _SPACE.match(text, position).end()  # type: ignore[union-attr]
        if not text.startswith(form, position):
            return None
        starts.append(position)
        position += len(form)
    return starts if position == len(text) else None
