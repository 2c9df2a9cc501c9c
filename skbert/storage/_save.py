"""Write a fitted estimator, its weights and its metadata to a model file."""

import re
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import safetensors.numpy
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from skbert.exceptions import SkbertWarning
from skbert.storage._archive import ESTIMATOR, WEIGHTS_KEY, write_archive
from skbert.storage._encoders import record_encoders
from skbert.storage._metadata import ModelMetadata, completed, metadata_of
from skbert.storage._packing import Packer, Trail, Unstorable
from skbert.utils.choices import check_choice
from skbert.utils.estimator import VersionedEstimator
from skbert.utils.files import PathLike, check_writable
from skbert.utils.private_api import is_metadata_request
from skbert.utils.warnings import warn

_LIBRARIES = ("skbert", "scikit-learn", "skops", "numpy", "torch", "transformers")


def save(
    estimator: Any,
    path: PathLike,
    *,
    include_encoder: bool = False,
    metadata: ModelMetadata | None = None,
) -> None:
    """Write a fitted estimator or Pipeline to one file. If that fails, an existing file is kept.

    No cache folder, checkpoint folder or Pipeline ``memory`` is stored. A parameter that cannot
    be stored, such as a lambda, raises a ``ValueError`` that names it.

    Parameters
    ----------
    estimator : fitted estimator
    path : str or path
    include_encoder : bool, default=False
        Also store the tokenizer, and those blocks of each frozen encoder that are used, so that
        the file works offline and anywhere. Otherwise the encoder is stored by name and revision.
        A fine-tuned encoder is always stored.
    metadata : ModelMetadata, optional
        What the model takes and which columns it was fitted on, for ``skbert predict`` and
        ``evaluate``. The default is :func:`skbert.metadata_of`, so a loaded model keeps its own.

    Examples
    --------
    >>> import tempfile, skbert
    >>> bert = skbert.BertLayerFeaturizer("google/bert_uncased_L-2_H-128_A-2", layer=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     skbert.save(bert.fit(["A text."]), f"{folder}/model.skbert", include_encoder=True)
    ...     skbert.load(f"{folder}/model.skbert").transform(["Another."]).shape
    (1, 128)
    """
    if not hasattr(estimator, "fit") or isinstance(estimator, type):
        raise TypeError(f"save takes a fitted estimator and then a path; got {estimator!r:.60}.")
    check_choice("include_encoder", include_encoder, (True, False))
    if not isinstance(metadata, ModelMetadata | None):
        raise TypeError(f"metadata must be a skbert.ModelMetadata; got {metadata!r:.60}.")
    if hasattr(estimator, "__sklearn_tags__"):
        check_is_fitted(estimator)
    check_writable(path)
    parts = _StateCollector()
    content = _dump(estimator, Packer(parts.state_of))
    folder = Path(path).expanduser().resolve().parent
    encoders, included = record_encoders(parts.frozen, folder, include_encoder=include_encoder)
    metadata = metadata_of(estimator) if metadata is None else completed(metadata, estimator)
    manifest = {
        "estimator": type(estimator).__name__,
        "versions": _versions(),
        "metadata": asdict(metadata),
        "encoders": encoders,
    }
    write_archive(path, manifest, {ESTIMATOR: content} | parts.weights | included)


class _StateCollector:
    """Gives each object's state without local paths, and collects the weights and encoders."""

    def __init__(self) -> None:
        self.weights: dict[str, bytes] = {}
        self.frozen: list[tuple[Any, Any, int]] = []

    def state_of(self, item: Any) -> dict[str, Any]:
        if isinstance(item, VersionedEstimator):
            state, weights, encoder = item.__skbert_state__()
            if weights is not None:
                member = state[WEIGHTS_KEY] = f"net-{len(self.weights)}.safetensors"
                self.weights[member] = safetensors.numpy.save(weights)
            if encoder is not None:
                self.frozen.append((item.model, *encoder))
        else:
            state = dict(vars(item))
        # Models of earlier releases hold digests of their training texts, which are private.
        state.pop("text_digests_", None)
        if isinstance(item, Pipeline):
            state["memory"] = None
        elif is_metadata_request(item):
            # The owner is only named in messages.
            state["owner"] = (
                item.owner if isinstance(item.owner, str) else type(item.owner).__name__
            )
        return state


def _dump(estimator: Any, packer: Packer) -> bytes:
    import skops.io  # imported late, because it loads all of scikit-learn and torch

    try:
        packed = packer.pack(estimator)
        for trail in packer.opaque:
            _check_round_trip(trail)
    except Unstorable as error:
        raise ValueError(
            f"Cannot save {_describe(error.trail)}: it {error.reason}. Use plain data, or a "
            "function or class at the top level of a module; or set it to None if predicting "
            "does not need it."
        ) from error.__cause__
    if packer.in_main:
        warn(
            SkbertWarning(
                f"{sorted(packer.in_main)} are stored by name, so the file loads only in a program "
                "that defines them too. Move them to a module that both programs import."
            )
        )
    return skops.io.dumps(packed)


def _check_round_trip(trail: Trail) -> None:
    """Refuse a value that skops would write but could not read back unchanged."""
    import skops.io

    value = trail[-1][1]
    try:
        content = skops.io.dumps(value)
        found = skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))
        before, after = (re.sub("0x[0-9a-fA-F]+", "", repr(item)) for item in (value, found))
        if type(found) is not type(value) or after != before:
            raise TypeError(f"It comes back as {after:.200}.")
    except Exception as error:  # a foreign object can fail in any way
        raise Unstorable(trail, f"holds a {type(value).__name__} that cannot be stored") from error


def _describe(trail: Trail) -> str:
    """Name a value by its parameter, as ``set_params`` would, or else by its attribute path."""
    estimator, owner = trail[0][1], type(trail[0][1]).__name__
    parameters = estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}
    for depth in range(len(trail) - 1, 0, -1):
        for name, value in parameters.items():
            if value is trail[depth][1]:
                rest = "".join(f".{part}" for part, _ in trail[depth + 1 :] if part)
                return f"the parameter {name!r} of this {owner}" + (rest and f" ({name}{rest})")
    attributes = ".".join(name for name, _ in trail if name)
    return f"the attribute {attributes!r} of this {owner}" if attributes else f"this {owner}"


def _versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions
