import numpy as np
import pytest

from skbert import BertFineTuneClassifier, BiLSTMClassifier, ShallowClassifier
from tests.models import write_model
from tests.neural.helpers import sequences


@pytest.fixture(scope="session")
def steady(tmp_path_factory):
    """The folder of a model without dropout."""
    no_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    return write_model(tmp_path_factory.mktemp("steady"), **no_dropout)


@pytest.fixture(params=["shallow", "bilstm", "fine-tune"])
def case(request, bert):
    """A small classifier of each kind, with 60 rows of three classes that it can learn."""
    X, y = sequences(0)
    options = {"max_epochs": 3, "batch_size": 16, "learning_rate": 0.02}
    if request.param == "shallow":
        return ShallowClassifier(16, **options), np.stack([item.mean(axis=0) for item in X]), y
    if request.param == "bilstm":
        return BiLSTMClassifier(8, **options), X, y
    words = np.random.default_rng(0).choice(["the", "my", "this", "your", "a"], size=(len(y), 3))
    texts = [
        " ".join([*some[: 1 + row % 3], ["train", "coffee", "door"][label]])
        for row, (some, label) in enumerate(zip(words, y, strict=True))
    ]
    return BertFineTuneClassifier(bert, layer=2, pooling="mean", **options), texts, y
