"""What the stored samples hold. `python -m tests.stored.samples NAME` writes a new set of them.

Add a set when a format changes. Never change or remove an old one: users have such files.
"""

import json
import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

import skbert
from skbert.cli import main
from skbert.datasets import stack_tasks
from tests.neural.helpers import Interrupt

FOLDER = Path(__file__).parent
ENCODER = "encoder"  # relative to FOLDER, so that no file names the machine that wrote it
TEXTS = [f"{a} {b}" for a in ("good", "bad", "fine", "poor") for b in ("tea", "day", "map")]
LABELS = np.array(["up", "down"] * 2).repeat(3)
NUMBERS = np.arange(12.0)
PAIRS = list(zip(TEXTS, TEXTS[::-1], strict=True))
VECTORS = np.sin(np.arange(96.0) ** 2).reshape(12, 2, 4)
LISTS = [
    [label, *["tea"] * ("tea" in text)] for text, label in zip(TEXTS, LABELS.tolist(), strict=True)
]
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
    "scored-search": (TEXTS, LABELS),
    "numbers-search": (VECTORS, NUMBERS),
    "tuned-search": (TEXTS, LABELS),
    "shallow": (
        np.arange(48.0).reshape(12, 4) % 7,
        np.column_stack([NUMBERS > 5, NUMBERS % 2]).astype(int),
    ),
    "calibrated-search": (TEXTS, LABELS),
    "automatic": (TEXTS, LABELS),
    "command": (TEXTS, LABELS),
    "best-ngrams": (TEXTS, LABELS),
    "best-frozen": (TEXTS, LABELS),
    "best-tuned": (TEXTS, LABELS),
    "best-blend": (TEXTS, LABELS),
    "best-balanced": (TEXTS, LABELS),
    "best-multilabel": (TEXTS, LISTS),
    "best-regressor": (TEXTS, NUMBERS),
}
EXPORTED = ("best-blend", "best-multilabel")
# These also leave a training checkpoint, stopped in the second of three epochs.
RESUMED = ("shallow", "classifier", "multitask", "automatic")


def estimators():
    def frozen(**options):
        return skbert.BertLayerFeaturizer(ENCODER, **options)

    def best(kind, **options):
        return skbert.ModelSearchCV([ENCODER], kinds=[kind], time_limit=None, cv=2, **options)

    tuned = {"model": ENCODER, "layer": 1, "max_epochs": 1, "learning_rate": 0.01}
    one_rate = {"head_learning_rate": None, "lr_schedule": "constant", "warmup": 0.0}
    kinds = {"mood": "classification", "alike": "similarity"}
    return {
        "search": skbert.LayerSearchCV(frozen(), Cs=[1], layers=[1], cv=2, baselines=False),
        "mix": make_pipeline(
            frozen(layer="all"),
            skbert.LayerMixTransformer(),
            skbert.ShallowClassifier(4, max_epochs=5),
        ),
        "bilstm": make_pipeline(
            frozen(pooling=None), skbert.BiLSTMClassifier(2, batch_size=64, max_epochs=1)
        ),
        "siamese": make_pipeline(skbert.SiameseFeaturizer(frozen()), RidgeClassifier()),
        "classifier": skbert.BertFineTuneClassifier.from_paper(mix="softmax", **tuned),
        "regressor": skbert.BertFineTuneRegressor.from_paper(**tuned),
        "multitask": skbert.BertMultitaskEstimator(kinds, mix="free", **tuned, **one_rate),
        "scorer": skbert.DiscriminabilityScorer(),
        "scored-search": skbert.LayerSearchCV(frozen(), cv=2, scoring="neg_log_loss"),
        "numbers-search": skbert.LayerSearchCV(
            "precomputed", probe="ridge", task="regression", cv=2
        ),
        "tuned-search": skbert.LayerSearchCV(
            probe=skbert.BertFineTuneClassifier.from_paper(pooling="mean", **tuned),
            cv=2,
            baselines=False,
        ),
        "shallow": skbert.ShallowClassifier(4, max_epochs=5),
        "calibrated-search": skbert.LayerSearchCV(frozen(), cv=2, calibrate=True),
        "automatic": skbert.BertFineTuneClassifier(ENCODER, layer=1),
        **{f"best-{kind}": best(kind) for kind in ("ngrams", "frozen", "tuned", "blend")},
        "best-balanced": best("frozen", class_weight="balanced"),
        "best-multilabel": best("frozen"),
        "best-regressor": best("blend", task="regression"),
    }


def resumable(name, folder):
    return estimators()[name].set_params(max_epochs=3, checkpoint=folder, device="cpu")


def output_of(name, fitted):
    X = DATA[name][0]
    if name == "scorer":
        return fitted.sample_scores_
    if name == "multitask":
        return fitted.predict(X[X.task == "alike"]).astype(float)
    methods = ("predict_proba", "decision_function", "predict")
    return next(getattr(fitted, method) for method in methods if hasattr(fitted, method))(X)


def scores_of(name, search):
    table = search.summary() if hasattr(search, "summary") else search.leaderboard()
    return [search.score(*DATA[name]), *table.score]


def write(folder):
    folder.mkdir()
    states = skbert.BertLayerFeaturizer(ENCODER, layer="all", cache=folder / "cache")
    outputs = {"cache": states.fit_transform(TEXTS[:3]).tolist()}
    for name, estimator in estimators().items():
        outputs[name] = output_of(name, estimator.fit(*DATA[name])).tolist()
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(estimator))
        if hasattr(skbert, "save"):
            skbert.save(estimator, folder / f"{name}.skbert", include_encoder=name == "search")
        if hasattr(estimator, "best_score_"):
            outputs[f"{name} scores"] = scores_of(name, estimator)
        if name in EXPORTED:
            skbert.export_onnx(estimator, folder / f"{name}-onnx")
    with TemporaryDirectory() as scratch:
        table = pd.DataFrame({"Message": TEXTS, "Mood": LABELS})
        table.to_csv(file := f"{scratch}/moods.csv", index=False)
        options = f"--model {ENCODER} --kinds frozen --cv 2 --label Mood --positive up --no-cache"
        assert main(["fit", file, *options.split(), "--save", f"{folder}/command.skbert"]) == 0
    outputs["command"] = skbert.load(folder / "command.skbert").predict_proba(TEXTS).tolist()
    for name in RESUMED:
        stopped = resumable(name, folder / "checkpoints")
        whole = clone(stopped).set_params(checkpoint=None).fit(*DATA[name])
        outputs[f"{name} resumed"] = output_of(name, whole).tolist()
        with suppress(KeyboardInterrupt):
            stopped.set_params(callbacks=[Interrupt(2)]).fit(*DATA[name])
    # Public values whose pickles name the modules that define them.
    net = estimators()["classifier"].fit(TEXTS, LABELS).net_
    chunk = skbert.datasets.TableChunk(None, TEXTS, 12)
    values = [skbert.cache_info(None), chunk, skbert.datasets.read_table, skbert.clear_cache, net]
    object.__setattr__(net.module__pretrained, "source", ENCODER)  # not this machine's path
    net.module_.encoder.model.config.name_or_path = net.module_.encoder.model.name_or_path = ENCODER
    (folder / "values.pkl").write_bytes(pickle.dumps(values))
    outputs["net"] = net.module_.head.weight.tolist()
    (folder / "checkpoints/.lock").unlink(missing_ok=True)
    (folder / "outputs.json").write_text(json.dumps(outputs))


if __name__ == "__main__":
    os.chdir(FOLDER)
    write(Path(sys.argv[1]))
