"""Measure distilled students and pruned exports. Latencies are on one thread, tokenising included.

clinc     clinc-10shot with an export under 0.5 ms; with --peer-python, beside model2vec and SetFit
trec      500 rows of TREC with an export under 3 ms
germeval  the search's winner, pruned and in int8

The unlabelled texts are the rest of the training file. Each search has its default 600 s.
"""

import os
import tempfile
import warnings
from pathlib import Path
from runpy import run_path

os.environ["RAYON_NUM_THREADS"] = "1"
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
from fine_tuning import run_peer
from peers import batch_seconds, latency_ms, median_text
from sklearn.metrics import f1_score
from timing import parser, read

import skbert


def winner(arguments, name, train, unlabelled=None, **options):
    """It is kept in --models, so that a second run only measures."""
    path = arguments.models / f"{name}.skbert"
    if not path.exists():
        search = skbert.ModelSearchCV(verbose=True, **options)
        print(skbert.report(search.fit(train.text, train.label, unlabelled=unlabelled)), flush=True)
        skbert.save(search.best_estimator_, path)
    return skbert.load(path)


def exported(arguments, model, **options):
    found = skbert.export_onnx(model, folder := arguments.models / "export", **options)
    return found, run_path(str(folder / "predict.py"))["Model"](folder, threads=1)


def show(name, test, predicted, latency, seconds=None):
    rate = f", {len(test) / seconds:,.0f} texts a second" if seconds else ""
    print(f"{name}: {np.mean(predicted == test.label):.3f}, {latency:.2f} ms{rate}", flush=True)


def student(arguments, name, train, limit):
    unlabelled, test = (read(arguments.data, f"{name}-{part}") for part in ("train", "dev"))
    model = winner(arguments, name, train, unlabelled.text, max_latency_ms=limit, runtime="onnx")
    texts = test.text.tolist()
    for options in ({}, {"quantize": "int8", "prune_vocabulary": True}):
        found, served = exported(arguments, model, **options)
        times = (
            latency_ms(served.predict, median_text(train.text.tolist())),
            batch_seconds(served.predict, texts),
        )
        show(f"{name} {options}, {found.size_mb:.0f} MB", test, served.predict(texts), *times)
    return test


def clinc(arguments):
    test = student(arguments, "clinc", train := read(arguments.data, "clinc-10shot"), 0.5)
    for peer in arguments.peers if arguments.peer_python else ():
        (run,) = run_peer(arguments.peer_python, peer, [train], test, limit=600)
        show(peer, test, run["predicted"], run["latency_ms"], run.get("batch_seconds"))


def trec(arguments):
    student(arguments, "trec", read(arguments.data, "trec-train").sample(500, random_state=0), 3)


def germeval(arguments):
    train, test = (read(arguments.data, f"germeval-{part}") for part in ("train", "dev"))
    model = winner(arguments, "germeval", train, scoring="f1_macro")
    print(f"the model: {f1_score(test.label, model.predict(test.text), average='macro'):.4f}")
    for quantize, prunes in [("int8", False), (None, True), ("int8", True)]:
        options = {"quantize": quantize, "prune_vocabulary": prunes}
        found, served = exported(arguments, model, check_texts=test.text, **options)
        score = f1_score(test.label, served.predict(test.text), average="macro")
        print(f"{options}: {score:.4f}, {found.size_mb:.1f} MB, agreement {found.agreement:.3f}")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("parts", nargs="+")
    options.add_argument("--models", type=Path, help="a folder that keeps the fitted models")
    options.add_argument("--peers", nargs="*", default=["model2vec", "setfit"])
    options.add_argument("--peer-python", help="the Python of an environment that has the peers")
    arguments = options.parse_args()
    warnings.simplefilter("ignore", skbert.exceptions.SkbertWarning)
    with tempfile.TemporaryDirectory() as folder:
        arguments.models = arguments.models or Path(folder)
        arguments.models.mkdir(exist_ok=True)
        for part in arguments.parts:
            globals()[part](arguments)
