import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import skbert
from skbert import BertLayerFeaturizer, BertSpanFeaturizer
from skbert.encoder import _encoder
from skbert.exceptions import InputError
from tests import text_contract
from tests.models import FAMILIES, N_BLOCKS, POOL, TINY, WIDTH, load_reference, states_of_ids

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.TokenizerWarning")
POOLS = {"mean": POOL["mean"], "max": POOL["max"], "first": POOL["cls"], "last": POOL["last"]}
TOKENIZERS = ["bert", "roberta", "xlm-roberta", "gpt2"]
TEXTS = [
    "The café was naïve, unbelievably so.",
    "We 😀 like 東京 and  cafe\u0301s 👩‍👩‍👧",
    " the bank by the bank",
]


def words_of(texts):
    return [(text, *word.span()) for text in texts for word in re.finditer(r"\S+", text)]


def tokens_of(name, text, start, end, prefix=""):
    """Return the ids of all tokens, which are special, and those that overlap the span."""
    options = {"return_offsets_mapping": True, "return_special_tokens_mask": True}
    found = load_reference(name)[0](prefix + text, **options)
    special, shift = np.array(found["special_tokens_mask"], bool), len(prefix)
    overlaps = [s < end + shift and e > start + shift for s, e in found["offset_mapping"]]
    return np.array(found["input_ids"]), special, np.flatnonzero(overlaps & ~special)


def reference(name, rows, pooling="mean", prefix=""):
    vectors = []
    for row in rows:
        ids, _, chosen = tokens_of(name, *row, prefix)
        vectors.append(POOLS[pooling](states_of_ids(name, input_ids=ids.tolist())[chosen]))
    return np.stack(vectors)


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gives_the_states_of_transformers(model_folder, family):
    name, rows = model_folder(family), words_of(TEXTS[:1])
    assert_close(BertSpanFeaturizer(name, layer="all").fit_transform(rows), reference(name, rows))


@pytest.mark.parametrize("family", [*TOKENIZERS, TINY])
@pytest.mark.parametrize(
    ("pooling", "prefix"), [("mean", ""), ("first", "query: "), ("last", "é:"), ("max", "")]
)
def test_words_phrases_and_parts_of_tokens(model_folder, family, pooling, prefix):
    name = TINY if family == TINY else model_folder(family)
    inside_a_token, phrase = (TEXTS[2], 2, 4), (TEXTS[0], 4, 18)
    rows = [*words_of(TEXTS), inside_a_token, phrase, (TEXTS[1], 11, 12), phrase][::-1]
    featurizer = BertSpanFeaturizer(name, layer="all", pooling=pooling, prefix=prefix)
    assert_close(featurizer.fit_transform(rows), reference(name, rows, pooling, prefix))


@given(
    st.sampled_from(TOKENIZERS),
    st.text("ab the,é\u0301😀東\n", min_size=1, max_size=14),
    st.sampled_from(["", "q: "]),
    st.data(),
)
def test_any_span_of_any_text(model_folder, family, text, prefix, data):
    name, start = model_folder(family), data.draw(st.integers(0, len(text) - 1))
    end = data.draw(st.integers(start + 1, len(text)))
    trimmed = text, start, start + len(text[start:end].rstrip())
    featurizer = BertSpanFeaturizer(name, layer="all", prefix=prefix)
    if trimmed[2] > start and len(tokens_of(name, *trimmed, prefix)[2]):
        found = featurizer.fit_transform([(text, start, end)])
        assert_close(found, reference(name, [trimmed], prefix=prefix))
    else:
        with pytest.raises(InputError, match=r"row 0.* no token"):
            featurizer.fit_transform([(text, start, end)])


@pytest.mark.parametrize("family", TOKENIZERS)
def test_a_space_after_a_word_does_not_bring_in_the_next(model_folder, family):
    rows = [("the train is late", 4, 9), ("the train is late", 4, 10)]
    assert_close(*BertSpanFeaturizer(model_folder(family)).fit_transform(rows))


