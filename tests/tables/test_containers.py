"""Encodings, compression, YAML, Arrow and folders; their limits; and formats that are refused."""

import bz2
import io
import lzma
import pickle
import shutil
import sqlite3
import unicodedata
from contextlib import closing

import pyarrow as pa
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from skbert.datasets import read_conll, read_table, read_table_in_chunks
from skbert.exceptions import InputError
from skbert.formats import _archives, _arrow, _yaml
from tests.tables.test_kinds import CLEAN, CSV, FRAME, INPUTS, TEXTS, zipped
from tests.tables.test_read_table import HEADER, cells, spell
from tests.tables.test_tools import ROWS


def arrow(table, new=pa.ipc.new_stream, compression=None):
    content = io.BytesIO()
    with new(content, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as w:
        w.write_table(table)
    return content.getvalue()


def folder(path, files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def test_encodings_are_found_or_the_line_is_named(file):
    assert read_table(INPUTS / "iso-8859-2.csv").text[0].startswith("Świetna książka")
    with pytest.raises(InputError, match=r"Line 62 is not valid utf-8.*encoding="):
        read_table(INPUTS / "one-bad-byte.csv")
    for text in ("Моя посылка ещё не пришла", "Où est passé mon colis ?", "荷物がまだ届きません"):
        for end in ("\n", "\r"):
            content = spell([HEADER, *CLEAN, *[[text, "x"]] * 30], end=end).encode()
            with pytest.raises(InputError, match="Line 44 is not valid utf-8"):
                read_table(file(content + b"caf\xe9,y"))


@pytest.mark.parametrize("codec", [bz2, lzma])
def test_bzip2_and_xz(file, codec, monkeypatch):
    for content in (CSV.encode(), FRAME.to_parquet(), arrow(pa.table(FRAME), pa.ipc.new_file)):
        assert cells(file(codec.compress(content))) == CLEAN
    with pytest.raises(InputError, match="cannot be read as a compressed file"):
        read_table(file(codec.compress(CSV.encode())[:-9]))
    monkeypatch.setattr(_archives, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="more than 1,000 bytes when unpacked"):
        read_table(file(codec.compress(CSV.encode() * 100)))


def test_yaml_stays_as_typed(file):
    content = "- {text: 007, label: no}\n- &a {text: 2024-01-02, label: 1_0}\n- {<<: *a, text: on}"
    assert cells(file(content, "a.yaml")) == [["007", "no"], ["2024-01-02", "1_0"], ["on", "1_0"]]
    rows = FRAME.to_dict("records")
    for content in (yaml.safe_dump(rows), yaml.safe_dump({"name": "x", "rows": rows})):
        assert cells(file(content, "a.txt")) == CLEAN
    assert cells(file(yaml.safe_dump_all(rows), "a.yml")) == CLEAN


LAUGHS = "a0: &a0 [x]\n" + "".join(
    f"a{k + 1}: &a{k + 1} [{', '.join([f'*a{k}'] * 9)}]\n" for k in range(12)
)
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}]\n" for k in range(200))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LAUGHS, "2,000,000 values of YAML, counting aliases"),
        (f"a: &a {'x' * 10**6}\nb: [{'*a, ' * 501}]", "500,000,000 characters"),
        (CHAIN, "100 levels"),
        ("&a [*a]", "100 levels"),
        ("[" * 101 + "]" * 101, "100 levels"),
        ("[" * 10**5, "100 levels|maximum nesting depth"),
        ("- text: a\n  label: [b\n- text: c", "Line 3 is not valid YAML"),
        ("- !!python/object/apply:os.getcwd []", "Line 1 is not valid YAML"),
    ],
    ids=range(8),
)
def test_bad_yaml_is_refused(file, content, message):
    with pytest.raises(InputError, match=message):
        read_table(file(content, "a.yml"))


