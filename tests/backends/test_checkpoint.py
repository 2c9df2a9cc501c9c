import json
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
import transformers as tf
from numpy.testing import assert_allclose

import skbert
from skbert import BertFineTuneClassifier, BertLayerFeaturizer
from skbert.backends._tokenizer import SharedTokenizer
from skbert.exceptions import TokenizerWarning
from skbert.geometry import anisotropy
from tests.models import TINY, load_reference, reference_vectors
from tests.processes import run_python

GERMAN = [
    "Der Zug hatte heute wieder eine Stunde Verspätung und niemand wusste warum.",
    "Ich habe das Paket gestern bekommen, aber leider war die Ware kaputt.",
    "Können Sie mir bitte sagen, wann der Laden morgen öffnet?",
]
CHINESE = ["今天火车又晚点了一个小时，没有人知道为什么。", "我昨天收到了包裹，但是东西坏了。"]
JARGON = [
    "The patient presented with dyspnea and pleural edema after renal biopsy.",
    "Serum ferritin and troponin were raised; heparin and statin therapy began.",
    "Biopsy showed myeloid cells with kinase activity in the distal ileum.",
]


@pytest.mark.parametrize("X", [GERMAN, CHINESE])
@pytest.mark.parametrize("family", [None, "roberta"])
def test_another_language_warns(model_folder, family, X):
    with pytest.warns(TokenizerWarning, match="xlm-roberta-base"):
        BertLayerFeaturizer(model_folder(family) if family else TINY).fit(X)


def test_each_fit_on_the_same_texts_warns_but_only_one_reads_them(monkeypatch):
    calls, plain_ids = [], SharedTokenizer.plain_ids
    monkeypatch.setattr(SharedTokenizer, "plain_ids", lambda *a: calls.append(a) or plain_ids(*a))
    skbert.clear_cache()
    for _ in range(3):
        with pytest.warns(TokenizerWarning):
            BertLayerFeaturizer(TINY).fit(GERMAN)
    assert len(calls) == 1


@pytest.mark.parametrize("X", [JARGON, ["😀 123 !!!"] * 50, [*JARGON * 9, *GERMAN, *CHINESE]])
def test_english_does_not_warn(X, recwarn):
    BertLayerFeaturizer(TINY).fit(X)
    assert not recwarn


def test_fit_pins_the_commit():
    revision = BertLayerFeaturizer(TINY).fit(["a"]).revision_
    assert re.fullmatch("[0-9a-f]{40}", revision)
    assert BertLayerFeaturizer(TINY, revision=revision).fit(["a"]).revision_ == revision


@pytest.fixture
def copy(bert, tmp_path):
    return shutil.copytree(bert, tmp_path / "model")


@pytest.mark.parametrize(
    ("removed", "message"),
    [("tokenizer*", "no tokenizer files"), ("config*", "no config.json"), ("model*", "weights")],
)
def test_an_incomplete_folder(copy, removed, message):
    for path in copy.glob(removed):
        path.unlink()
    with pytest.raises(OSError, match=message):
        BertLayerFeaturizer(copy).fit_transform(["a"])


def test_missing_tensors_are_not_made_up(copy):
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 5}))
    with pytest.raises(OSError, match=r"lack 16 .*layer\.4"):
        BertLayerFeaturizer(copy).fit_transform(["a"])


def test_weights_stored_in_bfloat16_run_in_float32(copy, texts):
    tf.AutoModel.from_pretrained(copy).to(torch.bfloat16).save_pretrained(copy)
    found = BertLayerFeaturizer(copy, layer="all").fit_transform(texts)
    assert_allclose(found, reference_vectors(str(copy), texts), atol=1e-4)


def test_an_overflow_is_an_error_and_names_the_fix(copy):
    model = tf.AutoModel.from_pretrained(copy)
    model.embeddings.LayerNorm.weight.data = torch.full((32,), 1e6)
    model.save_pretrained(copy)
    with pytest.raises(ValueError, match=r"infinite.*bfloat16"):
        BertLayerFeaturizer(copy, precision="float16").fit_transform(["a"])


def test_a_tokenizer_written_in_python(tmp_path, texts):
    tokenizer, model = load_reference(TINY)
    vocabulary = sorted(tokenizer.get_vocab(), key=tokenizer.get_vocab().get)
    (tmp_path / "vocab.txt").write_text("\n".join(vocabulary))
    tf.BertJapaneseTokenizer(tmp_path / "vocab.txt", do_lower_case=True).save_pretrained(tmp_path)
    model.save_pretrained(tmp_path)
    found = BertLayerFeaturizer(tmp_path, pooling=None).fit_transform(texts[:3])
    expected = reference_vectors(str(tmp_path), texts[:3])[:, -1]
    assert_allclose([item.mean(axis=0) for item in found], expected, atol=1e-4)
    assert not np.concatenate(found.offsets).any()


