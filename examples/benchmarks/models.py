"""Run ModelSearchCV with its defaults, and score each development file once.

Name the sets, or "large" for 150,000 rows. With --peers, run those in place of the search.
"""

import resource
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fine_tuning import development, run_peer
from peers import latency_ms, median_text
from timing import parser, read, timed

import skbert
from skbert.exceptions import SkbertWarning

SCORING = {"germeval-train": "f1_macro", "goemotions-train": "f1_macro"}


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


def search(arguments, name):
    train = large(arguments.data) if name == "large" else read(arguments.data, name)
    test = development(arguments.data, "emotion" if name == "large" else name)
    limits = {"time_limit": arguments.time_limit, "max_latency_ms": arguments.max_latency}
    model = skbert.ModelSearchCV(scoring=SCORING.get(name), verbose=True, **limits)
    seconds, _ = timed(partial(model.fit, train.text, labels_of(train)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    found = skbert.evaluate(model, test.text, labels_of(test)).to_dict()
    with tempfile.TemporaryDirectory() as folder:
        skbert.save(model.best_estimator_, path := Path(folder, "model"), include_encoder=True)
        size, served = path.stat().st_size / 1e6, skbert.load(path)
    print(skbert.report(model))
    print(
        f"{name}: {model.best_name_}, {found['scores'][SCORING.get(name, 'accuracy')]:.3f}, "
        f"calibration error {found['calibration_error']:.3f}, {seconds:.0f} s, {peak:.1f} GB, "
        f"{latency_ms(served.predict, median_text(train.text.tolist())):.2f} ms, {size:.0f} MB"
    )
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


def peers(arguments, name):
    train, test = read(arguments.data, name), development(arguments.data, name)
    for peer in arguments.peers:
        (run,) = run_peer(arguments.peer_python, peer, [train], test, limit=arguments.time_limit)
        print(
            f"{name}, {peer}: {(np.array(run['predicted']) == test.label).mean():.3f}, "
            f"{run['seconds']:.0f} s, {run['latency_ms']:.2f} ms, {run['size_mb']:.0f} MB"
        )


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("sets", nargs="+", help="such as trec-train or clinc-10shot")
    options.add_argument("--time-limit", type=float, default=600)
    options.add_argument("--max-latency", type=float)
    options.add_argument("--frontier", type=float, help="also score the frontier under so many ms")
    options.add_argument("--peers", nargs="+", choices=["tfidf", "fasttext", "model2vec", "setfit"])
    options.add_argument("--peer-python", help="the Python of an environment that has them")
    arguments = options.parse_args()
    warnings.simplefilter("ignore", SkbertWarning)
    for name in arguments.sets:
        (peers if arguments.peers else search)(arguments, name)
