"""Measure how well each criterion chooses a layer, against a cross-validated probe."""

import warnings

import pandas as pd
from scipy.stats import spearmanr
from timing import parser, read, timed

from skbert import BertLayerFeaturizer, DiscriminabilityScorer, LayerSearchCV
from skbert.exceptions import SkbertWarning

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--cache", default="auto", help="a folder that keeps the encoded texts")
    arguments = options.parse_args()
    warnings.simplefilter("once", SkbertWarning)
    for name in ("emotion-8964", "sst5-train", "cfimdb-train"):
        df = read(arguments.data, name)
        X = BertLayerFeaturizer(layer="all", cache=arguments.cache).fit_transform(df.text)
        search = LayerSearchCV("precomputed", baselines=False, refit=False).fit(X, df.label)
        accuracy = search.summary()["score"]
        print(f"\n{name}: the probe is best at layer {accuracy.idxmax()}")
        print("accuracy", *(f"{value:.4f}" for value in accuracy))
        rows = {}
        for criterion in ("ratio", "silhouette", "knn", "h_score", "logme"):
            seconds, scorer = timed(lambda: DiscriminabilityScorer(criterion).fit(X, df.label))  # noqa: B023
            print(criterion, *(f"{value:.4f}" for value in scorer.score_))
            rows[criterion] = {
                "rank correlation": spearmanr(scorer.score_, accuracy).statistic,
                "pick": scorer.best_layer_,
                "accuracy lost": accuracy.max() - accuracy[scorer.best_layer_],
                "seconds": seconds,
            }
        print(pd.DataFrame.from_dict(rows, orient="index").round(4))
