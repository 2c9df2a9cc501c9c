"""What a search does for small tables: the labels' names, joined encoders and the log loss."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import StratifiedKFold, cross_val_score

import skbert
from skbert import ModelSearchCV
from skbert.datasets import load_demo
from skbert.exceptions import InputError
from skbert.model_selection import _vectors
from skbert.model_selection._out_of_fold import OutOfFoldScores
from skbert.utils.target import Target
from tests.export.helpers import assert_exports
from tests.models import TINY, write_model

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)
X, Y = (column.to_numpy()[:150] for column in load_demo(return_X_y=True))
TOPICS = {
    "food": "pizza soup bread cheese salad rice cake beef pasta butter dinner sandwich",
    "sports": "tennis soccer golf hockey rugby boxing baseball coach athlete league cricket race",
    "music": "guitar piano song jazz drum violin singer album concert melody opera band",
    "animals": "dog cat horse lion tiger bear wolf monkey deer rabbit elephant snake",
}
WORDS = np.array([words.split() for words in TOPICS.values()])
# Each training text has a word that says nothing of its topic, which misleads a probe on few rows.
NOISE = ["monday", "window", "purple", "seven", "river", "uncle"]
FEW = [f"{word} {NOISE[k % 5]} {NOISE[k // 2]}" for k, word in enumerate(WORDS[:, :3].ravel())]
NEW = [f"{word} {NOISE[k % 5]} {NOISE[k % 6]}" for k, word in enumerate(WORDS[:, 3:].ravel())]
pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")


def search(*models, **options):
    return ModelSearchCV(list(models), **{"time_limit": None, "cv": FOLDS} | options)


def on_topics(labels, **options):
    found = search(TINY, kinds=["frozen"], **options).fit(FEW, np.repeat(labels, 3))
    return found, found.score(NEW, np.repeat(labels, 9))


def test_names_and_descriptions_help_on_new_rows(tmp_path):
    _, plain = on_topics(list(TOPICS), label_names=None)
    named, helped = on_topics(list(TOPICS))
    assert helped > plain + 0.05
    assert "helped by the labels' names" in skbert.report(named).recommendation
    assert on_topics(range(4))[1] == plain
    described, score = on_topics(range(4), label_names=dict(enumerate(TOPICS)))
    assert score == helped
    skbert.save(described, tmp_path / "model")
    assert_allclose(
        skbert.load(tmp_path / "model").predict_proba(NEW), described.predict_proba(NEW)
    )
    assert_exports(described, tmp_path / "onnx", NEW)


def test_misleading_names_are_left_out():
    wrong = dict(zip(TOPICS, np.roll(list(TOPICS), 1).tolist(), strict=True))
    found, score = on_topics(list(TOPICS), label_names=wrong)
    assert "label_names" not in found.best_params_
    assert score == on_topics(list(TOPICS), label_names=None)[1]


def test_a_description_of_an_unknown_label_is_refused():
    with pytest.raises(InputError, match="describes 'sport', which no row has"):
        on_topics(list(TOPICS), label_names={"sport": "games"})


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return [write_model(folder / name, name, num_hidden_layers=1) for name in ("bert", "roberta")]


@pytest.mark.filterwarnings("ignore::skbert.exceptions.TruncationWarning")
@pytest.mark.parametrize("runtime", ["python", "onnx"])
def test_joined_encoders_are_a_plain_estimator_that_saves_and_exports(two, tmp_path, runtime):
    found = search(*two, kinds=["joined"], label_names=None, runtime=runtime).fit(X, Y)
    assert set(found.leaderboard().kind) == {"joined"}
    assert found.best_estimator_.estimator_["features"].transform(X[:1]).shape == (1, 64)
    expected = cross_val_score(found.candidate(found.best_name_), X, Y, cv=FOLDS).mean()
    assert found.best_score_ == pytest.approx(expected, abs=0.007)
    assert "2 frozen encoders side by side" in skbert.report(found).to_dict()["best_description"]
    skbert.save(found, tmp_path / "model", include_encoder=True)
    loaded = skbert.load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(X), found.predict_proba(X), atol=1e-4)
    assert_exports(loaded, tmp_path / "onnx")


def test_a_join_keeps_to_the_limit_on_latency(two, monkeypatch):
    monkeypatch.setattr(_vectors, "measure_latencies", lambda *arguments: [1.0, 5.0])
    table = search(*two, kinds=["frozen", "joined"], max_latency_ms=6.5).fit(X, Y).leaderboard()
    latencies = table.latency_ms[table.kind == "joined"]
    assert len(latencies) > 0
    assert set(latencies) <= {2, 6}


def test_one_encoder_cannot_be_joined(two):
    with pytest.raises(InputError, match=r"allow no joined model\. Add an encoder"):
        search(two[0], kinds=["joined"]).fit(X, Y)


def test_of_two_layers_with_one_accuracy_the_surer_one_wins(two, monkeypatch):
    """Both are wrong on the same rows, but only the dearer one is in doubt about them."""
    y, is_hard = np.arange(len(X)) % 2, np.arange(len(X)) % 10 < 2
    said = (2.0 * (y ^ is_hard) - 1)[:, None].astype(np.float32)
    layers = {0: said, 1: said * np.where(is_hard, 0.05, 1)[:, None]}
    monkeypatch.setattr(_vectors.Vectors, "_encode", lambda *arguments: layers)
    found = search(two[0], kinds=["frozen"], cache=None).fit(X, y)
    table = found.leaderboard().set_index("layer")
    assert table.score.tolist() == pytest.approx([0.8, 0.8])
    assert table.log_loss[0] == pytest.approx(-0.8 * np.log(0.8) - 0.2 * np.log(0.2), abs=0.02)
    assert found.best_params_["layer"] == 1


def test_a_row_has_no_say_in_the_weight_that_the_names_get_for_it(monkeypatch):
    sums, summed = [], OutOfFoldScores.summed

    def noting_sum(self, calibrator):
        sums.append((self.raw, calibrator, summed(self, calibrator)))
        return sums[-1][-1]

    monkeypatch.setattr(OutOfFoldScores, "summed", noting_sum)
    on_topics(list(TOPICS))
    parts, calibrator, total = sums[-1]
    y = np.repeat(list(TOPICS), len(FEW) // len(TOPICS))
    others = np.concatenate([test for _, test in FOLDS.split(FEW, y)][1:])
    target = Target.read(y, len(y), "classification").take(others)
    calibration = calibrator.fit(np.concatenate(parts.by_fold[1:], axis=1), target)
    assert_allclose(total.by_fold[0][0], calibration.apply(parts.by_fold[0]), atol=1e-4)
