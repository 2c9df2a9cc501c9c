"""What the stored samples hold. `python -m tests.stored.samples NAME` writes a new set of them.

Add a set when a format changes. Never change or remove an old one: users have such files.
"""

import json
import os
import pickle
import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import skbert
from skbert.datasets import stack_tasks

FOLDER = Path(__file__).parent
ENCODER = "encoder"  # relative to FOLDER, so that no file names the machine that wrote it
TEXTS = [f"{a} {b}" for a in ("good", "bad", "fine", "poor") for b in ("tea", "day", "map")]
LABELS = np.array(["up", "down"] * 2).repeat(3)
NUMBERS = np.arange(12.0)
PAIRS = list(zip(TEXTS, TEXTS[::-1], strict=True))
VECTORS = np.sin(np.arange(96.0) ** 2).reshape(12, 2, 4)
TASKS = stack_tasks({"mood": (TEXTS, LABELS), "alike": (PAIRS, NUMBERS)})

DATA = {
    "search": (TEXTS, LABELS),
    "mix": (TEXTS, LABELS),
    "bilstm": (TEXTS, LABELS),
    "siamese": (PAIRS, LABELS),
    "classifier": (TEXTS, LABELS),
    "regressor": (TEXTS, NUMBERS),
    "multitask": TASKS,
    "scorer": (VECTORS, LABELS),
}


def estimators():
    def frozen(**options):
        return skbert.BertLayerFeaturizer(ENCODER, **options)

    tuned = {"model": ENCODER, "layer": 1, "max_epochs": 1, "learning_rate": 0.01}
    kinds = {"mood": "classification", "alike": "similarity"}
    return {
        "search": skbert.LayerSearchCV(frozen(), Cs=[1], layers=[1], cv=2, baselines=False),
        "mix": make_pipeline(
            frozen(layer="all"), skbert.LayerMixTransformer(), skbert.ShallowClassifier(4)
        ),
        "bilstm": make_pipeline(frozen(pooling=None), skbert.BiLSTMClassifier(2, max_epochs=1)),
        "siamese": make_pipeline(skbert.SiameseFeaturizer(frozen()), RidgeClassifier()),
        "classifier": skbert.BertFineTuneClassifier(mix="softmax", **tuned),
        "regressor": skbert.BertFineTuneRegressor(**tuned),
        "multitask": skbert.BertMultitaskEstimator(kinds, mix="free", **tuned),
        "scorer": skbert.DiscriminabilityScorer(),
    }


def output_of(name, fitted):
    X = DATA[name][0]
    if name == "scorer":
        return fitted.sample_scores_
    if name == "multitask":
        return fitted.predict(X[X.task == "alike"]).astype(float)
    methods = ("predict_proba", "decision_function", "predict")
    return next(getattr(fitted, method) for method in methods if hasattr(fitted, method))(X)


def write(folder):
    folder.mkdir()
    states = skbert.BertLayerFeaturizer(ENCODER, layer="all", cache=folder / "cache")
    outputs = {"cache": states.fit_transform(TEXTS[:3]).tolist()}
    for name, estimator in estimators().items():
        outputs[name] = output_of(name, estimator.fit(*DATA[name])).tolist()
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(estimator))
        if hasattr(skbert, "save"):
            skbert.save(estimator, folder / f"{name}.skbert", include_encoder=name == "search")
    (folder / "outputs.json").write_text(json.dumps(outputs))


if __name__ == "__main__":
    os.chdir(FOLDER)
    write(Path(sys.argv[1]))
