import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skbert
from skbert import BertLayerFeaturizer, CalibratedClassifier, ModelSearchCV, TokenNgramVectorizer
from skbert.inspection import explain
from tests.model_selection.test_abstaining import X, Y, searched
from tests.models import TINY
from tests.tickets import TEXT, inputs, tickets
from tests.topics import keyword_texts

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.DataWarning")
TEXTS, KEYWORDS = keyword_texts(9, seed=2)


def top_words(words):
    return words.loc[words.groupby("row").weight.idxmax()]


@pytest.mark.parametrize("case", ["ngrams", "frozen", "tuned", "blend", "labels", "numbers"])
def test_a_planted_keyword_weighs_most(case):
    words = explain(searched(case), TEXTS)
    assert list(words) == ["row", "word", "start", "end", "weight"]
    assert words.word.tolist() == " ".join(TEXTS).split()
    rows = np.flatnonzero(KEYWORDS == "door") if case == "numbers" else np.arange(9)
    assert top_words(words).word.to_numpy()[rows].tolist() == KEYWORDS[rows].tolist()


@pytest.fixture(scope="module")
def words_model():
    return make_pipeline(CountVectorizer(), LogisticRegression()).fit(X, Y == "door")


@given(st.lists(st.text(max_size=30), min_size=1, max_size=3))
def test_offsets_point_at_the_words(words_model, texts):
    for model in (words_model, searched("ngrams")):
        words = explain(model, texts)
        assert [texts[w.row][w.start : w.end] for w in words.itertuples()] == words.word.tolist()
        assert "".join(words.word) == "".join("".join(texts).split())


def test_words_in_other_scripts(words_model):
    words = explain(words_model, ["Don't, हिन्दी 東京 😀!"]).word.tolist()
    assert words == ["Don't", ",", "हिन्दी", "東", "京", "😀", "!"]


def test_occlusion_is_the_fall_in_log_odds(words_model):
    model = CalibratedClassifier(words_model, temperature=0.5).fit(X, Y == "door")
    parts, whole = TEXTS[2].split(), model.decision_function(TEXTS[2:3])
    without = [" ".join(parts[:k] + parts[k + 1 :]) for k in range(len(parts))]
    expected = whole - model.decision_function(without)
    assert_allclose(explain(model, TEXTS[2:3]).weight, expected, atol=1e-9)
    assert_allclose(explain(model, TEXTS[2:3], labels=[False]).weight, -expected, atol=1e-9)


@pytest.mark.parametrize("family", ["gpt2", "bert"])
@pytest.mark.parametrize("kind", ["ngrams", "layer 0"])
def test_exact_contributions_add_up_to_the_prediction(model_folder, family, kind, work):
    name, text = model_folder(family), "the door was the door you to"
    steps = [TokenNgramVectorizer(name)]
    if kind == "layer 0":
        steps = [BertLayerFeaturizer(name, layer=0), StandardScaler()]
    model = make_pipeline(*steps, Ridge()).fit(X, 5.0 * (Y == "door"))
    work.clear()
    total = explain(model, [text]).weight.sum()
    assert len(work) <= 2  # no text was run without each of its words
    if family == "gpt2":  # it has no special tokens, which would keep a share
        assert total + model[-1].intercept_ == pytest.approx(model.predict([text])[0], abs=1e-3)
    assert top_words(explain(model, [text])).word.item() == "door"


def test_a_long_text_takes_few_passes(words_model, monkeypatch):
    text, sizes, scores = (
        "the my " * 300 + "door " + "it was " * 100,
        [],
        LogisticRegression.decision_function,
    )
    monkeypatch.setattr(
        LogisticRegression,
        "decision_function",
        lambda m, X: sizes.append(X.shape[0]) or scores(m, X),
    )
    words = explain(words_model, [text], labels=[True], max_passes=80)
    assert len(words) == 801
    assert top_words(words).word.item() == "door"
    assert sum(sizes) <= 82
    assert len(sizes) <= 4


@pytest.mark.parametrize("kinds", [["ngrams"], ["frozen"]])
def test_pairs(kinds):
    pairs = pd.DataFrame({"question": ["it was you"] * len(X), "answer": X})
    search = ModelSearchCV([TINY], pairs=True, kinds=kinds, cv=2, time_limit=None).fit(pairs, Y)
    top = top_words(explain(search, pairs[:6]))
    assert set(top.column) == {"answer"}
    assert [X[w.row][w.start : w.end] for w in top.itertuples()] == Y[:6].tolist()
    assert set(explain(search, [("it", "my door")]).column) == {0, 1}


@pytest.mark.parametrize("kinds", [["ngrams"], ["frozen"]])
def test_a_tables_texts_and_columns(kinds):
    table = tickets()
    search = ModelSearchCV([TINY], text=TEXT[::-1], kinds=kinds, cv=2, time_limit=None)
    words = explain(search.fit(inputs(table), table.team), inputs(table)[:40])
    for word in words[words.column.isin(TEXT)].itertuples():
        assert table[word.column][word.row][word.start : word.end] == word.word
    top, teams = top_words(words), table.team[:40].to_numpy()
    is_by_007 = (table.reporter[:40] == "007").to_numpy()
    assert np.mean(top.word[is_by_007] == "007") > 0.9
    assert np.mean(top.column[teams == "planning"] == "points") > 0.7
    is_of_topic = np.isin(teams, ["train", "coffee", "door"])
    assert np.mean(top.word[is_of_topic] == teams[is_of_topic]) > 0.8
    shown = skbert.predict_table(search, inputs(table)[:40], explain=True).explanation
    assert shown[is_by_007].str.contains("reporter=007").all()


def test_mistakes(words_model):
    with pytest.raises(ValueError, match="no class 'cat'"):
        explain(words_model, ["a"], labels=["cat"])
    with pytest.raises(ValueError, match="must match"):
        explain(words_model, ["a"], labels=[True, False])
    with pytest.raises(ValueError, match="max_passes"):
        explain(words_model, ["a"], max_passes=0)
    assert explain(words_model, ["", " "]).empty


def test_the_report_marks_words_and_keeps_them_as_text(tmp_path):
    texts, y = [*X, "<script>door</script> & <b>"], [*Y, "train"]
    search = ModelSearchCV([TINY], kinds=["ngrams"]).fit(texts, y)
    for report in (
        skbert.report(search, texts, y),
        skbert.evaluate(search, texts[-4:], [*y[-4:-1], "coffee"]),
    ):
        report.write_html(tmp_path / "page.html")
        page = (tmp_path / "page.html").read_text()
        assert "<script" not in page
        assert "<b>" not in page
    skbert.report(search, texts, y).write_html(tmp_path / "page.html")
    assert "<mark>door</mark>" in (tmp_path / "page.html").read_text()