class TestLongTexts:
    @pytest.fixture
    def text(self, demo):
        return " ".join(demo.text[:3])

    @pytest.mark.parametrize("family", TOKENIZERS)
    @pytest.mark.parametrize("prefix", ["", "my "])
    def test_each_span_is_read_from_a_window_around_it(self, model_folder, family, prefix, text):
        name, words = model_folder(family), words_of([text])
        rows = words + [(text, a[1], b[2]) for a, b in zip(words[::5], words[4::5], strict=False)]
        featurizer = BertSpanFeaturizer(name, max_length=16, prefix=prefix)
        found = featurizer.fit_transform(rows)
        ids, _, body = tokens_of(name, text, 0, len(text), prefix)
        frame = np.setdiff1d(np.arange(len(ids)), body)
        room = 16 - len(frame)
        windows = [np.union1d(frame, body[k : k + room]) for k in range(len(body) - room + 1)]
        states = [states_of_ids(name, input_ids=ids[kept].tolist())[:, -1] for kept in windows]
        assert len(windows) > room
        for row, vector in zip(rows, found, strict=True):
            chosen = tokens_of(name, *row, prefix)[2]
            (start,) = [
                k
                for k, kept in enumerate(windows)
                if np.isin(chosen, kept).all()
                and np.abs(states[k][np.isin(kept, chosen)].mean(axis=0) - vector).max() < 1e-4
            ]
            before, after = chosen[0] - body[start], body[start + room - 1] - chosen[-1]
            if len(chosen) == 1:
                assert before >= min(room // 4 - 1, chosen[0] - body[0])
                assert after >= min(room // 4 - 1, body[-1] - chosen[0])
        assert_close(featurizer.set_params(cache=None).transform(rows[9:10]), found[9:10])

    @pytest.mark.parametrize("pooling", ["mean", "max"])
    def test_a_span_that_no_window_holds_is_pooled_over_several(self, bert, pooling, monkeypatch):
        monkeypatch.setattr(_encoder, "batch_tokens", lambda device: 6)
        monkeypatch.setattr(_encoder, "_BATCH_BYTES", 1)
        text = "the train is late and my door is not on the list"
        ids = tokens_of(bert, text, 0, len(text))[0].tolist()
        assert len(ids) == 14
        parts = [states_of_ids(bert, input_ids=[0, *ids[k : k + 4], 2])[1:-1] for k in (1, 5, 9)]
        featurizer = BertSpanFeaturizer(bert, layer="all", pooling=pooling, max_length=6)
        found = featurizer.fit_transform([(text, 0, len(text))])
        assert_close(found[0], POOLS[pooling](np.concatenate(parts)))

    def test_only_the_window_that_is_needed_is_encoded(self, bert, text, work):
        text = " ".join([text] * 50)
        BertSpanFeaturizer(bert).fit_transform(words_of([text])[-3:])
        assert work == [N_BLOCKS]


class TestWork:
    @pytest.mark.parametrize("cache", [None, "auto"])
    def test_each_text_is_encoded_once(self, bert, texts, work, cache):
        rows = words_of(texts[:10]) * 2
        BertSpanFeaturizer(bert, layer=2, cache=cache).fit_transform(rows[::2] + rows[1::2])
        assert work == [2] * 10

    def test_a_grid_over_layers_and_poolings_costs_one_pass(self, bert, texts, work):
        rows = pd.DataFrame(words_of(texts[:6])).sample(frac=1, random_state=0)
        model = make_pipeline(BertSpanFeaturizer(bert), RidgeClassifier())
        grid = {"layer": range(N_BLOCKS + 1), "pooling": ["mean", "first"]}
        grid = {f"bertspanfeaturizer__{name}": values for name, values in grid.items()}
        GridSearchCV(model, grid, cv=2, error_score="raise").fit(rows, rows[1] % 2)
        assert sum(work) == 6 * N_BLOCKS

    def test_small_batches_and_a_folder_give_the_same(
        self, bert, texts, work, tmp_path, monkeypatch
    ):
        rows = words_of(texts[:10])
        featurizer = BertSpanFeaturizer(bert, layer=[3, 1], cache=None).fit(rows)
        expected = featurizer.transform(rows)
        monkeypatch.setattr(_encoder, "batch_tokens", lambda device: 40)
        monkeypatch.setattr(_encoder, "_BATCH_BYTES", 1)
        featurizer.set_params(cache=tmp_path).transform(rows[::40])
        assert_close(featurizer.transform(rows), expected)
        skbert.clear_cache()
        assert_close(featurizer.transform(rows), expected)
        assert work == [3] * 20

    def test_what_cannot_fit_leaves_the_cache_alone(self, bert, demo, work, monkeypatch):
        monkeypatch.setenv("SKBERT_CACHE_MB", "1")
        earlier = BertLayerFeaturizer(bert)
        earlier.fit_transform(["Keep me."])
        BertSpanFeaturizer(bert, layer="all").fit_transform(words_of(demo.text[:150]))
        assert skbert.cache_info().entries == N_BLOCKS + 1

    @pytest.mark.slow
    def test_workers_give_the_same(self, bert, demo):
        rows = words_of(demo.text[:200])
        found = BertSpanFeaturizer(bert, cache=None, n_jobs=2).fit_transform(rows)
        assert_close(found, BertSpanFeaturizer(bert).fit_transform(rows))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("a cat", 2, 9), r"2 to 9 \(row 1 \(index 7\)\) lies outside its text of 5 characters"),
        (("a cat", -3, 5), r"row 1 .* lies outside"),
        (("a cat", 5, 2), r"row 1 .* ends before it starts"),
        (("a cat", 3, 3), r"row 1 .* no token"),
        (("a {}  cat", 4, 5), r"row 1 .* no token, only ' '"),
        (("a \u200b cat", 2, 3), r"row 1 .* no token, only '\\u200b'"),
        (("", 0, 0), r"row 1 .* no token"),
        (("a cat", 2.5, 5), r"start \(row 1 .* is 2.5. It must be a whole number"),
        (("a cat", 2, None), r"end \(row 1 .* whole number"),
        (("a cat", 2, "cat"), r"end \(row 1 .* whole number"),
        ((None, 0, 1), r"row 1 .* is missing"),
    ],
)
def test_a_bad_span_is_an_error_that_names_its_row(bert, row, message, work):
    X = pd.DataFrame([("a cat", 0, 1), row], index=[3, 7], columns=["text", "start", "end"])
    with pytest.raises(InputError, match=message) as caught:
        BertSpanFeaturizer(bert).fit_transform(X)
    assert (caught.value.rows, work) == ([1], [])


