"""Record the frozen encoders that a model needs, and find them again."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from skbert.backends import Checkpoint, CutModel, describe_included, find_checkpoint
from skbert.encoder import matches, sign
from skbert.exceptions import InputError, ModelError
from skbert.storage._archive import Archive

_WEIGHTS = "model.safetensors"


def record_encoders(
    uses: list[tuple[Any, Checkpoint, int]], folder: Path, *, include_encoder: bool
) -> tuple[list[dict[str, Any]], dict[str, bytes]]:
    """Return the manifest's entry for each encoder, and the members that hold included ones.

    Each of ``uses`` is a featurizer's ``model`` parameter, its checkpoint and its deepest layer.
    """
    deepest = {use[1].revision: use for use in sorted(uses, key=lambda use: use[2])}
    entries: list[dict[str, Any]] = []
    members: dict[str, bytes] = {}
    for number, (name, checkpoint, top) in enumerate(deepest.values()):
        entry: dict[str, Any] = {"model": os.fspath(name), "revision": checkpoint.revision}
        entry |= {"top_layer": top, "n_blocks": checkpoint.n_blocks}
        model = CutModel(checkpoint, top)
        entry["signature"] = sign(model)
        if checkpoint.is_folder:
            with suppress(ValueError):  # on Windows, no relative path leads to another drive
                entry["from_file"] = Path(os.path.relpath(checkpoint.source, folder)).as_posix()
        if include_encoder:
            files, weights = model.contents()
            entry["included"] = {name: f"encoder-{number}/{name}" for name in (*files, _WEIGHTS)}
            contents = files | {_WEIGHTS: weights}
            members |= {member: contents[name] for name, member in entry["included"].items()}
        entries.append(entry)
    return entries, members


def find_encoders(archive: Archive, estimators: list[Any], model: Any) -> dict[int, Any]:
    """Point each featurizer at its encoder, having checked that it is the one that was saved.

    Return the encoders that are in the file, by the ``id`` of each featurizer that uses one.
    """
    featurizers = [each for each in estimators if each.__skbert_frozen__]
    found: dict[int, Any] = {}
    entries = archive.manifest["encoders"]
    replacements = _read_replacements(model, [entry["model"] for entry in entries])
    for entry in entries:
        users = [f for f in featurizers if getattr(f, "revision_", None) == entry["revision"]]
        if "included" in entry and entry["model"] not in replacements:
            files = {name: archive.read(member) for name, member in entry["included"].items()}
            weights = files.pop(_WEIGHTS)
            included = describe_included(entry["top_layer"], files, weights)
            found |= dict.fromkeys(map(id, users), included)
            continue
        place, checkpoint = _find(entry, replacements.get(entry["model"]), archive)
        # A search also holds the unfitted featurizer that it was given. A new fit would use it.
        templates = [f for f in featurizers if _is_template(f, entry["model"])]
        for featurizer in (*users, *templates):
            if os.fspath(featurizer.model) != os.fspath(place):
                featurizer.model = place
            if featurizer.revision is not None and checkpoint.revision != entry["revision"]:
                featurizer.revision = checkpoint.revision
        for featurizer in users:
            featurizer.revision_ = checkpoint.revision
    return found


def _is_template(featurizer: Any, name: str) -> bool:
    is_named = isinstance(featurizer.model, str | os.PathLike)
    return is_named and not hasattr(featurizer, "revision_") and os.fspath(featurizer.model) == name


def _read_replacements(model: Any, names: list[str]) -> dict[str, Any]:
    if model is None:
        return {}
    if not names:
        raise InputError(
            "{option} replaces a frozen encoder, and this file uses none. Leave it out. To fit "
            "again from another place, call set_params(model=…) on the loaded estimator.",
            option="model",
        )
    if not isinstance(model, dict) and len(names) == 1:
        return {names[0]: model}
    if not isinstance(model, dict) or not set(map(os.fspath, model)) <= set(names):
        raise ValueError(
            f"This file uses the encoders {names}. Pass model as a dict from those names to "
            "their new places."
        )
    return {os.fspath(name): place for name, place in model.items()}


def _find(entry: dict[str, Any], replacement: Any, archive: Archive) -> tuple[Any, Checkpoint]:
    place = entry["model"] if replacement is None else replacement
    if replacement is None and "from_file" in entry:
        # Also look relative to the model file, since the working directory may have changed.
        beside = os.path.normpath(archive.folder / entry["from_file"])
        folders = [p for p in (place, beside) if Path(p).expanduser().is_dir()] or [Path(place)]
        for folder in folders[:-1]:
            with suppress(OSError):
                return _verified(entry, folder, archive, is_on_hub=False)
        place = folders[-1]
    is_on_hub = replacement is None and "from_file" not in entry and not Path(place).is_dir()
    return _verified(entry, place, archive, is_on_hub=is_on_hub)


def _verified(
    entry: dict[str, Any], place: Any, archive: Archive, *, is_on_hub: bool
) -> tuple[Any, Checkpoint]:
    try:
        checkpoint = find_checkpoint(place, entry["revision"] if is_on_hub else None)
        is_same = checkpoint.n_blocks == entry["n_blocks"] and (
            checkpoint.revision == entry["revision"]
            or matches(checkpoint, entry["top_layer"], entry["signature"])
        )
    except OSError as error:
        raise ModelError(
            "{path!r} needs the encoder {model!r}. Pass a copy of it as {option}, or save with "
            "{other_option:True}. The cause: {cause}",
            path=archive.name,
            model=entry["model"],
            cause=error,
            option="model",
            other_option="include_encoder",
        ) from error
    if not is_same:
        message = (
            "The encoder in {model!r} is not the one that {path!r} was fitted with: its weights, "
            "tokenizer or configuration have changed. Pass a copy of the original as {option}, or "
            "fit again."
        )
        raise ModelError(message, model=os.fspath(place), path=archive.name, option="model")
    return place, checkpoint
