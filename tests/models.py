"""Small models for the tests, and the slow, obvious way to get their states."""

import re
from functools import cache

import numpy as np
import tokenizers
import torch
import transformers as tf

from skbert.datasets import load_demo

TINY = "google/bert_uncased_L-2_H-128_A-2"
N_BLOCKS, WIDTH = 4, 32
_SHAPE = {
    "hidden_size": WIDTH,
    "num_hidden_layers": N_BLOCKS,
    "num_attention_heads": 4,
    "intermediate_size": 48,
}
_ROBERTA = {**_SHAPE, "max_position_embeddings": 66, "type_vocab_size": 1, "pad_token_id": 1}
_BERT = {**_SHAPE, "max_position_embeddings": 64, "pad_token_id": 1}
_SPECIAL_IDS = {"bos_token_id": 0, "eos_token_id": 2, "cls_token_id": 0, "sep_token_id": 2}

# name: (model type, configuration, kind of tokenizer). Each takes 64 tokens, but T5 and XLNet.
FAMILIES = {
    "bert": ("bert", _BERT, "wordpiece"),
    "distilbert": (
        "distilbert",
        {"dim": WIDTH, "n_layers": N_BLOCKS, "n_heads": 4, "max_position_embeddings": 64},
        "wordpiece",
    ),
    "roberta": ("roberta", _ROBERTA, "bytes"),
    "xlm-roberta": ("xlm-roberta", _ROBERTA, "sentencepiece"),
    # The multilingual MiniLM is a BERT with XLM-R's tokenizer.
    "minilm": ("bert", {**_BERT, "hidden_act": "gelu_new"}, "sentencepiece"),
    "mpnet": ("mpnet", _ROBERTA, "bytes"),
    "modernbert": ("modernbert", {**_BERT, **_SPECIAL_IDS, "local_attention": 8}, "bytes"),
    "albert": ("albert", {**_BERT, "embedding_size": 16}, "wordpiece"),
    "gpt2": (
        "gpt2",
        {"n_embd": WIDTH, "n_layer": N_BLOCKS, "n_head": 4, "n_positions": 64, **_SPECIAL_IDS},
        "bare bytes",
    ),
    "t5": (
        "t5",
        {"d_model": WIDTH, "num_layers": N_BLOCKS, "num_heads": 4, "d_kv": 8, "d_ff": 48},
        "sentencepiece",
    ),
    "xlnet": (
        "xlnet",
        {"d_model": WIDTH, "n_layer": N_BLOCKS, "n_head": 4, "d_inner": 48},
        "sentencepiece",
    ),
    "causal-bert": ("bert", {**_BERT, "is_decoder": True}, "wordpiece"),
}


def _word_pieces(vocabulary=None):
    backend = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="<unk>"))
    backend.normalizer = tokenizers.normalizers.BertNormalizer()
    backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    return backend


@cache
def _train_tokenizer(kind):
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    options = {"vocab_size": 3000, "special_tokens": specials, "show_progress": False}
    if kind == "wordpiece":
        backend = _word_pieces()
        # The trainer numbers these in a random order, and then breaks its ties by their numbers.
        endings = sorted(
            {f"##{c}" for c in re.findall(r"(?<=\w)\w", " ".join(load_demo().text).lower())}
        )
        trainer = tokenizers.trainers.WordPieceTrainer(
            **options | {"special_tokens": specials + endings}
        )
    elif kind == "sentencepiece":
        backend = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>"))
        backend.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
        trainer = tokenizers.trainers.BpeTrainer(**options)
    else:
        backend = tokenizers.Tokenizer(tokenizers.models.BPE())
        backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
        alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
        trainer = tokenizers.trainers.BpeTrainer(initial_alphabet=alphabet, **options)
    backend.train_from_iterator(load_demo().text.tolist(), trainer)
    if kind == "wordpiece":
        backend = _word_pieces(backend.get_vocab())
        backend.add_special_tokens(specials)
    if kind == "bare bytes":  # as GPT-2's: no special tokens, and none to pad with
        return tf.PreTrainedTokenizerFast(tokenizer_object=backend, padding_side="left")
    segmented = kind == "wordpiece"
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A </s>",
        pair="<s> $A </s> $B:1 </s>:1" if segmented else "<s> $A </s> </s> $B </s>",
        special_tokens=[("<s>", 0), ("</s>", 2)],
    )
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="<pad>",
        unk_token="<unk>",
        model_input_names=["input_ids", "attention_mask", *["token_type_ids"] * segmented],
    )


def write_model(folder, family="bert", *, seed=0, **changes):
    model_type, options, kind = FAMILIES[family]
    tokenizer = _train_tokenizer(kind)
    config = tf.AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **options | changes)
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        model = tf.AutoModel.from_config(config)
        # Fresh biases are 0 and fresh norms are 1, which would hide a mix-up between them.
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@cache
def load_reference(name):
    model = tf.AutoModel.from_pretrained(name, dtype=torch.float32).eval()
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    return tf.AutoTokenizer.from_pretrained(name), encoder


def states_of_ids(name, **inputs):
    """Return the hidden states of one sequence as (tokens, layers, d)."""
    model = load_reference(name)[1]
    tensors = {key: torch.tensor([value]) for key, value in inputs.items()}
    with torch.no_grad():
        states = model(**tensors, output_hidden_states=True).hidden_states
    return torch.stack(states, dim=2)[0].numpy()


def reference_states(name, text, *, special_tokens=True, max_length=None):
    tokenizer = load_reference(name)[0]
    columns = [[part] for part in text] if isinstance(text, tuple) else [[text]]
    batch = tokenizer(
        *columns,
        truncation=bool(max_length),
        max_length=max_length,
        return_special_tokens_mask=True,
    )
    inputs = {key: rows[0] for key, rows in batch.items()}
    special = np.array(inputs.pop("special_tokens_mask"), dtype=bool)
    states = states_of_ids(name, **inputs)
    return states if special_tokens else states[~special]


POOL = {
    "mean": lambda states: states.mean(axis=0),
    "max": lambda states: states.max(axis=0),
    "cls": lambda states: states[0],
    "last": lambda states: states[-1],
}


def reference_vectors(name, texts, pooling="mean", **options):
    return np.stack([POOL[pooling](reference_states(name, text, **options)) for text in texts])
