"""Each kind of file that people have: its sample, its kin, and what only looks like it."""

import gzip
import io
import json
import re
import tarfile
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skbert.datasets import read_table, read_table_in_chunks
from skbert.exceptions import DataWarning, InputError
from skbert.formats import _archives, _json
from tests.tables.test_read_table import HEADER, cells, spell

INPUTS = Path(__file__).with_name("inputs")
FRAME = pd.read_csv(INPUTS / "clean.csv")
CLEAN, TEXTS = FRAME.to_numpy().tolist(), FRAME.text.tolist()
LISTS = [
    json.loads(line)["label"]
    for line in (INPUTS / "labels-as-lists.jsonl").read_text().splitlines()
]
CSV = spell([HEADER, *CLEAN])


def zipped(members, **options):
    content = io.BytesIO()
    with zipfile.ZipFile(
        content, "w", **{"compression": zipfile.ZIP_DEFLATED} | options
    ) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def labelled(labels):
    return spell([HEADER, *([f"Some text {k}", label] for k, label in enumerate(labels))])


@pytest.mark.parametrize(
    "name",
    [
        "fasttext.txt",
        "array.json",
        "array-under-key.json",
        "clean.csv.gz",
        "clean.zip",
        "clean.ods",
    ],
)
def test_samples_that_are_the_clean_table(name, file):
    assert cells(INPUTS / name) == cells(file((INPUTS / name).read_bytes(), "no-suffix")) == CLEAN
    assert next(read_table_in_chunks(INPUTS / name)).texts.tolist() == TEXTS


def test_the_other_samples():
    assert cells(INPUTS / "label-space-text.txt") == [[text, k.upper()] for text, k in CLEAN]
    assert cells(INPUTS / "at-separator.txt") == [[f"{text} .", k] for text, k in CLEAN]
    quoted = read_table(INPUTS / "single-quotes.csv")
    assert (quoted.label.tolist(), quoted.text[0]) == (
        FRAME.label.tolist(),
        f"{TEXTS[0]}; it's the second time",
    )
    assert (
        read_table(INPUTS / "spill.csv").text[4].endswith("again, and nobody answers, it is urgent")
    )
    russian = read_table(INPUTS / "windows-1251.csv")
    assert (russian.text[0], russian.attrs["encoding"]) == (
        "Моя посылка ещё не пришла",
        "windows-1251",
    )
    with pytest.raises(InputError, match=r"a Git LFS pointer.*git lfs pull"):
        read_table(INPUTS / "lfs-pointer.csv")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("labels-joined.csv", {}),
        ("labels-as-lists.jsonl", {}),
        ("labels-as-columns.csv", {}),
        ("labels-as-columns.csv", {"label": ["login", 2, "Billing"]}),
        ("labels-as-ids.tsv", {"labels_separator": ","}),
        ("labels-as-ids.tsv", {"task": "multilabel"}),
    ],
)
def test_samples_with_several_labels(name, options):
    table = read_table(INPUTS / name, **options)
    ids = {"parcel": "4", "billing": "15", "login": "27"} if "ids" in name else {}
    assert table.attrs["task"] == "multilabel"
    assert list(map(set, table.label)) == [{ids.get(k, k) for k in row} for row in LISTS]
    assert read_table(**table.attrs["source"]).equals(table)


SPELLINGS = {
    "semicolon": ";".join,
    "comma": ", ".join,
    "bar": " | ".join,
    "JSON": json.dumps,
    "Python": repr,
    "NumPy": lambda names: repr(names).replace(",", ""),
}


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.sampled_from(["a", "b c", "é", "NA"]), min_size=1, unique=True)),
    st.sampled_from(list(SPELLINGS)),
)
def test_any_lists_come_back_however_they_are_spelled(file, lists, spelling):
    lists = [["a"], ["b c"], ["é"], ["NA"], ["a", "é"], *lists]
    path = file(labelled(map(SPELLINGS[spelling], lists)))
    assert read_table(path, verbose=False).label.tolist() == lists


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["[4, 15]", "[4]", "[]"], [["4", "15"], ["4"], []]),
        (["[0, 1, 1]", "[1, 0, 0]"], [["1", "2"], ["0"]]),
        (["4,15,27", "4", "15", "27"], [["4", "15", "27"], ["4"], ["15"], ["27"]]),
        (["a;b", "b;c", "a", "c"], [["a", "b"], ["b", "c"], ["a"], ["c"]]),
        (['["a"]', '["b"]'], ["a", "b"]),
        (["[other]", "[1]", "(2)"], None),
        (["Food, drink", "Travel", "very good", "good"], None),
        (["3,5", "4,5", "3", "4", "5"], [3.5, 4.5, 3, 4, 5]),
        (["2,2", "1,2", "2", "1"], [2.2, 1.2, 2, 1]),
    ],
)
def test_lists_and_what_only_looks_like_them(file, labels, expected):
    assert read_table(file(labelled(labels))).label.tolist() == (expected or labels)