@given(st.recursive(st.just("x"), lambda inner: st.lists(inner, max_size=3).map(lambda k: k * 2)))
def test_yaml_is_counted_as_if_it_had_no_aliases(value):
    def count(item):
        return 1 + sum(map(count, item)) if isinstance(item, list) else 1

    def check(limit):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_yaml, "_MAX_VALUES", limit)
            _yaml._check_size(yaml.parse(yaml.safe_dump(value)), yaml)

    check(count(value))
    with pytest.raises(ValueError, match="values of YAML"):
        check(count(value) - 1)


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
def test_arrow_is_read_and_measured_before_it_is_unpacked(file, monkeypatch, new, compression):
    labels = pa.array(FRAME.label.tolist()).dictionary_encode()
    content = arrow(
        pa.table({"text": pa.array(TEXTS, pa.string_view()), "label": labels}), new, compression
    )
    assert cells(file(content)) == CLEAN
    with pytest.raises(InputError, match="cannot be read as Arrow"):
        read_table(file(content[: len(content) // 2]))
    monkeypatch.setattr(_arrow, "MAX_BYTES", 10**5)
    if compression:
        monkeypatch.setattr(_arrow, "_batches_of", None)
    with pytest.raises(InputError, match="100,000 bytes when unpacked"):
        read_table(file(arrow(pa.table({"text": ["a" * 10**5]}), new, compression)))


def test_arrow_counts_each_use_of_a_shared_string(file):
    shared = pa.DictionaryArray.from_arrays([0] * 1000, ["a" * 10**6])
    views = pa.array(["a" * 10**6], pa.string_view())
    repeated = pa.py_buffer(views.buffers()[1].to_pybytes() * 1000)
    for column in (
        shared,
        pa.ListArray.from_arrays([0, 1000], shared),
        pa.StructArray.from_arrays([shared], ["inner"]),
        pa.Array.from_buffers(views.type, 1000, [None, repeated, *views.buffers()[2:]]),
    ):
        with pytest.raises(InputError, match="500,000,000 bytes in 1,000 rows"):
            next(read_table_in_chunks(file(arrow(pa.table({"text": column})))))


def test_a_data_set_on_disk(file, tmp_path):
    table = pa.table(FRAME)
    files = {f"data-0000{k}-of-00002.arrow": arrow(table.slice(6 * k, 6)) for k in range(2)}
    files["state.json"] = "{}"
    assert cells(folder(tmp_path / "all/train", files)) == cells(file(zipped(files))) == CLEAN
    with pytest.raises(InputError, match=r"the splits 'test', 'train'. Name the folder of one"):
        read_table(folder(tmp_path / "all/test", files).parent)


@pytest.mark.parametrize("name", ["file-a-class", "parallel"])
def test_samples_of_several_files(name, tmp_path):
    packed = shutil.make_archive(tmp_path / "a", "zip", INPUTS, name)
    assert sorted(cells(INPUTS / name)) == sorted(cells(packed)) == sorted(ROWS)
    assert next(read_table_in_chunks(INPUTS / name)).n_rows_in_file == 90


@pytest.mark.parametrize(
    "names", [("seq.in", "label"), ("train.txt", "train_labels.txt"), ("X_dev.txt", "y_dev.txt")]
)
def test_texts_beside_their_labels(file, tmp_path, names):
    texts, labels = "\r\n".join(TEXTS), "\n".join(FRAME.label) + "\n\n"
    files = dict(zip(names, (texts, labels), strict=True)) | {"README.txt": "Read me"}
    path = folder(tmp_path / "a", files)
    assert cells(path) == cells(path / names[0]) == CLEAN
    both = file(zipped(files | {"test_text.txt": "a", "test_labels.txt": "x"}))
    assert cells(both, member=names[0]) == CLEAN
    with pytest.raises(InputError, match=r"has 13 lines, but .* has 12"):
        read_table(folder(path, {names[0]: "One more\n" + texts}))


def test_files_that_are_classes_and_files_that_are_not(tmp_path):
    texts = "\n".join(TEXTS)
    polar = folder(tmp_path / "a", {"reviews.pos": texts, "reviews.neg": texts + "\n\n"})
    assert cells(polar) == [[text, label] for label in ("neg", "pos") for text in TEXTS]
    for k, files in enumerate(
        [
            {"train.txt": texts, "test.txt": texts},
            {"may.txt": CSV, "june.txt": CSV},
            {"a.txt": texts},
        ]
    ):
        with pytest.raises(OSError, match=r"is a folder. Name a file in it"):
            read_table(folder(tmp_path / str(k), files))


def test_names_from_macos(file, tmp_path):
    assert "réclamation" in set(read_table(INPUTS / "folders-from-macos.zip").label)
    names = (unicodedata.normalize("NFD", f"{k}/{n}.txt") for k in ("été", "b") for n in range(3))
    files = dict.fromkeys(names, "A text")
    for path in (file(zipped(files)), folder(tmp_path / "a", files)):
        assert set(read_table(path).label) == {"b", "été"}


@pytest.mark.parametrize(
    "lines",
    [
        [text for text, _ in ROWS],
        [f"On {day} it broke again" for day in ("Monday", "Friday")] + ["In May it broke"] * 2,
        ["Der Film war gut, und der Ton auch", "Das Paket kam, aber das war leer"] * 3,
        ["Dear Anna thanks for it", "Hi Bob it is late"] * 3,
        ["what is it for", "how is it done", "who did it"] * 3,
        ["I like it a lot", "A fine thing it is"] * 3,
    ],
)
def test_the_first_words_of_sentences_are_no_labels(file, lines):
    with pytest.raises(InputError, match=r"looks like the labels|could be in") as found:
        read_table(file("\n".join(lines), "a.txt"), header=False)
    assert "separator" not in str(found.value)


@pytest.mark.parametrize(
    "labels", [("Yes", "No"), ("Billing", "Parcel"), ("0", "1"), ("ON", "OFF")]
)
def test_labels_before_sentences_are_found(file, labels):
    rows = [[text, labels[k % 2]] for k, text in enumerate(TEXTS)]
    assert cells(file("".join(f"{label} {text}\n" for text, label in rows), "a.txt")) == rows


def test_other_formats_are_refused_by_name(file, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as database:
        database.execute("create table t (text)")
    for content, name in (
        ((INPUTS / "topics.arff").read_bytes(), "ARFF"),
        (b"% A comment\r\n\r\n@RELATION a\r\n", "ARFF"),
        ((INPUTS / "words.bio.txt").read_bytes(), "CoNLL.*read_conll"),
        ("It PRON\nis VERB\n. PUNCT\n\nSo ADV\n! PUNCT\n", "CoNLL"),
        ((tmp_path / "a.db").read_bytes(), "SQLite"),
        (pickle.dumps(CLEAN), "pickle"),
        ("## intent:greet\n- hi\n", "Rasa's Markdown"),
        (zipped({"[Content_Types].xml": "", "word/document.xml": ""}), "Word document"),
        (pa.compress(CSV.encode(), "zstd", asbytes=True), "Zstandard"),
    ):
        with pytest.raises(InputError, match=name):
            read_table(file(content))
    assert len(cells(file("text\tlabel\ncat\tpet\n\nfox\twild\nelk\twild\n"))) == 3


def test_numbered_words_of_conll(file):
    X, y = read_conll(INPUTS / "numbered.conll", label=3)
    assert (X.text[0], y[:3].tolist()) == ("Visit Oslo today", ["O", "B-LOC", "O"])
    assert read_conll(INPUTS / "numbered.conll", label=None)[0].equals(X)
    commented = file("#\tsource\t2009\n0\tIn\tO\n1\t1990\tB-YEAR\n")
    assert read_conll(commented, label=3)[0].text[0] == "In 1990"
    assert read_conll(file("1 NUM O\nday NOUN O\n"), label=2)[0].text[0] == "1 day"
