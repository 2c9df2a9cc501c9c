"""Time LayerSearchCV and LayerMixTransformer against scikit-learn, on arrays and from raw text."""

import warnings
from functools import partial

import numpy as np
import torch
from joblib import parallel_config
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from timing import MODEL, parser, race, read, timed
from transformers import AutoModel, AutoTokenizer

import skbert
from skbert import BertLayerFeaturizer, LayerMixTransformer, LayerSearchCV

FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)


def logistic(**options):
    return make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=5000, **options))


def with_scikit_learn(model, X, y):
    layers = (np.ascontiguousarray(layer) for layer in X.swapaxes(0, 1))
    return [cross_val_predict(model, layer, y, cv=FOLDS) for layer in layers]


def with_scikit_learn_tuned(model, X, y):
    """Folds side by side, each on one thread: NumPy's and SciPy's thread pools then never fight."""
    with threadpool_limits(1), parallel_config(backend="threading", n_jobs=-1):
        return with_scikit_learn(model, X, y)


def on_one_thread(function, *arguments):
    with threadpool_limits(1):
        return function(*arguments)


def with_skbert(X, y, **options):
    return LayerSearchCV("precomputed", cv=FOLDS, baselines=False, refit=False, **options).fit(X, y)


def on_arrays(name, X, y, repeats):
    """Return the times of scikit-learn's logistic fits."""
    for options, model in [
        ({"probe": "ridge", "alphas": [1.0]}, RidgeClassifier()),
        ({"probe": "logistic", "Cs": [0.01]}, logistic()),
    ]:
        print(f"{name}, {X.shape}, {options['probe']}")
        contenders = {
            "skbert": partial(with_skbert, X, y, **options),
            "scikit-learn": partial(with_scikit_learn, model, X, y),
            "scikit-learn, tuned": partial(with_scikit_learn_tuned, model, X, y),
        }
        medians, results = race(contenders, repeats)
        search = results["skbert"]
        agreement = np.mean(search.cv_predictions_ == results["scikit-learn"][search.best_layer_])
        print(f"  equal predictions at the best layer: {agreement:.2%}")
    return medians["scikit-learn"], medians["scikit-learn, tuned"]


@torch.inference_mode()
def encode_as_an_expert(texts):
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    order = np.argsort([len(ids) for ids in tokenizer(texts)["input_ids"]])
    pooled = np.empty((len(texts), 13, 768), np.float32)
    for start in range(0, len(texts), 64):
        rows = order[start : start + 64]
        batch = tokenizer([texts[row] for row in rows], padding=True, return_tensors="pt")
        shares = batch["attention_mask"] / batch["attention_mask"].sum(1, keepdim=True)
        for layer, states in enumerate(model(**batch, output_hidden_states=True).hidden_states):
            pooled[rows, layer] = (shares[:, None] @ states)[:, 0].numpy()
    return pooled


def from_raw_text(df, y):
    """Each step is timed once. A search from raw text is the encoding plus the search after it."""
    expert, X = timed(partial(encode_as_an_expert, df.text.tolist()))
    skbert.clear_cache()
    encoding = timed(lambda: BertLayerFeaturizer(layer="all").fit_transform(df.text))[0]
    one = timed(lambda: LayerSearchCV(Cs=[0.01]).fit(df.text, df.label))[0]
    path, search = timed(lambda: LayerSearchCV().fit(df.text, df.label))
    print(search.summary().round(4).to_string(), search.baselines_, sep="\n")
    fits, tuned = on_arrays("emotion", X, y, repeats=1)
    print(
        f"the expert's script: {expert:.0f} s of encoding and {fits:.0f} s of fits"
        f" ({tuned:.0f} s tuned)"
    )
    print(f"skbert: {encoding:.0f} s of encoding; then, with baselines and the refit,")
    print(f"  one strength: {one:.1f} s, {(expert + fits) / (encoding + one):.2f}x faster in all")
    print(f"    against the tuned script: {(expert + tuned) / (encoding + one):.2f}x")
    print(f"  the default path: {path:.1f} s, {1 + path / encoding:.2f}x the encoding in all")
    return X


if __name__ == "__main__":
    arguments = parser(__doc__, repeats=3).parse_args()
    warnings.simplefilter("ignore", skbert.exceptions.DataWarning)
    df = read(arguments.data, "emotion-8964")
    y = df.label.factorize()[0]
    X = from_raw_text(df, y)

    converged = with_scikit_learn_tuned(logistic(tol=1e-8), X[:, :1].astype(float), y)[0]
    agreement = np.mean(with_skbert(X[:, :1], y, Cs=[0.01]).cv_predictions_ == converged)
    print(f"equal to a converged float64 fit at layer 0: {agreement:.2%}")
    on_arrays("fewer rows than features", X[:400, ::6], y[:400], arguments.repeats)
    topics = KMeans(77, random_state=0).fit_predict(X[:4000, 12])
    on_arrays("77 classes", X[:4000, 6:7], topics, arguments.repeats)
    print("one fit on 8,000 rows")
    contenders = {
        "logistic regression, layer 6": partial(logistic().fit, X[:8000, 6], y[:8000]),
        "the same on one thread": partial(on_one_thread, logistic().fit, X[:8000, 6], y[:8000]),
        "softmax mix of 13 layers": partial(LayerMixTransformer().fit, X[:8000], y[:8000]),
        "free mix of 13 layers": partial(LayerMixTransformer("free").fit, X[:8000], y[:8000]),
    }
    race(contenders, arguments.repeats)
