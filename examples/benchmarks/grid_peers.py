"""Time one Pipeline search with skbert, embetter and skrub, with and without their caching.

Neither peer can choose a layer, so each is handed copies of the model cut to that many blocks.
"""

import tempfile
from functools import partial
from pathlib import Path

from embetter.text import SentenceEncoder
from embetter.utils import cached
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from skrub import TextEncoder
from timing import MODEL, parser, race, read
from transformers import AutoModel, AutoTokenizer

import skbert

LAYERS = [2, 4, 6]
FOLDS = KFold(10, shuffle=True, random_state=0)


class Embetter(TransformerMixin, BaseEstimator):
    """Keeps embetter's loaded model and its cache through the clones that a search makes."""

    encoders = {}  # noqa: RUF012

    def __init__(self, model=None, cache=None):
        self.model, self.cache = model, cache

    def fit(self, X, y=None):
        if (self.model, self.cache) not in self.encoders:
            encoder = SentenceEncoder(self.model, device="cpu")
            if self.cache:
                encoder = cached(f"{self.cache}/{Path(self.model).name}", encoder)
            self.encoders[self.model, self.cache] = encoder
        return self

    def transform(self, X):
        return self.encoders[self.model, self.cache].transform(list(X))


def search(df, step, grid, memory=None):
    pipe = Pipeline([("bert", step), ("clf", RidgeClassifier())], memory=memory)
    found = GridSearchCV(pipe, grid, cv=FOLDS, error_score="raise").fit(df.text, df.label)
    return found.cv_results_["mean_test_score"].round(3)


def with_skbert(df):
    skbert.clear_cache()
    return search(df, skbert.BertLayerFeaturizer(), {"bert__layer": LAYERS})


def with_embetter(df, models, caching):
    Embetter.encoders.clear()
    with tempfile.TemporaryDirectory() as cache:
        return search(df, Embetter(cache=cache if caching else None), {"bert__model": models})


def with_skrub(df, models, caching):
    step = TextEncoder(n_components=None, device="cpu")
    with tempfile.TemporaryDirectory() as cache:
        return search(df, step, {"bert__model_name": models}, cache if caching else None)


if __name__ == "__main__":
    options = parser(__doc__, repeats=3)
    options.add_argument("--rows", type=int, default=100)
    arguments = options.parse_args()
    df = read(arguments.data, "emotion-8964")[: arguments.rows]
    with tempfile.TemporaryDirectory() as folder:
        models = [f"{folder}/{layer}" for layer in LAYERS]
        for layer, path in zip(LAYERS, models, strict=True):
            AutoModel.from_pretrained(MODEL, num_hidden_layers=layer).save_pretrained(path)
            AutoTokenizer.from_pretrained(MODEL).save_pretrained(path)
        contenders = {
            "skbert": partial(with_skbert, df),
            "embetter, cached": partial(with_embetter, df, models, True),
            "embetter": partial(with_embetter, df, models, False),
            "skrub, Pipeline(memory=...)": partial(with_skrub, df, models, True),
            "skrub": partial(with_skrub, df, models, False),
        }
        for name, scores in race(contenders, arguments.repeats)[1].items():
            print(name, scores)
