from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion

from skbert import BertLayerFeaturizer
from tests.models import TINY, WIDTH, reference_vectors
from tests.text_contract import TEXT_CHECKS


@pytest.mark.parametrize("check", TEXT_CHECKS)
@pytest.mark.parametrize("pairs", [False, True])
def test_text_contract(check, pairs, texts, labels):
    X = list(pairwise([*texts, ""])) if pairs else texts
    check(BertLayerFeaturizer(TINY, pairs=pairs, cache=None), X, labels)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ("one text", "single string"),
        ([], "no texts"),
        (["a", np.nan], "row 1 is missing"),
        (pd.Series(["a", None], index=[5, 9], dtype="string"), r"row 1 \(index 9\) is missing"),
        (pd.DataFrame({"body": ["a", 3]}), "row 1, column 'body' is not text but int"),
        (["a", b"b"], "row 1 is not text but bytes.*Decode"),
        (np.zeros((3, 1)), "row 0 is not text but float"),
        ([("a", "b")], "2 columns.*pairs=True"),
        (pd.DataFrame({"a": ["x"], "b": ["y"], "c": ["z"]}), "3 columns"),
        (["a", ("b", "c")], "Row 1 of X holds 2"),
        (iter(["a"]), r"list\(X\)"),
        ({"a", "b"}, "is a set"),
        (None, "NoneType"),
    ],
)
def test_bad_texts(bert, X, message, work):
    for method in (BertLayerFeaturizer(bert).fit, BertLayerFeaturizer(bert).fit(["a"]).transform):
        with pytest.raises((ValueError, TypeError), match=message):
            method(X)
    assert not work


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": 5}, "layers 0 to 4, or -5 to -1"),
        ({"layer": [0, -6]}, "Layer -6 is out of range"),
        *[
            ({"layer": bad}, "int, a list of ints or 'all'")
            for bad in (1.0, True, [], "last", None)
        ],
        ({"pooling": "average"}, "'mean', 'cls'"),
        ({"long_texts": "drop"}, "'truncate', 'chunk'"),
        ({"precision": "int8"}, "'float32'"),
        ({"normalize": "yes"}, "normalize must be"),
        ({"prefix": 3}, "prefix must be"),
        ({"max_length": 65}, "at most 64"),
        ({"max_length": 2}, "at least 3"),
        ({"max_length": 5, "prefix": "the late train "}, "no room"),
        ({"pairs": True}, "two columns"),
        ({"cache": True}, "cache must be"),
        ({"cache": __file__}, "is a file"),
        ({"device": "cuda:99"}, "cannot be used here"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"verbose": "loud"}, "verbose"),
        ({"model": None}, "hub name"),
        ({"model": Path("absent")}, "no folder 'absent'"),
        ({"model": "./not/there"}, "no folder"),
    ],
)
def test_bad_parameters(bert, options, message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        BertLayerFeaturizer(bert).set_params(**options).fit(["a"])


def test_half_a_surrogate_pair_is_an_unknown_character(model_folder):
    found = BertLayerFeaturizer(model_folder("roberta")).fit_transform(["a \ud83d", "a \ufffd"])
    assert_array_equal(found[0], found[1])


def test_prefix_and_normalize(texts):
    featurizer = BertLayerFeaturizer(TINY, layer="all", prefix="query: ", normalize=True)
    expected = reference_vectors(TINY, ["query: " + text for text in texts])
    expected /= np.linalg.norm(expected, axis=-1, keepdims=True)
    assert_allclose(featurizer.fit_transform(texts), expected, atol=1e-5)


@pytest.mark.parametrize(("layer", "layers"), [(np.int64(-1), [4]), ([0, 2], [0, 2])])
def test_pandas_output(bert, demo, layer, layers):
    X = demo.text[5:50:7]
    featurizer = BertLayerFeaturizer(bert, layer=layer)
    expected = featurizer.fit_transform(X).reshape(len(X), -1)
    table = featurizer.set_output(transform="pandas").fit_transform(X)
    assert table.index.equals(X.index)
    assert list(table) == [f"layer{k}_{unit}" for k in layers for unit in range(WIDTH)]
    assert_array_equal(table, expected)
    with pytest.raises(ValueError, match="ragged"):
        featurizer.set_params(pooling=None).fit_transform(X)


@pytest.mark.parametrize("column", ["text", ["text"]])
def test_inside_a_column_transformer_and_a_union(bert, demo, column):
    table = demo[10:30].assign(size=demo.text.str.len())
    union = FeatureUnion([(f"k{k}", BertLayerFeaturizer(bert, layer=k)) for k in (1, 3)])
    columns = ColumnTransformer([("bert", union, column), ("rest", "passthrough", ["size"])])
    found = columns.set_output(transform="pandas").fit_transform(table)
    assert list(found.columns[[0, WIDTH, -1]]) == [
        "bert__k1__layer1_0",
        "bert__k3__layer3_0",
        "rest__size",
    ]
    expected = reference_vectors(bert, table.text)[:, [1, 3]].reshape(20, -1)
    assert_allclose(found.iloc[:, :-1], expected, atol=1e-4)


def test_swapped_columns_are_refused(bert):
    table = pd.DataFrame({"a": ["x"], "b": ["y"]})
    featurizer = BertLayerFeaturizer(bert, pairs=True).fit(table)
    with pytest.raises(ValueError, match="same order"):
        featurizer.transform(table[["b", "a"]])
    assert_array_equal(featurizer.transform([("x", "y")]), featurizer.transform(table))


@pytest.mark.parametrize("verbose", [True, False, "auto"])
def test_a_pipe_gets_a_progress_bar_only_on_request(bert, texts, verbose, capsys, work):
    BertLayerFeaturizer(bert, verbose=verbose).fit_transform(texts)
    output, errors = capsys.readouterr()
    assert not output
    assert "Encoding: 100%" in errors if verbose is True else not errors
