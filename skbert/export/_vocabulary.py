"""Choose the tokens that an export keeps, and rewrite its tokenizer for them."""

import json
from collections import defaultdict
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from tokenizers.pre_tokenizers import ByteLevel

from skbert.text import Spelling, count_unusual

_MAX_TOKENS, _MAX_SHARE = 56_000, 2 / 3
# Each unusual run of three characters makes a token this much less likely, as a logarithm.
_PENALTY = 1.5
# A tokenizer that can fall back on bytes names them in one of these ways.
_BYTES = (*ByteLevel.alphabet(), *(f"<0x{byte:02X}>" for byte in range(256)))
Rules = dict[str, Any]  # the content of a tokenizer.json


def tokens_to_keep(rules: Rules, spellings: list[Spelling], prefixes: list[str]) -> np.ndarray:
    """Return their ids, in order. The choice depends on the texts only through ``spellings``.

    Vocabularies list common tokens first, so a token's rank says how likely it is in general.
    """
    tokenizer = Tokenizer.from_str(json.dumps(rules))
    size, first = tokenizer.get_vocab_size(), _ids_of(tokenizer, "a")[0]
    # After another token, one that begins a word is written with its space.
    start, *words = tokenizer.decode_batch(
        [[first], *([first, token] for token in range(size))], skip_special_tokens=False
    )
    words = [word.removeprefix(start) for word in words]
    n_unusual = count_unusual(words, spellings)
    costs = np.log(np.cumsum(np.isfinite(n_unusual)) + 10) + _PENALTY * n_unusual
    costs[n_unusual == 0] = -np.inf  # these include the single characters of the user's scripts
    costs[[k for name in _BYTES if (k := tokenizer.token_to_id(name)) is not None]] = -np.inf
    costs[[len(word.strip()) == 1 and word.isascii() for word in words]] = -np.inf
    costs[[token["id"] for token in rules["added_tokens"]]] = -np.inf
    costs[[token for text in prefixes for token in _ids_of(tokenizer, text)]] = -np.inf
    if (unknown := _unknown_id(rules["model"])) is not None:
        costs[unknown] = -np.inf
    limit = np.sort(costs)[int(min(_MAX_TOKENS, _MAX_SHARE * size))]
    kept = np.flatnonzero((costs <= limit) & (costs < np.inf))
    return _with_parts(kept, rules["model"])


def pruned_rules(rules: Rules, kept: np.ndarray) -> Rules:
    """Return a tokenizer that has only the ``kept`` tokens, numbered from 0."""
    new, model = {old: k for k, old in enumerate(kept.tolist())}, dict(rules["model"])
    if model["type"] == "Unigram":
        model["vocab"] = [entry for old, entry in enumerate(model["vocab"]) if old in new]
        model["unk_id"] = new.get(model["unk_id"])
    else:
        vocab = {token: new[old] for token, old in model["vocab"].items() if old in new}
        model["vocab"] = vocab
    if merges := model.get("merges"):
        model["merges"] = [pair for pair in merges if {*pair, _merged(pair, model)} <= vocab.keys()]
    added = [token | {"id": new[token["id"]]} for token in rules["added_tokens"]]
    processor = _renumbered(rules["post_processor"], new)
    return rules | {"model": model, "added_tokens": added, "post_processor": processor}


def _ids_of(tokenizer: Tokenizer, text: str) -> list[int]:
    return tokenizer.encode(text, add_special_tokens=False).ids


def _unknown_id(model: Rules) -> int | None:
    return model["unk_id"] if model["type"] == "Unigram" else model["vocab"].get(model["unk_token"])


def _merged(pair: list[str], model: Rules) -> str:
    return pair[0] + pair[1].removeprefix(model["continuing_subword_prefix"] or "")


def _with_parts(kept: np.ndarray, model: Rules) -> np.ndarray:
    """BPE reaches a token only through those that it is merged from, so they are kept too."""
    parts: dict[int, list[int]] = defaultdict(list)
    vocab = model["vocab"]
    for pair in model.get("merges", ()):
        parts[vocab[_merged(pair, model)]] += [vocab[token] for token in pair]
    found, waiting = set(), kept.tolist()
    while waiting:
        if (token := waiting.pop()) not in found:
            found.add(token)
            waiting += parts.get(token, ())
    return np.array(sorted(found))


def _renumbered(processor: Any, new: dict[int, int]) -> Any:
    """Rewrite the ids of the special tokens that a post-processor puts around a text."""
    if processor is None:
        return None
    found = dict(processor)
    for name in found.keys() & {"cls", "sep"}:
        found[name] = [found[name][0], new[found[name][1]]]
    if "special_tokens" in found:
        found["special_tokens"] = {
            name: entry | {"ids": [new[old] for old in entry["ids"]]}
            for name, entry in found["special_tokens"].items()
        }
    if "processors" in found:
        found["processors"] = [_renumbered(each, new) for each in found["processors"]]
    return found
