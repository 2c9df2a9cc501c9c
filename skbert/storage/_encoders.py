"""Record the frozen encoders that a model needs, and find them again."""

import os
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from skbert.encoder import Checkpoint, open_checkpoint, resolve_layers
from skbert.encoder._included import describe_included, include
from skbert.encoder._signature import matches, sign
from skbert.features import BertLayerFeaturizer
from skbert.storage._archive import Archive

_WEIGHTS = "model.safetensors"


def record_encoders(
    featurizers: list[BertLayerFeaturizer], folder: Path, *, include_encoder: bool
) -> tuple[list[dict[str, Any]], dict[str, bytes]]:
    """Return the manifest's entry for each encoder, and the members that hold included ones."""
    users = defaultdict(list)
    for featurizer in featurizers:
        users[featurizer.revision_].append(featurizer)
    entries: list[dict[str, Any]] = []
    members: dict[str, bytes] = {}
    for number, (revision, group) in enumerate(users.items()):
        deepest = max(group, key=_top_layer)
        checkpoint, top = deepest._fitted_checkpoint(), _top_layer(deepest)
        entry: dict[str, Any] = {"model": os.fspath(deepest.model), "revision": revision}
        entry |= {"top_layer": top, "n_blocks": checkpoint.n_blocks}
        entry["signature"] = sign(checkpoint, top)
        if checkpoint.is_folder:
            with suppress(ValueError):  # another drive
                entry["from_file"] = Path(os.path.relpath(checkpoint.source, folder)).as_posix()
        if include_encoder:
            files, weights = include(checkpoint, top)
            entry["included"] = {name: f"encoder-{number}/{name}" for name in (*files, _WEIGHTS)}
            contents = files | {_WEIGHTS: weights}
            members |= {member: contents[name] for name, member in entry["included"].items()}
        entries.append(entry)
    return entries, members


def attach_encoders(archive: Archive, featurizers: list[BertLayerFeaturizer], model: Any) -> None:
    """Point each featurizer at its encoder, having checked that it is the one that was saved."""
    entries = archive.manifest["encoders"]
    replacements = _read_replacements(model, [entry["model"] for entry in entries])
    for entry in entries:
        users = [f for f in featurizers if getattr(f, "revision_", None) == entry["revision"]]
        if "included" in entry and entry["model"] not in replacements:
            files = {name: archive.read(member) for name, member in entry["included"].items()}
            weights = files.pop(_WEIGHTS)
            included = describe_included(entry["top_layer"], files, weights)
            for featurizer in users:
                featurizer._included = included
            continue
        place, checkpoint = _find(entry, replacements.get(entry["model"]), archive)
        # A search also holds the featurizer that it was given, which a new fit would use.
        templates = [f for f in featurizers if _is_template(f, entry["model"])]
        for featurizer in (*users, *templates):
            if os.fspath(featurizer.model) != os.fspath(place):
                featurizer.model = place
            if featurizer.revision is not None and checkpoint.revision != entry["revision"]:
                featurizer.revision = checkpoint.revision
        for featurizer in users:
            featurizer.revision_ = checkpoint.revision


def _top_layer(featurizer: BertLayerFeaturizer) -> int:
    return max(resolve_layers(featurizer.layer, featurizer.n_layers_ - 1))


def _is_template(featurizer: BertLayerFeaturizer, name: str) -> bool:
    is_named = isinstance(featurizer.model, str | os.PathLike)
    return is_named and not hasattr(featurizer, "revision_") and os.fspath(featurizer.model) == name


def _read_replacements(model: Any, names: list[str]) -> dict[str, Any]:
    if model is None:
        return {}
    if not names:
        raise ValueError(
            "model= replaces a frozen encoder, and this file uses none. Leave it out. To fit again "
            "from another place, call set_params(model=…) on the loaded estimator."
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
        # A relative path means another place once the working directory has changed.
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
        checkpoint = open_checkpoint(place, entry["revision"] if is_on_hub else None)
        is_same = checkpoint.n_blocks == entry["n_blocks"] and (
            checkpoint.revision == entry["revision"]
            or matches(checkpoint, entry["top_layer"], entry["signature"])
        )
    except OSError as error:
        raise OSError(
            f"{archive.name!r} needs the encoder {entry['model']!r}. Pass a copy of it as model=, "
            f"or save with include_encoder=True. The cause: {error}"
        ) from error
    if not is_same:
        raise OSError(
            f"The encoder in {os.fspath(place)!r} is not the one that {archive.name!r} was fitted "
            "with: its weights, tokenizer or configuration have changed. Pass a copy of the "
            "original as model=, or fit again."
        )
    return place, checkpoint
