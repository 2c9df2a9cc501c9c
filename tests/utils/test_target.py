"""A column of 0/1 lists, as pandas holds several labels, is read as their matrix."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skbert import DiscriminabilityScorer, LayerMixTransformer, LayerSearchCV, ShallowClassifier

X = np.random.default_rng(0).normal(size=(40, 2, 3))
Y = (X[:, 1] > 0).astype(int)
LISTS = pd.Series(Y.tolist(), index=range(100, 140))
USES = {
    "search": lambda y: LayerSearchCV("precomputed", probe="ridge", cv=2).fit(X, y).predict(X),
    "search's score": lambda y: (
        LayerSearchCV("precomputed", probe="ridge", cv=2).fit(X, Y).score(X, y)
    ),
    "net": lambda y: ShallowClassifier(2, max_epochs=1).fit(X[:, 1], y).predict_proba(X[:, 1]),
    "net's score": lambda y: ShallowClassifier(2, max_epochs=1).fit(X[:, 1], Y).score(X[:, 1], y),
    "mix": lambda y: LayerMixTransformer().fit(X, y).weights_,
}


@pytest.mark.parametrize("use", USES)
def test_a_column_of_lists_equals_the_matrix(use):
    expected = USES[use](Y)
    for column in (LISTS, LISTS.map(tuple), LISTS.map(np.array), LISTS.to_frame()):
        assert_array_equal(USES[use](column), expected)


def test_the_scorer_takes_one_label_a_row():
    for y in (Y, LISTS, LISTS.map(np.array)):
        with pytest.raises(ValueError, match="one label a row"):
            DiscriminabilityScorer().fit(X, y)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([[0, 1], [1]], "MultiLabelBinarizer"),
        ([["a", 1], ["b", "c"]], "MultiLabelBinarizer"),
        ([["a", "b"], None], "row 1 is missing"),
        ([["a"], []], "at least two"),
        ([{0, 1}, {0, 1}], "MultiLabelBinarizer"),
        ([[0, 2], [1, 2]], "MultiLabelBinarizer|0/1"),
        ([[0, 1], None], "row 1 is missing"),
    ],
)
def test_other_lists_are_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        USES["search"](pd.Series(cells * 20))
