"""Long texts get the estimator's answers, in memory that does not grow with their square."""

import sys

import pytest
from numpy.testing import assert_allclose

import skbert
from skbert import BertLayerFeaturizer
from tests.export.helpers import NEW, X, assert_exports, load
from tests.models import write_model
from tests.processes import run_python

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.TruncationWarning")
WORDS = " ".join(X * 2).split()
GROWTH_MB = """
    import runpy, sys

    def peak():
        return int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])

    model = runpy.run_path(sys.argv[1] + "/predict.py")["Model"](sys.argv[1], threads=1)
    before = peak()
    model.predict(["the train " * int(sys.argv[2])])
    print((peak() - before) / 1000)
"""


@pytest.mark.slow
@pytest.mark.parametrize("long_texts", ["truncate", "chunk"])
@pytest.mark.parametrize("family", ["modernbert", "xlm-roberta", "mpnet"])
def test_an_encoder_with_many_positions(family, long_texts, tmp_path):
    encoder = write_model(tmp_path / "encoder", family, max_position_embeddings=1100)
    model = BertLayerFeaturizer(encoder, layer=[1, 2], long_texts=long_texts, max_length=600).fit(X)
    # Lengths on both sides of each edge between slices, alone and padded in a batch.
    new = [
        *NEW,
        *("the " * n for n in range(250, 260)),
        *(" ".join(WORDS[:n]) for n in (300, 2000)),
    ]
    assert_exports(model, tmp_path / "out", new)
    skbert.export_onnx(model, tmp_path / "out", quantize="int8")
    assert_allclose(load(tmp_path / "out").predict(new), model.transform(new), atol=0.1)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize(
    ("family", "positions", "long_texts", "n_words"),
    [
        ("modernbert", 4096, "truncate", 5000),
        ("xlm-roberta", 4096, "truncate", 5000),
        ("bert", 512, "chunk", 20_000),
    ],
)
def test_one_long_text_takes_little_memory(family, positions, long_texts, n_words, tmp_path):
    """All the attention scores at once would take 270 MB or more."""
    encoder = write_model(tmp_path / "encoder", family, max_position_embeddings=positions)
    model = BertLayerFeaturizer(encoder, layer=2, long_texts=long_texts).fit(X)
    skbert.export_onnx(model, tmp_path / "out")
    assert float(run_python(GROWTH_MB, tmp_path / "out", n_words)) < 100
