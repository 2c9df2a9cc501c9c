"""A small tagged corpus, made from the demo texts."""

import re

import pandas as pd

from skbert.datasets import load_demo


def tagged_words(n_texts=40):
    """A word's label follows from its length, except near the start, where its place decides."""
    rows = []
    for text in load_demo().text[:n_texts]:
        for place, word in enumerate(re.finditer(r"\w+|\S", text)):
            label = "EARLY" if place < 2 else "SHORT" if len(word[0]) < 4 else "LONG"
            rows.append((text, *word.span(), label))
    table = pd.DataFrame(rows, columns=["text", "start", "end", "label"])
    return table[["text", "start", "end"]], table.label


def as_conllu(X, y):
    lines = []
    for text, words in X.assign(label=y).groupby("text", sort=False):
        lines.append(f"# text = {text}")
        for number, (_, start, end, label) in enumerate(words.itertuples(index=False), 1):
            feature = "Case=Upper" if text[start].isupper() else "Case=Lower"
            cells = [str(number), text[start:end], "_", label, "_"]
            cells += [feature if text[start].isalpha() else "_", "0", f"dep{end % 2}", "_"]
            lines.append(
                "\t".join([*cells, "SpaceAfter=No" if text[end : end + 1].strip() else "_"])
            )
        lines.append("")
    return "\n".join([*lines, ""])