def test_both_readings_are_named(file):
    with pytest.raises(
        InputError, match=r"number 4.15 or.*task='regression' or labels_sep"
    ) as found:
        read_table(INPUTS / "labels-as-ids.tsv")
    assert found.value.option == "labels_separator"
    assert read_table(INPUTS / "labels-as-ids.tsv", task="regression").label[0] == 4.15
    assert read_table(INPUTS / "labels-joined.csv", task="classification").label.nunique() == 6
    for labels, separator in ((["a;b", "c;d", "a"], ";"), (["a b", "a", "b"], " ")):
        with pytest.warns(DataWarning, match=f"one class or several.*separator='{separator}'"):
            assert read_table(file(labelled(labels))).label.tolist() == labels


def test_columns_of_flags(file):
    ticked = file("text,a,b\none,x,x\ntwo,,x\nthree,,\n")
    with pytest.warns(DataWarning, match=r"no label \(line 4\)"):
        assert read_table(ticked, label=["a", "b"]).label.tolist() == [["a", "b"], ["b"]]
    assert read_table(file("text,a,b\none,TRUE,1\ntwo,FALSE,0\n")).label.tolist() == [
        ["a", "b"],
        [],
    ]
    assert read_table(file("text,a,b\none,1,0\ntwo,0,1\n"), label=[2, 3]).label.tolist() == [
        "a",
        "b",
    ]
    with pytest.raises(InputError, match="'b' has '-1' on line 3"):
        read_table(file("text,a,b\none,1,0\ntwo,0,-1\n"), label=["a", "b"])


@pytest.mark.parametrize(
    "names", [("text", "text_pair"), ("Sentence1", "Sentence2"), ("premise", "hypothesis")]
)
def test_pairs_are_read_where_named_and_else_pointed_out(file, names):
    rows = pd.read_csv(INPUTS / "pairs.csv").to_numpy().tolist()
    path = file(spell([[*names, "label"], *rows]))
    assert cells(path) == cells(path, text=1, text_pair=2) == rows
    with pytest.warns(DataWarning, match=f"'{names[1]}' holds texts too.*text_pair="):
        alone = cells(path, text=1)
    assert alone == cells(path, text=1, text_pair=False) == [row[::2] for row in rows]
    texts = next(read_table_in_chunks(path, usual_text=("first", "second"))).texts
    assert texts.to_numpy().tolist() == [row[:2] for row in rows]


def test_ragged_rows_are_named_or_counted(file):
    with pytest.raises(InputError, match=r"line 14 has 3 cells.*skip_ragged=True"):
        read_table(INPUTS / "ragged.csv")
    with pytest.warns(DataWarning, match=r"Left out 1 row\(s\) with too many cells \(line 14\)"):
        assert cells(INPUTS / "ragged.csv", skip_ragged=True) == CLEAN
    with pytest.warns(DataWarning, match="Left out 1 row"):
        chunk = next(read_table_in_chunks(file(CSV.replace("box ", "box, ")), skip_ragged=True))
    assert chunk.texts.tolist() == [*TEXTS[:3], "", *TEXTS[4:]]


@pytest.mark.parametrize("text", ["It broke, and then, it leaked", "It cost 1,000 euros"])
@pytest.mark.parametrize("separator", ",;")
def test_a_text_that_spills_is_joined_or_named(file, text, separator):
    def padded(rows):
        lines = (",".join(row) for row in rows)
        return file(
            "".join(x + "," * (3 - x.count(",")) + "\n" for x in lines).replace(",", separator)
        )

    rows = [*CLEAN, [text, "parcel"]]
    for header in ([HEADER], []):
        found = read_table(padded(row[::-1] for row in header + rows))
        assert found.text.tolist() == [*TEXTS, text.replace(",", separator)]
    with pytest.raises(InputError, match="line 14 has"):
        read_table(padded([HEADER, *rows]))


def test_words_beside_a_text_that_cannot_be_joined_are_pointed_out(file):
    rows = [["text", "", "label"], *([text, "", label] for text, label in CLEAN)]
    rows[3][1] = "or out"
    with pytest.warns(DataWarning, match="On line 4 there are words beside the text"):
        assert cells(file(spell(rows))) == CLEAN


