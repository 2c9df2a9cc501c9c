"""A file as people save it gives the clean file's table, or a message that names the cause."""

import csv
import io
import json
import os
import threading
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skbert.datasets import load_demo, read_table, read_table_in_chunks
from skbert.exceptions import DataWarning
from skbert.formats import _workbooks
from skbert.tables import _table

ROWS = [
    ["Well, it works; mostly.", "NA"],
    ['She said "no" to the café’s €5 offer', "null"],
    ["A first line\nand a second, longer one", "007"],
    ["NA", "None"],
    ["007", "NA"],
    ['"Quoted" at the start of it', "null"],
    ["None", "007"],
    ["One more text, with\ta tab in it", "None"],
]
HEADER = ["text", "label"]


def spell(rows, separator=",", end="\n", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n", **options).writerows(rows)
    return text.getvalue().replace("\n", end)


def cells(path, **options):
    return read_table(path, **options).to_numpy().tolist()


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


LAYOUTS = {
    "clean": [HEADER, *ROWS],
    "title": [["Survey of 2024"], [], HEADER, *ROWS],
    "padded title": [["Survey, of 2024", ""], ["", ""], HEADER, *ROWS],
    "title of two cells": [["Exported", "1 May"], HEADER, *ROWS],
    "empty rows": [[], HEADER, ["", ""], *ROWS[:3], [], [" ", ""], *ROWS[3:], ["", ""]],
    "empty columns": [["", a, "", b, "", ""] for a, b in [HEADER, *ROWS]],
    "untidy header": [[" TEXT ", "Label\u00a0"], *ROWS],
    "other names": [["Nachricht", "Art"], *ROWS],
    "title and other names": [["Umfrage"], ["Nachricht", "Art"], *ROWS],
    "title that is a usual name": [["Feedback"], [], ["Response", "Kind"], *ROWS],
    "wide title and other names": [["Survey", "March 2024"], [], ["Response", "Kind"], *ROWS],
    "dated title": [["A survey"], ["Exported:", "2024-03-01"], ["Review", "Kind"], *ROWS],
    "a gap under other names": [["Response", "Kind"], [], *ROWS],
    "no header": ROWS,
    "no header, labels first": [row[::-1] for row in ROWS],
    "an index": [["", *HEADER], *([str(k), *row] for k, row in enumerate(ROWS))],
    "numbered columns": [["0", "1"], *ROWS],
    "two files joined": [HEADER, *ROWS[:4], HEADER, *ROWS[4:]],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_in_every_dialect(layout, file, tmp_path):
    for separator in ",;\t":
        for end in ("\n", "\r\n", "\r"):
            legacy = "mac_roman" if end == "\r" else "cp1252"  # as Excel saves it on each system
            for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", legacy):
                content = spell(LAYOUTS[layout], separator, end).encode(encoding)
                assert cells(file(content)) == ROWS, (separator, end, encoding)
    assert cells(workbook(tmp_path / "data.xlsx", Data=LAYOUTS[layout])) == ROWS


def test_formats_go_by_content(file, tmp_path):
    table = pd.DataFrame(ROWS, columns=HEADER, index=list("abcdefgh"))
    assert cells(file(table.to_parquet())) == ROWS
    assert cells(file(table.to_json(orient="records", lines=True) + "\n")) == ROWS
    assert cells(workbook(tmp_path / "misnamed.csv", Data=[HEADER, *ROWS])) == ROWS
    assert cells(file("sep=;\n" + spell([HEADER, *ROWS], ";"))) == ROWS
    assert cells(file('text, label\n"a, b", x\nc, y\n')) == [["a, b", "x"], ["c", "y"]]
    spaced = file('Antwort, Punkte\n"a, b", 1.5\nc, 2.5\nd, 3\n')
    assert cells(spaced) == [["a, b", 1.5], ["c", 2.5], ["d", 3]]


CELL = st.text(
    st.characters(exclude_categories=["Cs"], exclude_characters="\r\0\ufeff"), min_size=1
)


@given(st.lists(st.tuples(CELL, CELL), min_size=1), st.sampled_from(",;\t"), st.booleans())
def test_any_cells_come_back_as_typed(file, rows, separator, quote_all):
    rows = [[f"{a}x", f"{b}{k}."] for k, (a, b) in enumerate(rows)]
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    path = file(spell([HEADER, *rows], separator, quoting=quoting))
    assert next(read_table_in_chunks(path)).rows.to_numpy().tolist() == rows


def test_typed_values_are_spelled_as_in_a_csv(file, tmp_path):
    table = pd.DataFrame({"text": ["a", "b", "c"], "label": [1, None, 20]})
    for content in (table.to_parquet(), table.to_json(orient="records", lines=True)):
        with pytest.warns(DataWarning, match="1 of 3 rows with no label"):
            assert cells(file(content)) == [["a", "1"], ["c", "20"]]
    half = file('{"label": true, "text": "cut \\ud83d"}\n')
    assert cells(half) == [["cut \ufffd", "True"]]
    book = openpyxl.load_workbook(workbook(tmp_path / "a.xlsx", Data=[HEADER, [2.5, 7]]))
    book.active["B2"].number_format = "000"
    book.save(tmp_path / "a.xlsx")
    assert cells(tmp_path / "a.xlsx") == [["2.5", "007"]]
    old = next(read_table_in_chunks(Path(__file__).with_name("old-excel.xls"))).rows
    expected = [["NA", "007", "2024-01-02"], ["It came on time.", "1", ""], ["42", "True", ""]]
    assert old.to_numpy().tolist() == expected


def test_a_tsv_that_does_not_quote_loses_no_row(file):
    for rows in ([['"Good" I said', "x"], ["Bad", "y"]], [['"Open', "x"], ['5 feet 2"', "y"]]):
        assert cells(file("".join(f"{a}\t{b}\n" for a, b in [HEADER, *rows]))) == rows


def test_rows_between_two_stray_quotes_are_kept_or_reported(file):
    rows = [[f"text number {k}", "xy"[k % 2]] for k in range(30)]
    rows[5][0], rows[20][0] = '"Opens here', 'five feet 2"'
    lines = [["A title"], HEADER, *rows]
    assert cells(file("\n".join(map("\t".join, lines)))) == rows
    for order in (1, -1):
        with pytest.warns(DataWarning, match=r"quoted cell \(line 8\) runs over lines"):
            read_table(file("\n".join(",".join(line[::order]) for line in lines)))


def test_codes_that_look_like_fractions(file):
    with pytest.raises(ValueError, match=r"'1.1', '1.10' could be numbers or the codes"):
        read_table(file("text,label\n" + "a,1.1\nb,1.10\nc,2.1\n" * 5))
    with pytest.warns(DataWarning, match="only 3 values"):
        read_table(file("text,label\n" + "a,1.1\nb,1.2\nc,2.1\n" * 5))


def test_a_parquet_file_keeps_its_named_index(file):
    table = pd.DataFrame({"text": ["a", "b"]}, index=pd.RangeIndex(500, 504, 2, name="id"))
    rows = next(read_table_in_chunks(file(table.to_parquet()))).rows
    assert rows.to_dict("list") == {"id": ["500", "502"], "text": ["a", "b"]}


def test_a_label_that_is_a_usual_name_is_no_header(file):
    demo = load_demo().sort_values("label", key=lambda labels: labels != "question")
    assert cells(file(demo.to_csv(index=False, header=False))) == demo.to_numpy().tolist()


def test_an_accent_far_down_decides_the_encoding(file):
    rows = [["plain words", "x"]] * 5000 + [["déjà vu", "y"]]
    for encoding in ("utf-8", "cp1252"):
        assert cells(file(spell([HEADER, *rows]).encode(encoding))) == rows
    russian = spell([HEADER, ["Очень хороший фильм", "да"]]).encode("cp1251")
    assert cells(file(russian)) == [["Очень хороший фильм", "да"]]
    with pytest.raises(ValueError, match=r"Line 2 is not valid utf-8.*its encoding with encoding="):
        read_table(file(russian), encoding="utf-8")
    assert cells(file(russian), encoding="cp1251") == [["Очень хороший фильм", "да"]]


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (["2,5", "-0,25", "3"], {}, [2.5, -0.25, 3]),
        (["2.5", " 1e-1", "−3"], {}, [2.5, 0.1, -3]),
        (["1.234,5", "1.000", "2 000,25"], {}, [1234.5, 1000, 2000.25]),
        (["1,234.5", "1,000", "7"], {}, [1234.5, 1000, 7]),
        (["1,234", "2,500", "3"], {"decimal": ","}, [1.234, 2.5, 3]),
        (["1,234", "2,500", "3"], {"decimal": "."}, [1234, 2500, 3]),
        (["1", "2", "3"], {"task": "regression"}, [1, 2, 3]),
        (["1", "2", "3"], {}, ["1", "2", "3"]),
        (["1.1", "1.10", "2"], {"task": "classification"}, ["1.1", "1.10", "2"]),
    ],
)
def test_numeric_labels(file, labels, options, expected):
    for separator in ",;":
        path = file(spell([HEADER, *(["a text", label] for label in labels)], separator))
        assert read_table(path, **options).label.tolist() == expected


