"""Labels as annotation tools, surveys and the Hugging Face hub write them."""

import json

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from skbert.datasets import inputs_of, labels_of, read_table, read_table_in_chunks
from skbert.exceptions import DataWarning, InputError
from skbert.utils.labels import spelled_as
from tests.tables.test_kinds import CLEAN, INPUTS, TEXTS, labelled
from tests.tables.test_read_table import cells, spell, workbook

# The samples' 90 rows, read without the code under test.
ROWS = [
    [text, label]
    for text, label in zip(
        (INPUTS / "parallel/texts.txt").read_text().splitlines(),
        (INPUTS / "parallel/labels.txt").read_text().splitlines(),
        strict=True,
    )
]


def objects_in(name):
    return [json.loads(line) for line in (INPUTS / name).read_text().splitlines()]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "name",
    [
        "cats-one.jsonl",
        "chat.jsonl",
        "class-names.parquet",
        "intents.yml",
        "nested-rows.json",
        "nested-tasks.json",
        "rows.arrow",
        "survey.csv",
    ],
)
def test_samples_of_three_classes(name, file):
    table = read_table(INPUTS / name)
    assert sorted(table.to_numpy().tolist()) == sorted(ROWS)
    assert read_table(**table.attrs["source"]).equals(table)
    assert read_table(file((INPUTS / name).read_bytes(), "no-suffix")).equals(table)
    assert next(read_table_in_chunks(INPUTS / name)).texts.tolist() == table.text.tolist()


@pytest.mark.parametrize(
    "name", ["choices.csv", "cats-several.jsonl", "fasttext-comma.txt", "fasttext-spaced-comma.txt"]
)
def test_samples_of_several_labels(name):
    expected = [
        [row["text"], [k for k, score in row["cats"].items() if score]]
        for row in objects_in("cats-several.jsonl")
    ]
    assert cells(INPUTS / name) == expected


def test_commas_in_fasttext(file):
    renamed = [[text, label.replace("garden", "lawn,garden")] for text, label in ROWS]
    found = cells(INPUTS / "fasttext-comma-in-label.txt")
    assert all(row in renamed for row in found)
    assert len(found) == len((INPUTS / "fasttext-comma-in-label.txt").read_text().splitlines())
    assert cells(file("__label__a,__label__b Hi, you\n__label__b; Bye\n")) == [
        ["Hi, you", ["a", "b"]],
        ["Bye", ["b"]],
    ]
    as_csv = [[f"__label__{label}", text] for text, label in CLEAN]
    assert cells(file(spell(as_csv))) == [row[::-1] for row in as_csv]


@pytest.mark.parametrize(
    ("labels", "expected", "values"),
    [
        (["1", "1.0", "2.00", "0,0"], ["1", "1", "2", "0"], [1, 1, 2, 0]),
        (["true", "FALSE", "True"], ["True", "False", "True"], [True, False, True]),
        (["-1", "0", "1.0"], ["-1", "0", "1"], [-1, 0, 1]),
        (["true", "half-true", "TRUE"], ["true", "half-true", "true"], None),
        (["007", "7", "7.0"], ["007", "7", "7"], None),
        (["1.0", "1.1", "1.10"], ["1.0", "1.1", "1.10"], None),
        (["1" * 20, "2"], ["1" * 20, "2"], None),
    ],
)
def test_labels_of_equal_value_are_one_class(file, labels, expected, values):
    table = read_table(file(labelled(labels)), task="classification")
    assert table.label.tolist() == expected
    assert repr(labels_of(table).tolist()) == repr(values or expected)


@given(st.lists(st.integers(-99, 10**12) | st.booleans(), min_size=1, unique=True), st.data())
def test_any_spelling_finds_its_class(classes, data):
    forms = [[str(k).upper(), str(k).lower(), k if type(k) is bool else float(k)] for k in classes]
    spellings = [data.draw(st.sampled_from(each)) for each in forms]
    assert spelled_as([*spellings, "007"], classes) == [*map(str, classes), "007"]


