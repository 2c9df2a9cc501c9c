"""Which encoders a search tries, and how much of a long text each one reads."""

import numpy as np
import pytest

import skbert
from skbert import ModelSearchCV
from skbert.datasets import load_demo
from skbert.model_selection import _encoders
from skbert.model_selection._encoders import ENGLISH, MULTILINGUAL, read_encoders
from tests.export.helpers import assert_exports
from tests.models import write_model

IN_ENGLISH = load_demo().text.tolist()
GERMAN = "Der Zug nach Berlin hatte heute wieder zwanzig Minuten Verspätung, leider."
CHINESE = "今天去北京的火车又晚点了二十分钟"
pytestmark = pytest.mark.filterwarnings(
    "ignore::skbert.exceptions.TruncationWarning", "ignore::skbert.exceptions.BaselineWarning"
)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (IN_ENGLISH, ENGLISH),
        ([*IN_ENGLISH, *[GERMAN] * 6], ENGLISH),
        ([GERMAN] * 50, MULTILINGUAL),
        ([CHINESE] * 50, MULTILINGUAL),
        ([*IN_ENGLISH * 7, *[GERMAN] * 1800], MULTILINGUAL + ENGLISH),
        ([*IN_ENGLISH * 7, *[CHINESE] * 1800], MULTILINGUAL + ENGLISH),
        ([each for text in IN_ENGLISH * 5 for each in (text, GERMAN)], MULTILINGUAL + ENGLISH),
        (["Zug verspätet", "printer jam"] * 20, MULTILINGUAL + ENGLISH),
    ],
    ids=["English", "strays", "German", "Chinese", "30% German", "30% Chinese", "turns", "doubt"],
)
def test_the_encoders_suit_the_languages(texts, expected):
    encoders, _ = read_encoders("auto", [(text,) for text in texts], "auto")
    assert tuple(each.source for each in encoders) == expected


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """It takes 64 tokens."""
    return write_model(tmp_path_factory.mktemp("models") / "small", num_hidden_layers=1)


def table(n_words_before):
    """Only the end of a text tells its label."""
    rng, y = np.random.default_rng(0), np.arange(90) % 2
    starts = rng.choice(["the", "my", "this", "your", "a"], (len(y), n_words_before))
    return [" ".join([*s, *[["train", "door"][k]] * 10]) for s, k in zip(starts, y, strict=True)], y


def search(model, **options):
    return ModelSearchCV([model], **{"time_limit": None, "cv": 3, "kinds": ["frozen"]} | options)


def test_the_search_reads_as_much_as_it_takes(small, monkeypatch, tmp_path):
    monkeypatch.setattr(_encoders, "_SHORTEST_READING", 16)
    for n_words, winner in [(100, "small@all"), (30, "small")]:
        X, y = table(n_words)
        found = search(small).fit(X, y)
        scores = found.leaderboard().set_index("name").score
        assert found.best_name_.split("/")[1] == winner
        assert found.best_score_ > 0.95 > 0.7 > scores["frozen/small@16/0"]
        assert ("frozen/small@all/0" in scores) == (n_words > 64)
        assert found.candidate("frozen/small@16/0").estimator["features"].max_length == 16
        assert_exports(found, tmp_path / str(n_words), X[:4])


@pytest.mark.parametrize("option", [{"max_length": 20}, {"long_texts": "chunk"}])
def test_the_user_s_setting_is_the_only_reading(small, monkeypatch, option):
    monkeypatch.setattr(_encoders, "_SHORTEST_READING", 16)
    found = search(small, **option).fit(*table(100))
    assert sorted(found.leaderboard().name) == ["frozen/small/0", "frozen/small/1"]
    assert found.best_estimator_.estimator_["features"].get_params().items() >= option.items()


def test_n_grams_read_the_whole_text_and_so_do_their_exports(small, tmp_path):
    X, y = table(700)
    found = search(small, kinds=["ngrams", "blend"], max_length=20).fit(X, y)
    assert found.leaderboard().set_index("name").score["ngrams/small"] == 1
    for name in ("ngrams/small", "blend/frozen/small/1"):
        exported = assert_exports(found.candidate(name).fit(X, y), tmp_path / name[:3], X[:6])
        assert exported.predict(X).tolist() == y.tolist()


def test_encoders_with_one_vocabulary_share_their_n_grams(small, model_folder, texts, labels):
    models = [small, skbert.BertLayerFeaturizer(small, pooling="max"), model_folder("roberta")]
    found = ModelSearchCV(models, kinds=["ngrams"], time_limit=None, cv=2).fit(texts, labels)
    assert sorted(found.leaderboard().model) == sorted([small, models[2]])