def test_remarks_in_a_column_without_a_name_are_no_spill(file):
    assert cells(file(spell([[*HEADER, ""], [*CLEAN[0], " checked"], *CLEAN[1:]]))) == CLEAN


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Моя посылка ещё не пришла", "koi8-r"),
        ("Moja przesyłka jeszcze nie dotarła, proszę o pomoc", "cp1250"),
        ("荷物がまだ届いていません", "cp932"),
        ("Моя посылка ещё не пришла", "cp1251"),
        ("déjà vu 😀", "utf-8"),
    ],
)
def test_an_encoding_is_found_after_megabytes_of_ascii(file, text, encoding):
    content = spell([HEADER, *[["plain words " * 100, "x"]] * 1200, *[[text, "y"]] * 40])
    assert cells(file(gzip.compress(content.encode(encoding), 1)))[-1] == [text, "y"]


def test_lines_that_carry_their_labels(file):
    content = "__label__a __label__b Hello, you\nIt's late __label__b\n\n__label__a\tTab\n"
    assert cells(file(content)) == [
        ["Hello, you", ["a", "b"]],
        ["It's late", ["b"]],
        ["Tab", ["a"]],
    ]
    lines = "".join(f"{label} {text.lower()}\n" for text, label in CLEAN)
    with pytest.raises(InputError, match=r"such as 'parcel', is its label, pass separator=' '"):
        read_table(file(lines, "a.txt"))
    assert cells(file(lines, "a.txt"), separator=" ") == [[t.lower(), k] for t, k in CLEAN]


@pytest.mark.parametrize(
    "line",
    ["Thanks a lot @{}", "Please write to me@{}.org", "'Tis the {} of the boys'", "{} Is it"],
)
def test_lone_texts_are_not_cut(file, line):
    texts = [line.format(label) for _, label in CLEAN]
    path = file("\n".join(texts), "a.txt")
    assert next(read_table_in_chunks(path, header=False)).texts.tolist() == texts


def test_single_quotes_and_rare_separators(file):
    assert cells(file(spell([HEADER, *CLEAN], quotechar="'", quoting=1))) == CLEAN
    rows = [*CLEAN * 100, ["It's late, again", "parcel"]]
    assert cells(file(spell([HEADER, *rows], quotechar="'")), quote="'") == rows
    rows = [["'Quoted', she said", "x"], ["'All of it'", "y"], *CLEAN]
    assert cells(file(spell([HEADER, *rows]))) == rows
    for separator in "@^~":
        rows = [['"No", I said', "parcel"], *CLEAN]
        assert cells(file("\n".join(map(separator.join, [HEADER, *rows])))) == rows


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "values", "table"])
@pytest.mark.parametrize("indent", [None, 2])
def test_every_json_that_pandas_writes(file, orient, indent):
    assert cells(file(FRAME.to_json(orient=orient, indent=indent), "a.json")) == CLEAN


def test_other_json(file):
    rows = FRAME.to_dict("records")
    assert cells(file(json.dumps(FRAME.to_dict("list")))) == CLEAN
    assert cells(file(json.dumps({"description": "x", "names": ["a"], "data": rows}))) == CLEAN
    assert cells(file("\n".join(map(json.dumps, CLEAN)), "a.jsonl")) == CLEAN
    assert cells(file('{"text": "a", "label": "x", "spans": [{"at": 1}]}')) == [["a", "x"]]
    splits = file(json.dumps({"train": rows, "test": rows[:2]}))
    with pytest.raises(InputError, match=r"'train', 'test'. Name one with member="):
        read_table(splits)
    assert cells(splits, member="test") == CLEAN[:2]
    with pytest.raises(InputError, match="Line 2 is not valid JSON"):
        read_table(file('[{"text": "a"},\n{"text": }]', "a.json"))


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_the_depth_of_json_is_limited(file, name):
    def nested(depth):
        row = '{"text": "\\\\\\"' + "[" * 200 + '", "label": 1, "more": %s}'
        return file(row % ("[" * (depth - 1) + "]" * (depth - 1)), name)

    assert cells(nested(100)) == [['\\"' + "[" * 200, "1"]]
    for depth in (101, 10**5):
        with pytest.raises(InputError, match="more than 100 levels of nested JSON"):
            read_table(nested(depth))


@given(
    st.recursive(st.text('\\"[]{},a'), lambda inner: st.lists(inner, max_size=3), max_leaves=8),
    st.integers(1, 9),
)
def test_depth_is_counted_wherever_the_blocks_are_cut(value, size):
    def depth(item):
        return 1 + max(map(depth, item), default=0) if isinstance(item, list) else 0

    def check(n_around):
        text = "[" * n_around + json.dumps(value) + "]" * n_around
        _json._check_size(re.findall(f".{{1,{size * 5}}}", text))

    check(100 - depth(value))
    with pytest.raises(ValueError, match="levels"):
        check(101 - depth(value))