def test_incomplete_rows_are_counted_and_lookalikes_pointed_out(file):
    path = file("text,label\na,Joy\n ,joy\nb\nc,joy \nd,joy \n\n,x\n")
    with pytest.warns(DataWarning) as caught:
        table = read_table(path)
    assert table.index.tolist() == [0, 3, 4]
    assert table.attrs["n_rows"] == 6
    texts, labels, alike = (str(warning.message) for warning in caught)
    assert "2 of 6 rows with no text (line 3, 8)" in texts
    assert "1 of 6 rows with no label (line 4)" in labels
    assert "'joy ' (2) and 'Joy' (1)" in alike
    with pytest.warns(DataWarning, match="1 of 4 rows with no label"):
        assert len(read_table(file("text,label\na,1.5\nb,NA\nc,2\nd,0\n"))) == 3


@pytest.mark.parametrize("twin", ["Café", "ｃａｆé", "café.", "ca fé"])
def test_other_lookalikes(file, twin):
    with pytest.warns(DataWarning, match="differ only"):
        assert read_table(file(f"text,label\na,café\nb,{twin}\n")).label.nunique() == 2


def test_a_total_is_pointed_out_and_sparse_remarks_are_no_labels(file):
    path = file("text,points,remarks\na,1.5,odd\nb,2,\nc,3,odd\nd,1,\nTotal:,7.5,\n")
    with pytest.warns(DataWarning, match=r"last row \(line 6\) looks like a total"):
        assert read_table(path).label.tolist() == [1.5, 2, 3, 1, 7.5]


