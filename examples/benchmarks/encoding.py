"""Time the encoder against transformers, sentence-transformers and ONNX Runtime."""

import os
import tempfile
from functools import partial
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
import torch
from onnxruntime.transformers.optimizer import optimize_model
from sentence_transformers import SentenceTransformer
from timing import MODEL, fastest, parser, race, read
from transformers import AutoModel, AutoTokenizer

from skbert import BertLayerFeaturizer

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModel.from_pretrained(MODEL).eval()


def skbert(texts, **options):
    featurizer = BertLayerFeaturizer(cache=None, device="cpu", verbose=False, **options).fit(texts)
    return partial(featurizer.transform, texts)


def mean_pool(states, mask):
    return (states * mask[..., None]).sum(-2) / mask.sum(-1)[..., None]


@torch.inference_mode()
def padded(texts, size=32):
    pooled = []
    for start in range(0, len(texts), size):
        batch = tokenizer(
            texts[start : start + size], padding=True, truncation=True, return_tensors="pt"
        )
        states = torch.stack(model(**batch, output_hidden_states=True).hidden_states)
        pooled.append(mean_pool(states, batch["attention_mask"]).transpose(0, 1))
    return torch.cat(pooled).numpy()


class LastLayer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = AutoModel.from_pretrained(MODEL, attn_implementation="eager")

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def onnx_sessions(folder):
    """Return the exported graph, and the same after ONNX Runtime's optimiser for BERT."""
    batch = tokenizer(["a b c", "d"], padding=True, return_tensors="pt")
    names = ["input_ids", "attention_mask"]
    plain, fused = str(folder / "plain.onnx"), str(folder / "fused.onnx")
    torch.onnx.export(
        LastLayer().eval(),
        tuple(batch[name] for name in names),
        plain,
        input_names=names,
        dynamic_axes={name: {0: "batch", 1: "tokens"} for name in names},
        dynamo=False,
    )
    optimize_model(plain, "bert", num_heads=12, hidden_size=768).save_model_to_file(fused)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return {
        name: onnxruntime.InferenceSession(path, options)
        for name, path in (("plain", plain), ("fused", fused))
    }


def onnx(session, texts, size):
    order = np.argsort([len(ids) for ids in tokenizer(texts, truncation=True)["input_ids"]])
    pooled = np.empty((len(texts), 768), np.float32)
    for start in range(0, len(texts), size):
        rows = order[start : start + size]
        batch = tokenizer([texts[r] for r in rows], padding=True, truncation=True)
        inputs = {i.name: np.array(batch[i.name], np.int64) for i in session.get_inputs()}
        pooled[rows] = mean_pool(session.run(None, inputs)[0], inputs["attention_mask"])
    return pooled


def products_alone(n_tokens):
    """The encoder's four products a block, on ready buffers, at their most efficient size."""
    n_batches = round(n_tokens / 2048)
    rows = n_tokens // n_batches
    shapes = [(768, 2304), (768, 768), (768, 3072), (3072, 768)]
    operands = [(torch.randn(rows, k), torch.randn(n, k), torch.empty(rows, n)) for k, n in shapes]

    def run():
        for _ in range(12 * n_batches):
            for left, right, out in operands:
                torch.mm(left, right.T, out=out)

    return run


def compare(texts, sizes, sessions, repeats, extras):
    n_tokens = sum(map(len, tokenizer(texts, truncation=True)["input_ids"]))
    print(f"{len(texts)} texts, {n_tokens} tokens")
    sentence_model = SentenceTransformer(MODEL, device="cpu")
    contenders = {"skbert, all layers": skbert(texts, layer="all")}
    contenders["skbert, all layers"]()
    contenders["products alone"] = products_alone(n_tokens)
    contenders |= fastest(
        "sentence-transformers",
        {f"batch {n}": partial(sentence_model.encode, texts, batch_size=n) for n in sizes},
    )
    contenders |= fastest(
        "ONNX Runtime",
        {
            f"{graph}, batch {n}": partial(onnx, session, texts, n)
            for graph, session in sessions.items()
            for n in sizes[:2]
        },
    )
    medians, results = race(contenders | extras, repeats)
    share = medians["products alone"] / medians["skbert, all layers"]
    print(f"  share of the matrix-multiply rate: {share:.1%}")
    ours = results["skbert, all layers"]
    for name, theirs in results.items():
        if theirs is not None and not name.startswith("skbert"):
            error = np.abs(theirs - (ours if theirs.ndim == 3 else ours[:, -1])).max()
            print(f"  largest difference from {name}: {error:.1e}")


def precisions(texts):
    print(f"{len(texts)} texts in reduced precision")
    exact = skbert(texts, layer="all")()
    for precision in ("bfloat16", "float16"):
        found = skbert(texts, layer="all", precision=precision)()
        cosine = torch.cosine_similarity(*map(torch.tensor, (found, exact)), dim=-1).min()
        error = np.abs(found - exact).max()
        print(f"  {precision}: largest difference {error:.1e}, lowest cosine {cosine:.6f}")


if __name__ == "__main__":
    arguments = parser(__doc__).parse_args()
    short = read(arguments.data, "emotion-8964").text[:256].tolist()
    long = read(arguments.data, "cfimdb-train").text[:20].tolist()
    with tempfile.TemporaryDirectory() as folder:
        sessions = onnx_sessions(Path(folder))
    extras = {
        "transformers, padded batches of 32": partial(padded, short),
        "skbert, layer 12": skbert(short, layer=12),
        "skbert, layer 2": skbert(short, layer=2),
    }
    compare(short, (8, 16, 32), sessions, arguments.repeats, extras)
    compare(long, (1, 2, 4), sessions, arguments.repeats, {})
    precisions(short[:16])