def test_minus_one_may_mean_no_label(file):
    path = INPUTS / "minus-one.csv"
    with pytest.raises(InputError, match=r"60 of 90.*missing_label='-1' or task='classification'"):
        read_table(path)
    assert set(read_table(path, task="classification").label) == {"-1", "0", "1", "2"}
    with pytest.warns(DataWarning, match="60 of 90 rows with no label"):
        assert set(read_table(path, missing_label=-1).label) == {"0", "1", "2"}
    with pytest.raises(InputError, match="missing_label"):
        read_table(file(labelled(["-1.0", "1.0", "2.0"])))
    assert read_table(file(labelled(["-2", "-1", "0", "1", "2"]))).label.nunique() == 5


def test_no_rejected_row_is_an_example_of_its_label(file):
    rows = objects_in("accept-reject.jsonl")
    with pytest.warns(DataWarning, match="51 of 90 rows with no label"):
        found = cells(INPUTS / "accept-reject.jsonl")
    assert found == [[r["text"], r["label"]] for r in rows if r["answer"] == "accept"]
    rows = objects_in("accept-reject-one.jsonl")
    expected = [[r["text"], "bike" if r["answer"] == "accept" else "not bike"] for r in rows]
    assert cells(INPUTS / "accept-reject-one.jsonl") == expected
    assert cells(file(pd.DataFrame(rows).to_csv(index=False)), label="label") == expected
    chosen = [
        {"text": "a", "accept": [1], "answer": "accept", "_view_id": "choice"},
        {"text": "b", "accept": [1], "answer": "ignore", "_view_id": "choice"},
        {"text": "c", "accept": [2], "answer": "accept", "_view_id": "choice"},
        {"text": "d", "accept": [2], "answer": "reject", "_view_id": "choice"},
    ]
    with pytest.warns(DataWarning, match=r"no label \(line 2, 4\)"):
        assert cells(file(lines(chosen))) == [["a", "1"], ["c", "2"]]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([{"a": 1}, {"a": 0}], ["a", "not a"]),
        ([{"a": True, "b": False}, {"a": False, "b": True}], ["a", "b"]),
        ([{"a": 0.4, "b": 0.3, "c": 0.3}, {"a": 0.1, "b": 0.9, "c": 0}], ["a", "b"]),
        ([{"a": 0.9, "b": 0.6}, {"a": 0.1, "b": None}], [["a", "b"], []]),
    ],
)
def test_scores_for_each_label(file, scores, expected):
    frame = pd.DataFrame({"text": ["x", "y"], "cats": scores})
    for content in (frame.to_json(orient="records", lines=True), frame.to_parquet()):
        assert read_table(file(content)).label.tolist() == expected
    assert read_table(file(frame.to_csv(index=False)), label="cats").label.tolist() == expected


def test_an_object_is_never_a_label_and_the_advice_works(file):
    frame = pd.DataFrame({"text": TEXTS, "label": [{"id": 7, "name": k} for _, k in CLEAN]})
    listed = frame.assign(label=[[label] for label in frame.label])
    for table, path in ((frame, "label.name"), (listed, "label.0.name")):
        for content in (table.to_json(orient="records"), table.to_parquet(), table.to_csv()):
            with pytest.raises(InputError, match=f"is an object.*label='{path}'"):
                read_table(file(content))
            assert cells(file(content), label=path) == CLEAN
    spans = frame.assign(label=[[{"start": 0, "end": 2, "labels": ["x"]}]] * len(frame))
    with pytest.raises(InputError, match=r"is an object.*Give each row a name"):
        read_table(file(spans.to_json(orient="records")))


def task(text, *answers):
    annotations = [
        {"result": [{"from_name": "topic", "type": "choices", "value": {"choices": [k]}}]} | more
        for k, more in answers
    ]
    return {
        "project": 1,
        "file_upload": "a.csv",
        "data": {"body": text},
        "annotations": annotations,
    }


