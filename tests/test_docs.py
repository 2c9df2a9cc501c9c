"""The README's and the docs' code runs, on a narrow stand-in for the default model."""

import os
import re
import runpy
import shlex

import matplotlib
import pytest

from skbert import BertFineTuneClassifier, BertLayerFeaturizer, BertSpanFeaturizer, datasets
from skbert.cache import _stores
from skbert.cli import _arguments, main
from skbert.model_selection import _encoders
from tests.corpus import as_conllu, tagged_words
from tests.models import write_model
from tests.processes import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE = {page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.S) for page in PAGES}
CODE |= {script.name: [script.read_text()] for script in ROOT.glob("examples/*.py")}
COMMANDS = {
    page.name: re.findall(r"^skbert (.*)", "".join(blocks), re.M)
    for page in PAGES
    if (blocks := re.findall(r"```sh\n(.*?)```", page.read_text(), re.S))
}


@pytest.fixture(scope="module")
def twelve_blocks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twelve")
    return write_model(folder, num_hidden_layers=12, max_position_embeddings=512)


@pytest.fixture(scope="module")
def one_block(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("one"), num_hidden_layers=1)


@pytest.fixture
def as_a_reader(twelve_blocks, one_block, warm_dask, monkeypatch, tmp_path, demo):
    """Work in a folder that holds the files that the docs speak of."""
    for estimator in (BertLayerFeaturizer, BertSpanFeaturizer, BertFineTuneClassifier):
        monkeypatch.setattr(estimator.__init__, "__defaults__", (twelve_blocks,))
    monkeypatch.setattr(_encoders, "ENGLISH", ((one_block, ""),))
    monkeypatch.setattr(_arguments, "DEFAULT_MODEL", twelve_blocks)
    monkeypatch.setattr(_stores.platformdirs, "user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr(datasets, "fetch_emotion", lambda split="train": demo)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["script"])
    matplotlib.use("agg")
    demo.to_csv("labelled.csv", index=False)
    demo[["text"]][:20].to_csv("new.csv", index=False)
    demo.set_axis(["Message", "Kind"], axis=1).to_excel("labelled.xlsx", index=False)
    (tmp_path / "words.conllu").write_text(corpus := as_conllu(*tagged_words()), "utf-8")
    two_columns = re.sub(r"^\d+\t(\S+)\t_(\t\S+).*", r"\1\2", corpus, flags=re.M)
    (tmp_path / "entities.conll").write_text(two_columns, "utf-8")
    environment = dict(os.environ)  # Dask sets its workers' thread counts in this process too
    yield
    os.environ.clear()
    os.environ.update(environment)


@pytest.mark.parametrize("name", [name for name in CODE if CODE[name]])
@pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")
def test_the_code_runs(name, as_a_reader):
    exec(compile("\n".join(CODE[name]), name, "exec"), {"__name__": "__main__"})


@pytest.mark.filterwarnings("ignore::skbert.exceptions.DataWarning")
@pytest.mark.parametrize("name", [name for name in COMMANDS if COMMANDS[name]])
def test_the_commands_run(name, as_a_reader):
    for line in COMMANDS[name]:
        assert main(shlex.split(line, comments=True)) == 0, line


def test_the_api_reference_is_current():
    built = runpy.run_path(ROOT / "docs/build_api.py")["build"]()
    assert (ROOT / "docs/api.md").read_text() == built, "run `make api`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        found = page.parent / target if target else page
        assert found.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", found.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in slugs, target
