"""The second paper's experiments: one multitask model, its ablation, and the single-task runs.

Each run is stored as a JSON file when it finishes, and a second call does only what is missing.
Every run trains on the training files and is scored on the development files. With no part named,
the stored results are printed.
"""

import argparse
import json
import time
import warnings
from itertools import product
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from skbert import (
    BertFineTuneClassifier,
    BertLayerFeaturizer,
    BertMultitaskEstimator,
    LayerSearchCV,
)
from skbert.datasets import stack_tasks
from skbert.exceptions import SkbertWarning

BASE, SMALL = "google-bert/bert-base-uncased", "google/bert_uncased_L-2_H-128_A-2"
TASKS = {"sst5": "classification", "quora": "paraphrase", "sts": "similarity"}
TRAINING = {
    "pooling": "mean",
    "max_epochs": 1,
    "head_learning_rate": 1e-3,
    "lr_schedule": "linear",
    "warmup": 0.1,
}


def read(folder, name):
    df = pd.read_csv(folder / f"{name}.csv", keep_default_na=False)
    return df.drop(columns="label"), df.label


def multitask(data, checkpoint, **options):
    train, dev = (
        stack_tasks({task: read(data, f"{task}-{split}") for task in TASKS})
        for split in ("train", "dev")
    )
    model = BertMultitaskEstimator(TASKS, checkpoint=checkpoint, **TRAINING | options).fit(*train)
    weights = {task: w.tolist() for task, w in getattr(model, "mix_weights_", {}).items()}
    return {"scores": model.score_tasks(*dev), "weights": weights}


def fine_tuned(data, checkpoint, task, **options):
    model = BertFineTuneClassifier(checkpoint=checkpoint, **TRAINING | options)
    model.fit(*read(data, f"{task}-train"))
    return {"scores": {task: model.score(*read(data, f"{task}-dev"))}}


def frozen(data, checkpoint, task, model):
    """The layer and the probe's strength are chosen on the training file."""
    search = LayerSearchCV(BertLayerFeaturizer(model), baselines=False)
    search.fit(*read(data, f"{task}-train"))
    return {
        "scores": {task: search.score(*read(data, f"{task}-dev"))},
        "chosen": search.best_params_,
    }


def runs_of(part, model, rate, seeds):
    """Yield each run's function and options."""
    if part == "show":
        yield multitask, {"model": BASE, "layer": 4, "learning_rate": 1e-4, "mix": "softmax"}
    for seed in range(seeds):
        shared = {"model": model, "learning_rate": rate, "random_state": seed}
        mixed = {"mix": "softmax", "concat_embedding": True}
        if part == "ablation":
            for mix, schedule in product([{}, mixed], ["sum", "sequential"]):
                yield multitask, shared | mix | {"schedule": schedule}
            yield multitask, shared | mixed | {"schedule": "sum", "learning_rate": 4e-4}
        if part == "single":
            for task in ("sst5", "cfimdb"):
                yield fine_tuned, shared | {"task": task}
    if part == "single":
        for task in ("sst5", "cfimdb"):
            yield frozen, {"model": model, "task": task}


def run(path, part, function, options, data, checkpoint):
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SkbertWarning)  # long reviews, and repeated texts
        found = function(data, checkpoint, **options)
    facts = {"part": part, "method": function.__name__, "options": options}
    return path, facts | found | {"seconds": round(time.perf_counter() - start)}


def path_of(folder, function, options):
    words = [f"{key}={value}".replace("/", "_") for key, value in options.items()]
    return folder / f"{function.__name__},{','.join(words)}.json"


def tabulate(folder):
    """Return the mean, the standard deviation and the number of seeds of each score and weight."""
    rows = []
    for path in sorted(folder.glob("*.json")):
        stored = json.loads(path.read_text())
        options = {k: v for k, v in stored["options"].items() if k not in ("random_state", "task")}
        setting = " ".join([stored["part"], stored["method"], *map(str, options.values())])
        rows += [(setting, task, "score", value) for task, value in stored["scores"].items()]
        for task, weights in stored.get("weights", {}).items():
            rows += [(setting, task, f"weight {k}", value) for k, value in enumerate(weights)]
    table = pd.DataFrame(rows, columns=["setting", "task", "what", "value"])
    return table.groupby(["setting", "task", "what"]).value.agg(["mean", "std", "count"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of sst5-train.csv and the others")
    parser.add_argument("results", type=Path, help="the folder that holds the finished runs")
    parser.add_argument("--parts", nargs="+", choices=["show", "ablation", "single"], default=[])
    parser.add_argument("--model", default=SMALL, help="for the ablation and the single tasks")
    parser.add_argument("--learning-rate", type=float, default=2e-4)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--checkpoint", help="a folder from which a run resumes at its last epoch")
    parser.add_argument("--n-jobs", type=int, default=1)
    given = parser.parse_args()
    given.results.mkdir(parents=True, exist_ok=True)
    tasks = [
        delayed(run)(path, part, function, options, given.data, given.checkpoint)
        for part in given.parts
        for function, options in runs_of(part, given.model, given.learning_rate, given.seeds)
        if not (path := path_of(given.results, function, options)).exists()
    ]
    for path, result in Parallel(given.n_jobs, return_as="generator_unordered")(tasks):
        path.with_suffix(".partial").write_text(json.dumps(result) + "\n")
        path.with_suffix(".partial").replace(path)
        print(result, flush=True)
    print(tabulate(given.results).round(4).to_string())
