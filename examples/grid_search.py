"""Search the layer with scikit-learn's own GridSearchCV. The texts are encoded once."""

from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skbert import BertLayerFeaturizer
from skbert.datasets import load_demo

texts, labels = load_demo(return_X_y=True)
pipe = Pipeline([("bert", BertLayerFeaturizer()), ("ridge", RidgeClassifier())])
grid = {"bert__layer": range(13), "ridge__alpha": [1, 10]}
search = GridSearchCV(pipe, grid).fit(texts, labels)
print(search.best_params_, f"{search.best_score_:.3f}")
