import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skbert.datasets import read_conll
from skbert.exceptions import DataWarning, InputError

FRENCH = """\
# newdoc
# sent_id = 1
# text = L'été  du chat, don't #1
1|L'|le|DET|_|Definite=Def;Number=Sing|2|det|_|SpaceAfter=No
2|été|été|NOUN|_|Number=Sing|0|root|_|NER=B-time
3-4|du|_|_|_|_|_|_|_|_
3|de|de|ADP|_|_|5|case|_|_
4|le|le|DET|_|Number=Sing|5|det|_|_
5|chat|chat|NOUN|_|Number=Plur|2|nmod|_|SpaceAfter=No
5.1|est|être|AUX|_|_|_|_|2:cop|_
6|,|,|PUNCT|_|_|2|punct|_|_
7-8|don't|_|_|_|_|_|_|_|_
7|do|do|AUX|_|_|2|aux|_|_
8|n't|not|PART|_|_|2|advmod|_|_
9|#1|#1|SYM|_|_|2|dep|_|_

1-2|au|_|_|_|_|_|_|_|SpaceAfter=No
1|à|à|ADP|_|_|0|root|_|_
2|le|le|DET|_|_|1|det|_|_
3|_|_|SYM|_|_|1|dep|_|_
4|10 000|10 000|NUM|_|_|1|nummod|_|_
""".replace("|", "\t").replace(";", "|")
WORDS = ["L'", "été", "du", "du", "chat", ",", "do", "n't", "#1", "au", "au", "_", "10 000"]
TAGS = "DET NOUN ADP DET NOUN PUNCT AUX PART SYM ADP DET SYM NUM"


def test_a_value_may_hold_an_equals_sign(read):
    assert read("1\tgoes\tgo\tVERB\t_\t_\t0\troot\t_\tGloss=go=3SG\n", label="Gloss")[
        1
    ].tolist() == ["go=3SG"]


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="corpus.conllu", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_conll(tmp_path / name, **options)

    return write_and_read


def words_of(X):
    return [text[start:end] for text, start, end in X.itertuples(index=False)]


@pytest.mark.parametrize("name", ["corpus.conllu", "corpus.txt"])
def test_conllu(read, name):
    X, y = read(FRENCH, name)
    assert list(X.columns) == ["text", "start", "end"]
    assert X.text.unique().tolist() == ["L'été  du chat, don't #1", "au_ 10 000"]
    assert (words_of(X), " ".join(y)) == (WORDS, TAGS)
    assert list(X.index) == list(y.index) == list(range(13))
    assert read(FRENCH, line_numbers=True)[0].index[:6].tolist() == [4, 5, 7, 8, 9, 11]


def test_any_column_or_feature_is_a_label(read):
    for label in ("deprel", "DEPREL", 8):
        assert read(FRENCH, label=label)[1][:3].tolist() == ["det", "root", "case"]
    assert read(FRENCH, label="feats")[1][1:3].tolist() == ["Number=Sing", "_"]
    X, y = read(FRENCH, label="Number")
    assert (words_of(X), y.tolist()) == (["L'", "été", "du", "chat"], [*["Sing"] * 3, "Plur"])
    assert X.attrs["notes"] == ["9 of 13 words have no Number, and are left out."]
    assert read(FRENCH, label="NER")[1].tolist() == ["B-time"]
    X, y = read(FRENCH, label=None)
    assert (words_of(X), y) == (WORDS, None)
    for label in ("xpos", "number"):
        with pytest.raises(InputError, match=r"No word has a value.*Definite, NER, Number"):
            read(FRENCH, label=label)


def test_a_text_that_the_words_do_not_spell_is_built_from_them(read):
    with pytest.warns(DataWarning, match="line 3"):
        X, _ = read(FRENCH.replace("du chat,", "du chien,"))
    assert (X.text[0], words_of(X)) == ("L'été du chat, don't #1", WORDS)


@pytest.mark.parametrize(
    "saved",
    [
        FRENCH.replace("\n", "\r\n").encode("utf-8-sig"),
        FRENCH.replace("\n", "\r").encode(),
        FRENCH.encode("utf-16"),
        FRENCH.replace("\n", "\t\t\n").encode(),
        f"\n\n{FRENCH}".replace("\n\n", "\n \n\n").rstrip().encode(),
    ],
    ids=["windows", "old mac", "utf-16", "spreadsheet", "blank lines"],
)
def test_a_file_as_people_save_it(read, saved):
    for found, expected in zip(read(saved), read(FRENCH), strict=True):
        assert found.equals(expected)


