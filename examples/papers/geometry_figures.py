"""Draw the geometry paper's figures 2 to 12 and its Table I, and print the numbers behind them.

Figures 6 to 8 come from the cells that table_two.py has stored. Needs: pip install ".[papers]"
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from table_two import MODEL, read_cells

from skbert import BertLayerFeaturizer, DiscriminabilityScorer, geometry, plot

EMOTIONS = ["joy", "happiness", "pleasure", "sadness", "anger", "fear", "love", "surprise"]
CORPUS = "wiki-text8-style.txt"


def save(display, name, title=None):
    if title:
        display.ax_.set_title(title)
    display.figure_.savefig(given.output / f"{name}.png", dpi=100)
    plt.close(display.figure_)


def show(title, table):
    print(f"\n{title}\n{table.round(4).to_string()}", flush=True)


def embeddings():
    found = geometry.embedding_correlations(given.model)
    table = found.histogram
    print(f"{found.n_pairs:,} pairs: mean {found.mean:.4f}, Gaussian {found.gaussian_mean:.5f}")
    print(f"above 0: {table.share[table.left >= 0].sum():.4f}")
    print(f"above 0.9: {table.share[table.left >= 0.9 - 1e-9].sum():.5f}")
    save(plot.EmbeddingCorrelationsDisplay(found).plot(), "figure-2")

    norms = geometry.norm_by_frequency(given.model, given.data / CORPUS)
    top = norms.head(10).round(6)
    top.to_csv(given.output / "table-1.csv")
    print(top.to_string(), f"{len(norms)} tokens", sep="\n")
    show("the smallest norms", norms.norm.nsmallest(3))
    print(f"Spearman, count and norm: {norms.corr('spearman').iloc[0, 1]:.3f}")
    save(plot.NormByFrequencyDisplay(norms).plot(), "figure-3")


def correlations():
    _, axes = plt.subplots(1, 2, figsize=(12, 4.9), layout="constrained")
    for ax, special_tokens in zip(axes, (False, True), strict=True):
        display = plot.LayerCorrelationsDisplay.from_model(
            given.model, "cat", special_tokens=special_tokens, ax=ax
        )
        ax.set_title('"cat" between the special tokens' if special_tokens else '"cat" alone')
        show(ax.get_title(), display.matrix[:1])
    save(display, "figure-4")


def skip_gram():
    """Small: the paper's vectors came from a hundred billion words."""
    from gensim.models import Word2Vec
    from gensim.models.word2vec import Text8Corpus

    corpus = Text8Corpus(str(given.data / CORPUS))
    options = {"vector_size": 100, "min_count": 2, "epochs": 10, "seed": 0, "workers": 1}
    return Word2Vec(corpus, sg=1, **options).wv


def analogies():
    questions, baseline = given.data / "questions-words.txt", skip_gram()
    for special_tokens in (False, True):
        found = geometry.evaluate_analogies(
            given.model,
            questions,
            special_tokens=special_tokens,
            baseline=baseline,
            cache=given.cache,
        )
        print(f"\n{found}; the baseline answers {len(found.ranks(shared=True))}")
        readings = {
            "without query words": {},
            "with query words": {"query_words": True},
            "backward, without": {"direction": "backward"},
            "shared, without": {"shared": True},
        }
        curves = {name: found.top_k(10, **how).loc[[1, 10]] for name, how in readings.items()}
        show(f"special_tokens={special_tokens}", pd.concat(curves))
        _, axes = plt.subplots(1, 2, figsize=(12, 4.4), layout="constrained")
        for ax, query_words in zip(axes, (False, True), strict=True):
            display = plot.AnalogyDisplay(found, query_words=query_words).plot(ax)
        axes[0].get_legend().remove()
        save(display, "figure-5-special-tokens" if special_tokens else "figure-5")


def classifiers():
    cells = read_cells(given.cells)
    for number, classifier in enumerate(["shallow", "bilstm", "fine-tune"], start=6):
        own = cells[(cells.classifier == classifier) & (cells.model == given.model)]
        if own.empty:
            print(
                f"No cells of {classifier} in {given.cells}: run table_two.py for figure {number}."
            )
            continue
        if own.data.nunique() > 1:
            raise SystemExit(
                f"{given.cells} holds cells of several data sets. Use one file for each."
            )
        layers, ax = own.groupby("layer"), None
        names = {"accuracy": "accuracy", "balanced": "balanced", "adjusted": "adjusted balanced"}
        for metric, name in names.items():
            means, errors = layers[metric].mean(), layers[metric].sem()
            display = plot.LayerScoreDisplay(
                means.index, means, errors=errors, score_name="Accuracy", name=name
            ).plot(ax)
            ax = display.ax_
        folds = "-".join(map(str, sorted({layers.size().min(), layers.size().max()})))
        save(display, f"figure-{number}", f"{classifier}, {folds} of 10 folds")


def words():
    corpus_words = geometry.norm_by_frequency(given.model, given.data / CORPUS).index
    options = {"metric": "euclidean", "vocabulary": corpus_words, "cache": given.cache}
    for (number, layer), special_tokens in product([(9, "all"), (10, -1)], [False, True]):
        options |= {"layer": layer, "special_tokens": special_tokens}
        name = f"figure-{number}{'-special-tokens' * special_tokens}"
        display = plot.WordProjectionDisplay.from_model(given.model, given.words, **options)
        points = display.projection.loc[given.words, ["x", "y"]].to_numpy()
        distances = np.linalg.norm(points[:, None] - points, axis=2)
        show(f"{name}: distances in the plane", pd.DataFrame(distances, given.words, given.words))
        near = geometry.nearest_words(given.model, given.words, n_neighbors=4, **options)
        print(near.groupby("word", sort=False).neighbor.agg(" ".join).to_string())
        save(display, name)


def separation():
    df = pd.read_csv(given.data / "emotion-8964.csv", keep_default_na=False)
    X = BertLayerFeaturizer(given.model, layer="all", cache=given.cache).fit_transform(df.text)
    for number, criterion in ((11, "ratio"), (12, "silhouette")):
        scorer = DiscriminabilityScorer(criterion).fit(X, df.label)
        show(criterion, scorer.summary())
        save(plot.DiscriminabilityDisplay.from_estimator(scorer), f"figure-{number}")


def beyond():
    texts = pd.read_csv(given.data / "emotion-8964.csv", keep_default_na=False).text
    _, axes = plt.subplots(1, 2, figsize=(12, 4.9), layout="constrained")
    cka = plot.LayerCKADisplay.from_model(given.model, texts[:4000], cache=given.cache, ax=axes[0])
    cone = plot.AnisotropyDisplay.from_model(given.model, texts[:300], ax=axes[1])
    show("CKA with layer 0", cka.matrix[:1])
    show("anisotropy", cone.cosines)
    save(cone, "cka-and-anisotropy")


PARTS = {
    part.__name__: part
    for part in (embeddings, correlations, analogies, classifiers, words, separation, beyond)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the corpus, questions and emotions")
    parser.add_argument("output", type=Path, help="the folder for the pictures")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--cells", default=Path(__file__).with_name("table_two.jsonl"))
    parser.add_argument("--words", nargs="+", default=EMOTIONS, help="for figures 9 and 10")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--cache", default="auto", help="a folder that keeps the encoder's states")
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    for name in given.parts:
        PARTS[name]()
