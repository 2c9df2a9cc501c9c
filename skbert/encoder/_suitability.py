"""Notice texts in a language that the model's vocabulary was not made for."""

import re
from collections import Counter
from collections.abc import Sequence

from skbert.backends import Checkpoint, SharedTokenizer
from skbert.exceptions import TokenizerWarning
from skbert.text import Text
from skbert.utils.process import PROCESS
from skbert.utils.warnings import warn

_TEXTS_SAMPLED = 200
_CHARACTERS_SAMPLED = 300
_MIN_EVIDENCE = 20
_MULTILINGUAL_VOCABULARY = 100_000
_MULTILINGUAL_MODEL = "FacebookAI/xlm-roberta-base"

# Thai, kana, CJK ideographs and Hangul, where a character is close to a token.
_SYLLABIC = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_SYLLABLE = re.compile(f"[{_SYLLABIC}]")
_LETTER = rf"[^\W\d_{_SYLLABIC}]"
_WORD = re.compile(rf"(?<!\S){_LETTER}+(?=[.,;:!?]*(?:\s|$))")


def warn_if_unsuited(texts: Sequence[Text], checkpoint: Checkpoint) -> None:
    step = -(-len(texts) // _TEXTS_SAMPLED)
    sample = " ".join(part[:_CHARACTERS_SAMPLED] for text in texts[::step] for part in text)
    problem = _find_problem(sample, checkpoint.tokenizer)
    if problem:
        message = (
            f"The tokenizer of {{model!r}} does not suit these texts: {problem}. Use a model made "
            f"for their language, or a multilingual one such as {{option:{_MULTILINGUAL_MODEL!r}}}."
        )
        warn(TokenizerWarning(message, model=checkpoint.source, option="model"))


@PROCESS.memoize(128)  # a search fits on the same folds for each candidate
def _find_problem(sample: str, tokenizer: SharedTokenizer) -> str | None:
    words = _WORD.findall(sample.lower())
    syllables = _SYLLABLE.findall(sample)
    if len(syllables) >= max(_MIN_EVIDENCE, len(words)):
        ids = tokenizer.plain_ids(["".join(syllables)])[0]
        if ids.count(tokenizer.unknown_id) > 0.2 * len(ids):
            return "it does not know many of their characters"
        return "it breaks their characters into bytes" if len(ids) > 1.5 * len(syllables) else None
    # Any tokenizer splits long or rare words, but a suitable one keeps short words whole.
    short = Counter(" " + word for word in words if 3 <= len(word) <= 7)
    if short.total() < _MIN_EVIDENCE:
        return None
    pieces = list(zip(tokenizer.plain_ids(list(short)), short.values(), strict=True))
    if sum(n for ids, n in pieces if tokenizer.unknown_id in ids) > 0.2 * short.total():
        return "it does not know many of their words"
    broken = sum(n for ids, n in pieces if len(ids) > 1) / short.total()
    if broken > 0.5 and tokenizer.vocabulary_size < _MULTILINGUAL_VOCABULARY:
        return "it breaks most of their short words into pieces"
    return None
