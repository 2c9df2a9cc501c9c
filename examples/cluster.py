"""Encode and search on a Dask cluster, one layer at a time. Needs: pip install ".[dask]" """

from distributed import Client, LocalCluster
from joblib import parallel_config

import skbert
from skbert.datasets import load_demo

if __name__ == "__main__":
    texts, labels = load_demo(return_X_y=True)
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster), parallel_config(skbert.dask_backend()):
        featurizer = skbert.BertLayerFeaturizer(cache="states", n_jobs=-1)
        search = skbert.LayerSearchCV(featurizer, n_jobs=-1).fit(texts, labels)
    print(search.best_params_, f"{search.best_score_:.3f}")
