import os

import pytest

from tests.processes import run_python

FORK = """
    import os, signal, sys, threading, numpy as np, torch
    from skbert import BertLayerFeaturizer
    from skbert.datasets import load_demo
    torch.set_num_threads(2)
    texts = load_demo().text[:150]
    featurizer = BertLayerFeaturizer(sys.argv[1], cache=None)
    expected = featurizer.fit_transform(texts)

    def in_a_child():
        if (child := os.fork()) == 0:
            signal.alarm(60)  # so that a hang is a failure
            os._exit(not np.array_equal(featurizer.transform(texts), expected))
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    print(in_a_child(), np.array_equal(featurizer.transform(texts), expected))

    # Another thread, which the child will not have, is inside the tokenizer.
    tokenizer, is_inside = featurizer._fitted_checkpoint().tokenizer, threading.Event()
    inner = tokenizer._tokenizer
    def slowly(*columns, **options):
        tokenizer._loaded = inner
        is_inside.set()
        threading.Event().wait(0.2)
        return inner(*columns, **options)
    tokenizer._loaded = slowly
    threading.Thread(target=tokenizer, args=[["a"]]).start()
    is_inside.wait()
    print(in_a_child(), torch.get_num_threads())
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
def test_a_forked_child_gives_its_parents_numbers(bert):
    assert run_python(FORK, bert, OMP_WAIT_POLICY="passive").split() == ["0", "True", "0", "2"]
