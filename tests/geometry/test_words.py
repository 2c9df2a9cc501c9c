"""Analogies, neighbours and projections."""

import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from transformers import AutoTokenizer

from skbert.geometry import evaluate_analogies, nearest_words, project_words
from skbert.geometry._analogies import _rank
from tests.models import TINY, load_reference, states_of_ids

WORDS = "the and you for your that with this was have not are can but will from".split()  # noqa: SIM905
KINDS = [("bert", ""), ("roberta", "Ġ"), ("xlm-roberta", "▁")]
FILE = (
    ": first\r\nthe and you for\n\n  your that\twith this \n"
    ":second one\nwas have zebraish are\nnot are can but"
)


@cache
def state_of(model, token, framed):
    ids = [load_reference(model)[0].convert_tokens_to_ids(token)]
    return states_of_ids(model, input_ids=[0, *ids, 2] if framed else ids)[int(framed)]


def slow_rank(vectors, a, b, c, answer, query_words):
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    order = np.argsort(cdist([units[b] - units[a] + units[c]], units, "cosine")[0]).tolist()
    return [k for k in order if query_words or k not in {a, b, c} - {answer}].index(answer) + 1


@given(st.lists(st.tuples(*[st.integers(0, 11)] * 4), min_size=1), st.integers(0, 99))
def test_ranks_equal_a_sort_of_the_cosines(questions, seed):
    vectors = np.random.default_rng(seed).normal(size=(12, 5))
    for (direction, query_words), found in _rank(vectors, np.array(questions)).items():
        asked = [q if direction == "forward" else (q[1], q[0], q[3], q[2]) for q in questions]
        assert found.tolist() == [slow_rank(vectors, *q, query_words) for q in asked]


def test_equal_vectors_are_no_perfect_score():
    assert _rank(np.ones((9, 4)), np.array([[0, 1, 2, 3]]))["forward", False].tolist() == [6]


@pytest.mark.parametrize("special_tokens", [False, True])
def test_analogies_at_every_layer_cost_one_pass(bert, special_tokens, tmp_path, work):
    (tmp_path / "questions").write_text(FILE, encoding="utf-8-sig", newline="")
    found = evaluate_analogies(bert, tmp_path / "questions", special_tokens=special_tokens)
    tokenizer, model = load_reference(bert)
    assert (found.n_questions, found.n_usable) == (4, 3)
    assert found.questions.usable.tolist() == [True, True, False, True]
    ids = torch.arange(len(tokenizer))[:, None]
    ids = torch.cat([0 * ids, ids, 0 * ids + 2], dim=1) if special_tokens else ids
    with torch.no_grad():
        layers = [
            h[:, int(special_tokens)] for h in model(ids, output_hidden_states=True).hidden_states
        ]
    sources = [model.get_input_embeddings().weight.detach(), *layers]
    asked = [tokenizer.convert_tokens_to_ids(WORDS[k : k + 4]) for k in (0, 4, 10)]
    expected = np.array([[slow_rank(v.numpy(), *q, False) for v in sources] for q in asked])
    assert found.ranks().columns.tolist() == ["table", 0, 1, 2, 3, 4]
    assert_allclose(found.ranks(), expected, atol=1)

    ranks = found.ranks(direction="both", query_words=True)
    assert_allclose(
        found.top_k(1500, direction="both", query_words=True).loc[1500], (ranks <= 1500).mean()
    )
    sections = found.by_section(1500)
    assert sections.questions.to_dict() == {"first": 2, "second one": 1}
    assert_allclose(sections.loc["first"][:-1], (found.ranks()[:2] <= 1500).mean())
    among_words = evaluate_analogies(
        bert, tmp_path / "questions", special_tokens=special_tokens, candidates="words", layers=[2]
    )
    assert (among_words.ranks()[2] <= found.ranks()[2]).all()
    assert among_words.ranks()[2].sum() < found.ranks()[2].sum()
    assert work == [4] * len(tokenizer)


@pytest.mark.parametrize("as_gensim", [False, True])
def test_the_baseline_is_cut_to_its_first_words_and_the_questions(bert, as_gensim):
    names = [f"filler{k}" for k in range(30)] + WORDS[:7]
    vectors = np.random.default_rng(0).normal(size=(len(names), 6)).astype(np.float32)
    baseline = dict(zip(names, vectors, strict=True))
    if as_gensim:
        baseline = pytest.importorskip("gensim.models").KeyedVectors(6)
        baseline.add_vectors(names, vectors)
    questions = [("The", "and", "you", "for"), WORDS[4:8]]
    found = evaluate_analogies(bert, questions, layers="table", baseline=baseline, baseline_size=9)
    kept = np.vstack([vectors[:9], vectors[30:]])
    assert_allclose(found.ranks()["baseline"], [slow_rank(kept, 9, 10, 11, 12, False), np.nan])
    assert found.top_k(99).loc[99, "baseline"] == 0.5
    assert found.top_k(99, shared=True).loc[99, "baseline"] == 1


