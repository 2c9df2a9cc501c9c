"""Measure ONNX exports of all-MiniLM-L6-v2 on emotion, on one thread, tokenising included.

one-text     six blocks and the tuned model, against sentence-transformers and the hub's own export
start        from starting Python to the first answer
leaderboard  ModelSearchCV(runtime="onnx")'s latencies and sizes, against real exports
"""

import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from runpy import run_path

os.environ |= {"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
from fine_tuning import MODEL, tuned
from peers import latency_ms, median_text
from timing import parser, race, read, timed

import skbert

FIRST_ANSWER = """
import sys; sys.path.insert(0, sys.argv[1])
from predict import Model
Model(threads=1).predict(["i feel rather glad today"])
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""


def fitted(arguments, name):
    """Return "frozen" or "tuned-LAYER". It is kept in --models, as tuning takes minutes."""
    path, train = arguments.models / f"{name}.skbert", read(arguments.data, "emotion-8964")
    if not path.exists():
        if name == "frozen":
            model = skbert.LayerSearchCV(skbert.BertLayerFeaturizer(MODEL), layers=[6], cv=3)
        else:
            model = tuned(layer=int(name.partition("-")[2]))
        model = model.fit(train.text, train.label)
        skbert.save(getattr(model, "best_estimator_", model), path)
    return skbert.load(path, cache=None)


def load(folder):
    return run_path(str(folder / "predict.py"))["Model"](folder, threads=1)


def exported(arguments, name, quantize=None):
    folder, test = arguments.models / f"{name}-{quantize}", read(arguments.data, "emotion-dev")
    if not folder.exists():
        check = {"check_texts": test.text, "check_labels": test.label}
        print(
            name,
            quantize,
            skbert.export_onnx(fitted(arguments, name), folder, quantize=quantize, **check),
        )
    return folder


def hubs_export(head):
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session = onnxruntime.InferenceSession(path, options)
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    weight = (head[-1].coef_ / head[0].scale_).T.astype(np.float32)
    bias = head[-1].intercept_ - head[0].mean_ @ weight

    def predict(texts):
        ids = np.array([tokenizer.encode(texts[0]).ids])
        feed = {"input_ids": ids, "attention_mask": 1 + 0 * ids, "token_type_ids": 0 * ids}
        return head.classes_[(session.run(None, feed)[0].mean(1) @ weight + bias).argmax(1)]

    return predict


def one_text(arguments):
    from sentence_transformers import SentenceTransformer

    frozen, texts = fitted(arguments, "frozen"), read(arguments.data, "emotion-dev").text[:100]
    encoder, head = SentenceTransformer(MODEL, device="cpu"), frozen[-1].estimator_
    del encoder[2]  # the head was fitted on vectors that were not normalised
    models = {
        "sentence-transformers": lambda X: head.predict(encoder.encode(X, show_progress_bar=False)),
        "skbert in Python": frozen.predict,
        "ONNX Runtime, the hub's export": hubs_export(head),
    }
    for name in ("frozen", "tuned-2"):
        for quantize in (None, "int8"):
            models[f"{name}, {quantize}"] = load(exported(arguments, name, quantize)).predict
    print(f"{len(texts)} texts, one a call")
    runs = {k: lambda f=f: [f([text])[0] for text in texts] for k, f in models.items()}
    medians, labels = race(runs, arguments.repeats)
    for name, seconds in medians.items():
        same = np.mean(np.equal(labels[name], labels["skbert in Python"]))
        print(
            f"  {name}: {medians['sentence-transformers'] / seconds:.1f} times faster, {same:.2f}"
        )


def start(arguments):
    for name, quantize in [("frozen", None), ("frozen", "int8"), ("tuned-2", None)]:
        command = [sys.executable, "-B", "-c", FIRST_ANSWER, exported(arguments, name, quantize)]
        runs = [timed(partial(subprocess.check_output, command)) for _ in range(arguments.repeats)]
        seconds = statistics.median(seconds for seconds, _ in runs)
        print(f"{name}, {quantize}: {seconds:.2f} s, {int(runs[-1][1]) * 1024 / 1e6:.0f} MB")


def leaderboard(arguments):
    train = read(arguments.data, "trec-train")[:400]
    search = skbert.ModelSearchCV([MODEL], runtime="onnx", time_limit=60).fit(
        train.text, train.label
    )
    board = search.leaderboard().query("n_scored > 0").sort_values("latency_ms")
    for row in board.groupby("kind").nth([0, 3, -1]).itertuples():
        model = search.candidate(row.name).fit(train.text, train.label)
        size = skbert.export_onnx(model, folder := arguments.models / "row").size_mb
        latency = latency_ms(load(folder).predict, median_text(train.text.tolist()))
        print(f"{row.name}: {row.latency_ms:.2f} ms, {row.size_mb:.1f} MB")
        print(f"  its export: {latency:.2f} ms, {size:.1f} MB")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("parts", nargs="+")
    options.add_argument("--models", type=Path, help="a folder that keeps the fitted models")
    arguments = options.parse_args()
    warnings.simplefilter("ignore", skbert.exceptions.SkbertWarning)
    with tempfile.TemporaryDirectory() as folder:
        arguments.models = arguments.models or Path(folder)
        arguments.models.mkdir(exist_ok=True)
        for part in arguments.parts:
            globals()[part.replace("-", "_")](arguments)
