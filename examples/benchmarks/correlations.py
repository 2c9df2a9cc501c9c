"""Time the embedding table's correlations against their products alone, and watch their memory."""

import resource

import torch
from timing import MODEL, race
from transformers import AutoModel

from skbert.geometry import embedding_correlations


def products_alone(table):
    blocks, buffer = table.split(2048), torch.empty(2048**2)
    for position, left in enumerate(blocks):
        for right in blocks[position:]:
            torch.mm(left, right.T, out=buffer[: len(left) * len(right)].view(len(left), -1))


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # kilobytes, on Linux


if __name__ == "__main__":
    table = AutoModel.from_pretrained(MODEL).get_input_embeddings().weight.detach().clone()
    before = peak_gigabytes()
    contenders = {
        "the products of half of all pairs": lambda: products_alone(table),
        "embedding_correlations": lambda: embedding_correlations(MODEL),
    }
    race(contenders, repeats=3)
    print(f"peak memory: {before:.2f} GB with the model loaded, then {peak_gigabytes():.2f} GB")