def test_an_old_encoding_is_named_or_guessed_aloud(read):
    saved = FRENCH.encode("cp1252")
    assert words_of(read(saved, encoding="cp1252")[0]) == WORDS
    with pytest.warns(DataWarning, match=r"not UTF-8.*encoding="):
        assert " ".join(read(saved)[1]) == TAGS
    with pytest.raises(InputError, match="Line 3 is not valid utf-8"):
        read(saved, encoding="utf-8")
    with pytest.raises(InputError, match="no encoding 'latin-99'"):
        read(saved, encoding="latin-99")


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("\tnmod\t_", "\tnmod", 9, "has 9 column"),
        ("\tnmod\t_", "\tnmod\t{x}\t_", 9, "has 11 column"),
        ("\tNOUN\t_\tNumber=Plur", "\t\t_\tNumber=Plur", 9, "has no upos"),
        ("5\tchat", "five\tchat", 9, "has the id 'five'"),
        ("5\tchat", "_\tchat", 9, "where word 5 is due"),
        ("5\tchat", "6\tchat", 9, "where word 5 is due"),
        ("2\tnmod", "two\tnmod", 9, "has the head 'two'"),
        ("Number=Plur", "Plur", 9, "has the feats 'Plur'"),
        ("3-4", "4-5", 6, "where word 3 is due"),
        ("3-4", "4-3", 6, "has the id '4-3'"),
        ("7-8", "7-12", 12, "ends before word 10"),
        ("\n\n", "\n", 16, "where word 10 is due"),
        ("# sent_id", "sent_id", 2, "begin a comment with #"),
    ],
)
def test_a_malformed_line_is_an_error_with_its_number(read, old, new, line, message):
    with pytest.raises(InputError, match=f"corpus.conllu'. Line {line} .*{message}") as caught:
        read(FRENCH.replace(old, new))
    assert caught.value.line == line


@pytest.mark.parametrize("separator", ["\t", " "])
def test_two_columns(read, separator):
    content = '# id = 1\n#tag|O\n#|O\nNew|B-place\n|\n\n1|O\nNA|O\n"|O\n'.replace("|", separator)
    X, y = read(content, "tweets.conll")
    assert X.text.unique().tolist() == ["#tag # New", '1 NA "']
    assert words_of(X) == ["#tag", "#", "New", "1", "NA", '"']
    assert y.tolist() == ["O", "O", "B-place", "O", "O", "O"]
    for bad in ("York", f"York{separator}O{separator}O"):
        with pytest.raises(InputError, match=r"Line 10 has . column.*line 4 has 2"):
            read(content + bad, "tweets.conll")
    with pytest.raises(InputError, match="no column is named 'deprel'"):
        read(content, "tweets.conll", label="deprel")


def test_with_tabs_a_word_may_hold_spaces_but_not_be_empty(read):
    content = "# Exported today\n1 2 3 4 5 6\tO\n"
    assert words_of(read(content, "a.conll")[0]) == ["1 2 3 4 5 6"]
    with pytest.raises(InputError, match="Line 3 has a tag, but no word"):
        read(content + "\tO\n", "a.conll")


def test_more_columns_need_a_number(read):
    content = "-DOCSTART- -X- -X- O\n\nOslo NNP B-NP B-LOC\nsleeps VBZ B-VP O\n"
    assert read(content, "news.txt", label=4)[1].tolist() == ["B-LOC", "O"]
    with pytest.raises(InputError, match=r"4 columns.*label=4"):
        read(content, "news.txt")


@pytest.mark.parametrize("content", [b"", b"\n\n", b"# text = a\n", b"# a remark\n"])
def test_a_file_without_words(read, content):
    with pytest.raises(InputError, match="holds no words"):
        read(content)


FORMS = st.text("aé#_=😀東\u2028\"'1", min_size=1, max_size=4).filter(lambda x: x == x.strip())
SENTENCES = st.lists(st.lists(st.tuples(FORMS, st.booleans()), min_size=1, max_size=6), min_size=1)


@given(SENTENCES, st.booleans())
def test_the_offsets_give_back_each_word(tmp_path_factory, sentences, with_text):
    lines, expected = [], []
    for words in sentences:
        text = "".join(form + " " * spaced for form, spaced in words).removesuffix(" ")
        lines += [f"# text = {text}"] if with_text else []
        for number, (form, spaced) in enumerate(words, 1):
            misc = "_" if spaced else "SpaceAfter=No"
            lines.append(f"{number}\t{form}\t_\tT{number}\t_\t_\t0\tdep\t_\t{misc}")
            expected.append((text, form, f"T{number}"))
        lines.append("")
    path = tmp_path_factory.mktemp("corpus") / "any.conllu"
    path.write_text("\n".join(lines), encoding="utf-8")
    X, y = read_conll(path)
    assert list(zip(X.text, words_of(X), y, strict=True)) == expected
    assert isinstance(y, pd.Series)
