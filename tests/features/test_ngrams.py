import shutil

import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

from skbert import TokenNgramVectorizer
from tests.models import load_reference
from tests.text_contract import TEXT_CHECKS


@pytest.mark.parametrize("check", TEXT_CHECKS)
def test_the_text_contract(check, bert, texts, labels):
    check(TokenNgramVectorizer(bert), texts, labels)


@pytest.mark.parametrize("family", ["bert", "roberta", "gpt2"])
def test_it_equals_scikit_learn_on_the_tokens(model_folder, texts, family):
    tokenizer = load_reference(model_folder(family))[0]

    def tokens(text):
        return tokenizer.convert_ids_to_tokens(tokenizer(text)["input_ids"])

    options = {"token_pattern": None, "lowercase": False, "sublinear_tf": True}
    options |= {"tokenizer": tokens, "ngram_range": (1, 2)}
    singles = TfidfVectorizer(**options | {"ngram_range": (1, 1)}).fit(texts[:30]).vocabulary_
    shared = TfidfVectorizer(min_df=2, **options).fit(texts[:30]).vocabulary_
    expected = TfidfVectorizer(vocabulary={*singles, *shared}, **options).fit(texts[:30])
    found = TokenNgramVectorizer(model_folder(family)).fit(texts[:30])
    alone = TokenNgramVectorizer(model_folder(family), bigrams=False).fit(texts[:30])
    assert sorted(alone.get_feature_names_out()) == sorted(singles)
    names, new = found.get_feature_names_out(), [*texts[25:], "", "no no no no", "😀"]
    assert sorted(names) == sorted(expected.vocabulary_)
    columns = [expected.vocabulary_[name] for name in names]
    assert_allclose(found.transform(new).toarray(), expected.transform(new)[:, columns].toarray())


@pytest.mark.parametrize("family", ["bert", "xlm-roberta"])
def test_what_both_texts_of_a_pair_have_is_a_feature_of_its_own(model_folder, family):
    ngrams = TokenNgramVectorizer(model_folder(family), pairs=True).fit(
        [("the train is", "the train was"), ("the train is", "the train was late")]
    )
    names = [name.replace("▁", "") for name in ngrams.get_feature_names_out()]
    assert {"the (both)", "the train (both)", "is", "train was"} <= set(names)
    assert "train" not in names
    assert "train is" not in names  # it is in two rows, but in only one text


def test_the_commonest_are_kept_and_the_model_is_not_needed_again(bert, tmp_path):
    folder = shutil.copytree(bert, tmp_path / "model")
    ngrams = TokenNgramVectorizer(folder, max_features=3).fit(["the train", "door the", "the"])
    shutil.rmtree(folder)
    assert sorted(ngrams.get_feature_names_out()) == ["</s>", "<s>", "the"]
    assert_allclose(ngrams.transform(["a"]).toarray(), [[0.5**0.5, 0.5**0.5, 0]])
