"""Find the layer of bert-base-uncased that suits the demo messages, and use it."""

from skbert import LayerSearchCV
from skbert.datasets import load_demo

texts, labels = load_demo(return_X_y=True)
search = LayerSearchCV().fit(texts, labels)

columns = ["layer", "C", "accuracy", "accuracy_se", "tied_with_best", "relative_cost"]
print(search.summary()[columns].round(3).to_string(index=False))
print(f"\nBest: layer {search.best_layer_}, accuracy {search.best_score_:.3f}")
print("Baselines:", ", ".join(f"{name} {score:.3f}" for name, score in search.baselines_.items()))

new = "Mind the top step, it gets icy after dark."
print(f"{new!r} -> {search.predict([new])[0]}")