def test_several_annotations_of_a_task(file):
    a, b = ("a", {}), ("b", {})
    tasks = [
        task("The first text", a, b, b),
        task("The second text", ("b", {"was_cancelled": True}), a),
        task("The third text", a, a, ("b", {"ground_truth": True})),
        task("The fourth text", a, b),
        task("The fifth text"),
    ]
    with pytest.warns(DataWarning, match=r"no label \(row 4, 5\)"):
        assert read_table(file(json.dumps(tasks))).label.tolist() == ["b", "a", "b"]
    result = {"from_name": "stars", "type": "rating", "value": {"rating": 4}}
    tasks[0]["annotations"][0]["result"].append(result)
    with pytest.raises(InputError, match=r"'annotations.topic', 'annotations.stars'"):
        read_table(file(json.dumps(tasks)))


def test_chats_of_other_shapes(file):
    example = [{"from": "human", "value": "An example"}, {"from": "gpt", "value": "x"}]
    shared = [
        {"conversations": [*example, {"from": "human", "value": t}, {"from": "gpt", "value": k}]}
        for t, k in CLEAN
    ]
    assert cells(file(lines(shared))) == CLEAN
    in_parts = [
        {
            "messages": [
                {"role": "user", "content": [{"type": "text", "text": text}]},
                {"role": "assistant", "content": json.dumps({"class": label})},
            ]
        }
        for text, label in CLEAN
    ]
    assert cells(file(lines(in_parts)), label="messages.assistant.class") == CLEAN


def test_the_files_own_columns_are_guessed_first(file):
    rows = [
        {"mail": text, "kind": label, "meta": {"id": k, "text": f"About row {k} here", "by": "me"}}
        for k, (text, label) in enumerate(CLEAN)
    ]
    path = file(lines(rows))
    assert cells(path) == CLEAN
    assert list(next(read_table_in_chunks(path)).rows) == ["mail", "kind", "meta"]
    table = inputs_of(read_table(path, text="meta.text", features="meta.id", text_pair=False))
    assert table.to_numpy().tolist()[1] == ["About row 1 here", "1"]
    with pytest.raises(InputError, match=r"no column 'meta.body'.*'meta.text'"):
        read_table(path, text="meta.body")


@given(st.lists(st.sampled_from(["a", "b.c", "é", 0, 1]), min_size=1, max_size=5))
def test_any_path_names_its_value(file, steps):
    value = "The wanted text"
    for step in reversed(steps):
        value = {step: value, "z": 1} if isinstance(step, str) else [*["other"] * step, value]
    path = file(lines([{"top": value}, {"top": None}]), "a.jsonl")
    chunk = next(read_table_in_chunks(path, text=".".join(map(str, ["top", *steps]))))
    assert chunk.texts.tolist() == ["The wanted text", ""]


def test_objects_with_ids_as_keys_add_few_paths(file):
    rows = [{"text": "a", "label": k % 2, "seen": {f"user{k}": k}} for k in range(600)]
    assert len(next(read_table_in_chunks(file(lines(rows)))).rows.attrs["paths"]) == 500
    with pytest.warns(DataWarning, match="599 of 600"):
        assert cells(file(lines(rows)), label="seen.user599") == [["a", "599"]]


def test_documents_that_group_their_texts(file):
    groups = {label: [t for t, k in CLEAN if k == label] for _, label in CLEAN}
    intents = [{"tag": k, "patterns": texts, "responses": ["Yes"]} for k, texts in groups.items()]
    wrapped = {"ok": {"n": 1}, "result": {"items": [{"text": t, "label": k} for t, k in CLEAN]}}
    for document in (groups, {"intents": intents}, wrapped):
        assert sorted(cells(file(json.dumps(document), "a.json"))) == sorted(CLEAN)
    for other in (
        {"train": TEXTS, "test": TEXTS[:3]},
        {"Nachricht": TEXTS, "Art": [label for _, label in CLEAN]},
    ):
        with pytest.raises(InputError, match="It holds the tables"):
            read_table(file(json.dumps(other), "a.json"))


