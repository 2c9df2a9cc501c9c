"""Draw which layers know a word's part of speech, its dependency relation, and its entity.

Usage: python probe_words.py [TREEBANK.conllu ENTITIES.conll]
"""

import sys

from matplotlib import pyplot as plt

from skbert import BertSpanFeaturizer, LayerSearchCV, plot
from skbert.datasets import read_conll

treebank, entities = sys.argv[1:] or ("words.conllu", "entities.conll")
tasks = {
    "Part of speech": (read_conll(treebank, label="upos"), {}),
    "Dependency relation": (read_conll(treebank, label="deprel"), {}),
    # Most words are no entity, so accuracy would reward never finding one.
    "Entities": (read_conll(entities), {"scoring": "f1_macro", "class_weight": "balanced"}),
}
featurizer = BertSpanFeaturizer(cache="user")
figure, axes = plt.subplots(len(tasks), figsize=(7.5, 9), sharex=True, layout="constrained")
for ax, (name, ((X, y), options)) in zip(axes, tasks.items(), strict=True):
    search = LayerSearchCV(featurizer, probe="ridge", cv=5, control=True, refit=False, **options)
    search.set_params(alphas=[1]).fit(X, y)
    table = search.summary()[["layer", "score", "control", "selectivity"]]
    print(name, table.round(3).to_string(index=False), search.baselines_, sep="\n")
    plot.LayerScoreDisplay.from_search(search, ax=ax)
    ax.set_title(name)
figure.savefig("words.png")
