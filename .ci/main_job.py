"""What a user does first, checked on a plain install: from a spreadsheet to predictions."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

import skbert
from skbert.datasets import load_demo

MODEL = "google/bert_uncased_L-2_H-128_A-2"

package = Path(skbert.__file__).parent
assert package.is_relative_to(sys.prefix), package
assert (package / "py.typed").is_file()

demo = load_demo()
demo.to_excel("labelled.xlsx", index=False)
demo[["text"]].to_parquet("new.parquet")
search = skbert.LayerSearchCV(skbert.BertLayerFeaturizer(MODEL)).fit(demo.text, demo.label)
assert search.best_score_ > 2 * search.baselines_["majority"]

outputs = "--report report.html --save model --include-encoder --json"
command = f"skbert search labelled.xlsx --model {MODEL} {outputs} --cache cache --quiet"
assert json.loads(subprocess.check_output(command.split()))["best_layer"] == search.best_layer_
assert "Confusion matrix" in Path("report.html").read_text(encoding="utf-8")

command = "skbert predict model new.parquet --output out.csv --no-cache --quiet"
subprocess.check_call(command.split())
assert (pd.read_csv("out.csv").prediction == search.predict(demo.text)).mean() > 0.99

command = (
    f"skbert fit labelled.xlsx --model {MODEL} --kinds ngrams,frozen,blend {outputs} --no-cache"
)
assert (
    json.loads(subprocess.check_output(command.split()))["best_score"] >= search.best_score_ - 0.05
)
assert "Score against latency" in Path("report.html").read_text(encoding="utf-8")

try:
    skbert.dask_backend()
except ImportError as error:
    assert "pip install" in str(error)
else:
    sys.exit("Dask is an extra, and should be missing from a plain install.")
