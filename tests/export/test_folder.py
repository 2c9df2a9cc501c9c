"""What is refused, what is left on disk, int8, and the folder's use away from skbert."""

import ast
import json
import os
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from unittest.mock import MagicMock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from packaging.requirements import Requirement
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from tokenizers import Tokenizer

import skbert
from skbert import BertLayerFeaturizer, TokenNgramVectorizer, export_onnx
from skbert.exceptions import InputError, SkbertWarning
from skbert.export import _export, _folder, _graph, _int8, _steps
from skbert.model_selection import _latency
from skbert.utils.sklearn_versions import logistic_regression
from tests.export.helpers import NEW, NEW_PAIRS, NUMBERS, PAIRS, X, Y, load
from tests.models import TINY, write_model
from tests.processes import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.TruncationWarning")
FILES = ["config.json", "model.onnx", "predict.py", "requirements.txt", "tokenizer.json"]


def classifier(model, **options):
    steps = BertLayerFeaturizer(model, **options), StandardScaler(), logistic_regression(0.1)
    return make_pipeline(*steps)


@pytest.fixture(scope="module")
def model(bert):
    return classifier(bert, layer=2).fit(X, Y)


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    export_onnx(model, path := tmp_path_factory.mktemp("export"))
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class Mine(LogisticRegression):
    pass


class MyFeaturizer(BertLayerFeaturizer):
    pass


@pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")
@pytest.mark.parametrize(
    ("make", "named"),
    [
        (
            lambda m: make_pipeline(BertLayerFeaturizer(m), RandomForestClassifier(2)),
            "RandomForest",
        ),
        (lambda m: make_pipeline(FunctionTransformer(), classifier(m)), "FunctionTransformer"),
        (
            lambda m: skbert.CalibratedClassifier(make_pipeline(TokenNgramVectorizer(m), Mine())),
            "Mine",
        ),
        (lambda m: MyFeaturizer(m), "MyFeaturizer"),
        (lambda m: BertLayerFeaturizer(m, pooling=None), "pooling=None"),
        (lambda m: BertLayerFeaturizer(m, precision="bfloat16"), "precision='bfloat16'"),
        (lambda m: TokenNgramVectorizer(m), "linear model after it"),
        (
            lambda m: make_pipeline(TokenNgramVectorizer(m), Normalizer(), LogisticRegression()),
            "linear",
        ),
        (lambda m: skbert.LayerSearchCV(BertLayerFeaturizer(m), cv=2, refit=False), "refit=True"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name_before_any_work(
    make, named, bert, tmp_path, monkeypatch
):
    fitted = make(bert).fit(X, Y)
    monkeypatch.setattr(_folder, "write_files", pytest.fail)
    with pytest.raises((TypeError, ValueError), match=named):
        export_onnx(fitted, tmp_path / "deep" / "out")
    assert not list(tmp_path.iterdir())


def test_the_exporter_reads_no_private_attribute():
    of_named_tuples = {"_replace", "_asdict"}
    found = [
        f"{path.name}: {ast.unparse(node)}"
        for path in (ROOT / "skbert/export").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("__")
        and node.attr not in of_named_tuples
        and ast.unparse(node.value) != "self"
    ]
    assert found == []


def test_other_refusals(model, bert, tmp_path, monkeypatch):
    with pytest.raises(NotFittedError):
        export_onnx(classifier(bert), tmp_path)
    with pytest.raises(TypeError, match="begins with Ridge"):
        export_onnx(Ridge().fit([[0], [1]], [0, 1]), tmp_path)
    with pytest.raises(ValueError, match="quantize must be"):
        export_onnx(model, tmp_path, quantize=True)
    with pytest.raises(ValueError, match="check_labels needs check_texts"):
        export_onnx(model, tmp_path, check_labels=Y)
    days = np.array(["2020-01-01", "2020-01-02"] * 45, dtype="datetime64[D]")
    with pytest.raises(TypeError, match="cannot be written as JSON"):
        export_onnx(classifier(bert).fit(X, days), tmp_path)
    monkeypatch.setattr(_export, "find_spec", lambda name: name != "onnxruntime")
    with pytest.raises(ImportError, match=r"needs onnxruntime\..*\[onnx\]"):
        export_onnx(model, tmp_path)


@pytest.mark.parametrize("quantize", [None, "int8"])
def test_a_wrong_graph_is_noticed_and_the_old_export_stays(
    quantize, model, folder, tmp_path, monkeypatch
):
    shutil.copytree(folder, tmp_path / "out")
    affine = _steps._affine
    monkeypatch.setattr(_steps, "_affine", lambda x, w, *rest: affine(x, 1.002 * w, *rest))
    with pytest.raises(InputError, match="Nothing was written"):
        export_onnx(model, tmp_path / "out", quantize=quantize)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert contents(tmp_path / "out") == contents(folder)


def test_only_an_export_is_replaced(model, folder, bert, tmp_path):
    out = shutil.copytree(folder, tmp_path / "out")
    (out / "__pycache__").mkdir()
    export_onnx(model, out, quantize="int8")
    assert sorted(contents(out)) == FILES
    assert load(out).config["quantize"] == "int8"
    (out / "notes.txt").write_text("mine")
    encoder = shutil.copytree(bert, tmp_path / "encoder")
    for path, cause in [
        (out, "notes.txt"),
        (encoder, "nor an export"),
        (out / "notes.txt", "file"),
    ]:
        before = contents(out), contents(encoder)
        with pytest.raises(FileExistsError, match=cause):
            export_onnx(model, path)
        assert (contents(out), contents(encoder)) == before


def test_an_export_of_format_1_is_replaced_but_not_its_owners_requirements(model, folder, tmp_path):
    old = ROOT / "tests/stored/06cd16a/best-blend-onnx"
    export_onnx(model, shutil.copytree(old, tmp_path / "plain"))
    assert contents(tmp_path / "plain") == contents(folder)
    out = shutil.copytree(old, tmp_path / "out")
    (out / "requirements.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"requirements\.txt"):
        export_onnx(model, out)
    shutil.copy(folder / "requirements.txt", out)
    export_onnx(model, out)
    assert contents(out) == contents(folder)


def test_the_requirements_have_upper_bounds_and_allow_what_is_tested(folder):
    needs = [Requirement(line) for line in (folder / "requirements.txt").read_text().splitlines()]
    assert [need.name for need in needs] == ["numpy", "onnxruntime", "tokenizers"]
    for need in needs:
        assert version(need.name) in need.specifier
        assert "99" not in need.specifier


@pytest.mark.parametrize(
    "labels",
    [[3, 2**60], [False, True], [1.0, 2.0], ["1", "01"], ['"""\nimport os', "é{}\\ \u2028"]],
)
def test_labels_are_data_and_keep_their_types(labels, folder, bert, tmp_path):
    fitted = classifier(bert, layer=0, prefix="'''").fit(X, labels * 45)
    export_onnx(fitted, tmp_path)
    for found, expected in [
        (load(tmp_path).classes, sorted(labels)),
        (load(tmp_path).predict(X).tolist(), fitted.predict(X).tolist()),
    ]:
        assert [(type(v), v) for v in found] == [(type(v), v) for v in expected]
    assert contents(tmp_path)["predict.py"] == contents(folder)["predict.py"]


def test_int8_is_small_close_and_blind_to_companions(tmp_path):
    fitted = classifier(TINY).fit(X, Y)
    whole = export_onnx(fitted, tmp_path, check_texts=X)
    found = export_onnx(fitted, tmp_path, quantize="int8", check_texts=X, check_labels=Y)
    exported = load(tmp_path)
    assert whole.max_difference < 1e-4 < found.max_difference
    assert found.size_mb < 0.3 * whole.size_mb
    assert found.agreement == np.mean(exported.predict(X) == fitted.predict(X)) > 0.97
    assert found.original_score == fitted.score(X, Y)
    assert found.exported_score == np.mean(exported.predict(X) == Y)
    alone = np.concatenate([exported.predict_proba([text]) for text in NEW])
    assert_allclose(exported.predict_proba(NEW), alone, atol=1e-6)


@pytest.mark.parametrize(("labels", "said"), [(Y, "accuracy falls from"), (None, "agreement")])
def test_int8_warns_of_a_loss(labels, said, model, tmp_path, monkeypatch):
    monkeypatch.setattr(_int8, "_MAX_WEIGHT", 1)
    with pytest.warns(SkbertWarning, match=said):
        export_onnx(model, tmp_path, quantize="int8", check_texts=X, check_labels=labels)


@pytest.mark.parametrize("n_rows", [1, 7, 64])
def test_no_two_rounded_weights_can_overflow_16_bits(n_rows):
    weight = np.random.default_rng(n_rows).standard_t(3, size=(n_rows, 500))
    whole, scales = _int8.round_columns(weight)
    assert (np.abs(whole * scales - weight) <= 0.501 * scales).all()
    pairs = np.pad(whole.astype(int), [(0, n_rows % 2), (0, 0)]).reshape(-1, 2, 500)
    for side in (pairs.clip(min=0), pairs.clip(max=0)):
        assert np.abs(255 * side.sum(axis=1)).max() < 2**15


def test_an_int8_graph_that_mixes_its_rows_is_refused(model, tmp_path, monkeypatch):
    def whole_batch(graph, *arguments, **options):
        return graph.linear(in_slices(graph, *arguments, **options), np.eye(32))

    in_slices = _graph.Graph.in_slices
    monkeypatch.setattr(_graph.Graph, "in_slices", whole_batch)
    with pytest.raises(InputError, match="its own in a batch"):
        export_onnx(model, tmp_path, quantize="int8")


def test_what_the_model_takes(model, folder, bert, tmp_path):
    exported = load(folder)
    for texts in (pd.Series(NEW, index=range(5, 38)), pd.DataFrame({"a": NEW}), iter(NEW)):
        assert_array_equal(exported.predict(texts), model.predict(NEW))
    assert exported.predict_proba([]).shape == (0, len(model.classes_))
    for texts, cause in [("a text", "list"), (["a", None], "Row 1"), ([("a", "b")], "Row 0")]:
        with pytest.raises(ValueError, match=cause):
            exported.predict(texts)
    export_onnx(classifier(bert, long_texts="error").fit(X, Y), tmp_path)
    with pytest.raises(ValueError, match="longer than 64 tokens"):
        load(tmp_path).predict(NEW)


def test_the_tokenizer_file_alone_truncates_as_python_does_and_never_pads(tmp_path):
    path = write_model(tmp_path / "encoder")
    own = Tokenizer.from_file(f"{path}/tokenizer.json")
    own.enable_padding(length=50)
    own.save(f"{path}/tokenizer.json")
    export_onnx(BertLayerFeaturizer(path, pairs=True, max_length=24).fit(PAIRS), tmp_path / "out")
    found = Tokenizer.from_file(str(tmp_path / "out/tokenizer.json")).encode_batch(NEW_PAIRS)
    exported = load(tmp_path / "out")
    assert [row.ids for row in found] == [
        item[0][0][0] for item in exported._readers[0].tokenize(NEW_PAIRS)
    ]


def script(folder, lines, *arguments):
    command = [sys.executable, "-B", folder / "predict.py", *arguments]
    return subprocess.run(command, input=lines.encode(), capture_output=True)


def test_the_script_answers_each_line(model, folder, bert, tmp_path):
    texts = [NEW[0], "", NEW[-1]]
    done = script(folder, "\ufeff" + "\r\n".join(texts))
    assert done.stdout == script(folder, "", *texts).stdout
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [answer["prediction"] for answer in answers] == model.predict(texts).tolist()
    proba = [answer["probabilities"] for answer in answers]
    assert_allclose(proba, model.predict_proba(texts), atol=1e-4)

    paired = make_pipeline(BertLayerFeaturizer(bert, pairs=True), Ridge()).fit(PAIRS, NUMBERS)
    export_onnx(paired, tmp_path)
    done = script(tmp_path, "the train\tmy door\nno tab\n")
    (expected,) = paired.predict([("the train", "my door")])
    assert json.loads(done.stdout) == {"prediction": pytest.approx(expected)}
    assert (done.returncode, done.stderr[:14]) == (1, b"Line 2 must be")


@pytest.fixture(scope="module")
def post(folder):
    """Start the manual's service, and give a function that returns a status and an answer."""

    def post(body):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(url, body.encode()) as reply:
                return reply.status, json.load(reply)
        except urllib.error.HTTPError as error:
            with error:
                return error.code, json.load(error)

    command = [sys.executable, ROOT / "examples/serve/service.py", folder, "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            yield post
        finally:
            server.kill()


@pytest.mark.slow
def test_the_service_answers_many_clients_at_once(model, post):
    texts = [*NEW, *["a" * 9000] * 20]
    labels, probabilities = model.predict(texts).tolist(), model.predict_proba(texts)
    with ThreadPoolExecutor(32) as clients:
        for status, answer in clients.map(post, [json.dumps({"texts": texts})] * 96):
            assert (status, answer["predictions"]) == (200, labels)
            assert_allclose(answer["probabilities"], probabilities, atol=1e-4)


def test_the_service_refuses_what_is_malformed_or_too_much(post):
    for body in ("{", "[]", "[" * 100_000, '{"texts": "one"}', '{"texts": [1]}', '{"texts": 1}'):
        assert post(body)[0] == 400
    for texts, status in [([""] * 256, 200), ([""] * 257, 413), (["a" * 1_000_000], 413)]:
        assert post(json.dumps({"texts": texts}))[0] == status
    assert "at most 256 texts" in post(json.dumps({"texts": [""] * 240_000}))[1]["error"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")
def test_the_search_measures_the_runtime_that_will_be_shipped(tmp_path, monkeypatch):
    timed, real = [], _latency._timed
    monkeypatch.setattr(
        _latency, "_timed", lambda m, X: timed.append(type(m).__name__) or real(m, X)
    )
    search = skbert.ModelSearchCV([TINY], runtime="onnx", time_limit=None, cv=2).fit(X, Y)
    assert set(timed) == {"Model"}
    assert "as an ONNX export" in " ".join(str(skbert.report(search)).split())
    board = search.leaderboard()
    assert (board.latency_ms > 0).all()
    for row in board.groupby("kind").head(1).itertuples():
        found = export_onnx(search.candidate(row.name).fit(X, Y), tmp_path)
        assert row.size_mb == pytest.approx(found.size_mb, rel=0.05, abs=0.3)


@pytest.mark.slow
def test_onnx_runtime_starts_without_telemetry(folder, model_folder, tmp_path):
    """With telemetry, it stores a device id under the home folder as soon as it is imported."""
    export = (
        "import skbert, sys; "
        "skbert.export_onnx(skbert.BertLayerFeaturizer(sys.argv[1], layer=1).fit(['a']), 'out')"
    )
    # Nothing else is passed on, because it also stays off where variables tell of a CI service.
    variables = {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
    for arguments in ([folder / "predict.py", "a"], ["-c", export, model_folder("gpt2")]):
        subprocess.run([sys.executable, *arguments], env=variables, cwd=tmp_path, check=True)
        assert not list(tmp_path.rglob(".onnxruntime"))


@pytest.mark.parametrize(("choice", "is_off"), [(None, True), ("1", True), ("0", False)])
def test_telemetry_follows_the_users_choice(choice, is_off, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", runtime := MagicMock())
    monkeypatch.setattr(os, "environ", {"ORT_DISABLE_TELEMETRY": choice} if choice else {})
    load(folder)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == (choice or "1")
    assert runtime.disable_telemetry_events.called == is_off
