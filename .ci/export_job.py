"""The two ends of test-export: write exports with the answers due, and compare those given."""

import json
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np


def write():
    import skbert
    from skbert.datasets import load_demo

    warnings.simplefilter("ignore", skbert.exceptions.TruncationWarning)
    X, y = load_demo(return_X_y=True)
    search = skbert.ModelSearchCV(
        ["google/bert_uncased_L-2_H-128_A-2"], kinds=["frozen", "blend"], time_limit=None, cv=2
    ).fit(X, y)
    model = search.candidate(search.leaderboard().query("kind == 'blend'").name.iloc[0]).fit(X, y)
    texts = [*X[:20], "", "Café ☕ [SEP] 東京", "the train " * 400]
    Path("texts.txt").write_text("\n".join(texts) + "\n", encoding="utf-8")
    np.savez(
        "expected", labels=model.predict(texts).astype(str), chances=model.predict_proba(texts)
    )
    skbert.export_onnx(model, "float32")
    skbert.export_onnx(model, "int8", quantize="int8")


def compare():
    assert not any(map(find_spec, ["skbert", "torch", "transformers", "sklearn", "onnx"]))
    expected = np.load("expected.npz")
    for folder, tolerance in (("float32", 1e-4), ("int8", 0.1)):
        for runtime in ("python", "node"):
            lines = Path(f"{folder}-{runtime}.jsonl").read_text().splitlines()
            labels, chances = zip(*(json.loads(line).values() for line in lines), strict=True)
            np.testing.assert_allclose(chances, expected["chances"], atol=tolerance)
            assert list(labels[:20]) == expected["labels"][:20].tolist()
            print(f"The {folder} export answers rightly in {runtime}")


{"write": write, "compare": compare}[sys.argv[1]]()
