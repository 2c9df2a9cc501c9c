"""Compute cells of the geometry paper's Table II: classifier x layer x fold, on the emotion data.

Each cell is added to a JSON Lines file when it finishes, and a second run computes only the rest.
Workers send their cells back, so any joblib backend will do: call compute() inside
joblib.parallel_config(backend=...). With no --classifiers, the stored table is printed.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import pandas as pd
from joblib import delayed, parallel_config
from results_file import digest_of, read_results, run_and_store
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline

from skbert import BertFineTuneClassifier, BertLayerFeaturizer, BiLSTMClassifier, ShallowClassifier
from skbert.exceptions import TruncationWarning

MODEL = "google-bert/bert-base-uncased"
CLASSIFIERS = ["shallow", "bilstm", "fine-tune"]
KEY = ["model", "data", "classifier", "layer", "fold"]
METRICS = ["accuracy", "balanced", "adjusted"]
FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)


def make_model(classifier, layer, model, cache, checkpoint):
    """Return a classifier with the paper's settings, whatever the number of rows."""
    if classifier == "fine-tune":
        return BertFineTuneClassifier.from_paper(
            model, layer=layer, max_length=32, checkpoint=checkpoint
        )
    bert = BertLayerFeaturizer(model, layer=layer, cache=cache)
    if classifier == "shallow":
        return make_pipeline(bert.set_params(pooling="cls"), ShallowClassifier(max_epochs=5))
    bert.set_params(pooling=None, max_length=32)
    return make_pipeline(
        bert, BiLSTMClassifier(batch_size=64, max_epochs=12, checkpoint=checkpoint)
    )


def run_cell(df, cell, cache, checkpoint):
    model, _, classifier, layer, fold = cell
    train, test = (df.iloc[rows] for rows in list(FOLDS.split(df, df.label))[fold])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TruncationWarning)
        fitted = make_model(classifier, layer, model, cache, checkpoint).fit(
            train.text, train.label
        )
        predicted = fitted.predict(test.text)
    return dict(zip(KEY, cell, strict=True)) | {
        "accuracy": accuracy_score(test.label, predicted),
        "balanced": balanced_accuracy_score(test.label, predicted),
        "adjusted": balanced_accuracy_score(test.label, predicted, adjusted=True),
    }


def read_cells(path):
    return pd.DataFrame(read_results(path), columns=[*KEY, *METRICS]).drop_duplicates(KEY)


def compute(df, path, classifiers, layers, folds, *, model=MODEL, cache="auto", checkpoint=None):
    origin = str(model), digest_of(df[["text", "label"]])
    done = set(read_cells(path)[KEY].itertuples(index=False))
    cells = [(*origin, *cell) for cell in product(classifiers, layers, folds)]
    run_and_store(
        (delayed(run_cell)(df, c, cache, checkpoint) for c in cells if c not in done), path
    )


def tabulate(cells):
    groups = cells.groupby(KEY[:-1])
    return groups[METRICS].mean().assign(accuracy_se=groups.accuracy.sem(), folds=groups.size())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a CSV file with the columns text and label")
    parser.add_argument("cells", type=Path, help="the file that holds the finished cells")
    parser.add_argument("--classifiers", nargs="+", choices=CLASSIFIERS, default=[])
    parser.add_argument("--layers", nargs="+", type=int, default=range(13))
    parser.add_argument("--folds", nargs="+", type=int, choices=range(10), default=range(10))
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--cache", default="auto", help="a folder that keeps the encoder's states")
    parser.add_argument("--checkpoint", help="a folder from which a cell resumes at its last epoch")
    parser.add_argument("--backend", default="loky")
    parser.add_argument("--n-jobs", type=int, default=1)
    given = parser.parse_args()
    with parallel_config(backend=given.backend, n_jobs=given.n_jobs):
        compute(
            pd.read_csv(given.data, keep_default_na=False),
            given.cells,
            given.classifiers,
            given.layers,
            given.folds,
            model=given.model,
            cache=given.cache,
            checkpoint=given.checkpoint,
        )
    stored = read_cells(given.cells)
    print(
        "No cells yet: pass --classifiers."
        if stored.empty
        else tabulate(stored).round(4).to_string()
    )