def test_a_total_under_pairs_is_left_out(file):
    path = file("text_a,text_b,label\na,b,1.5\nc,,2\nd,e,3\nTotal,,6.5\n")
    with pytest.warns(DataWarning, match=r"\(line 5\) looks like a total, and is left out"):
        assert read_table(path).label.tolist() == [1.5, 2, 3]


def test_only_a_guess_is_printed(file, capsys):
    rows = [[str(k), "u" * (k % 3), *row] for k, row in enumerate(ROWS)]
    path = file(spell([["id", "user", "Body", "Sentiment"], *rows]))
    assert cells(path) == ROWS
    assert "the texts are in 'Body', and the labels are in 'Sentiment'" in capsys.readouterr().err
    table = read_table(path, text="body", label=4, group="USER")
    assert capsys.readouterr().err == ""
    assert table.group.nunique() == 2 + 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("text,label\n", "a header, but no rows"),
        ("text,label\na,x\nb, and c,y\nd,x\n", "line 3 has 3 cells.*Put quotes"),
        ('text,label\na,x\n"b,y\nc,x\n', "line 3 has a quote that does not close"),
        ("a,b,label\none two three,four five six,x\n", "texts could be in.*'a', 'b'.*text="),
        ("text,a,b\nt,x,y\nu,x,y\n", "labels could be in.*'a', 'b'.*label="),
        ("text\nt\nu\n", "None of its columns, 'text', looks like the labels"),
        ("text,Text,label\nt,u,x\n", "texts could be in"),
        ("Review,Product,label\nGood,A long product title,x\n", "in.*'Review', 'Product'"),
        ("text,label_id,split\nt,1,a\nu,1,a\n", "in.*'label_id', 'split'"),
        ("text,gold,score\nt,x,0.5\nu,x,0.7\n", "in.*'gold', 'score'"),
        ("Where is the station?,question\n" + "It is late again.,x\n" * 9, "header or data"),
        ('"text,label"\n"a,x"\n', "Whole rows"),
        ("<html><table>", "a web page"),
        ("text,label\nt,\n", "No row has a label"),
        ("red,apple\nlime,pear\n", "could be a header or data.*header=False"),
        ("a b;1,5\nc d;2,5\n", "could be any of ';', ','.*separator="),
        ('text,label\na,"1,234"\nb,"2,500"\nc,3\n', "'1,234' on line 2 could be 1234 or 1.234"),
        ('text,label\na,1.5\nb,"2,5"\nc,3.5\n', "'2,5' on line 3 is not a number like"),
        ('{"text": "a", "label": 1}\n{"text"\n', "Line 2 is not a whole JSON object"),
        pytest.param(
            ("text,label\n" + f"{'é' * 500},x\n" * 1100).encode() + b"\xe9,y\n",
            "Line 1102 is not valid utf-8",
            id="damaged far down",
        ),
        (b"PK\x03\x04cut", "cannot be read as an Excel workbook"),
        (b"\xd0\xcf\x11\xe0cut", "cannot be read as an Excel workbook"),
        (b"PAR1cut", "cannot be read as Parquet"),
        (b"\x1f\x8b\x08", "compressed"),
        (bytes(5000), "not a table"),
    ],
)
def test_the_cause_is_named(file, content, message):
    with pytest.raises(ValueError, match=f"Cannot read '.*data.csv'. .*{message}"):
        read_table(file(content))


