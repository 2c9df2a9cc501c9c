"""A saved model or an export does not give its training texts away."""

import hashlib
import io
import pickle
import zipfile

import pytest

import skbert
from skbert import BertLayerFeaturizer, LayerSearchCV, ModelSearchCV
from skbert.exceptions import DataWarning
from tests.models import TINY, load_reference
from tests.stored.samples import FOLDER, LABELS, TEXTS

SECRET = "Margit Oyelaran was diagnosed with chronic leukemia last winter"
pytestmark = pytest.mark.filterwarnings("ignore::skbert.exceptions.BaselineWarning")


def unzipped(content):
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return b"".join(unzipped(archive.read(name)) for name in archive.namelist())


def digest(text):
    return hashlib.blake2b(text.encode(), digest_size=8).digest()


@pytest.mark.parametrize("pairs", [False, True])
def test_no_two_words_of_a_single_text_are_kept_together(demo, pairs, tmp_path):
    texts = [*demo.text[:100], SECRET, SECRET.upper(), f"{SECRET} "]
    X = list(zip(demo.text[100:203], texts, strict=True)) if pairs else texts
    search = ModelSearchCV([TINY], kinds=["ngrams"], cv=2, pairs=pairs).fit(X, demo.label[:103])
    model = search.candidate(search.best_name_).set_params(estimator__features__bigrams=True)
    skbert.save(model.fit(X, demo.label[:103]), tmp_path / "model")
    names = skbert.load(tmp_path / "model").estimator_["features"].get_feature_names_out()
    tokenize = load_reference(TINY)[0].tokenize
    distinct = [*demo.text[: 203 if pairs else 100], SECRET]
    spelled = [f" [CLS] [SEP] {' '.join(tokenize(text))} [SEP] " for text in distinct]
    bigrams = [name.removesuffix(" (both)") for name in names]
    bigrams = [name for name in bigrams if " " in name and not name.startswith("[CLS]")]
    assert len(bigrams) > 50
    assert min(sum(f" {bigram} " in text for text in spelled) for bigram in bigrams) >= 2


@pytest.mark.parametrize("is_of_layers", [False, True])
def test_the_digests_of_the_texts_stay_in_the_cache(bert, demo, tmp_path, is_of_layers):
    texts, y, cache = ["secret", *demo.text[1:60]], demo.label[:60], tmp_path / "cache"
    search = (
        LayerSearchCV(BertLayerFeaturizer(bert, cache=cache), layers=[0], cv=2)
        if is_of_layers
        else ModelSearchCV([bert], kinds=["ngrams"], cv=2, cache=cache)
    )
    skbert.save(search.fit(texts, y), tmp_path / "model")
    assert digest("secret") in (cache / "skbert-cache.sqlite3").read_bytes()
    assert digest("secret") not in unzipped((tmp_path / "model").read_bytes()) + pickle.dumps(
        search
    )
    skbert.clear_cache()
    model = skbert.load(tmp_path / "model")
    with pytest.warns(DataWarning, match="trained on 60 of these 60"):
        skbert.evaluate(model, texts, y, cache=cache)
    elsewhere = skbert.evaluate(model, texts, y, cache=None)
    assert elsewhere.to_dict()["n_rows_trained_on"] is None
    assert "could not be checked" in elsewhere.recommendation


def test_a_stored_model_s_digests_still_serve_but_are_not_saved_again(tmp_path):
    path = FOLDER / "06cd16a/best-ngrams.skbert"
    with pytest.warns(DataWarning, match="trained on 12 of these 12"):
        skbert.evaluate(model := skbert.load(path), TEXTS, LABELS)
    skbert.save(model, tmp_path / "model")
    assert digest(TEXTS[0]) in unzipped(path.read_bytes())
    assert digest(TEXTS[0]) not in unzipped((tmp_path / "model").read_bytes())
