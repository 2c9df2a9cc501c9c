"""Which tokens are whole words.

WordPiece marks the pieces that continue a word, while byte-level BPE and SentencePiece mark those
that start one. One rule covers all three: a word is a token if the tokenizer makes that one token
of it in the middle of a sentence.
"""

from collections.abc import Sequence

from skbert.backends import Checkpoint
from skbert.text import replace_surrogates
from skbert.utils.process import PROCESS

_WORDS_PER_CALL = 10_000


def tokens_of(checkpoint: Checkpoint, words: Sequence[str]) -> list[list[int]]:
    tokenizer = checkpoint.tokenizer
    n_before = len(tokenizer.plain_ids(["a"])[0])
    found = []
    for start in range(0, len(words), _WORDS_PER_CALL):
        texts = [replace_surrogates(f"a {word}") for word in words[start : start + _WORDS_PER_CALL]]
        found += [ids[n_before:] for ids in tokenizer.plain_ids(texts)]
    return found


def ids_of(checkpoint: Checkpoint, words: Sequence[str]) -> list[int | None]:
    """Return each word's token; None if it has several, or is unknown or special."""
    special = checkpoint.tokenizer.special_ids
    return [
        ids[0] if len(ids) == 1 and ids[0] not in special else None
        for ids in tokens_of(checkpoint, words)
    ]


def require_ids(checkpoint: Checkpoint, words: Sequence[str]) -> list[int]:
    ids = ids_of(checkpoint, words)
    refused = [word for word, found in zip(words, ids, strict=True) if found is None]
    if refused:
        shown = ", ".join(
            f"{word!r} becomes {checkpoint.tokenizer.names(pieces)}"
            for word, pieces in zip(refused, tokens_of(checkpoint, refused[:5]), strict=False)
        )
        raise ValueError(
            f"{len(refused)} word(s) are not one ordinary token of {checkpoint.source!r}: {shown}. "
            "Choose other words, or another case; for phrases, use BertLayerFeaturizer."
        )
    return [found for found in ids if found is not None]


@PROCESS.memoize(4)
def whole_words(checkpoint: Checkpoint) -> dict[int, str]:
    """Map each token that is a whole word to its spelling, without the tokenizer's mark."""
    spellings = [text.lstrip("Ġ▁").strip() for text in checkpoint.tokenizer.spell_all()]
    found = ids_of(checkpoint, spellings)
    return {token: word for token, word in enumerate(spellings) if word and found[token] == token}