@pytest.mark.parametrize("family", [family for family, _ in KINDS])
def test_questions_in_other_forms(model_folder, family):
    rows = [("one", *WORDS[:4]), ("two", "the and", *WORDS[:3]), ("two", *WORDS[4:8])]
    table = pd.DataFrame(rows, columns=["section", *"abcd"])
    found = evaluate_analogies(model_folder(family), table.iloc[:, ::-1], layers=0)
    assert found.questions.equals(table.assign(usable=[True, False, True]))
    lines = ["# my own questions", "a\tb\tc\td", " ".join(WORDS[:4]), " ".join(WORDS[4:8])]
    again = evaluate_analogies(model_folder(family), lines, layers=0)
    assert again.ranks()[0].tolist() == found.ranks()[0].tolist()


def test_a_start_token_frames_a_word_where_the_tokenizer_adds_none(model_folder, tmp_path):
    model = str(shutil.copytree(model_folder("gpt2"), tmp_path / "gpt2"))
    AutoTokenizer.from_pretrained(model, bos_token="<s>").save_pretrained(model)
    ids = load_reference(model)[0].convert_tokens_to_ids(["Ġthe", "Ġand"])
    u, v = (states_of_ids(model, input_ids=[0, token])[1, 2] for token in ids)
    found = nearest_words(model, "the", layer=2, vocabulary=["and"], special_tokens=True)
    assert_allclose(found.distance, cdist([u], [v], "cosine")[0], atol=1e-5)


def test_a_real_table_solves_an_analogy():
    found = evaluate_analogies(TINY, ["Man Woman King Queen"], layers="table")
    assert found.ranks().iloc[0, 0] < found.ranks(query_words=True).iloc[0, 0] <= 5


@pytest.mark.parametrize(("family", "mark"), KINDS)
@pytest.mark.parametrize(
    ("layer", "metric", "framed"), [(2, "cosine", True), ("all", "euclidean", False)]
)
def test_neighbours_and_projection(model_folder, family, mark, layer, metric, framed):
    model = model_folder(family)
    states = np.array([state_of(model, mark + word, framed) for word in WORDS])
    vectors = states.mean(axis=1) if layer == "all" else states[:, layer]
    options = {"layer": layer, "metric": metric, "special_tokens": framed, "n_neighbors": 3}
    options["vocabulary"] = [*WORDS[1:], "zebraish"]
    found = nearest_words(model, WORDS[:2], **options)
    distances = cdist(vectors[:2], vectors, metric)
    distances[:, 0] = distances[1, 1] = np.inf
    order = distances.argsort(axis=1)[:, :3]
    assert found.neighbor.tolist() == [WORDS[k] for k in order.ravel()]
    assert_allclose(found.distance, np.sort(distances)[:, :3].ravel(), atol=1e-4)

    projected = project_words(model, WORDS[:2], **options)
    assert set(projected.index) == {*WORDS[:2], *found.neighbor}
    assert projected.index[projected.chosen].tolist() == WORDS[:2]
    shown = vectors[[WORDS.index(word) for word in projected.index]]
    shown = shown / np.linalg.norm(shown, axis=1, keepdims=True) if metric == "cosine" else shown
    assert_allclose(projected[["x", "y"]], PCA(2).fit_transform(shown), atol=1e-3)


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_faiss_finds_what_a_full_scan_does(bert, metric, monkeypatch):
    found = nearest_words(bert, WORDS, metric=metric)
    monkeypatch.setenv("SKBERT_NEIGHBORS", "numpy")
    assert found.equals(nearest_words(bert, WORDS, metric=metric))
    assert not found.neighbor.str.startswith("##").any()


def test_clear_errors(bert):
    for call, message in [
        (lambda: nearest_words(TINY, "xylophonist"), r"'xylophonist' becomes \['x', '##yl"),
        (lambda: nearest_words(TINY, ["cat", "🦄"]), r"'🦄' becomes \['\[UNK\]'\]"),
        (lambda: nearest_words(bert, "the", layer=9), "layers 0 to 4"),
        (lambda: nearest_words(bert, "the", layer=["table", 1]), "alone"),
        (lambda: nearest_words(bert, "the", vocabulary=["zebraish"]), "No word of vocabulary"),
        (lambda: project_words(bert, "the", n_neighbors=0), "three words"),
        (lambda: evaluate_analogies(bert, [": x", "a b c"]), "Line 2 .* not four words"),
        (lambda: evaluate_analogies(bert, [("a", "a", "a", None)]), "Line 1 .* not four words"),
        (lambda: evaluate_analogies(bert, [("a a", "a", "a")]), "Line 1 .* not four words"),
        (lambda: nearest_words(bert, pd.DataFrame({"the": ["and"]})), "one of its columns"),
        (lambda: evaluate_analogies(bert, [": x"]), "no questions"),
        (lambda: evaluate_analogies(bert, ["🦄 a a a"]), "None of the 1"),
        (lambda: evaluate_analogies(bert, ["a a a a"], baseline={"b": [1]}), "no usable question"),
        (lambda: evaluate_analogies(bert, ["a a a a"], baseline={"a": [np.nan]}), "'a' is not"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
