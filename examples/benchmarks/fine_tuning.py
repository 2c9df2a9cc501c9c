"""Measure the default fine-tuning of all-MiniLM-L6-v2. Name the parts to run.

targets   each set's score on its development file
few-rows  the gain over the frozen probe on 50, 200 and 1,000 rows, over three seeds
depths    LayerSearchCV(probe="fine-tune") against tuning every depth alone
trainer   the time to reach .90 on emotion, against transformers' Trainer
setfit    a few rows a class, against SetFit; needs --peer-python
memory    the peak on 16,000 rows
"""

import json
import resource
import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedShuffleSplit
from timing import parser, read, timed

from skbert import BertFineTuneClassifier, BertLayerFeaturizer, LayerSearchCV
from skbert.exceptions import SkbertWarning

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TARGETS = [("emotion-8964", 0), ("emotion-8964", 2), ("trec-train", 3), ("clinc-10shot", 6)]
tuned = partial(BertFineTuneClassifier, MODEL, verbose=False)


def development(folder, name):
    table = read(folder, f"{name.partition('-')[0]}-dev")
    return table.iloc[table.text.str.len().argsort()]


def frozen(train, layer):
    n_folds = min(5, train.label.value_counts().max())
    search = LayerSearchCV(BertLayerFeaturizer(MODEL), layers=[layer], cv=n_folds, baselines=False)
    return search.fit(train.text, train.label)


def targets(arguments):
    for name, layer in TARGETS:
        train, test = read(arguments.data, name), development(arguments.data, name)
        seconds, model = timed(partial(tuned(layer=layer).fit, train.text, train.label))
        scores = [each.score(test.text, test.label) for each in (frozen(train, layer), model)]
        print(
            f"{name}, layer {layer}: frozen {scores[0]:.3f}, tuned {scores[1]:.3f}, {seconds:.0f} s"
        )


def few_rows(arguments):
    for name, layer in TARGETS:
        table, test = read(arguments.data, name), development(arguments.data, name)
        test = test.iloc[:: max(len(test) // 1000, 1)]
        for n_rows in (50, 200, 1000):
            gains = []
            for seed in range(3):
                train = table.sample(n_rows, random_state=seed)
                model = tuned(layer=layer, random_state=seed).fit(train.text, train.label)
                gains.append(
                    model.score(test.text, test.label)
                    - frozen(train, layer).score(test.text, test.label)
                )
            print(
                f"{name}, layer {layer}, {n_rows} rows: {np.mean(gains):+.3f}", np.round(gains, 3)
            )


def depths(arguments):
    split = StratifiedShuffleSplit(1, test_size=0.2, random_state=0)
    options = {"cv": split, "refit": False, "baselines": False, "verbose": False}
    for name in arguments.sets:
        table = read(arguments.data, name)
        shared = LayerSearchCV(BertLayerFeaturizer(MODEL, cache=None), probe="fine-tune", **options)
        for search in (shared, LayerSearchCV(probe=tuned(), **options)):
            seconds, _ = timed(partial(search.fit, table.text, table.label))
            print(f"{name}: layer {search.best_layer_} in {seconds:.0f} s")
            print(
                search.summary()
                .filter(["layer", "score", "run"])
                .round(3)
                .T.to_string(header=False)
            )


def with_trainer(train, test, rate, n_epochs):
    """Return the seconds of training, and the score. The schedule ends with the last step."""
    import transformers as tf

    start, classes = time.perf_counter(), sorted(set(train.label))
    tokenizer = tf.AutoTokenizer.from_pretrained(MODEL)
    model = tf.AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=len(classes))

    def rows(table):
        ids = tokenizer(table.text.tolist(), truncation=True)["input_ids"]
        return [
            {"input_ids": some, "label": classes.index(y)}
            for some, y in zip(ids, table.label, strict=True)
        ]

    with tempfile.TemporaryDirectory() as folder:
        settings = tf.TrainingArguments(
            folder,
            per_device_train_batch_size=32,
            per_device_eval_batch_size=32,
            num_train_epochs=n_epochs,
            learning_rate=rate,
            warmup_steps=0.1,
            optim="adamw_torch_fused",
            train_sampling_strategy="group_by_length",
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            use_cpu=True,
        )
        loop = tf.Trainer(model, settings, tf.DataCollatorWithPadding(tokenizer), rows(train))
        loop.remove_callback(tf.PrinterCallback)
        loop.train()
        seconds = time.perf_counter() - start
        outputs, labels, _ = loop.predict(rows(test))
    return seconds, (outputs.argmax(axis=1) == labels).mean()


def trainer(arguments):
    """Each side tries its settings from the cheapest up. Only the fit that reaches .90 counts."""
    train, test = read(arguments.data, "emotion-8964"), development(arguments.data, "emotion-8964")
    for layer in range(3):
        seconds, model = timed(partial(tuned(layer=layer).fit, train.text, train.label))
        score = model.score(test.text, test.label)
        print(f"skbert, layer {layer}: {score:.3f} in {seconds:.0f} s")
        if score >= 0.9:
            break
    for n_epochs in (1, 2, 3):
        seconds, score = with_trainer(train, test, arguments.rate, n_epochs)
        print(f"Trainer, {n_epochs} epoch(s) at {arguments.rate}: {score:.3f} in {seconds:.0f} s")
        if score >= 0.9:
            break


def setfit(arguments):
    tuned(layer=1).fit(["a", "b"], [0, 1])  # so that neither side is timed on its imports
    for name, per_class in [(name, 10 if "clinc" in name else 8) for name in arguments.sets]:
        table, test = read(arguments.data, name), development(arguments.data, name)
        test = test.iloc[:: max(len(test) // 1000, 1)]
        samples = [
            table.groupby("label").sample(per_class, random_state=k)
            for k in range(arguments.repeats)
        ]
        ours = []
        for seed, train in enumerate(samples):
            seconds, model = timed(partial(tuned(random_state=seed).fit, train.text, train.label))
            ours.append((model.score(test.text, test.label), seconds))
        theirs = run_peer(arguments.peer_python, "setfit", samples, test)
        theirs = [
            ((np.array(each["predicted"]) == test.label).mean(), each["seconds"]) for each in theirs
        ]
        for who, runs in (("skbert", ours), ("SetFit", theirs)):
            score, seconds = np.mean(runs, axis=0)
            print(f"{name}, {who}: {score:.3f} in {seconds:.1f} s", np.round(runs, 3)[:, 0])


def run_peer(python, name, trains, test, **options):
    """Have peers.py fit a peer on each training table, in an environment of its own."""
    job = {"trains": [train.to_dict("list") for train in trains], "texts": test.text.tolist()}
    script = Path(__file__).with_name("peers.py")
    done = subprocess.run(
        [python, script, name],
        input=json.dumps(job | options),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])


def memory(arguments):
    train = read(arguments.data, "emotion-train")
    tuned(max_epochs=1).fit(train.text, train.label)  # later epochs hold nothing more
    print(f"peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("parts", nargs="+")
    options.add_argument("--sets", nargs="+", default=["emotion-8964", "trec-train"])
    options.add_argument("--rate", type=float, default=3e-4, help="Trainer's")
    options.add_argument("--peer-python", help="the Python of an environment that has setfit")
    arguments = options.parse_args()
    warnings.simplefilter("ignore", SkbertWarning)
    for part in arguments.parts:
        globals()[part.replace("-", "_")](arguments)
