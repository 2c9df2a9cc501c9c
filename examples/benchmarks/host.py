"""Time what the host spends around the blocks, which no accelerator can make faster."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from timing import MODEL, parser, race, read
from transformers import AutoTokenizer

import skbert
from skbert.backends._packed import PackedRunner
from skbert.cache import open_stores


def transforms(texts, model, folder, repeats):
    tokenizer = AutoTokenizer.from_pretrained(model).backend_tokenizer

    def transform(cache, *, is_new=True):
        featurizer = skbert.BertLayerFeaturizer(model, layer="all", cache=cache, device="cpu")
        featurizer.fit(texts)

        def run():
            for store in (open_stores(cache) or ()) if is_new else ():
                store.clear()
            featurizer.transform(texts)

        return run

    featurizer = skbert.BertLayerFeaturizer(model, layer="all", cache=None, device="cpu")
    featurizer.fit_transform(texts[:1])  # a runner is compared with transformers as it loads
    PackedRunner._run_block = lambda self, block, hidden, *others: hidden
    states = featurizer.fit_transform(texts)

    def save():
        (folder / "states.npy").unlink(missing_ok=True)
        with (folder / "states.npy").open("wb") as file:
            np.save(file, states)
            os.fsync(file)

    print(f"{len(texts)} texts, all layers, blocks replaced by nothing")
    contenders = {
        "tokenising alone": lambda: len(tokenizer.encode_batch_fast(texts)),
        "transform, cache=None": transform(None),
        "transform": transform("auto"),
        "transform with a cache folder": transform(folder / "cache"),
        "np.save and fsync alone": save,
    }
    race(contenders, repeats)
    contenders = {
        "np.load": lambda: np.load(folder / "states.npy").shape,
        "transform from that folder": transform(folder / "cache", is_new=False),
    }
    race(contenders, repeats)


def command(df, model, folder, repeats):
    ngrams = make_pipeline(skbert.TokenNgramVectorizer(model), LinearSVC()).fit(df.text, df.label)
    skbert.save(ngrams, folder / "model.skbert")
    df[["text"]][:10].to_csv(folder / "rows.csv", index=False)
    predict = [sys.executable, "-m", "skbert", "predict", "model.skbert", "rows.csv"]
    options = {"cwd": folder, "check": True, "capture_output": True}
    race({"skbert predict, ten rows": lambda: subprocess.run(predict, **options)}, repeats)


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--model", default=MODEL)
    arguments = options.parse_args()
    df = read(arguments.data, "emotion-train")
    with tempfile.TemporaryDirectory() as folder:
        command(df, arguments.model, Path(folder), arguments.repeats)
        transforms(df.text.tolist(), arguments.model, Path(folder), arguments.repeats)
