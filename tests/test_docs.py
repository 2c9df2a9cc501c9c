"""The README's and the docs' code runs, on a small stand-in model and a sample of the demo data."""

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
from tests.tickets import tickets

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE = {page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.S) for page in PAGES}
CODE |= {script.name: [script.read_text()] for script in ROOT.glob("examples/*.py")}
COMMANDS = {
    page.name: re.findall(r"^skbert (.*)", "".join(blocks), re.M)
    for page in PAGES
    if (blocks := re.findall(r"```sh\n(.*?)```", page.read_text(), re.S))
}

# LayerSearchCV warns unless each class has a row for each of its 10 folds.
ROWS_PER_CLASS = 10
# A whole model search or a Dask cluster takes several seconds, however small the data is. The
# README's commands are left unmarked, so that one such search always runs.
SLOW_CODE = {"best-model.md", "getting-started.md", "scale.md", "tables.md", "cluster.py"}
SLOW_CODE |= {"distilling.md", "second-round.md"}
SLOW_COMMANDS = {"command.md", "getting-started.md", "second-round.md", "shipping.md", "tables.md"}
SLOW_COMMANDS |= {"distilling.md"}


def with_examples(examples, slow):
    """Return the names of the files that have examples, with the slow ones marked."""
    return [
        pytest.param(name, marks=[pytest.mark.slow] if name in slow else [])
        for name in examples
        if examples[name]
    ]


@pytest.fixture(scope="module")
def twelve_blocks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twelve")
    return write_model(folder, num_hidden_layers=12, max_position_embeddings=512)


@pytest.fixture(scope="module")
def one_block(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("one"), num_hidden_layers=1)


@pytest.fixture
def small_demo(demo, monkeypatch):
    """Make ``load_demo`` and ``fetch_emotion`` return the first few rows of each demo class."""
    sample = demo.groupby("label").head(ROWS_PER_CLASS).reset_index(drop=True)

    def load_sample(*, return_X_y=False):
        table = sample.copy()
        return (table.text, table.label) if return_X_y else table

    monkeypatch.setattr(datasets, "load_demo", load_sample)
    monkeypatch.setattr(datasets, "fetch_emotion", lambda split="train": load_sample())
    return sample


@pytest.fixture
def as_a_reader(twelve_blocks, one_block, monkeypatch, tmp_path, demo, small_demo):
    """Work in a folder that holds the files that the docs speak of."""
    for estimator in (BertLayerFeaturizer, BertSpanFeaturizer, BertFineTuneClassifier):
        monkeypatch.setattr(estimator.__init__, "__defaults__", (twelve_blocks,))
    monkeypatch.setattr(_encoders, "ENGLISH", (one_block,))
    monkeypatch.setattr(_arguments, "DEFAULT_MODEL", twelve_blocks)
    monkeypatch.setattr(_stores.platformdirs, "user_cache_path", lambda name: tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["script"])
    matplotlib.use("agg")
    small_demo.to_csv("labelled.csv", index=False)
    demo.groupby("label").tail(4).to_csv("test.csv", index=False)
    demo[["text"]][:20].to_csv("new.csv", index=False)
    for name, rows in (("tickets", tickets(120)), ("held-out-tickets", tickets(40, seed=2))):
        rows.rename(columns={"team": "assignee"}).to_csv(f"{name}.csv", index=False)
    tickets(9, seed=1).drop(columns=["date", "team"]).to_csv("new-tickets.csv", index=False)
    small_demo.set_axis(["Message", "Kind"], axis=1).to_excel("labelled.xlsx", index=False)
    (tmp_path / "words.conllu").write_text(corpus := as_conllu(*tagged_words(15)), "utf-8")
    two_columns = re.sub(r"^\d+\t(\S+)\t_(\t\S+).*", r"\1\2", corpus, flags=re.M)
    (tmp_path / "entities.conll").write_text(two_columns, "utf-8")
    environment = dict(os.environ)  # Dask sets its workers' thread counts in this process too
    yield
    os.environ.clear()
    os.environ.update(environment)


@pytest.mark.parametrize("name", with_examples(CODE, SLOW_CODE))
@pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")
@pytest.mark.filterwarnings("ignore:No confidence is enough")  # the stand-in model is a poor one
def test_the_code_runs(name, request):
    code = "\n".join(CODE[name])
    if "LocalCluster" in code:
        request.getfixturevalue("warm_dask")
    # Dask's server must start before the working folder changes, or it cannot import the tests.
    request.getfixturevalue("as_a_reader")
    exec(compile(code, name, "exec"), {"__name__": "__main__"})


@pytest.mark.filterwarnings("ignore::skbert.exceptions.DataWarning")
@pytest.mark.parametrize("name", with_examples(COMMANDS, SLOW_COMMANDS))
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