def test_archives(file):
    extras = {"README.txt": "Read me", "__MACOSX/._a.csv": "\0", ".DS_Store": "\0"}
    assert cells(file(zipped(extras | {"data/a.csv": CSV}))) == CLEAN
    for content in (FRAME.to_parquet(), (INPUTS / "clean.ods").read_bytes(), CSV.encode("utf-16")):
        assert cells(file(zipped({"a": content}))) == cells(file(gzip.compress(content))) == CLEAN
    both = file(zipped({"d/train.csv": CSV, "d/test.tsv": spell([HEADER, *CLEAN[:2]], "\t")}))
    with pytest.raises(InputError, match=r"'d/train.csv', 'd/test.tsv'. Name one with member="):
        read_table(both)
    assert cells(both, member="test.tsv") == CLEAN[:2]
    tar = io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w:gz") as archive:
        archive.add(INPUTS / "clean.csv", "clean.csv")
    for content, message in (
        (gzip.compress(CSV.encode())[:-9], "cannot be read as a compressed file"),
        (zipped({"a.zip": zipped({"a.csv": CSV})}), "another archive"),
        (zipped({"a.csv": CSV}, compression=zipfile.ZIP_BZIP2), "other than Deflate"),
        (zipped({}), "holds no table"),
        (tar.getvalue(), "Unpack it first"),
    ):
        with pytest.raises(InputError, match=message):
            read_table(file(content))


@pytest.mark.parametrize(("limit", "unit"), [("MAX_BYTES", "bytes"), ("MAX_ROWS", "lines")])
def test_limits_count_what_is_unpacked(file, monkeypatch, limit, unit):
    monkeypatch.setattr(_archives, limit, 1000)
    for content in (gzip.compress(CSV.encode() * 100), zipped({"a.csv": CSV * 100})):
        assert len(content) < 1000
        for read in (read_table, lambda path: next(read_table_in_chunks(path))):
            with pytest.raises(InputError, match=f"more than 1,000 {unit} when unpacked"):
                read(file(content))


def test_an_ods_file_is_measured_by_what_it_repeats(file):
    with zipfile.ZipFile(INPUTS / "clean.ods") as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}

    def with_row(n_rows, n_columns, text):
        row = f'<table:table-row table:number-rows-repeated="{n_rows}"><table:table-cell '
        row += f'table:number-columns-repeated="{n_columns}"'
        row += (
            f' office:value-type="string"><text:p>{text}</text:p></table:table-cell>'
            if text
            else "/>"
        )
        content = parts["content.xml"].replace(
            "</table:table>", f"{row}</table:table-row></table:table>"
        )
        return file(zipped(parts | {"content.xml": content}))

    assert cells(with_row(10**6, 1024, "")) == CLEAN  # as LibreOffice ends a sheet
    assert cells(with_row(2, 2, "x")) == [*CLEAN, ["x", "x"], ["x", "x"]]
    with pytest.raises(InputError, match="more than 10,000,000 cells"):
        read_table(with_row(10**6, 1024, "x"))
    with pytest.raises(InputError, match="characters when unpacked"):
        read_table(with_row(1, 1, 'x<text:s text:c="2000000000"/>'))


def test_a_folder_for_each_class(file, tmp_path):
    texts = {f"mail/{label}/{k:02}.txt": f"{text}\r\n" for k, (text, label) in enumerate(CLEAN)}
    texts |= {"mail/README.txt": "Read me", "mail/login/.DS_Store": "\0", "mail/login/a.png": "\0"}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    expected = sorted(CLEAN, key=lambda row: row[1])
    assert cells(tmp_path / "mail") == cells(file(zipped(texts))) == expected
    assert next(read_table_in_chunks(tmp_path / "mail")).rows.file[0] == "billing/01.txt"
    with pytest.raises(OSError, match="subfolders hold more folders, such as 'mail/billing'"):
        read_table(tmp_path)


def test_a_row_has_the_number_of_its_first_line(file):
    rows = [['A "quoted", text\nof two lines', "é"], *CLEAN]
    for encoding in ("utf-8-sig", "cp1252"):
        table = read_table(
            file(spell([HEADER, *rows], ";", "\r\n").encode(encoding)), line_numbers=True
        )
        assert table.to_numpy().tolist()[:2] == [[*rows[0], 2], [*rows[1], 4]]
