"""From a CoNLL-U file to every layer's score: skbert against minicons and scikit-learn.

Usage: python words.py DATA [peer | scale]. Each side runs in a new process, on one thread, and is
timed in CPU seconds, imports aside. Needs `pip install minicons`.
"""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from timing import MODEL, parser
from transformers import BertModel  # noqa: F401 (so that neither side is timed for this import)

from skbert import BertSpanFeaturizer, LayerSearchCV
from skbert.datasets import read_conll

FOLDS = GroupKFold(5, shuffle=True, random_state=0)
RIDGE = {"probe": "ridge", "alphas": [1.0]}
LOGISTIC = {"probe": "logistic", "Cs": [0.01]}
TOKENS_IN_A_BATCH = 1024
WORDS_SAMPLED = 96


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - start, result


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def search(path, model, **options):
    X, y = read_conll(path)
    featurizer = BertSpanFeaturizer(model, device="cpu")
    found = LayerSearchCV(featurizer, cv=FOLDS, baselines=False, refit=False, **options)
    return found.fit(X, y).summary()


def with_skbert(path, model, logistic_layers):
    cold, ridge = timed(search, path, model, **RIDGE)
    peak = peak_gb()
    warm = timed(search, path, model, **RIDGE)[0]
    seconds, logistic = timed(search, path, model, layers=logistic_layers or "all", **LOGISTIC)
    seconds *= len(ridge) / len(logistic)
    control = search(path, model, control=True, **RIDGE).control
    times = {"encoding": cold - warm, "ridge": cold, "logistic": cold - warm + seconds}
    scores = {"ridge": ridge.score, "logistic": logistic.score, "control": control}
    return times, {name: column.to_numpy() for name, column in scores.items()}, peak


def minicons_states(encoder, X):
    """Its fastest use: each sentence once, sorted by length, and the words found by offsets."""
    rows_of = X.groupby("text").indices
    texts, places = list(rows_of), X[["start", "end"]].to_numpy()
    offsets = encoder.tokenizer(texts, return_offsets_mapping=True)["offset_mapping"]
    order = sorted(range(len(texts)), key=lambda k: -len(offsets[k]))
    states = np.empty((encoder.layers + 1, len(X), encoder.dimensions), np.float32)
    while order:
        size = max(TOKENS_IN_A_BATCH // len(offsets[order[0]]), 1)
        batch, order = order[:size], order[size:]
        hidden = torch.stack(encoder.encode_text([texts[k] for k in batch], "all")[1]).numpy()
        for position, k in enumerate(batch):
            rows, (starts, ends) = rows_of[texts[k]], np.array(offsets[k]).T
            overlaps = (starts < places[rows, 1:]) & (ends > places[rows, :1])
            shares = (overlaps / overlaps.sum(axis=1, keepdims=True)).astype(np.float32)
            states[:, rows] = shares @ hidden[:, position, : len(starts)]
    return states


def minicons_word_by_word(encoder, X):
    """Its own way to get words, which encodes the sentence again for each. Timed on a sample."""
    is_whole = [
        not (text[max(start - 1, 0) : start] + text[end : end + 1]).strip()
        for text, start, end in X.itertuples(index=False)
    ]  # it looks for a word's own tokens, and fails on some that touch a neighbour
    sample = X[is_whole].sample(WORDS_SAMPLED, random_state=0)
    rows = sorted(([t, (s, e)] for t, s, e in sample.to_numpy()), key=lambda row: len(row[0]))
    start = time.process_time()
    for first in range(0, len(rows), 8):
        encoder.extract_representation(rows[first : first + 8], "all")
    return (time.process_time() - start) * len(X) / len(rows)


def with_minicons(path, model, logistic_layers):
    from minicons.cwe import CWE

    start = time.process_time()
    X, y = read_conll(path)  # it has no reader
    with torch.inference_mode():
        encoder = CWE(model)
        states = minicons_states(encoder, X)
    codes = np.unique(y, return_inverse=True)[1]
    folds = list(FOLDS.split(X, groups=X.text.factorize()[0]))
    encoding = time.process_time() - start

    def probe(model, layers):
        return [cross_val_score(model, states[k], codes, cv=folds).mean() for k in layers]

    ridge_seconds, ridge = timed(probe, RidgeClassifier(), range(len(states)))
    peak = peak_gb()
    layers = logistic_layers or range(len(states))
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
    seconds, logistic = timed(probe, pipeline, layers)
    times = {"encoding": encoding, "ridge": encoding + ridge_seconds}
    times["logistic"] = encoding + seconds * len(states) / len(layers)
    with torch.inference_mode():
        times["encoding, word by word"] = minicons_word_by_word(encoder, X)
    return times, {"ridge": ridge, "logistic": logistic}, peak


def at_scale(path, model):
    return timed(search, path, model, **RIDGE)[0], peak_gb()


def on_one_thread(function, *arguments):
    torch.set_num_threads(1)
    with threadpool_limits(1):
        return function(*arguments)


def alone(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(on_one_thread, function, *arguments).result()


def write_copies(X, y, n_copies, path):
    """Each copy of a sentence begins with the copy's number, so that all must be encoded."""
    lines = [
        f"{text[start:end]}\t{label}"
        for (text, start, end), label in zip(X.itertuples(index=False), y, strict=True)
    ]
    firsts = np.flatnonzero(X.start == 0)
    with path.open("w", encoding="utf-8") as file:
        for copy in range(n_copies):
            for sentence in np.split(lines, firsts[1:]):
                print(f"{copy}\tNUM", *sentence, "", sep="\n", file=file)
    return n_copies * (len(X) + len(firsts))


def main():
    arguments = parser(__doc__, repeats=1)
    arguments.add_argument("part", nargs="?", choices=["peer", "scale"], default="peer")
    arguments.add_argument("--model", default=MODEL)
    fewer = "time the logistic probes on these layers only, and scale up"
    arguments.add_argument("--logistic-layers", type=int, nargs="+", help=fewer)
    args = arguments.parse_args()
    path = args.data / "en_ewt-ud-dev.conllu"
    if args.part == "scale":
        with tempfile.TemporaryDirectory() as folder:
            for n_copies in (1, 10) * args.repeats:
                copies = Path(folder, "copies.conll")
                n_words = write_copies(*read_conll(path), n_copies, copies)
                seconds, peak = alone(at_scale, copies, args.model)
                print(f"{n_words:9,} words {seconds:7.1f} s {peak:5.2f} GB", flush=True)
        return
    for name, function in [("skbert", with_skbert), ("minicons", with_minicons)] * args.repeats:
        times, scores, peak = alone(function, path, args.model, args.logistic_layers)
        print(f"{name}: at most {peak:.2f} GB up to the ridge scores")
        for stage, seconds in times.items():
            print(f"  {stage:<24}{seconds:7.1f} s")
        for probe, values in scores.items():
            print(f"  {probe:<9}", *(f"{value:.4f}" for value in values), flush=True)


if __name__ == "__main__":
    main()
