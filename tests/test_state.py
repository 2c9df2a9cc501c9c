"""Estimators' versioned state, and the one owner of what a process shares."""

import copy
import gc
import weakref
from dataclasses import dataclass

import pytest

import skbert
from skbert import BertLayerFeaturizer, LayerMixTransformer
from skbert.utils.process import PROCESS


@dataclass(eq=False, repr=False)
class LaterMix(LayerMixTransformer):
    """As a later release might be: with one more parameter, and an attribute renamed."""

    added: int = 7
    _state_version = 2

    def _upgrade_state(self, state, version):
        if version < 2:
            state["_new"] = state.pop("_old")


def test_an_old_state_is_upgraded_once_and_a_newer_one_refused():
    later = LaterMix.__new__(LaterMix)
    later.__setstate__(LayerMixTransformer("mean").__getstate__() | {"_old": 1})
    for estimator in (later, copy.deepcopy(later)):
        assert vars(estimator) == vars(LaterMix("mean")) | {"_new": 1}
    with pytest.raises(ValueError, match="newer release: upgrade skbert"):
        LayerMixTransformer().__setstate__(later.__getstate__())


def test_clear_cache_lets_go_of_all_that_was_loaded(bert, texts):
    featurizer = BertLayerFeaturizer(bert)
    skbert.clear_cache()
    expected = featurizer.fit_transform(texts)
    (((checkpoint, *_), runner),) = PROCESS.runners.items()
    held = [weakref.ref(item) for item in (runner, checkpoint.tokenizer, checkpoint.config)]
    del runner
    skbert.clear_cache()
    gc.collect()
    assert [reference() for reference in held] == [None] * 3
    assert (featurizer.transform(texts) == expected).all()
