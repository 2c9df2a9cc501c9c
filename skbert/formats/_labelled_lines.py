"""Read two formats with no separator: fastText's, and lines whose first word is the label."""

import re
from collections import Counter
from collections.abc import Iterator

from skbert.exceptions import InputError
from skbert.formats._cells import KNOWN_NAMES, as_cell, count_words, folded
from skbert.formats._encoding import read_lines
from skbert.formats._records import File, Record, Source

_FASTTEXT_LABEL = re.compile(r"(?:^|\s)__label__([^\s,;]+)(?=\s|$)")


def is_fasttext(head: list[str]) -> bool:
    lines = [line for line in head if line.strip()]
    labels = [_FASTTEXT_LABEL.findall(line) for line in lines if "__label__" in line]
    # With one label a line and a tab beside it, it is a TSV file, and its cells stay as typed.
    is_tsv = all("\t" in line for line in lines) and all(len(found) < 2 for found in labels)
    return 2 * sum(map(bool, labels)) > len(lines) and not is_tsv


def open_fasttext(file: File, encoding: str) -> Source:
    def records() -> Iterator[Record]:
        for number, line in enumerate(read_lines(file, encoding), 1):
            labels, text = _FASTTEXT_LABEL.findall(line), _FASTTEXT_LABEL.sub("", line).strip()
            label = as_cell(labels) if len(labels) > 1 else "".join(labels)
            yield Record(number, [text, label] if line.strip() else [])

    return Source(records, "line", ["text", "label"], notes=["Its lines are in fastText's format."])


def starts_with_labels(head: list[str]) -> bool:
    """Return whether first words are labels. Repeating is not enough: "What" repeats too."""
    rows = [parts for line in head if len(parts := line.split(maxsplit=1)) == 2]
    firsts = Counter(first for first, _ in rows)
    if len(rows) <= 0.9 * sum(map(bool, map(str.strip, head))):
        return False
    if not 1 < len(firsts) <= len(rows) / 2 or sum(count_words(t) for _, t in rows) < 2 * len(rows):
        return False
    are_codes = all((w.isupper() and len(w) > 1) or re.search(r"\d|\w[_:]\w", w) for w in firsts)
    if are_codes or sum(text[0].isupper() for _, text in rows) > 0.8 * len(rows):
        return True
    raise InputError(
        "It has one column, and no labels. If the first word of each line, such as {word!r:.40}, "
        "is its label, pass {option:' '}.",
        word=rows[0][0],
        option="separator",
    )


def open_label_first(file: File, encoding: str, head: list[str]) -> Source:
    first = next((line.split() for line in head if line.strip()), [])
    has_header = len(first) == 2 and all(folded(name) in KNOWN_NAMES for name in first)

    def records() -> Iterator[Record]:
        for number, line in enumerate(read_lines(file, encoding), 1):
            yield Record(number, line.strip().split(maxsplit=1))

    notes = ["The first word of each line is its label."]
    return Source(records, "line", None if has_header else ["label", "text"], notes=notes)
