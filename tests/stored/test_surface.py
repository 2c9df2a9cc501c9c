"""A program written against a release keeps working: a break must be announced."""

import json
import re

import pytest

from tests.processes import ROOT
from tests.stored.surface import FOLDER, describe

TUNING = """pooling head_init loss learning_rate head_learning_rate embedding_learning_rate
head_weight_decay batch_size max_epochs lr_schedule warmup max_grad_norm dropout encoder_dropout
sparse_updates group_by_length prefix"""
CHANGED_DEFAULTS = {
    "BertFineTuneClassifier": TUNING,
    "BertFineTuneRegressor": TUNING,
    "BertLayerFeaturizer": "pooling prefix",
    "BertMultitaskEstimator": "learning_rate head_learning_rate lr_schedule warmup prefix",
    "BiLSTMClassifier": "batch_size max_epochs",
    "LayerSearchCV": "calibrate",
    "ShallowClassifier": "max_epochs",
}
ANNOUNCED = {
    *(
        f"skbert.{k}: {name} changed"
        for k, names in CHANGED_DEFAULTS.items()
        for name in names.split()
    ),
    *(
        f"skbert {command} --{flag} changed"
        for command in ("embed", "fit", "score", "search")
        for flag in ("pooling", "prefix")
    ),
    "skbert fit --long-texts changed",
    "skbert.BertFineTuneClassifier.recommended is gone",
    "skbert.BertFineTuneRegressor.recommended is gone",
}


def breaks(released, current):
    found = []
    for path, old in released["names"].items():
        new = current["names"].get(path)
        if new is None:
            found.append(f"{path} is gone")
        elif "parameters" in old:
            before, after = old["parameters"], new["parameters"]
            found += [
                f"{path}: {name} changed" for name in before if after.get(name) != before[name]
            ]
            added = [n for n in after if n not in before and after[n][0] != "VAR_KEYWORD"]
            found += [
                f"{path}: {name} is required" for name in added if after[name][1] == "required"
            ]
        elif not set(old.get("bases", ())) <= set(new.get("bases", ())):
            found.append(f"{path} lost a base")
        elif old.get("fields") != new.get("fields"):
            found.append(f"{path} changed")
    for flag, old in released["flags"].items():
        new = current["flags"].get(flag)
        if new is None or new | {"choices": None} != old | {"choices": None}:
            found.append(f"{flag} changed")
        elif new["choices"] and not (old["choices"] and set(old["choices"]) <= set(new["choices"])):
            found.append(f"{flag} lost a choice")
    commands = {flag.rpartition(" ")[0] for flag in released["flags"]}
    for flag in current["flags"].keys() - released["flags"].keys():
        if current["flags"][flag]["required"] and flag.rpartition(" ")[0] in commands:
            found.append(f"{flag} is required")
    return found


@pytest.mark.parametrize("release", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_nothing_released_has_changed_unless_the_changelog_says_so(release):
    found = breaks(json.loads(release.read_text()), describe())
    assert {re.sub(r"^skbert\.\w+\.(?=[A-Z])", "skbert.", item) for item in found} <= ANNOUNCED


def test_the_changelog_names_each_class_and_method_that_broke():
    changelog = (ROOT / "CHANGELOG.md").read_text()
    names = {name for item in ANNOUNCED for name in re.findall(r"\.(\w+)", item)}
    assert [name for name in names if name not in changelog] == []


def test_each_kind_of_break_is_noticed():
    current = describe()
    del current["names"]["skbert.LayerSearchCV.summary"]
    current["names"]["skbert.LayerSearchCV"]["parameters"]["cv"][1] = "5"
    current["names"]["skbert.save"]["parameters"]["path"][0] = 0
    current["names"]["skbert.load"]["parameters"]["key"] = ["KEYWORD_ONLY", "required"]
    current["names"]["skbert.exceptions.DataWarning"]["bases"].remove("UserWarning")
    current["flags"]["skbert search --cv"]["default"] = "5"
    current["flags"]["skbert search --probe"]["choices"].remove("ridge")
    current["flags"]["skbert search --key"] = {"required": True}
    assert len(breaks(describe(), current)) == 8
