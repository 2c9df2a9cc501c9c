import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold

from skbert.datasets import stack_tasks


@given(st.lists(st.integers(15, 200), min_size=1, max_size=4))
def test_every_row_is_kept_in_order_and_every_fold_has_its_share(sizes):
    data = {k: ([f"{k} {row}" for row in range(n)], range(n)) for k, n in enumerate(sizes)}
    X, y = stack_tasks(data)
    for name, (texts, labels) in data.items():
        assert X.text_a[X.task == name].tolist() == texts
        assert y[X.task == name].tolist() == list(labels)
    for _, test in KFold(5).split(X):
        counts = np.bincount(X.task[test].astype(int), minlength=len(sizes))
        assert np.abs(counts - np.array(sizes) / 5).max() < 2.5


def test_labels_keep_their_types_and_rows_go_by_position():
    pairs = pd.DataFrame({"q": ["a", "b"], "r": ["c", "d"]}, index=[9, 4])
    X, y = stack_tasks(
        {
            "ints": (pd.Series(["x", "y"], index=[1, 0]), np.array([3, 4])),
            "floats": (pairs, pd.Series([0.5, 1.0])),
            "flags": (pd.Series([("e", "f"), ("g", "h")]), [True, False]),
            "words": (pairs[["q"]], pd.Categorical(["007", "NA"])),
        }
    )
    assert [repr(label) for label in y[:4]] == ["3", "0.5", "True", "'007'"]
    assert X[:3].to_numpy().tolist() == [
        ["ints", "x", None],
        ["floats", "a", "c"],
        ["flags", "e", "f"],
    ]


@pytest.mark.parametrize(
    "data", [["a", "b", "c"], ("ab", [0, 1]), (["a"], [0, 1]), ([("a", "b", "c")], [0]), ([], [])]
)
def test_a_malformed_task_is_named(data):
    with pytest.raises(ValueError, match="task 'odd'"):
        stack_tasks({"fine": (["a"], [0]), "odd": data})
