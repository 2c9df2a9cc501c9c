"""Time the usual cases: few rows, one text a call, and starting up."""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits
from timing import MODEL, fastest, parser, race, read, timed
from transformers import AutoModel, AutoTokenizer

import skbert
from skbert import BertLayerFeaturizer, LayerSearchCV
from skbert.datasets import load_demo

FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)
LOAD_ONLY = (
    "import torch, transformers as t;"
    f"t.AutoTokenizer.from_pretrained({MODEL!r}, local_files_only=True);"
    f"t.AutoModel.from_pretrained({MODEL!r}, local_files_only=True)"
)


def one_pass(texts, **options):
    return BertLayerFeaturizer(layer="all", cache=None, **options).fit_transform(texts)


def search_arrays(X, y):
    return LayerSearchCV("precomputed", baselines=False, refit=False).fit(X, y)


def few_rows(data, repeats):
    emotion = read(data, "emotion-8964")[:500]
    demo = [part[:500] for part in load_demo(return_X_y=True)]
    for name, (texts, y) in {"emotion": (emotion.text, emotion.label), "the demo": demo}.items():
        print(f"LayerSearchCV on 500 rows of {name}, {len(set(y))} classes")
        X = BertLayerFeaturizer(layer="all").fit_transform(texts)
        contenders = {
            "one pass": partial(one_pass, texts),
            "the fits": partial(search_arrays, X, y),
            "with the baselines and the refit": partial(LayerSearchCV().fit, texts, y),
        }
        race(contenders, repeats)


def grid(data, repeats):
    print("GridSearchCV of 13 layers and 10 folds on 400 texts")
    df = read(data, "emotion-8964")[:400]
    pipe = Pipeline([("bert", BertLayerFeaturizer()), ("clf", RidgeClassifier())])
    search = GridSearchCV(pipe, {"bert__layer": range(13)}, cv=FOLDS)
    X = one_pass(df.text)

    def from_cold(function, *arguments):
        skbert.clear_cache()
        return function(*arguments)

    def fits_on_arrays():
        for layer in np.asarray(X).swapaxes(0, 1):
            GridSearchCV(pipe[1:], {}, cv=FOLDS, refit=False).fit(layer.copy(), df.label)

    contenders = {
        "one pass": partial(from_cold, one_pass, df.text),
        "the grid": partial(from_cold, search.fit, df.text, df.label),
        "scikit-learn's share: the grid on arrays": fits_on_arrays,
    }
    race(contenders, repeats)
    print("  with NumPy's and SciPy's BLAS on one thread")
    race({name: on_threads(1, run, "blas") for name, run in contenders.items()}, repeats)


def on_threads(n_threads, function, kind=None):
    def run():
        with threadpool_limits(n_threads, kind):
            return function()

    return run


def one_text(data, repeats):
    texts = read(data, "emotion-8964").text[:40].tolist()
    print("40 short texts, one a call")
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    featurizer = BertLayerFeaturizer(cache=None, device="cpu").fit(texts)

    @torch.inference_mode()
    def library():
        outputs = (model(**tokenizer(text, return_tensors="pt")) for text in texts)
        return np.vstack([output.last_hidden_state.mean(1) for output in outputs])

    def ours():
        return np.vstack([featurizer.transform([text]) for text in texts])

    ours(), library()
    threads = {f"{n} thread(s)": on_threads(n, library) for n in {1, torch.get_num_threads()}}
    results = race({"skbert": ours} | fastest("transformers", threads), repeats)[1]
    print(f"  largest difference: {np.abs(np.subtract(*results.values())).max():.1e}")


def start(data, repeats):
    def python(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return partial(subprocess.run, command, check=True, capture_output=True)

    print("a new process")
    df = read(data, "emotion-8964")
    with tempfile.TemporaryDirectory() as folder:
        model, rows = Path(folder, "model.skbert"), Path(folder, "ten.csv")
        search = LayerSearchCV(layers=[12], cv=3, baselines=False)
        skbert.save(search.fit(df.text[:200], df.label[:200]).best_estimator_, model)
        df[["text"]][200:210].to_csv(rows, index=False)
        contenders = {
            "torch, transformers and the model": python("-c", LOAD_ONLY),
            "predict, ten rows": python("-m", "skbert", "predict", model, rows, "--no-cache"),
            "--help": python("-m", "skbert", "--help"),
        }
        race(contenders, repeats)


def precision(data, repeats):
    df = read(data, "emotion-8964")[:500]
    print("a search of 500 rows in each precision")
    for name in ("float32", "bfloat16"):
        one_pass(df.text[:1], precision=name)
        seconds, X = timed(partial(one_pass, df.text, precision=name))
        search = search_arrays(X, df.label)
        scores = search.summary()["accuracy"].round(3).tolist()
        print(f"  {name}: a pass in {seconds:.1f} s, layer {search.best_layer_}, {scores}")


if __name__ == "__main__":
    cases = {f.__name__: f for f in (few_rows, grid, one_text, start, precision)}
    options = parser(__doc__, repeats=3)
    options.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    arguments = options.parse_args()
    warnings.simplefilter("ignore", skbert.exceptions.SkbertWarning)
    for case in arguments.cases:
        cases[case](arguments.data, arguments.repeats)
