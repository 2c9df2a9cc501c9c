"""Train one small encoder to label messages, and to tell whether two have the same label."""

from itertools import pairwise

from sklearn.model_selection import train_test_split

from skbert import BertMultitaskEstimator
from skbert.datasets import load_demo, stack_tasks


def as_tasks(table):
    texts, labels = table.text.to_numpy(), table.label.to_numpy()
    pairs = list(pairwise(texts))
    return stack_tasks({"intent": (texts, labels), "same": (pairs, labels[:-1] == labels[1:])})


train, test = map(as_tasks, train_test_split(load_demo(), random_state=0))
model = BertMultitaskEstimator(
    {"intent": "classification", "same": "paraphrase"},
    model="google/bert_uncased_L-2_H-128_A-2",
    mix="softmax",
    max_epochs=3,
)
print(model.fit(*train).score_tasks(*test), model.mix_weights_)
