"""Check and time skbert on an NVIDIA card, side by side with its peers.

Unless --model names one, the model has bert-base's shape and random weights, which take the same
time as real ones. The case "scores" needs real weights, and uses --scored-model.
"""

import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sklearn.base import clone
from timing import fastest, parser, race, read, timed
from training import with_trainer

import skbert
from skbert import BertFineTuneClassifier, BertLayerFeaturizer, LayerSearchCV
from skbert.backends import get_runner
from skbert.encoder._forward import batch_tokens
from skbert.utils.ragged import runs_within

TINY = "google/bert_uncased_L-2_H-128_A-2"  # it has bert-base's vocabulary


def write_random_model(folder):
    transformers.BertModel(transformers.BertConfig()).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(TINY).save_pretrained(folder)
    return folder


def finished(function):
    def run():
        function()
        torch.cuda.synchronize()

    run()
    return run


def tests(model, arguments):
    command = [sys.executable, "-m", "pytest", "-q", "tests/test_cuda.py", "tests/linear"]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)


def encoding(model, arguments):
    peer = SentenceTransformer(model, device="cuda", model_kwargs={"dtype": torch.float16})
    for name in ("emotion-train", "cfimdb-train"):
        texts = read(arguments.data, name).text.tolist()
        featurizer = BertLayerFeaturizer(model, precision="float16", verbose=False).fit(texts)

        def with_empty_cache(featurizer=featurizer, texts=texts):
            for store in skbert.cache.open_stores("auto"):
                store.clear()
            return featurizer.transform(texts)

        ours = {
            "skbert, cache=None": partial(
                clone(featurizer).set_params(cache=None).fit(texts).transform, texts
            ),
            "skbert, which also caches all 13 layers": with_empty_cache,
        }
        sizes = (32, 64, 128, 256, 512, 1024)
        theirs = {f"batch {n}": partial(peer.encode, texts, batch_size=n) for n in sizes}
        for warm_up in (*ours.values(), theirs["batch 256"]):
            warm_up()
        print(f"{name}, {len(texts)} texts")
        results = race(ours | fastest("sentence-transformers", theirs), arguments.repeats)[1]
        found, _, expected = results.values()
        print(f"  largest difference: {np.abs(found - expected).max():.1e}")
        blocks_alone(featurizer, texts, arguments.repeats)


def blocks_alone(featurizer, texts, repeats):
    """Compare the blocks with the same number of operations in one large matrix product."""
    spec = featurizer._resolve_spec(featurizer._fitted_checkpoint())
    windows = spec.tokenize([(text,) for text in texts]).windows
    windows = windows.take(np.argsort(-windows.lengths))
    batches = [windows.take(run) for run in runs_within(windows.lengths, batch_tokens(spec))]
    runner = get_runner(spec.checkpoint, spec.device, spec.precision, 12)
    lengths, square = windows.lengths, torch.randn(8192, 8192, device="cuda").half()
    operations = 12 * (24 * 768**2 * lengths.sum() + 4 * 768 * (lengths**2).sum())
    n_products = round(operations / (2 * 8192**3))

    @torch.no_grad()
    def run_blocks():
        for batch in batches:
            runner.run(batch, 0, 12, None, lambda layer, states: None)

    contenders = {
        "the blocks": finished(run_blocks),
        "matrix products": finished(lambda: [(square @ square).shape for _ in range(n_products)]),
    }
    blocks, products = race(contenders, repeats)[0].values()
    ours, best = operations / blocks, n_products * 2 * 8192**3 / products
    print(f"  {ours / 1e12:.0f} of {best / 1e12:.0f} TFLOP/s: {ours / best:.0%}")


def search(model, arguments):
    df = read(arguments.data, "emotion-8964")

    def from_raw_text():
        skbert.clear_cache()  # the model is loaded again too
        return LayerSearchCV(BertLayerFeaturizer(model), verbose=False).fit(df.text, df.label)

    print("LayerSearchCV on emotion-8964")
    race({"with its defaults": from_raw_text}, arguments.repeats)


def fine_tuning(model, arguments):
    df = read(arguments.data, "emotion-8964")
    texts, y = df.text.tolist(), np.unique(df.label, return_inverse=True)[1].tolist()
    ours = BertFineTuneClassifier.from_paper(
        model, max_length=32, max_epochs=1, precision="bfloat16"
    )
    theirs = partial(with_trainer, layer=12, name=model, use_cpu=False, bf16=True)
    ours.fit(texts[:64], y[:64])
    theirs(texts[:64], y[:64], padding=False)
    print(f"fine-tuning, {len(texts)} texts in batches of 16")
    peers = {
        "padded": partial(theirs, texts, y, padding="max_length"),
        "by length": partial(theirs, texts, y, padding=False, by_length=True),
    }
    race(
        {"skbert": partial(ours.fit, texts, y)} | {f"Trainer, {k}": v for k, v in peers.items()}, 1
    )


def scores(model, arguments):
    """Compare 16 bits with float32. Fine-tuning is tested on every fifth row of a training file."""
    for name in ("emotion-8964", "trec-train", "clinc-10shot"):
        df, by_layer, tuned = read(arguments.data, name), [], []
        for precision, of_training in (("float16", "bfloat16"), ("float32", "float32")):
            featurizer = BertLayerFeaturizer(arguments.scored_model, precision=precision)
            found = LayerSearchCV(featurizer, baselines=False, refit=False, verbose=False)
            by_layer.append(found.fit(df.text, df.label).summary()["accuracy"].to_numpy())
            test, train = df[::5], df.drop(df.index[::5])
            tuner = BertFineTuneClassifier(arguments.scored_model, precision=of_training)
            tuned.append(
                [
                    tuner.set_params(random_state=seed)
                    .fit(train.text, train.label)
                    .score(test.text, test.label)
                    for seed in range(arguments.repeats)
                ]
            )
        gaps = np.subtract(*tuned)
        print(
            f"{name}: a layer's score differs by at most {np.abs(np.subtract(*by_layer)).max():.4f}"
        )
        print(f"  fine-tuned, by seed: {np.round(tuned, 4).tolist()}; mean gap {gaps.mean():+.4f}")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (tests, encoding, search, fine_tuning, scores)}
    options = parser(__doc__, repeats=3)
    options.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    options.add_argument("--model", help="a checkpoint of bert-base's shape")
    options.add_argument("--scored-model", default="sentence-transformers/all-MiniLM-L6-v2")
    arguments = options.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    with tempfile.TemporaryDirectory() as folder:
        model = arguments.model or write_random_model(folder)
        for case in arguments.cases:
            print(f"({case} took {timed(partial(cases[case], model, arguments))[0]:.0f} s)")
