import doctest

import pytest

import skbert
from tests.processes import run_python

HEAVY = "print(*(name for name in ('torch', 'transformers', 'faiss') if name in sys.modules))"


def test_importing_printing_and_cloning_load_nothing_heavy():
    code = f"""
        import sys, skbert
        assert "sklearn" not in sys.modules
        from sklearn.base import clone
        from skbert import *
        repr(clone(BertLayerFeaturizer()))
        {HEAVY}
    """
    assert run_python(code) == ""


# pytest does not find these itself, since their __module__ is the public path.
@pytest.mark.parametrize("name", [name for name in skbert.__all__ if name[0].isupper()])
def test_the_example_in_each_class_runs(name):
    example = doctest.DocTestParser().get_doctest(getattr(skbert, name).__doc__, {}, name, "", 0)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted
    assert not result.failed
