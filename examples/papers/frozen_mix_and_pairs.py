"""The second paper's tasks on a frozen encoder: the layer mix, and siamese pairs.

Usage: python frozen_mix_and_pairs.py DATA_FOLDER [CACHE_FOLDER]
"""

import sys

import numpy as np
import pandas as pd
from scipy.stats import pearsonr
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline

from skbert import BertLayerFeaturizer, LayerMixTransformer, LayerSearchCV, SiameseFeaturizer

FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)
PAIR = ["text_a", "text_b"]
folder, cache = [*sys.argv[1:], "auto"][:2]


def read(name):
    return pd.read_csv(f"{folder}/{name}.csv", keep_default_na=False)


def compare_mixes(name):
    df = read(name)
    X = BertLayerFeaturizer(layer="all", cache=cache).fit_transform(df.text)
    search = LayerSearchCV("precomputed", cv=FOLDS, baselines=False, calibrate=False)
    search.fit(X, df.label)
    print(f"{name}: the best single layer scores {search.best_score_:.4f}, {search.best_params_}")
    for weights in ("softmax", "mean"):
        pipe = make_pipeline(LayerMixTransformer(weights), search.best_estimator_["probe"])
        found = cross_validate(pipe, X, df.label, cv=FOLDS, return_estimator=True)
        learned = np.mean([fitted[0].weights_ for fitted in found["estimator"]], axis=0)
        print(f"  {weights}: {found['test_score'].mean():.4f}, weights {learned.round(2)}")


def similarity():
    train, dev = read("sts-train"), read("sts-dev")
    bert = BertLayerFeaturizer(layer=1, cache=cache)
    for name, inner in {
        "plain": bert,
        "whitened": make_pipeline(bert, PCA(767, whiten=True)),
    }.items():
        cosines = SiameseFeaturizer(inner, combine="cosine").fit(train[PAIR]).transform(dev[PAIR])
        print(f"STS, layer 1, {name}: Pearson {pearsonr(cosines[:, 0], dev.label).statistic:.4f}")


def paraphrase():
    train, dev = read("quora-train"), read("quora-dev")
    siamese = SiameseFeaturizer(BertLayerFeaturizer(cache=cache))
    search = LayerSearchCV(siamese, layers=[0], Cs=[0.001, 0.003], cv=3).fit(
        train[PAIR], train.label
    )
    print(f"Quora, {search.best_params_}: accuracy {search.score(dev[PAIR], dev.label):.4f}")
    print(f"  in cross-validation {search.best_score_:.4f}; baselines {search.baselines_}")


similarity()
paraphrase()
compare_mixes("sst5-train")
compare_mixes("emotion-8964")
