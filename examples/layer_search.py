"""Score every layer of bert-base-uncased on the demo messages."""

import pandas as pd
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline

from skbert import BertLayerFeaturizer
from skbert.datasets import load_demo

df = load_demo()
pipe = Pipeline([("bert", BertLayerFeaturizer()), ("clf", RidgeClassifier())])
folds = StratifiedKFold(10, shuffle=True, random_state=0)
search = GridSearchCV(pipe, {"bert__layer": range(13)}, cv=folds).fit(df.text, df.label)

table = pd.DataFrame(search.cv_results_)[["param_bert__layer", "mean_test_score", "std_test_score"]]
print(table.set_axis(["layer", "accuracy", "std"], axis=1).round(3).to_string(index=False))
print("Best layer:", search.best_params_["bert__layer"])
