"""Learn a mix of all layers, and train a small net on it."""

from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from skbert import BertLayerFeaturizer, LayerMixTransformer, ShallowClassifier
from skbert.datasets import load_demo

train, test = train_test_split(load_demo(), random_state=0)
mix = LayerMixTransformer(layer_norm=True)
model = make_pipeline(BertLayerFeaturizer(layer="all"), mix, ShallowClassifier(max_epochs=20))
model.fit(train.text, train.label)
print("weights", mix.weights_.round(2))
print(f"accuracy {model.score(test.text, test.label):.3f}")
