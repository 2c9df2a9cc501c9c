import json
from functools import cache

import numpy as np
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skbert
from skbert.datasets import load_demo
from skbert.exceptions import InputError, SkbertWarning
from skbert.export._vocabulary import pruned_rules, tokens_to_keep
from skbert.text import count_unusual, spelling_of
from tests.export.helpers import NEW, X, Y, load
from tests.models import FAMILIES, TINY, _train_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.TruncationWarning")
TEXTS = load_demo().text.tolist()


def frozen(folder, **options):
    return make_pipeline(
        skbert.BertLayerFeaturizer(folder, layer=1, **options), LogisticRegression()
    )


def vocabulary(folder):
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()


@cache
def tokenizers_of(kind):
    """Return a whole tokenizer, its pruned form, and the ids that are kept."""
    if kind == "unigram":
        whole = tokenizers.SentencePieceUnigramTokenizer()
        options = {"special_tokens": ["<unk>"], "unk_token": "<unk>", "show_progress": False}
        whole.train_from_iterator(TEXTS, 1500, **options)
        whole.add_special_tokens(["<s>", "</s>"])
        ends = [(name, whole.token_to_id(name)) for name in ("</s>", "<s>")]
        whole.post_processor = tokenizers.processors.Sequence(
            [tokenizers.processors.RobertaProcessing(*ends)]
        )
    else:
        whole = _train_tokenizer(kind).backend_tokenizer
    rules = json.loads(whole.to_str()) | {"padding": None, "truncation": None}
    kept = tokens_to_keep(rules, [spelling_of(list(zip(X)))], [""])
    both = (json.dumps(each) for each in (rules, pruned_rules(rules, kept)))
    return *map(tokenizers.Tokenizer.from_str, both), kept


@pytest.mark.parametrize("kind", ["wordpiece", "sentencepiece", "bytes", "bare bytes", "unigram"])
@given(st.one_of(st.text(max_size=20), st.sampled_from(" ".join(TEXTS).split())))
def test_any_text_encodes_and_kept_tokens_are_found_as_before(kind, text):
    whole, pruned, kept = tokenizers_of(kind)
    assert pruned.get_vocab_size() == len(kept) < 0.9 * whole.get_vocab_size()
    before, after = whole.encode(text), pruned.encode(text)
    assert [whole.id_to_token(k) for k in kept[after.ids]] == [*map(pruned.id_to_token, after.ids)]
    if np.isin(before.ids, kept).all():
        assert kept[after.ids].tolist() == before.ids
    if "bytes" in kind:
        assert "".join(after.tokens) == "".join(before.tokens)


def assert_prunes(model, folder, source):
    """On texts that lose no token, it must give just what the estimator does."""
    found = skbert.export_onnx(model, folder, prune_vocabulary=True, check_texts=X[:20])
    assert found.size_mb < skbert.export_onnx(model, folder.with_name("whole")).size_mb
    whole, kept = tokenizers.Tokenizer.from_file(f"{source}/tokenizer.json"), vocabulary(folder)
    words = " ".join(TEXTS[:60]).split()
    texts = [" ".join(words[k : k + 3]) for k in range(0, len(words), 3)]
    same = [t for t in texts if {*whole.encode(t).tokens, *whole.encode(" " + t).tokens} <= {*kept}]
    assert 20 < len(same) < len(texts)
    assert_allclose(load(folder).predict_proba(same), model.predict_proba(same), atol=1e-4)
    assert np.isfinite(load(folder).predict_proba(NEW)).all()


@pytest.mark.filterwarnings("ignore:With the pruned")
@pytest.mark.parametrize(
    "family",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name not in ("bert", "roberta", "minilm")))
        for name in FAMILIES
        if name not in ("t5", "xlnet")  # torch cannot export them, pruned or not
    ],
)
def test_each_family(model_folder, tmp_path, family):
    source = model_folder(family)
    assert_prunes(frozen(source, prefix="the question: ").fit(X, Y), tmp_path / "onnx", source)


@pytest.mark.filterwarnings("ignore:With the pruned")
def test_a_blend_of_ngrams_and_a_tuned_model(bert, tmp_path):
    ngrams = make_pipeline(skbert.TokenNgramVectorizer(bert), LogisticRegression())
    model = skbert.BlendClassifier(ngrams, skbert.BertFineTuneClassifier(bert, layer=0))
    assert_prunes(model.fit(TEXTS[:200], np.resize(Y, 200)), tmp_path / "onnx", bert)


def test_a_rare_word_leaves_no_mark_and_a_common_one_is_kept(tmp_path):
    def kept(added):
        texts = [f"{text} {word}" for text, word in zip(X, added + [""] * 90, strict=False)]
        model = skbert.BertFineTuneClassifier(TINY, layer=0, max_epochs=1)
        model.fit(texts + texts[:1] * 9, [*Y, *[Y[0]] * 9])
        skbert.export_onnx(model, tmp_path, prune_vocabulary=True)
        return vocabulary(tmp_path)

    plain = kept([])
    assert len(plain) < 21_000
    assert not {"kyrgyzstan", "\N{CYRILLIC SMALL LETTER ZHE}"} & plain.keys()
    assert kept(["kyrgyzstan " * 20, "\N{CYRILLIC SMALL LETTER ZHE}"]) == plain
    assert "kyrgyzstan" in kept(["Kyrgyzstan"] * 5)


@given(st.lists(st.text("abcж ", max_size=8), min_size=1, max_size=30), st.text("abc", max_size=5))
def test_unusual_trigrams_are_counted_as_in_a_loop(texts, word):
    starts = {" " + " ".join(text.split()) for text in [*texts, *(f"a{k}" for k in range(5))]}
    runs = [word[k : k + 3] for k in range(len(word) - 2)]
    expected = sum(sum(run in text for text in starts) < 5 for run in runs)
    found = count_unusual([word, "東"], [spelling_of(list(zip(starts)))])
    assert found.tolist() == [expected, np.inf]


def test_it_reports_and_warns_as_int8_does(bert, tmp_path):
    model = frozen(bert).fit(X, Y)
    foreign = [" ".join(TEXTS[k].split()[::-1]) for k in range(200, 400)]
    options = {"prune_vocabulary": True, "quantize": "int8", "check_texts": foreign}
    with pytest.warns(SkbertWarning, match="In int8 and with the pruned.*and prune_vocabulary="):
        found = skbert.export_onnx(model, tmp_path, **options)
    assert found.agreement == np.mean(load(tmp_path).predict(foreign) == model.predict(foreign))


@pytest.mark.filterwarnings("ignore:With the pruned")
def test_a_model_of_an_earlier_release_goes_by_the_texts_to_check(bert, tmp_path):
    model = frozen(bert).fit(X, Y)
    skbert.export_onnx(model, tmp_path, prune_vocabulary=True)
    expected, state = vocabulary(tmp_path), model[0].__getstate__()
    del state["_spelling"], model[0]._spelling
    model[0].__setstate__(state | {"_skbert_state_version": 3})
    with pytest.raises(InputError, match="earlier release"):
        skbert.export_onnx(model, tmp_path, prune_vocabulary=True)
    skbert.export_onnx(model, tmp_path, prune_vocabulary=True, check_texts=X)
    assert vocabulary(tmp_path) == expected
