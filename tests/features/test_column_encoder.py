import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skbert import ColumnEncoder
from skbert.exceptions import InputError
from tests.tickets import tickets

NUMBERS = st.lists(st.floats(-1e6, 1e6).map(lambda x: round(x, 3)), min_size=1, max_size=30)


@given(NUMBERS, NUMBERS)
def test_the_spans_add_up_to_the_number_within_its_training_range(train, new):
    encoder = ColumnEncoder().fit(pd.DataFrame({"x": train}))
    found, knots = encoder.transform(pd.DataFrame({"x": new})).toarray(), encoder.knots_["x"]
    expected = np.clip(new, min(train), max(train))
    assert_allclose(knots[0] + found[:, :-1] @ np.diff(knots), expected, atol=1e-6)
    assert found.shape[1] == len(encoder.get_feature_names_out()) <= 9


def test_a_table_gives_the_same_features_whatever_types_its_cells_have():
    table = tickets()[["reporter", "points", "urgent"]].assign(shop=np.arange(240) % 20)
    encoder = ColumnEncoder(codes=True).fit(table)
    assert list(encoder.types_.values()) == ["category", "number", "boolean", "number"]
    assert list(encoder.categories_) == ["reporter", "shop"]
    as_strings = table.astype(object).where(table.notna(), "").map(str)
    expected = encoder.transform(table).toarray()
    others = [as_strings, table.convert_dtypes(), table.astype("category"), table.iloc[:, ::-1]]
    others += [table.to_dict("records"), table.astype({"shop": float, "urgent": int})]
    for other in others:
        assert_array_equal(encoder.transform(other).toarray(), expected)
    assert_array_equal(ColumnEncoder(codes=True).fit_transform(as_strings).toarray(), expected)


def test_a_value_of_one_row_is_not_stored_and_counts_as_new():
    table = pd.DataFrame({"who": ["Ann", "Ann", "Bo", "Bo", None, "secret@example.org"]})
    encoder = ColumnEncoder().fit(table)
    assert b"secret" not in pickle.dumps(encoder)
    rows = [{"who": value} for value in ("secret@example.org", "new", None, "Bo")]
    assert encoder.transform(rows).toarray().tolist() == [[0] * 3, [0] * 3, [1, 0, 0], [0, 0, 1]]


def test_bad_tables_are_named():
    encoder = ColumnEncoder().fit(pd.DataFrame({"x": [1, 2, np.inf]}))
    with pytest.raises(InputError, match=r"'x' holds numbers .* in row 1 is 'tall'"):
        encoder.transform([{"x": 1}, {"x": "tall"}])
    with pytest.raises(InputError, match=r"lacks the column\(s\) 'x'"):
        encoder.transform([{"y": 1}])
    with pytest.raises(InputError, match="2 columns named 'x'"):
        encoder.transform(pd.DataFrame([[1, 2]], columns=["x", "x"]))
    with pytest.raises(TypeError, match="DataFrame or a list of dicts"):
        encoder.transform(["a text"])
