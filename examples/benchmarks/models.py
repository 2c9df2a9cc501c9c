"""Run ModelSearchCV with its defaults beside TF-IDF, and score each development file once.

Without names, it runs every set that has a target. "large" is 150,000 rows, and "emotion-8shot/0"
is one sample of 8 rows a class. Each finished set is added to --results, and is not run again.
With --peers, run those in place of the search.
"""

import json
import resource
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fine_tuning import development, run_peer
from peers import latency_ms, median_text, tfidf
from sklearn.metrics import f1_score
from timing import parser, read, timed

import skbert
from skbert.exceptions import SkbertWarning

SCORING = {"germeval-train": "f1_macro", "goemotions-train": "f1_macro"}
FEW_ROWS = "emotion-8shot"
TARGETS = {
    "news-train": 0.90,
    "hwu-10shot": 0.875,
    "clinc-10shot": 0.945,
    "clinc-5shot": 0.925,
    **{f"{FEW_ROWS}/{seed}": 0.50 for seed in range(5)},  # for their mean
    "germeval-train": 0.75,
    "emotion-8964": 0.919,
    "trec-train": 0.964,
    "sst5-train": 0.519,
}


def labels_of(table):
    return (
        table.label.str.get_dummies(";")
        if table.label.astype(str).str.contains(";").any()
        else table.label
    )


def large(folder):
    """Each row is a training text with the last words of another, so that few are alike."""
    table = read(folder, "emotion-train")
    rows, others = (table.sample(150_000, replace=True, random_state=seed) for seed in (0, 1))
    tails = others.text.str.split().str[-3:].str.join(" ").to_numpy()
    return pd.DataFrame(
        {"text": rows.text.to_numpy() + " " + tails, "label": rows.label.to_numpy()}
    )


def training(folder, name):
    if name.startswith(FEW_ROWS):
        seed = int(name.partition("/")[2])
        return read(folder, "emotion-train").groupby("label").sample(8, random_state=seed)
    return large(folder) if name == "large" else read(folder, name)


def tfidf_score(name, train, test):
    if labels_of(train).ndim > 1:
        return np.nan
    with tempfile.TemporaryDirectory() as folder:
        _, predict = tfidf(train.text, train.label, Path(folder), None, SCORING.get(name))
    return f1_score(test.label, predict(test.text), average="macro" if name in SCORING else "micro")


def search(arguments, name):
    warnings.simplefilter("ignore", SkbertWarning)
    train = training(arguments.data, name)
    test = development(arguments.data, "emotion" if name == "large" else name)
    time_limit = arguments.time_limit or (60 if name.startswith(FEW_ROWS) else 600)
    limits = {"time_limit": time_limit, "max_latency_ms": arguments.max_latency}
    model = skbert.ModelSearchCV(scoring=SCORING.get(name), verbose=True, **limits)
    seconds, _ = timed(partial(model.fit, train.text, labels_of(train)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    found = skbert.evaluate(model, test.text, labels_of(test)).to_dict()
    with tempfile.TemporaryDirectory() as folder:
        skbert.save(model.best_estimator_, path := Path(folder, "model"), include_encoder=True)
        size, served = path.stat().st_size / 1e6, skbert.load(path)
    print(skbert.report(model), flush=True)
    if name.startswith("clinc"):
        level, _ = model.threshold(0.95)
        strays = model.predict_proba(read(arguments.data, "clinc-out-of-scope").text).max(axis=1)
        is_kept = model.predict_proba(test.text).max(axis=1) >= level
        accuracy = (model.predict(test.text) == test.label)[is_kept].mean()
        print(
            f"At {level:.3f}: {(strays < level).sum()} of {len(strays)} out of scope turned away; "
            f"{is_kept.mean():.1%} in scope kept, {accuracy:.1%} of them right"
        )
    if arguments.frontier:
        board = model.leaderboard()
        for row in board[board.on_frontier & (board.latency_ms < arguments.frontier)].itertuples():
            seconds, fitted = timed(partial(model.candidate(row.name).fit, train.text, train.label))
            score = fitted.score(test.text, test.label)
            costs = f"{seconds:.0f} s, {row.latency_ms:.2f} ms, {row.size_mb:.0f} MB"
            print(f"  {row.name}: {score:.3f}, {costs}")
    return {
        "set": name,
        "winner": model.best_name_,
        "score": found["scores"][SCORING.get(name, "accuracy")],
        "target": TARGETS.get(name),
        "tfidf": tfidf_score(name, train, test),
        "calibration_error": found["calibration_error"],
        "seconds": seconds,
        "peak_gb": peak,
        "latency_ms": latency_ms(served.predict, median_text(train.text.tolist())),
        "size_mb": size,
    }


def searches(arguments):
    """Each set has a process of its own, so that it starts with no cache and no peak of memory."""
    path = arguments.results
    rows = json.loads(path.read_text()) if path.exists() else []
    for name in arguments.sets:
        if all(row["set"] != name for row in rows):
            with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
                rows.append(pool.submit(search, arguments, name).result())
            path.write_text(json.dumps(rows, indent=1))
    table = pd.DataFrame(rows).set_index("set")
    if len(few := table[table.index.str.startswith(FEW_ROWS)]):
        table.loc[f"{FEW_ROWS}, mean"] = few.mean(numeric_only=True)
    print(table.round(3).to_string())


def peers(arguments, name):
    train, test = read(arguments.data, name), development(arguments.data, name)
    for peer in arguments.peers:
        (run,) = run_peer(
            arguments.peer_python, peer, [train], test, limit=arguments.time_limit or 600
        )
        print(
            f"{name}, {peer}: {(np.array(run['predicted']) == test.label).mean():.3f}, "
            f"{run['seconds']:.0f} s, {run['latency_ms']:.2f} ms, {run['size_mb']:.0f} MB"
        )


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("sets", nargs="*", default=TARGETS, help="such as trec-train")
    options.add_argument("--results", type=Path, default=Path("models.json"))
    options.add_argument("--time-limit", type=float)
    options.add_argument("--max-latency", type=float)
    options.add_argument("--frontier", type=float, help="also score the frontier under so many ms")
    options.add_argument("--peers", nargs="+", choices=["tfidf", "fasttext", "model2vec", "setfit"])
    options.add_argument("--peer-python", help="the Python of an environment that has them")
    arguments = options.parse_args()
    if arguments.peers:
        for name in arguments.sets:
            peers(arguments, name)
    else:
        searches(arguments)
