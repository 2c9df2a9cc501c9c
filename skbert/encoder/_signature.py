"""Tell whether two copies of a model give the same states, whatever their files look like."""

import hashlib
import json
import re
from typing import Any

import numpy as np

from skbert.backends import Checkpoint, CutModel, digest_of
from skbert.encoder._spec import EncoderSpec

_SAMPLE = ("Café No. 7 opened!",)
# These affect only storage, training or a head. The digest covers the vocabulary.
_IGNORED_SETTINGS = re.compile(
    r"^_|^architectures|version|dtype|drop|^initializer|label|^problem_type|^use_cache|^output_"
    r"|^return_dict|^task_specific|^finetuning|^classifier|^gradient|^(vocab|padding|truncation)$"
    r"|^(decoder|added_tokens)$"
)


def sign(model: CutModel) -> dict[str, Any]:
    """Return a signature of everything that the model's states depend on."""
    checkpoint, tokenizer = model.checkpoint, model.checkpoint.tokenizer
    vocabulary = ascii(tokenizer.names(list(range(tokenizer.vocabulary_size))))
    # The sample shows what the digest cannot, such as the order of the tensors.
    spec = EncoderSpec(checkpoint.source, long_texts="chunk", device="cpu").resolve(checkpoint)
    sample = model.top_states(spec.tokenize([_SAMPLE]).windows).mean(axis=0)
    config = json.loads(checkpoint.config.to_json_string(use_diff=False))
    return {
        "digest": digest_of([vocabulary.encode(), *(t.numpy() for t in model.tensors.values())]),
        "sample": sample[:16].tolist(),
        "settings": _flatten({"config": config, "tokenizer": tokenizer.rules()}),
    }


def matches(checkpoint: Checkpoint, top: int, signature: dict[str, Any]) -> bool:
    found, sample = sign(CutModel(checkpoint, top)), np.array(signature["sample"])
    # Another version of transformers may add or drop a setting, with no change to the model.
    shared = found["settings"].keys() & signature["settings"].keys()
    return (
        found["digest"] == signature["digest"]
        and all(found["settings"][name] == signature["settings"][name] for name in shared)
        and np.allclose(found["sample"], sample, rtol=0, atol=1e-3 * np.abs(sample).max())
    )


def _flatten(fields: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for name, value in fields.items():
        if _IGNORED_SETTINGS.search(name):
            continue
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{name}.")
        else:
            text = json.dumps(value, sort_keys=True)
            flat[prefix + name] = (
                text if len(text) < 40 else hashlib.sha256(text.encode()).hexdigest()[:16]
            )
    return flat
