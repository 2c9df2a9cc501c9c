"""fetch_emotion, with the hub's real client and a local stand-in for the hub."""

import json

import pandas as pd
import pytest

from skbert.datasets import fetch_emotion
from tests.hub import COMMIT, serving
from tests.processes import run_python

FILES = {
    "train": "split/train-00000-of-00001.parquet",
    "validation": "split/validation-00000-of-00001.parquet",
    "test": "split/test-00000-of-00001.parquet",
    "unsplit": "unsplit/train-00000-of-00001.parquet",
}
SERVED = {
    f"/datasets/dair-ai/emotion/resolve/main/{name}": pd.DataFrame(
        {"text": split, "label": range(6)}
    ).to_parquet()
    for split, name in FILES.items()
}


def answer(path):
    content = SERVED.get(path.replace(COMMIT, "main"), b"")
    return 200 if content else 404, content, "EntryNotFound"


FETCH = """
    import json, sys
    from skbert.datasets import fetch_emotion
    try:
        tables = [fetch_emotion(split).to_dict("list") for split in sys.argv[1:]]
        print(json.dumps([*tables, [s.tolist() for s in fetch_emotion(return_X_y=True)]]))
    except OSError as error:
        print(error)
"""


@pytest.mark.slow
def test_each_split_is_downloaded_once_and_then_works_offline(tmp_path):
    home = {"HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path / "hub", "NO_PROXY": "127.0.0.1"}
    assert "Check the network" in run_python(FETCH, HF_HUB_OFFLINE=1, **home)
    with serving(answer) as address:
        found = run_python(FETCH, *FILES, HF_ENDPOINT=address, HF_HUB_OFFLINE=0, **home)
    names = ["sadness", "joy", "love", "anger", "fear", "surprise"]
    tables = [{"text": [split] * 6, "label": names} for split in FILES]
    assert json.loads(found) == [*tables, [["train"] * 6, names]]
    assert run_python(FETCH, *FILES, HF_HUB_OFFLINE=1, **home) == found


def test_an_unknown_split():
    with pytest.raises(ValueError, match="'validation'"):
        fetch_emotion("dev")
