"""Half-downloaded models and a hub in trouble, with the hub's real client and a local stand-in."""

import json
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from skbert import BertLayerFeaturizer
from tests.hub import COMMIT, serving
from tests.models import reference_vectors
from tests.processes import run_python

pytestmark = pytest.mark.slow

TEXT = "The Train"
# By model, the files that the cache lacks. A name that ends in a number is answered with it.
HALVES = {
    "no-settings": ["tokenizer_config.json"],
    "no-vocabulary": ["vocab.txt"],
    "no-tokenizer": ["tokenizer_config.json", "vocab.txt"],
    "no-settings-503": ["tokenizer_config.json"],
    "no-weights-429": ["model.safetensors"],
    "whole-503": [],
}
UNSEEN = ["new-429", "new-500", "new-503", "new-404"]


def answer(path, files):
    name, _, rest = path.partition("?")[0].partition("/some/")[2].partition("/")
    if path.startswith("/api/"):
        listing = {"id": name, "sha": COMMIT, "siblings": [{"rfilename": f} for f in files]}
        content = json.dumps([] if rest.startswith("tree") else listing).encode()
    else:
        content = files.get(rest.rpartition("/")[2], b"")
    status = int(name[-3:]) if name[-3:].isdecimal() else 200 if content else 404
    return status, content, "RepoNotFound" if "404" in name else "EntryNotFound"


ENCODE = """
    import json, sys, time, huggingface_hub.constants, huggingface_hub.utils, skbert
    time.sleep = lambda seconds: None  # the client waits between its tries

    def encode(name):
        skbert.clear_cache()
        try:
            featurizer = skbert.BertLayerFeaturizer(f"some/{name}", layer=0)
            return featurizer.fit_transform([sys.argv[1]])[0].tolist()
        except OSError as error:
            return str(error)

    huggingface_hub.constants.HF_HUB_OFFLINE = True
    offline = {name: encode(name) for name in sys.argv[2:]}
    huggingface_hub.constants.HF_HUB_OFFLINE = False
    online = {name: encode(name) for name in sys.argv[2:]}
    huggingface_hub.utils.get_session().head(huggingface_hub.constants.ENDPOINT + "/again")
    encode("no-settings")
    print(json.dumps({"offline": offline, "online": online}))
"""


@pytest.fixture(scope="module")
def cased(bert, tmp_path_factory):
    """A model whose tokenizer would lower-case its texts, but for its settings."""
    folder = tmp_path_factory.mktemp("cased")
    for name in ("config.json", "model.safetensors"):
        shutil.copy(Path(bert, name), folder)
    words = "[PAD] [UNK] [CLS] [SEP] [MASK] the train The Train"
    (folder / "vocab.txt").write_text(words.replace(" ", "\n"))
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    return folder


@pytest.fixture(scope="module")
def outcomes(cased, tmp_path_factory):
    home = tmp_path_factory.mktemp("hub")
    for name, missing in HALVES.items():
        root = home / "hub" / f"models--some--{name}"
        shutil.copytree(cased, root / "snapshots" / COMMIT, ignore=shutil.ignore_patterns(*missing))
        (root / "refs").mkdir()
        (root / "refs/main").write_text(COMMIT)
    variables = {"HF_HOME": home, "HF_HUB_CACHE": home / "hub", "NO_PROXY": "127.0.0.1"}
    paths, files = [], {path.name: path.read_bytes() for path in cased.iterdir()}
    with serving(lambda path: paths.append(path) or answer(path, files)) as address:
        found = run_python(ENCODE, TEXT, *HALVES, *UNSEEN, HF_ENDPOINT=address, **variables)
    return json.loads(found) | {"asked again": paths[paths.index("/again") + 1 :]}


@pytest.mark.parametrize("name", ["no-settings", "no-vocabulary", "no-tokenizer", "whole-503"])
def test_a_download_is_completed(outcomes, cased, name):
    expected = reference_vectors(str(cased), [TEXT])[0, 0]
    assert outcomes["online"][name] == pytest.approx(expected, abs=1e-4)


def test_a_completed_download_asks_no_more(outcomes):
    assert outcomes["asked again"] == []


def test_offline_what_is_missing_is_named(outcomes):
    assert "tokenizer_config.json is missing" in outcomes["offline"]["no-settings"]
    assert "no tokenizer files" in outcomes["offline"]["no-tokenizer"]
    assert outcomes["offline"]["whole-503"] == outcomes["online"]["no-settings"]


def test_a_cased_folder_needs_its_settings(cased, tmp_path):
    found = BertLayerFeaturizer(cased, layer="all").fit_transform([TEXT])
    assert_allclose(found, reference_vectors(str(cased), [TEXT]), atol=1e-4)
    shutil.copytree(cased, tmp_path / "half", ignore=shutil.ignore_patterns("tokenizer_*"))
    with pytest.raises(OSError, match=r"tokenizer_config\.json is missing"):
        BertLayerFeaturizer(tmp_path / "half").fit([TEXT])


@pytest.mark.parametrize("name", [*UNSEEN[:3], "no-settings-503", "no-weights-429"])
def test_the_hubs_trouble_is_not_called_a_misspelling(outcomes, name):
    assert f"(HTTP {name[-3:]})" in outcomes["online"][name]
    assert "spelling" not in outcomes["online"][name]
    assert "spelling" in outcomes["online"]["new-404"]
