import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler, normalize

import skbert
from skbert import BertLayerFeaturizer, LabelSimilarityClassifier
from skbert.ensemble import texts_of_labels
from tests.text_contract import TEXT_CHECKS


@pytest.mark.parametrize("check", TEXT_CHECKS)
def test_the_text_contract(check, bert, texts, labels):
    check(LabelSimilarityClassifier(BertLayerFeaturizer(bert), LogisticRegression()), texts, labels)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_it_adds_the_similarity_of_standardised_vectors(bert, texts, n_classes):
    names = np.array(["coffee", "door", "room_key", "train"])[:n_classes]
    y, features = names[np.arange(len(texts)) % n_classes], BertLayerFeaturizer(bert).fit(texts)
    model = LabelSimilarityClassifier(
        features, LogisticRegression(), label_names={"door": "a way in"}, weights=(0.5, 0.3)
    )
    X = features.transform(texts)
    scaler = StandardScaler().fit(X)
    described = ["coffee", "a way in", "room key", "train"][:n_classes]
    of_names = scaler.transform(features.transform(described))
    similarities = scaler.transform(X) @ normalize(of_names - of_names.mean(axis=0)).T
    logits = 0.5 * LogisticRegression().fit(X, y).predict_log_proba(X) + 0.3 * similarities
    found = model.fit(texts, y).predict_proba(texts)
    assert_allclose(found, special.softmax(logits, axis=1), atol=1e-4)


def test_a_name_is_read_as_words():
    labels = ["card_arrival", "CardArrival", "CARD-ARRIVAL", "bank/card.lost", "7"]
    expected = ["card arrival", "Card Arrival", "card arrival", "bank card lost", "seven"]
    assert texts_of_labels({7: "seven"}, labels) == expected
    with pytest.raises(ValueError, match="a dict from labels to their descriptions"):
        texts_of_labels(["a", "b"], labels)


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (skbert.CalibratedClassifier, "estimator_"),
        (skbert.NamedLabelsClassifier, "estimator_"),
        (lambda model: skbert.BlendClassifier(model, model), "second_"),
        (lambda model: skbert.TableClassifier(model, "text"), "estimator_"),
    ],
)
def test_several_labels_keep_their_names_inside_a_wrapper(bert, texts, wrap, unwrap):
    y = [[["coffee"], ["door", "train"], []][k % 3] for k in range(len(texts))]
    probe, names = OneVsRestClassifier(LogisticRegression()), {"door": "a way in"}
    alone = LabelSimilarityClassifier(BertLayerFeaturizer(bert), probe, label_names=names)
    model = wrap(alone)
    X = [{"text": text} for text in texts] if hasattr(model, "text") else texts
    inner = getattr(model.fit(X, y), unwrap)
    assert alone.label_names == names
    assert_allclose(inner.name_coef_, alone.fit(texts, y).name_coef_, atol=1e-5)
