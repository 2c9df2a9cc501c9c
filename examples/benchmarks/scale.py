"""LayerSearchCV with a cache folder, from 9,000 to 340,000 texts: time, and peak memory.

The encoder is narrow and has random weights, so that the encoding does not hide the rest. Each
search runs in a new process, with a new cache folder.
"""

import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from timing import MODEL, parser, read, timed

import skbert


def distinct_texts(table, n):
    """Join the first half of one text to the second half of another, whose label it takes."""
    words, rng, labels = [text.split() for text in table.text], np.random.default_rng(0), {}
    known = table.label.tolist()
    while len(labels) < n:
        i, j = rng.integers(len(words), size=2)
        if i != j:
            halves = words[i][: len(words[i]) // 2] + words[j][len(words[j]) // 2 :]
            labels.setdefault(" ".join(halves), known[j])
    return list(labels), np.array(list(labels.values()), dtype=object)


def write_encoder(folder, width):
    import transformers as tf

    tf.set_seed(0)
    shape = {"hidden_size": width, "intermediate_size": width, "num_attention_heads": 1}
    tf.BertModel(tf.BertConfig(**shape)).save_pretrained(folder)
    tf.AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)


def search(given, model, n, layers):
    texts, labels = distinct_texts(read(given.data, "emotion-8964"), n)
    # Imports and loading are the same at every size, and would flatter the smallest.
    skbert.BertLayerFeaturizer(model, cache=None).fit_transform(texts[:8])
    with tempfile.TemporaryDirectory() as cache:
        featurizer = skbert.BertLayerFeaturizer(model, cache=cache)
        search = skbert.LayerSearchCV(featurizer, probe=given.probe, layers=layers, baselines=False)
        seconds, _ = timed(lambda: search.fit(texts, labels))
        stored = skbert.cache_info(cache).bytes
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024), stored


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    arguments = parser(__doc__, repeats=1)
    arguments.add_argument("--sizes", type=int, nargs="+", default=[9_000, 90_000, 340_000])
    arguments.add_argument("--width", type=int, default=64)
    arguments.add_argument("--probe", choices=["ridge", "logistic"], default="ridge")
    given = arguments.parse_args()
    with tempfile.TemporaryDirectory() as model:
        in_new_process(write_encoder, model, given.width)
        print("   texts  layers  seconds  ms a text  peak GB  cache GB")
        for n in given.sizes:
            for layers in (list(range(13)), [0, 12]):
                runs = [
                    in_new_process(search, given, model, n, layers) for _ in range(given.repeats)
                ]
                seconds, peak, stored = np.median(runs, axis=0)
                figures = (
                    f"{seconds:9.1f}{1e3 * seconds / n:11.3f}{peak / 1e9:9.2f}{stored / 1e9:10.2f}"
                )
                print(f"{n:8}{len(layers):8}{figures}", flush=True)
