"""Cut the encoder to two blocks, fine-tune them, and store the model in one file."""

from sklearn.model_selection import train_test_split

import skbert
from skbert.datasets import load_demo

train, test = train_test_split(load_demo(), random_state=0)
model = skbert.BertFineTuneClassifier(layer=2)
skbert.save(model.fit(train.text, train.label), "tuned.skbert")
print(f"accuracy {skbert.load('tuned.skbert').score(test.text, test.label):.3f}")
