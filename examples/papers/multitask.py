"""The layer-mix paper's experiments: one model, its ablation, and the single tasks.

"show" is four blocks of bert-base, and "control" the same without the mix.

Each run is added to a JSON Lines file when it finishes, and a second call does only the rest.
Every run trains on the training files and is scored on the development files. With no --parts,
the stored results are printed.
"""

import argparse
import warnings
from itertools import product
from pathlib import Path

import pandas as pd
from joblib import delayed, parallel_config
from results_file import digest_of, read_results, run_and_store

from skbert import (
    BertFineTuneClassifier,
    BertLayerFeaturizer,
    BertMultitaskEstimator,
    LayerSearchCV,
)
from skbert.datasets import stack_tasks
from skbert.exceptions import DataWarning, TruncationWarning

BASE, SMALL = "google-bert/bert-base-uncased", "google/bert_uncased_L-2_H-128_A-2"
TASKS = {"sst5": "classification", "quora": "paraphrase", "sts": "similarity"}
TRAINING = {"pooling": "mean", "head_learning_rate": 1e-3, "lr_schedule": "linear", "warmup": 0.1}


def multitask(data, options, checkpoint):
    train, dev = (stack_tasks({task: split(data[task][side]) for task in TASKS}) for side in (0, 1))
    model = BertMultitaskEstimator(TASKS, checkpoint=checkpoint, **options).fit(*train)
    weights = {task: w.tolist() for task, w in getattr(model, "mix_weights_", {}).items()}
    return {"scores": model.score_tasks(*dev), "weights": weights}


def fine_tuned(data, options, checkpoint):
    ((task, (train, dev)),) = data.items()
    model = BertFineTuneClassifier.from_paper(checkpoint=checkpoint, **options).fit(*split(train))
    return {"scores": {task: model.score(*split(dev))}}


def frozen(data, options, checkpoint):
    """The layer and the probe's strength are chosen on the training file."""
    ((task, (train, dev)),) = data.items()
    search = LayerSearchCV(BertLayerFeaturizer(**options), baselines=False).fit(*split(train))
    return {"scores": {task: search.score(*split(dev))}, "chosen": search.best_params_}


def split(df):
    return df.drop(columns="label"), df.label


def runs_of(part, given):
    """Yield each run's name, function, tasks and options."""
    training = TRAINING | {"max_epochs": given.epochs}
    if part in ("show", "control"):
        options = {"model": BASE, "layer": 4, "learning_rate": 1e-4, "mix": "softmax"}
        # The best of four settings for the small model, on a held-out fifth of the training rows.
        options |= {"pairs": True, "task_weights": {"sts": 0.3}}
        if part == "show":
            yield "four blocks", multitask, TASKS, training | options
        else:
            yield "four blocks, no mix", multitask, TASKS, training | options | {"mix": None}
    for seed in range(given.seeds):
        shared = training | {
            "model": given.model,
            "learning_rate": given.rate,
            "random_state": seed,
        }
        if part == "ablation":
            for mix, schedule in product([None, "softmax"], ["sum", "sequential"]):
                options = shared | {"mix": mix, "schedule": schedule}
                yield f"{schedule}, {'mix' if mix else 'no mix'}", multitask, TASKS, options
            papers = shared | {"mix": "softmax", "concat_embedding": True}
            yield "sum, [x; mix]", multitask, TASKS, papers
            yield "sum, [x; mix], rate 4e-4", multitask, TASKS, papers | {"learning_rate": 4e-4}
        if part == "single":
            for task in ("sst5", "cfimdb"):
                yield "one task, fine-tuned", fine_tuned, [task], shared
    if part == "single":
        for task in ("sst5", "cfimdb"):
            yield "one task, frozen", frozen, [task], {"model": given.model}


def run(key, function, data, checkpoint):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TruncationWarning)
        warnings.simplefilter("ignore", DataWarning)  # a few training texts repeat
        return {"run": key} | function(data, key["options"], checkpoint)


def missing_runs(given):
    done = [result["run"] for result in read_results(given.results)]
    for part in given.parts:
        for name, function, tasks, options in runs_of(part, given):
            data = {
                task: [
                    pd.read_csv(given.data / f"{task}-{side}.csv", keep_default_na=False)
                    for side in ("train", "dev")
                ]
                for task in tasks
            }
            digest = digest_of(*(table for tables in data.values() for table in tables))
            key = {"name": name, "data": digest, "options": options}
            if key not in done:
                yield delayed(run)(key, function, data, given.checkpoint)


def tabulate(results):
    """Return each score's and weight's mean and standard deviation over the seeds."""
    rows = []
    for result in results:
        key, options = result["run"], result["run"]["options"]
        sizes = [
            f"{k}={options[k]}" for k in ("model", "max_epochs", "learning_rate") if k in options
        ]
        setting = (key["name"], " ".join(sizes), key["data"])
        rows += [(*setting, task, "score", value) for task, value in result["scores"].items()]
        for task, weights in result.get("weights", {}).items():
            rows += [(*setting, task, f"weight {k}", value) for k, value in enumerate(weights)]
    columns = ["name", "setting", "data", "task", "what"]
    table = pd.DataFrame(rows, columns=[*columns, "value"]).astype({"value": float})
    return table.groupby(columns).value.agg(["mean", "std", "count"]).droplevel("data")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of sst5-train.csv and the others")
    parser.add_argument("results", type=Path, help="the file that holds the finished runs")
    parts = ["show", "control", "ablation", "single"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=[])
    parser.add_argument("--model", default=SMALL, help="for the ablation and the single tasks")
    parser.add_argument("--rate", type=float, default=2e-4, help="their learning rate")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--checkpoint", help="a folder from which a run of several epochs resumes")
    parser.add_argument("--n-jobs", type=int, default=1)
    given = parser.parse_args()
    with parallel_config(n_jobs=given.n_jobs):
        run_and_store(missing_runs(given), given.results)
    print(tabulate(read_results(given.results)).round(4).to_string())
