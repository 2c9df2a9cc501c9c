"""The steps of test-export: write exports with the answers due, and check those that are given."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
import warnings
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np

CHECKOUT = Path(__file__).parents[1]
SHORT = ["", " ", "No", "Café ☕ [SEP]", "ΟΔΟΣ", "東京 </s>", "the train is late", "my door"]
# The long ones come last, because the Node example stops at a text that needs chunks.
TEXTS = [*SHORT, "the train " * 400, "Is my coffee by the door? " * 20]
PAIRS = [*zip(SHORT, SHORT[::-1], strict=True), TEXTS[-2:], TEXTS[-3:-1], TEXTS[:-3:-1]]


def encoders():
    """Return a random-weight encoder for each kind of tokenizer."""
    import transformers

    from tests.models import write_model

    found = {
        name: write_model(f"encoders/{name}", name)
        for name in ("bert", "roberta", "minilm", "gpt2")
    }
    # A real Unigram tokenizer, with SentencePiece's normalizer and no token at the start.
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    config = transformers.AutoConfig.from_pretrained(found["minilm"], vocab_size=len(tokenizer))
    transformers.set_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained("encoders/unigram")
    tokenizer.save_pretrained("encoders/unigram")
    return found | {"unigram": "encoders/unigram"}


def models():
    """Yield a name, a fitted model and the rows to try it on."""
    from sklearn.linear_model import Ridge, RidgeClassifier
    from sklearn.pipeline import make_pipeline, make_union

    import skbert
    from skbert import BertLayerFeaturizer, TokenNgramVectorizer
    from tests.export import helpers
    from tests.export.helpers import FLAGS, NUMBERS, X, Y
    from tests.models import TINY
    from tests.tickets import TEXT, inputs, tickets

    search = skbert.ModelSearchCV([TINY], kinds=["frozen", "blend"], time_limit=None, cv=2)
    blend = search.fit(X, Y).leaderboard().query("kind == 'blend'").name.iloc[0]
    model = skbert.refit(search.candidate(blend).fit(X, Y), X, Y)
    model.set_params(min_confidence=float(np.median(model.predict_proba(X[:20]).max(axis=1))))
    assert set(model.abstain_reason([*X[:20], *TEXTS])) == {"", "uncertain", "off_topic"}
    yield "shipped", model, [*X[:20], *TEXTS]
    yield "int8", model, X[:10]

    names = [
        [name for name, on in zip("abc", row, strict=True) if on] for row in FLAGS | FLAGS[::-1]
    ]
    search = skbert.ModelSearchCV([TINY], kinds=["ngrams"], time_limit=None, cv=2)
    yield "label-lists", search.fit(X, names), [*X[:20], *TEXTS]
    search.set_params(
        class_weight=dict(zip(np.unique(Y).tolist(), [9, 1, 1, 1, 1, 1], strict=False))
    )
    yield "weighted", search.fit(X, Y), [*X[:20], *TEXTS]
    for name, head, y in [
        ("flags", RidgeClassifier(), FLAGS | FLAGS[::-1]),
        ("margins", RidgeClassifier(), Y),
        ("offset", Ridge(), NUMBERS + 2e7),
        ("two-targets", Ridge(), np.c_[NUMBERS, -NUMBERS]),
    ]:
        yield name, make_pipeline(TokenNgramVectorizer(TINY), head).fit(X, y), [*X[:20], *TEXTS]

    table, rows = tickets(), json.loads(tickets(12, seed=1).to_json(orient="records"))
    rows[0] |= {"reporter": "new", "points": " N/A", "urgent": "TRUE", "summary": None}
    rows[1] |= {"reporter": " Ann", "points": "1.5e1", "urgent": 0, "shop": "3.0"}
    rows = [{"shop": k} | row for k, row in enumerate(rows)]
    table["shop"] = table.index % 12
    words = make_pipeline(TokenNgramVectorizer(TINY), RidgeClassifier())
    for name, head in [("table", RidgeClassifier()), ("trees", skbert.BoostedTreesClassifier())]:
        columns = make_pipeline(skbert.ColumnEncoder(codes=True), head)
        model = skbert.TableClassifier(words, TEXT, column_model=columns)
        yield name, model.fit(inputs(table), table.team), rows

    folders = encoders()
    union = make_union(*(BertLayerFeaturizer(folders[name]) for name in ("bert", "roberta")))
    yield "joined", skbert.LabelSimilarityClassifier(union, RidgeClassifier()).fit(X, Y), TEXTS
    for family, folder in folders.items():
        options = {"layer": 0 if family == "gpt2" else 1, "max_length": 33}
        for name, more in {
            "plain": {"layer": [0, options["layer"]] if options["layer"] else 0},
            "pairs": {"pairs": True, "prefix": "query: ", "special_tokens": False},
            "chunk": {"pairs": True, "prefix": "a ", "long_texts": "chunk"},
        }.items():
            model = BertLayerFeaturizer(folder, **options | more)
            rows, new = (helpers.PAIRS, PAIRS) if model.pairs else (X, TEXTS)
            yield f"{family}-{name}", model.fit(rows), new
    inner = BertLayerFeaturizer(TINY, layer=1, long_texts="chunk")
    yield "siamese-chunk", skbert.SiameseFeaturizer(inner).fit(helpers.PAIRS), PAIRS


def as_line(row):
    if isinstance(row, dict):
        return json.dumps(row)
    return row if isinstance(row, str) else "\t".join(row)


def write():
    import skbert
    from tests.stored import samples, test_samples

    warnings.simplefilter("ignore", skbert.exceptions.SkbertWarning)
    cases = {}

    def add(name, model, rows):
        predict = model.predict if hasattr(model, "predict") else model.transform
        cases[name] = {
            "lines": list(map(as_line, rows)),
            "prediction": predict(rows).tolist(),
        }
        if hasattr(model, "predict_proba"):
            cases[name]["probabilities"] = model.predict_proba(rows).tolist()
        winner = getattr(model, "best_estimator_", model)
        if getattr(winner, "off_topic", None) and name != "int8":
            cases[name]["abstain_reason"] = winner.abstain_reason(rows).tolist()

    for name, model, rows in models():
        skbert.export_onnx(model, name, quantize="int8" if name == "int8" else None)
        add(name, model, rows)
    # The manual's step for a folder of format 1: give it the predict.py of a new export.
    for old in CHECKOUT.glob("tests/stored/06cd16a/*-onnx"):
        shutil.copytree(old, old.name, copy_function=shutil.copyfile)
        shutil.copy("shipped/predict.py", old.name)
        probabilities = test_samples.expected(old.parent, old.name.removesuffix("-onnx"))
        cases[old.name] = {"lines": samples.TEXTS, "probabilities": probabilities}
    Path("cases.json").write_text(json.dumps(cases))


def read_cases():
    assert not any(map(find_spec, ["skbert", "torch", "transformers", "sklearn", "onnx"]))
    return json.loads(Path("cases.json").read_text())


def compare(name, case, answers, n_rows=None):
    for key in case.keys() - {"lines"}:
        found, due = [answer[key] for answer in answers], case[key][:n_rows]
        if isinstance(np.array(due, dtype=object).flat[0], float):
            tolerance = 0.1 if name == "int8" else 1e-4
            np.testing.assert_allclose(
                found, due, rtol=0, atol=tolerance, err_msg=name, strict=True
            )
        else:
            assert found == due, (name, found, due)


def run(*command, **options):
    """Return the answers and the errors. The home folder shows whether telemetry was on."""
    with tempfile.TemporaryDirectory() as home:
        variables = {"HOME": home, "PATH": os.environ["PATH"]}
        done = subprocess.run(
            command, capture_output=True, encoding="utf-8", env=variables, **options
        )
        assert not list(Path(home).rglob(".onnxruntime")), "ONNX Runtime's telemetry was on."
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def check_python():
    for name, case in (cases := read_cases()).items():
        answers, errors = run(sys.executable, f"{name}/predict.py", input="\n".join(case["lines"]))
        assert not errors, errors
        compare(name, case, answers)
    print(f"{len(cases)} exports answer rightly with tokenizers {version('tokenizers')}")


def check_node():
    for name, case in (cases := read_cases()).items():
        answers, errors = run("node", "predict.mjs", name, *case["lines"])
        is_chunked = name.endswith("chunk")
        assert "A text is longer than" in errors if is_chunked else not errors, (name, errors)
        compare(name, case, answers, len(SHORT) if is_chunked else None)
    print(f"{len(cases)} exports answer rightly from Node")


def check_service():
    case = read_cases()["shipped"]
    command = [sys.executable, CHECKOUT / "examples/serve/service.py", "shipped", "0"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            body = json.dumps({"texts": case["lines"]}).encode()
            answer = json.load(opener.open(server.stdout.readline().strip(), body))
        finally:
            server.kill()
    assert answer["predictions"] == case["prediction"]
    assert answer["abstain_reasons"] == case["abstain_reason"]
    print("The service answers rightly")


STEPS = {"write": write, "python": check_python, "node": check_node, "service": check_service}
STEPS[sys.argv[1]]()
