"""Time LayerSearchCV's probes and LayerMixTransformer against scikit-learn, on ready arrays."""

import warnings
from functools import partial

import numpy as np
from joblib import parallel_config
from scipy.special import log_softmax
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from timing import parser, race, read

from skbert import BertLayerFeaturizer, LayerMixTransformer, LayerSearchCV
from skbert.linear import logistic_folds

FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)
C = 0.01


def logistic(**options):
    return make_pipeline(StandardScaler(), LogisticRegression(C=C, max_iter=5000, **options))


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


def probes(name, X, y, arguments):
    for options, model in [
        ({"probe": "ridge", "alphas": [1.0]}, RidgeClassifier()),
        ({"probe": "logistic", "Cs": [C]}, logistic()),
    ]:
        print(f"{name}, {X.shape}, {options['probe']}")
        contenders = {
            "skbert": partial(with_skbert, X, y, **options),
            "scikit-learn, tuned": partial(with_scikit_learn_tuned, model, X, y),
        }
        if arguments.untuned:
            contenders["scikit-learn"] = partial(with_scikit_learn, model, X, y)
        search, theirs, *_ = race(contenders, arguments.repeats)[1].values()
        agreement = np.mean(search.cv_predictions_ == theirs[search.best_layer_])
        print(f"  equal predictions at the best layer: {agreement:.2%}")


def distance_to_the_optimum(X, y):
    """One fit on all rows. The optimum is scikit-learn's, in float64 and with a tight tolerance."""
    X, ones = StandardScaler().fit_transform(X), np.ones((1, len(y)))

    def loss(coef, intercept):
        fit = log_softmax(X.astype(float) @ coef.T + intercept, axis=1)[np.arange(len(y)), y].sum()
        return np.square(coef, dtype=float).sum() / (2 * C) - fit

    def of_scikit_learn(X, **options):
        model = on_one_thread(logistic(**options)[-1].fit, X, y)
        return loss(model.coef_, model.intercept_)

    lowest = of_scikit_learn(X.astype(float), tol=1e-7)
    ours = logistic_folds(X, np.eye(y.max() + 1)[y], ones, ones, [C])[0, 0]
    gaps = loss(ours[:, :-1], ours[:, -1]) / lowest - 1, of_scikit_learn(X) / lowest - 1
    print("  loss above the optimum: skbert {:.0e}, scikit-learn {:.0e}".format(*gaps))


def mix(X, y, repeats):
    print("one fit on 8,000 rows")
    contenders = {
        "logistic regression, layer 6, one thread": partial(
            on_one_thread, logistic().fit, X[:, 6], y
        ),
        "softmax mix of 13 layers": partial(LayerMixTransformer().fit, X, y),
        "free mix of 13 layers": partial(LayerMixTransformer("free").fit, X, y),
    }
    race(contenders, repeats)


def encoded(name, arguments):
    df = read(arguments.data, name)
    X = BertLayerFeaturizer(layer="all", cache=arguments.cache).fit_transform(df.text)
    return X, df.label.factorize()[0]


if __name__ == "__main__":
    options = parser(__doc__, repeats=3)
    cases = ["emotion", "mix", "clinc", "50", "500", "1500"]
    options.add_argument("--cases", nargs="+", choices=cases, default=cases)
    options.add_argument("--cache", default="auto", help="a folder that keeps the states")
    options.add_argument("--untuned", action="store_true", help="also its default threads")
    arguments = options.parse_args()
    warnings.simplefilter("ignore")  # small clusters leave folds without some classes
    for case in arguments.cases:
        X, y = encoded("emotion-8964" if case in ("emotion", "mix") else "clinc-train", arguments)
        if case == "mix":
            mix(X[:8000], y[:8000], arguments.repeats)
        elif case.isdigit():
            X = X[np.random.default_rng(0).permutation(len(X))[:4000]]
            topics = KMeans(int(case), init="random", n_init=1, random_state=0).fit_predict(
                X[:, 12]
            )
            probes(f"{case} clusters", X[:, 8:9], topics, arguments)
        else:
            probes(case, X[:, ::6] if case == "emotion" else X[:, 8:9], y, arguments)
            distance_to_the_optimum(X[:, 8], y)
