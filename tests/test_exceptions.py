import pickle

import pytest

from skbert import BertLayerFeaturizer
from skbert.datasets import read_table
from skbert.exceptions import DataWarning, InputError, TruncationWarning


def test_an_error_has_its_facts_as_fields_also_after_pickling(tmp_path):
    (tmp_path / "{a}.csv").write_text("text,label\nGood tea,up\nBad tea,down\n")
    with pytest.raises(InputError) as caught:
        read_table(tmp_path / "{a}.csv", label="{kind}")
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert isinstance(error, ValueError)
        assert (error.column, error.option, error.rows) == ("{kind}", "label", None)
        assert (
            "{a}.csv'. It has no column '{kind}'. Name one of 'text', 'label' with label=,"
            in str(error)
        )
        assert error.reword(lambda name, value: name.upper()) == str(error).replace(
            "label=", "LABEL"
        )


def test_a_warning_lists_its_rows(bert):
    with pytest.warns(TruncationWarning) as caught:
        BertLayerFeaturizer(bert).fit_transform(["a", "a " * 99, "b", "b " * 99])
    warning = caught[0].message
    assert (warning.rows, warning.option, warning.max_length) == ([1, 3], "long_texts", 64)


def test_a_plain_message_is_left_as_it_is():
    assert DataWarning("{rows}").reword() == str(DataWarning("{rows}")) == "{rows}"
    assert DataWarning("a", 2).args == ("a", 2)
