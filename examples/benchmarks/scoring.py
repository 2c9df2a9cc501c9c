"""Time the scorer against scikit-learn, and its approximate index against the exact one."""

import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from sklearn import metrics as sklearn_metrics
from sklearn.neighbors import NearestNeighbors
from timing import parser, race, read, timed

from skbert import BertLayerFeaturizer, metrics

EXACT_IN_A_NEW_PROCESS = """
import sys, time, warnings, numpy as np, skbert.metrics
warnings.simplefilter("ignore")
X, y = np.load(sys.argv[1] + "/X.npy"), np.load(sys.argv[1] + "/y.npy")
start = time.perf_counter()
np.save(sys.argv[1] + "/values.npy", getattr(skbert.metrics, sys.argv[2])(X, y))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(time.perf_counter() - start, int(peak.split()[1]) * 1024 / 1e9)
"""


def ratio_with_scikit_learn(X, y):
    same, other = np.empty(len(X)), np.full(len(X), np.inf)
    for label in np.unique(y):
        own = y == label
        index = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(X[own])
        same[own] = index.kneighbors()[0][:, 0]
        other[~own] = np.minimum(other[~own], index.kneighbors(X[~own])[0][:, 0])
    return np.mean(1 / (1 + np.exp(1 - other / (same + 1e-8))))


def against_scikit_learn(X, y, repeats):
    copy = X.copy()  # NumPy would spot X @ X.T, and compute only half
    for name, ours, theirs in [
        ("ratio", metrics.discriminability_score, ratio_with_scikit_learn),
        ("silhouette", metrics.silhouette_score, sklearn_metrics.silhouette_score),
    ]:
        print(f"{name}, {X.shape}")
        contenders = {"skbert": partial(ours, X, y), "scikit-learn": partial(theirs, X, y)}
        results = race(contenders | {"one full product": lambda: (X @ copy.T).shape}, repeats)[1]
        print(f"  values: {results['skbert']:.6f} and {results['scikit-learn']:.6f}")


def start_up(repeats):
    print("a new process that imports and scores")
    data = "([[0], [1], [2], [4]], [0, 0, 1, 1])"
    programs = {
        "scikit-learn": f"from sklearn.metrics import silhouette_score as s; s{data}",
        "skbert": f"from skbert import DiscriminabilityScorer as S; S().score{data}",
    }
    run = partial(subprocess.run, check=True)
    race({k: partial(run, [sys.executable, "-c", code]) for k, code in programs.items()}, repeats)


def exact(X, y, function):
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/X.npy", X)
        np.save(f"{folder}/y.npy", y)
        command = [sys.executable, "-c", EXACT_IN_A_NEW_PROCESS, folder, function]
        seconds, peak = map(float, subprocess.check_output(command).split())
        print(f"  {function}: {seconds:.1f} s, peak {peak:.2f} GB, data {X.nbytes / 1e9:.2f} GB")
        return seconds, np.load(f"{folder}/values.npy")


def at_scale(name, X, y):
    print(f"{name}, {X.shape}")
    exact_seconds, expected = exact(X, y, "discriminability_samples")
    approximate = partial(metrics.discriminability_samples, X, y, index="approximate")
    runs = [timed(partial(approximate, random_state=seed)) for seed in range(3)]
    seconds = np.median([run[0] for run in runs])
    close = min(np.mean(np.abs(run[1] - expected) <= 0.01) for run in runs)
    print(f"  approximate: {seconds:.1f} s, {exact_seconds / seconds:.1f}x faster")
    print(f"  within 0.01: {close:.1%} (the worst of three seeds); F is {expected.mean():.3f}")


def token_states(df, cache, n_rows=100_000):
    """Words' states at layer 6, each with its text's label."""
    featurizer = BertLayerFeaturizer(layer=6, pooling=None, special_tokens=False, cache=cache)
    states = featurizer.fit_transform(df.text[:5200])
    y = np.repeat(df.label[:5200].factorize()[0], states.lengths)
    return np.concatenate(list(states))[:n_rows], y[:n_rows]


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--cache", default="auto", help="a folder that keeps the encoded texts")
    arguments = options.parse_args()
    df = read(arguments.data, "emotion-8964")
    start_up(3 * arguments.repeats)
    X = BertLayerFeaturizer(layer=6, cache=arguments.cache).fit_transform(df.text)
    against_scikit_learn(X, df.label.factorize()[0], arguments.repeats)
    X, y = token_states(df, arguments.cache)
    at_scale("token states", X, y)
    exact(X, y, "silhouette_samples")
    shifts = np.random.default_rng(0).normal(size=(6, 768)).astype(np.float32)
    at_scale("the same, with the classes moved apart", X + shifts[y], y)