RASA = """# A comment
version: "3.1"
nlu:
- synonym: city
  examples: |
    - town
- intent: go
  examples: |
    - To [Oslo](city) from [Lima]{"entity": "city", "role": "from"} [sic]
- intent: no
  examples:
  - text: |
      007
    metadata: {mood: calm}
responses:
  utter_go:
  - text: Yes
"""


def test_rasa_keeps_only_the_examples_of_intents(file):
    assert cells(file(RASA, "nlu.txt")) == [["To Oslo from Lima [sic]", "go"], ["007", "no"]]


def test_class_names_of_hugging_face(file, tmp_path):
    kind = {"_type": "ClassLabel", "names": ["low", "high"]}

    def saved(values, feature):
        metadata = {"huggingface": json.dumps({"info": {"features": {"gold": feature}}})}
        table = pa.table(
            {"text": list("abc"), "part": [1, 1, 2], "gold": values}, metadata=metadata
        )
        parquet.write_table(table, tmp_path / "a.parquet")
        return tmp_path / "a.parquet"

    with pytest.warns(DataWarning, match=r"no label \(row 2\)"):
        table = read_table(saved([1, -1, 0], kind))
    assert (
        labels_of(table).tolist() == labels_of(table, ["high", "low"]).tolist() == ["high", "low"]
    )
    assert labels_of(table, classes=[0, 1]).tolist() == [1, 0]
    assert read_table(saved([1, 1, 0], kind), task="regression").label.tolist() == [1, 1, 0]
    for feature in ([kind], {"_type": "List", "feature": kind}):
        found = read_table(saved([[0, 1], [1], []], feature))
        assert found.label.tolist() == [["low", "high"], ["high"], []]


@pytest.mark.parametrize(
    "header",
    [
        [["ResponseId", "Q1", "Q2"], ["Response ID", "What happened?", "Which area?"]],
        [["Respondent ID", "What happened?", "Area"], ["", "Open-Ended Response", "Response"]],
        [["Id", "Q1", "Q2"], ["Id", "What?", "Where?"], ['{"ImportId":"QID1"}'] * 3],
        [["Our survey"], ["Response ID", "text", "label"]],
    ],
)
def test_the_header_of_a_survey(file, tmp_path, header):
    rows = [*header, *([f"R_{k}", *row] for k, row in enumerate(CLEAN))]
    assert cells(file(spell(rows))) == cells(workbook(tmp_path / "a.xlsx", Data=rows)) == CLEAN
    assert next(read_table_in_chunks(file(spell(rows)))).texts.tolist() == TEXTS


@pytest.mark.parametrize("twin", ["cafe\u0301", "café ", "\xa0café"])
def test_labels_that_look_the_same_are_one_class(file, twin):
    table = read_table(file(f"text,label\na,{twin}\nb,café\nc,tea\n"))
    assert table.label.tolist() == ["café", "café", "tea"]
    assert spelled_as([twin], ["café", "tea"]) == ["café"]


@pytest.mark.parametrize(("answer", "n_lost"), [(" ACCEPT", 0), ("later", 1)])
def test_one_odd_answer_does_not_make_rejected_rows_count(file, answer, n_lost):
    rows = objects_in("accept-reject.jsonl")
    accepted = [row for row in rows if row["answer"] == "accept"]
    accepted[0]["answer"] = answer
    with pytest.warns(DataWarning, match="no label"):
        table = read_table(file("\n".join(map(json.dumps, rows))))
    assert table.text.tolist() == [row["text"] for row in accepted[n_lost:]]


def test_a_row_with_only_zeros_and_nulls_has_no_label(file):
    rows = objects_in("cats-one.jsonl")
    rows[0]["cats"] = {name: None if score else 0 for name, score in rows[0]["cats"].items()}
    with pytest.warns(DataWarning, match="1 of 90 rows with no label"):
        table = read_table(file("\n".join(map(json.dumps, rows))))
    assert table.label.tolist() == [label for _, label in ROWS[1:]]
