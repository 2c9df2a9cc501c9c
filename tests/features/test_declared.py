"""With pooling="auto", a checkpoint gives the direction that sentence-transformers gives."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skbert
from skbert import BertFineTuneClassifier, BertLayerFeaturizer, LayerSearchCV
from skbert.exceptions import InputError
from tests.models import WIDTH, reference_vectors

pytestmark = pytest.mark.filterwarnings(
    "ignore::skbert.exceptions.TruncationWarning", "ignore::skbert.exceptions.BaselineWarning"
)


def pooling(mode="mean", **options):
    return modules.Pooling(WIDTH, mode, **options)


def dense(n_in, n_out, activation=torch.nn.Tanh, **options):
    return modules.Dense(n_in, n_out, activation_function=activation(), **options)


# name: (the family, a function that gives the modules after it, and other settings)
FORMS = {
    **{m: ("bert", lambda m=m: [pooling(m)], {}) for m in modules.Pooling.POOLING_MODES},
    "several": ("mpnet", lambda: [pooling(("max", "cls", "mean_sqrt_len_tokens"))], {}),
    "dense": ("bert", lambda: [pooling("cls"), dense(WIDTH, WIDTH), modules.Normalize()], {}),
    "narrower": ("distilbert", lambda: [pooling(), dense(WIDTH, 8, torch.nn.GELU)], {}),
    "wider": (
        "modernbert",
        lambda: [
            pooling(("mean", "max")),
            modules.Normalize(),
            dense(2 * WIDTH, 9, torch.nn.ReLU),
            dense(9, 80, torch.nn.Identity, bias=False),
        ],
        {},
    ),
    "prompt": ("bert", lambda: [pooling()], {"prompt": "about: "}),
    "unpooled prompt": ("roberta", lambda: [pooling(include_prompt=False)], {"prompt": "about: "}),
    "length": ("bert", lambda: [pooling()], {"max_seq_length": 12}),
    "lower case": ("roberta", lambda: [pooling()], {"do_lower_case": True}),
}


def write(folder, source, after, prompt=None, max_seq_length=60, **options):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        first = modules.Transformer(source, max_seq_length=max_seq_length, **options)
        prompts = {"prompts": {"own": prompt}, "default_prompt_name": "own"} if prompt else {}
        model = SentenceTransformer(modules=[first, *after()], device="cpu", **prompts)
    model.save(str(folder), create_model_card=False)
    return str(folder)


@pytest.fixture
def declaring(model_folder, tmp_path):
    def make(form):
        family, after, options = FORMS[form]
        return write(tmp_path / "model", model_folder(family), after, **options)

    return make


def assert_same_direction(folder, texts, **options):
    found = BertLayerFeaturizer(folder, normalize=True).fit_transform(texts)
    model = SentenceTransformer(folder, device="cpu")
    assert_allclose(found, model.encode(texts, normalize_embeddings=True, **options), atol=2e-5)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_its_authors_vectors_and_exports(declaring, form, texts, tmp_path):
    folder, X = declaring(form), [*texts[:8], "LOUD Words", "word " * 100]
    assert_same_direction(folder, X)
    for long_texts in ("truncate", "chunk"):
        featurizer = BertLayerFeaturizer(folder, layer=[1, -1], long_texts=long_texts).fit(X)
        stack = featurizer.transform(X)
        assert stack[0].size == len(featurizer.get_feature_names_out())
        for column, layer in enumerate((1, -1)):
            alone = BertLayerFeaturizer(folder, layer=layer, long_texts=long_texts).fit_transform(X)
            assert_allclose(stack[:, column, : alone.shape[1]], alone, atol=1e-5)
            assert not stack[:, column, alone.shape[1] :].any()
        assert skbert.export_onnx(featurizer, tmp_path / "out", check_texts=X).agreement > 0.9999


def test_the_files_of_older_releases_are_read_too(declaring, texts):
    folder = Path(declaring("dense"))
    flags = {"pooling_mode_cls_token": False, "pooling_mode_max_tokens": True}
    (folder / "1_Pooling/config.json").write_text(
        json.dumps(flags | {"word_embedding_dimension": WIDTH})
    )
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 9}')
    last = SentenceTransformer(str(folder), device="cpu")[2]
    torch.save(last.state_dict(), folder / "2_Dense/pytorch_model.bin")
    (folder / "2_Dense/model.safetensors").unlink()
    assert_same_direction(str(folder), texts[:8])
    assert BertLayerFeaturizer(folder).fit(texts).max_length_ == 9


def test_an_e5_model_gets_its_prefix_unless_it_is_turned_off(bert, texts, tmp_path):
    folder = write(tmp_path / "e5-small-v2", bert, lambda: [pooling()])
    assert_same_direction(folder, texts[:8], prompt="query: ")
    X = [text[:40] for text in texts[:8]]
    for options in ({"prefix": ""}, {"pooling": "mean"}):
        found = BertLayerFeaturizer(folder, **options).fit_transform(X)
        assert_allclose(found, reference_vectors(bert, X)[:, -1], atol=1e-4)


def test_a_fitted_model_keeps_what_was_declared(declaring, texts, labels, tmp_path):
    folder = Path(declaring("narrower"))
    model = make_pipeline(BertLayerFeaturizer(folder), LogisticRegression()).fit(texts, labels)
    expected, pickled = model.predict_proba(texts), pickle.dumps(model)
    skbert.save(model, tmp_path / "named")
    skbert.save(model, tmp_path / "whole", include_encoder=True)
    shutil.rmtree(folder / "2_Dense")
    (folder / "modules.json").unlink()
    for loaded in (pickle.loads(pickled), *(skbert.load(tmp_path / n) for n in ("named", "whole"))):
        assert_allclose(loaded.predict_proba(texts), expected, atol=1e-5)


def test_a_layer_search_follows_a_declaration_that_changes(declaring, texts, labels, tmp_path):
    folder = Path(declaring("narrower"))

    def scores(cache):
        featurizer = BertLayerFeaturizer(folder, cache=cache)
        search = LayerSearchCV(featurizer, cv=2, scoring="neg_log_loss").fit(texts, labels)
        return search.cv_results_["mean_test_score"]

    before = scores(tmp_path / "cache")
    assert_allclose(before, scores("auto"), atol=1e-3)
    config = folder / "1_Pooling/config.json"
    config.write_text(config.read_text().replace('"mean"', '"max"'))
    assert_allclose(scores(tmp_path / "cache"), scores("auto"), atol=1e-3)
    assert not np.allclose(before, scores("auto"), atol=1e-3)


def test_fine_tuning_reads_texts_as_declared(bert, texts, labels, tmp_path):
    folder = write(tmp_path / "model", bert, lambda: [pooling("cls")], "about: ", 12)
    rates = {"learning_rate": 1e-12, "max_epochs": 1}
    tuned = BertFineTuneClassifier(folder, **rates).fit(texts, labels)
    assert_allclose(
        tuned.transform(texts), BertLayerFeaturizer(folder).fit_transform(texts), atol=1e-4
    )
    lower = BertLayerFeaturizer(folder, layer=2, pooling="mean", prefix="about: ", max_length=12)
    tuned.set_params(layer=2).fit(texts, labels)
    assert_allclose(tuned.transform(texts), lower.fit_transform(texts), atol=1e-4)


def test_a_module_that_skbert_cannot_run_is_named(bert, texts, tmp_path):
    folder = write(tmp_path / "model", bert, lambda: [pooling(), modules.LayerNorm(WIDTH)])
    with pytest.raises(InputError, match=r"declares a LayerNorm module.*pooling='mean'"):
        BertLayerFeaturizer(folder).fit(texts)
    assert BertLayerFeaturizer(folder, pooling="mean").fit_transform(texts).shape[1] == WIDTH
    Path(folder, "modules.json").write_text("[{")
    with pytest.raises(InputError, match="files that cannot be read"):
        BertLayerFeaturizer(folder).fit(texts)
