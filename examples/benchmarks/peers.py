"""Fit one of skbert's peers. The other benchmarks run this in the peer's own environment.

It reads training tables and texts as JSON, and prints the predictions, the seconds of the fit, the
milliseconds for one text on one thread, and the size on disk.
"""

import json
import pickle
import statistics
import sys
import tempfile
import time
from pathlib import Path

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def tfidf(texts, labels, folder, limit, scoring=None):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    start = time.perf_counter()
    steps = make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC())
    grid = {"tfidfvectorizer__ngram_range": [(1, 1), (1, 2)], "linearsvc__C": [0.1, 0.3, 1]}
    model = GridSearchCV(steps, grid, scoring=scoring).fit(texts, labels).best_estimator_
    (folder / "model").write_bytes(pickle.dumps(model))
    return start, lambda X: model.predict(X).tolist()


def fasttext(texts, labels, folder, limit):
    import fasttext

    start, classes = time.perf_counter(), sorted(set(labels))
    lines = [
        f"__label__{classes.index(y)} {text.lower()}\n"
        for text, y in zip(texts, labels, strict=True)
    ]
    with tempfile.TemporaryDirectory() as data:
        parts = {
            "train": [line for k, line in enumerate(lines) if k % 5],
            "valid": lines[::5],
            "all": lines,
        }
        for name, some in parts.items():
            Path(data, name).write_text("".join(some))
        settings = [
            {
                "epoch": epoch,
                "wordNgrams": n,
                "lr": 0.5,
                "dim": 50,
                "bucket": 200_000,
                "thread": 2,
                "verbose": 0,
            }
            for epoch in (5, 25, 100)
            for n in (1, 2)
        ]
        best = max(
            settings,
            key=lambda s: fasttext.train_supervised(f"{data}/train", **s).test(f"{data}/valid")[1],
        )
        model = fasttext.train_supervised(f"{data}/all", **best)
    model.save_model(str(folder / "model"))
    return start, lambda X: [
        classes[int(y[9:])] for (y,) in model.predict([text.lower() for text in X])[0]
    ]


def model2vec(texts, labels, folder, limit):
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    static = distill(MODEL)  # not timed: users download a distilled model
    start, classes = time.perf_counter(), {str(label): label for label in labels}
    model = StaticModelForClassification.from_static_model(model=static)
    model = model.fit(texts, [str(label) for label in labels]).to_pipeline()
    model.save_pretrained(str(folder))
    return start, lambda X: [classes[label] for label in model.predict(X)]


def setfit(texts, labels, folder, limit):
    import datasets
    from setfit import SetFitModel, Trainer, TrainingArguments
    from transformers import TrainerCallback

    class Limit(TrainerCallback):
        def on_step_end(self, args, state, control, **others):
            # The head needs a pass over all texts afterwards.
            control.should_training_stop |= time.perf_counter() - start > 0.9 * limit

    start, classes = time.perf_counter(), sorted(set(labels))
    model = SetFitModel.from_pretrained(MODEL)
    rows = datasets.Dataset.from_dict({"text": texts, "label": [classes.index(y) for y in labels]})
    with tempfile.TemporaryDirectory() as output:
        # Its default takes all pairs, which is millions from 1,500 rows. Its paper takes 20 a row.
        pairs = {"num_iterations": 20} if len(texts) > 100 else {}
        settings = TrainingArguments(
            output, save_strategy="no", show_progress_bar=False, report_to="none", **pairs
        )
        Trainer(model, settings, rows, callbacks=[Limit()]).train()
    model.save_pretrained(str(folder))
    return start, lambda X: [classes[int(code)] for code in model.predict(X)]


def latency_ms(predict, text):
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        seconds = []
        for _ in range(31):
            start = time.perf_counter()
            predict([text])
            seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)


def batch_seconds(predict, texts):
    seconds = []
    while len(seconds) < 9 and sum(seconds) < 3:
        start = time.perf_counter()
        predict(texts)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def median_text(texts):
    return sorted(texts, key=len)[len(texts) // 2]


if __name__ == "__main__":
    job, runs = json.load(sys.stdin), []
    for train in job["trains"]:
        with tempfile.TemporaryDirectory() as name:
            fit, limit = globals()[sys.argv[1]], job.get("limit", float("inf"))
            start, predict = fit(train["text"], train["label"], Path(name), limit)
            seconds = time.perf_counter() - start
            size = sum(path.stat().st_size for path in Path(name).rglob("*"))
        run = {"seconds": seconds, "size_mb": size / 1e6, "predicted": predict(job["texts"])}
        if sys.argv[1] == "model2vec":
            run["batch_seconds"] = batch_seconds(predict, job["texts"])
        runs.append(run | {"latency_ms": latency_ms(predict, median_text(train["text"]))})
    print("\n" + json.dumps(runs))
