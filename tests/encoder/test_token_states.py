import pickle

import numpy as np
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import train_test_split

from skbert import BertLayerFeaturizer, TokenStates
from tests.models import TINY


@pytest.fixture
def states():
    return TokenStates([np.full((length, 2), length) for length in (3, 1, 4, 2)])


@pytest.mark.parametrize(
    "key", [slice(0, 4, 2), [0, 2], (np.array([0, -2]), ...), np.array([True, False, True, False])]
)
def test_selects_texts(states, key):
    chosen = pickle.loads(pickle.dumps(states[key]))
    assert chosen.lengths.tolist() == [item[0, 0] for item in chosen] == [3, 4]
    assert [len(mask) for mask in chosen.special_mask] == [3, 4]


def test_splits_as_cross_validation_needs(states):
    train, _, lengths, _ = train_test_split(states, states.lengths, random_state=0)
    assert train.lengths.tolist() == lengths.tolist()
    assert len(states[[]]) == 0


def test_equal_lengths_stay_ragged(states):
    assert np.asarray(states[[0, 0]], dtype=object).shape == (2,)


def test_a_step_that_needs_vectors_says_to_pool(states):
    with pytest.raises(ValueError, match="pooling='mean'"):
        RidgeClassifier().fit(states, [0, 1, 0, 1])


def test_mismatched_parts_are_refused():
    with pytest.raises(ValueError, match="shapes"):
        TokenStates([np.zeros((1, 2)), np.zeros((1, 3))])
    with pytest.raises(ValueError, match="special_mask"):
        TokenStates([np.zeros((1, 2))], special_mask=[np.zeros(2)])


@pytest.mark.parametrize("special_tokens", [True, False])
def test_offsets_point_into_the_users_text(special_tokens):
    text = "Trains unbelievably late"
    featurizer = BertLayerFeaturizer(
        TINY, pooling=None, prefix="query: ", special_tokens=special_tokens
    )
    states = featurizer.fit_transform([text])
    edge = [""] * special_tokens
    spans = [text[start:end] for start, end in states.offsets[0]]
    assert spans == [*edge, "", "", "Trains", "un", "bel", "ie", "va", "bly", "late", *edge]
    assert states.special_mask[0].sum() == 2 * special_tokens
    assert states[0].shape == (len(spans), 128)


def test_a_repeated_text_has_an_array_of_its_own():
    first, second = BertLayerFeaturizer(TINY, pooling=None).fit_transform(["a b", "a b"])
    assert np.array_equal(first, second)
    assert not np.shares_memory(first, second)