class EmptyHub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_response(404)
        self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


ASK_THE_HUB = """
    import sys, huggingface_hub
    from skbert import BertLayerFeaturizer
    print(BertLayerFeaturizer(sys.argv[1]).fit_transform(["a"]).shape)
    for offline in (False, True):
        huggingface_hub.constants.HF_HUB_OFFLINE = offline
        try:
            BertLayerFeaturizer("nobody/nothing").fit(["a"])
        except OSError as error:
            print(error)
"""


@pytest.mark.slow
def test_a_downloaded_model_asks_no_hub_and_others_say_what_is_wrong():
    BertLayerFeaturizer(TINY, cache=None).fit_transform(["a"])
    with ThreadingHTTPServer(("127.0.0.1", 0), EmptyHub) as hub:
        hub.paths = []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{hub.server_port}"
        shape, unknown, offline = run_python(ASK_THE_HUB, TINY, HF_ENDPOINT=address).splitlines()
        hub.shutdown()
    assert shape == "(1, 128)"
    assert not [path for path in hub.paths if TINY in path]
    assert "Check its spelling" in unknown
    assert "cannot be reached" in offline


def change(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize(
    ("file", "name", "value"),
    [
        ("config.json", "position_embedding_type", "relative_key"),
        ("config.json", "position_embedding_type", "relative_key_query"),
        ("config.json", "position_embedding_type", "alibi"),
        ("config.json", "auto_map", {"AutoModel": "modeling.OwnModel"}),
        ("tokenizer_config.json", "auto_map", {"AutoTokenizer": ["own.OwnTokenizer", None]}),
    ],
)
def test_a_model_that_would_run_as_another_is_refused_by_name(copy, file, name, value):
    change(copy / file, **{name: value})
    for use in (
        BertLayerFeaturizer(copy).fit,
        BertFineTuneClassifier(copy, max_epochs=1).fit,
        lambda X, y: anisotropy(copy, X),
    ):
        with pytest.raises(ValueError, match=name):
            use(["a door", "a train"], [0, 1])


@pytest.mark.parametrize(
    "fields",
    [
        {"position_embedding_type": "absolute"},
        {"attn_implementation": "flash_attention_2"},
        {"attn_implementation": "a/kernel", "experts_implementation": "a/kernel"},
        {"attn_implementation": "eager", "output_attentions": True},
    ],
)
def test_settings_that_change_no_state_may_be_stated(copy, bert, texts, fields, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    change(copy / "config.json", **fields)
    found = BertLayerFeaturizer(copy, layer="all").fit_transform(texts[:3])
    assert_allclose(found, reference_vectors(bert, texts[:3]), atol=1e-4)
    tuned, plain = (
        BertFineTuneClassifier(name, max_epochs=1).fit(texts[:2], [0, 1]) for name in (copy, bert)
    )
    assert_allclose(tuned.predict_proba(texts), plain.predict_proba(texts), atol=1e-4)


def test_pairs_get_segments_that_the_tokenizer_leaves_out(model_folder, tmp_path, texts):
    albert, pairs = model_folder("albert"), list(zip(texts[:4], texts[4:8], strict=True))
    silent = shutil.copytree(albert, tmp_path / "model")
    change(silent / "tokenizer_config.json", model_input_names=["input_ids", "attention_mask"])
    featurizer = BertLayerFeaturizer(silent, layer="all", pairs=True)
    assert_allclose(featurizer.fit_transform(pairs), reference_vectors(albert, pairs), atol=1e-4)

    # The steps after a featurizer of state version 1 were fitted on states without segments.
    state, earlier = featurizer.__getstate__(), BertLayerFeaturizer()
    del state["_asks_for_segments"], state["_skbert_state_version"]
    earlier.__setstate__(state)
    assert_allclose(earlier.transform(pairs), reference_vectors(str(silent), pairs), atol=1e-4)

    tuned = [
        BertFineTuneClassifier(folder, layer=1, pairs=True, max_epochs=1).fit(pairs, [0, 1, 0, 1])
        for folder in (albert, silent)
    ]
    assert_allclose(tuned[0].predict_proba(pairs), tuned[1].predict_proba(pairs))


def test_all_depths_of_a_model_share_one_tokenizer(bert):
    from skbert.backends import describe_model, open_checkpoint, read_tokenizer

    low, high = (describe_model(open_checkpoint(bert), depth) for depth in (0, 3))
    assert low != high
    assert read_tokenizer(low) is read_tokenizer(high)
