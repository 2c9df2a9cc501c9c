"""Read two formats with no separator: fastText's, and lines whose first word is the label."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from skbert.exceptions import InputError
from skbert.formats._cells import KNOWN_NAMES, as_cell, count_words, folded
from skbert.formats._encoding import read_lines
from skbert.formats._records import File, Record, Source

# A comma after a label only separates it from the next, and a comma inside a label is part of it.
_FASTTEXT_LABEL = re.compile(
    r"(?:^|\s|(?<=[,;]))__label__(\S+?)(?: *[,;])?(?=\s|$|(?<=[,;])__label__)"
)
# This does not match a cell of a CSV file, as in "__label__a,The text".
_PLAIN_LABEL = re.compile(r"(?:^|\s)__label__[^\s,;]+[,;]?(?=\s|$|__label__)")
_GREETINGS = {"dear", "hello", "hey", "hi", "im", "i'm", "it's", "thank", "thanks"}


def is_fasttext(head: list[str]) -> bool:
    lines = [line for line in head if line.strip()]
    labels = [_PLAIN_LABEL.findall(line) for line in lines if "__label__" in line]
    # With one label a line and a tab beside it, it is a TSV file, and its cells stay as typed.
    is_tsv = all("\t" in line for line in lines) and all(len(found) < 2 for found in labels)
    n_plain = sum(map(bool, labels))
    return 2 * len(labels) > len(lines) and 10 * n_plain > len(labels) and not is_tsv


def open_fasttext(file: File, encoding: str) -> Source:
    def records() -> Iterator[Record]:
        for number, line in enumerate(read_lines(file, encoding), 1):
            labels, text = _FASTTEXT_LABEL.findall(line), _FASTTEXT_LABEL.sub("", line).strip()
            label = as_cell(labels) if len(labels) > 1 else "".join(labels)
            yield Record(number, [text, label] if line.strip() else [])

    return Source(records, "line", ["text", "label"], notes=["Its lines are in fastText's format."])


def starts_with_labels(head: list[str]) -> bool | None:
    """Return whether the first words are labels, or None if they may be.

    Repeating is not enough, since "What" and "The" repeat too.
    """
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    rows = [parts for line in head if len(parts := line.split(maxsplit=1)) == 2]
    firsts = Counter(first for first, _ in rows)
    if len(rows) <= 0.9 * sum(map(bool, map(str.strip, head))):
        return False
    if not 1 < len(firsts) <= len(rows) / 2 or sum(count_words(t) for _, t in rows) < 2 * len(rows):
        return False

    def share(words: Iterable[str], among: set[str]) -> float:
        return sum(word.lower().strip(",") in among for word in words) / len(rows)

    stop_words = _GREETINGS | ENGLISH_STOP_WORDS
    starts_sentences = share(firsts.elements(), stop_words) > 0.6
    if not starts_sentences and all(
        (w.isupper() and len(w) > 1) or re.search(r"\d|\w[_:]\w", w) for w in firsts
    ):
        return True
    if sum(text[0].isupper() for _, text in rows) <= 0.8 * len(rows):
        are_few = sum(count == 1 for count in firsts.values()) <= 0.1 * len(rows)
        are_words = all(word.islower() or word.isdecimal() for word in firsts)
        return None if are_few and are_words and not starts_sentences else False
    # A word that also occurs in lower case has its capital only because it starts a sentence.
    common = stop_words | {word for _, text in rows for word in text.split() if word.islower()}
    capitalized = (word for word in firsts.elements() if word.istitle())
    seconds = [text.split()[0].lower() for _, text in rows]
    precede_sentences = share(seconds, common) >= 0.25 and len(common.intersection(seconds)) > 1
    return precede_sentences or not (starts_sentences or share(capitalized, common) > 0.6)


def ask_about_first_words(head: list[str]) -> InputError:
    return InputError(
        "It has one column, and no labels. If the first word of each line, such as {word!r:.40}, "
        "is its label, pass {option:' '}.",
        word=next(line.split()[0] for line in head if line.strip()),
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
