"""The README's and the docs' code runs, on a narrow stand-in for the default model."""

import re

import matplotlib
import pytest

from skbert import BertFineTuneClassifier, BertLayerFeaturizer
from tests.models import write_model
from tests.processes import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE = {page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.S) for page in PAGES}
CODE |= {script.name: [script.read_text()] for script in ROOT.glob("examples/*.py")}


@pytest.fixture(scope="module")
def twelve_blocks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twelve")
    return write_model(folder, num_hidden_layers=12, max_position_embeddings=512)


@pytest.mark.parametrize("name", [name for name in CODE if CODE[name]])
@pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")
def test_the_code_runs(name, twelve_blocks, monkeypatch, tmp_path):
    for estimator in (BertLayerFeaturizer, BertFineTuneClassifier):
        monkeypatch.setattr(estimator.__init__, "__defaults__", (twelve_blocks,))
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    exec(compile("\n".join(CODE[name]), name, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