def test_mistaken_options(file, tmp_path):
    path = file(spell([HEADER, *ROWS]))
    with pytest.raises(ValueError, match=r"no column 'body'. Name one of 'text', 'label'"):
        read_table(path, text="body")
    with pytest.raises(ValueError, match="are one column"):
        read_table(path, text=1, label="text")
    with pytest.raises(ValueError, match="no encoding 'klingon'"):
        read_table(path, encoding="klingon")
    with pytest.raises(FileNotFoundError, match="There is no file"):
        read_table(tmp_path / "none.csv")
    with pytest.raises(OSError, match="is a folder"):
        read_table(tmp_path)


def test_sheets(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Notes=[["Read me"]], Empty=[], Data=[HEADER, *ROWS])
    assert cells(path) == ROWS
    path = workbook(tmp_path / "b.xlsx", Train=[HEADER, *ROWS], Test=[HEADER, *ROWS[:2]])
    with pytest.raises(ValueError, match=r"'Train', 'Test'. Name one with sheet="):
        read_table(path)
    assert cells(path, sheet="test") == ROWS[:2]


def test_limits(file, tmp_path, monkeypatch):
    assert cells(file(f"text,label\n{'a' * 10**6},x\n"))[0][0] == "a" * 10**6
    with pytest.raises(ValueError, match="Line 2 has more than 10,000,000 characters"):
        read_table(file(f"text,label\n{'a' * 10**7},x\n"))
    with pytest.raises(ValueError, match="more than 16,384 columns"):
        read_table(file("a," * 20_000))
    path = file("")
    os.truncate(path, 2 * 10**9 + 1)
    with pytest.raises(ValueError, match="more than 2,000,000,000 bytes"):
        read_table(path)
    monkeypatch.setattr(_table, "MAX_ROWS", 7)
    path = file(spell([HEADER, *ROWS]))
    with pytest.raises(ValueError, match="more than 7 rows"):
        read_table(path)
    assert next(read_table_in_chunks(path)).n_rows_in_file == 8
    monkeypatch.setattr(_workbooks, "MAX_BYTES", 10**4)
    with pytest.raises(ValueError, match="bytes when unpacked"):
        read_table(workbook(tmp_path / "a.xlsx", Data=[HEADER, ["a" * 10**4, "x"]]))


def test_chunks_keep_every_row_and_column(file):
    rows = [["1", "a\r\nb", ""], ["2", "", ""], ["3", "c", "late"]]
    chunks = list(read_table_in_chunks(file(spell([["id", "text", ""], *rows])), chunk_size=2))
    assert [len(chunk.rows) for chunk in chunks] == [2, 1]
    table = pd.concat(chunk.rows for chunk in chunks)
    assert (list(table), table.to_numpy().tolist()) == (["id", "text", "column 3"], rows)
    assert pd.concat(chunk.texts for chunk in chunks).tolist() == ["a\nb", "", "c"]


@pytest.mark.parametrize("header", [[], ["Text"], ["Review"]])
def test_a_lone_column_keeps_its_commas(file, header):
    texts = ["Well, this is the first one.", "A second text", 'A "third", and, last', "Fine"]
    typed, saved = "\n".join(header + texts), spell([[text] for text in header + texts])
    objects = "\n".join(json.dumps({"body": text}) for text in texts)
    for content, name in ((typed, "a.txt"), (typed, "a.csv"), (saved, "a.csv"), (objects, "a")):
        assert next(read_table_in_chunks(file(content, name))).texts.tolist() == texts


def test_one_comma_in_every_line_is_not_a_separator(file):
    texts = ["Hello, where is my parcel?", "Thanks, that was quick.", "Well, it broke at once."]
    for name in ("a.txt", "a.csv"):
        assert next(read_table_in_chunks(file("\n".join(texts), name))).texts.tolist() == texts


def test_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[spell(ROWS), "utf-8"]).start()
    assert cells(tmp_path / "pipe") == ROWS