@pytest.mark.parametrize("X", [["a cat"], "a cat", [("a", "cat")], pd.DataFrame({"text": ["a"]})])
def test_plain_texts_are_refused(bert, X):
    with pytest.raises(ValueError, match="text, start and end"):
        BertSpanFeaturizer(bert).fit(X)


def test_bad_settings_are_refused(bert, monkeypatch):
    rows = words_of(TEXTS)
    for pooling in ("cls", None):
        with pytest.raises(ValueError, match="pooling must be one of 'mean', 'first'"):
            BertSpanFeaturizer(bert, pooling=pooling).fit(rows)
    with pytest.raises(ValueError, match="use a BertSpanFeaturizer"):
        BertLayerFeaturizer(bert).fit(rows)
    monkeypatch.setattr(skbert.backends.open_checkpoint(bert, None).tokenizer, "has_offsets", False)
    with pytest.raises(InputError, match="cannot find spans"):
        BertSpanFeaturizer(bert).fit(rows)


def test_containers_agree(bert):
    rows = words_of(TEXTS)
    featurizer = BertSpanFeaturizer(bert).fit(rows)
    table = pd.DataFrame(rows, columns=["text", "start", "end"], index=np.arange(len(rows))[::-1])
    wider = table.assign(label="x")[["end", "label", "text", "start"]]
    containers = [np.array(rows), np.array(rows, dtype=object), table.astype("category"), wider]
    containers += [table.convert_dtypes(), table.astype({"end": float}), pd.Series(rows)]
    for container in [*containers, table.set_axis(["sentence", "from", "to"], axis=1)]:
        assert_close(clone(featurizer).fit_transform(container), featurizer.transform(rows))
    columns = make_column_transformer((featurizer, ["text", "start", "end"]))
    assert_close(columns.fit_transform(wider), featurizer.transform(rows))
    assert len(columns.get_feature_names_out()) == WIDTH


def test_layers_keep_their_numbers_and_can_be_normalized(bert):
    rows = words_of(TEXTS)
    featurizer = BertSpanFeaturizer(bert, layer=[-1, 1], normalize=True)
    found, expected = featurizer.fit_transform(rows), reference(bert, rows)[:, [-1, 1]]
    assert_close(found, expected / np.linalg.norm(expected, axis=2, keepdims=True))
    assert found.layers == [N_BLOCKS, 1]
    table = featurizer.set_output(transform="pandas").transform(rows)
    assert_close(table["layer1_3"], found[:, 1, 3])


def test_it_prints_and_pickles_without_a_model():
    featurizer = pickle.loads(pickle.dumps(BertSpanFeaturizer("no/such-model", layer=3)))
    assert repr(featurizer) == "BertSpanFeaturizer(layer=3, model='no/such-model')"


# The two that are left out build tables of texts alone. Their like for spans is above.
_OF_TEXTS = (text_contract.check_containers_agree, text_contract.check_missing_text_names_its_row)


@pytest.mark.parametrize("check", [c for c in text_contract.TEXT_CHECKS if c not in _OF_TEXTS])
def test_the_text_contract(bert, texts, check):
    rows = words_of(texts[:5])
    check(BertSpanFeaturizer(bert, layer=2), rows, np.arange(len(rows)) % 2)
