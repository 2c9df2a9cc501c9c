"""Write the files of an export, and replace an older folder in one step."""

import json
import os
import re
import runpy
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np

from skbert.export._columns import table_config
from skbert.export._graph import DOUBLE, FLOAT, Graph
from skbert.export._inputs import TextInput
from skbert.export._parts import table_of
from skbert.export._steps import Scores, Translator, off_topic_distance, output_of
from skbert.utils.files import PathLike, staging_place

_FORMAT = {"format": "skbert-onnx", "format_version": 5}
_OWN_FILE = re.compile(r"model\.onnx|(tokenizer(_\d+)?|config)\.json|predict\.py|requirements\.txt")
_REQUIREMENTS = b"numpy>=1.26,<3\nonnxruntime>=1.20,<2\ntokenizers>=0.21,<2\n"
_IGNORED_FILES = ("__pycache__", ".DS_Store")
_MAX_BYTES = 2**31 - 1


def labels_of(model: Any) -> list[Any] | None:
    """Return the classes as values that JSON keeps."""
    if not hasattr(model, "classes_"):
        return None
    classes = np.asarray(model.classes_)
    labels = [item.item() if isinstance(item, np.generic) else item for item in classes.tolist()]
    if classes.dtype.kind in "mM" or not all(isinstance(k, str | int | float) for k in labels):
        raise TypeError(
            f"Labels such as {classes[0]!r} cannot be written as JSON. Fit on strings, numbers or "
            "booleans."
        )
    return labels


def write_files(model: Any, inputs: list[TextInput], folder: Path, quantize: str | None) -> None:
    graph = Graph(is_int8=quantize == "int8")
    rule = model.__skbert_rule__() if hasattr(model, "__skbert_rule__") else None
    translator = Translator(graph, inputs, has_detector=bool(rule and rule.weights))
    found = translator.run(model)
    name, value = output_of(found)
    task, thresholds, output_type = "embeddings", None, FLOAT
    classes, has_names = labels_of(model), False
    if isinstance(found, Scores):
        has_names = found.task.is_multilabel and isinstance(model.classes_[0], str)
        task, output_type = found.task, DOUBLE if found.task.is_regression else FLOAT
        if found.thresholds is not None:
            thresholds = [float(level) for level in found.thresholds]
        elif found.task.is_multilabel:
            thresholds = [0.5 if name == "probabilities" else 0.0] * found.width
    graph.output(name, value, int(np.prod(found.shape)), output_type)
    if rule is not None and rule.weights:
        graph.output("off_topic", off_topic_distance(rule, translator.readings), 1, FLOAT)
    proto = graph.finish()
    if graph.n_bytes > _MAX_BYTES:
        raise ValueError(
            f"The weights take {graph.n_bytes / 1e9:.1f} GB, and an ONNX file holds 2. Use a "
            "lower layer or a smaller encoder."
        )
    config = _FORMAT | {"task": task, "output": name, "shape": found.shape, "quantize": quantize}
    config |= {"classes": classes, "thresholds": thresholds, "label_lists": has_names}
    config["abstain"] = rule and {
        # JSON has no infinity, and no confidence reaches 2 either.
        "min_confidence": min(float(rule.min_confidence or 0), 2.0),
        "confidence_weight": rule.confidence_weight,
    }
    table, encoded = table_of(model)
    config["table"] = table and table_config(table, encoded)
    contents: dict[str, Any] = {"requirements.txt": _REQUIREMENTS}
    described = []
    for each in inputs:
        owner = next(filter(each.has_tokenizer_of, inputs))
        file = f"tokenizer{owner.suffix}.json"
        described.append(each.config() | {"tokenizer": file, "suffix": each.suffix})
        if owner is each:
            contents[file] = each.tokenizer_json().encode()
    config |= described[0] | {"more_inputs": described[1:]}
    contents["config.json"] = json.dumps(config, indent=2).encode()
    contents["predict.py"] = resources.files("skbert.export").joinpath("_predict.py").read_bytes()
    for file, content in (contents | {"model.onnx": proto.SerializeToString()}).items():
        (folder / file).write_bytes(content)


def open_export(folder: Path, **options: Any) -> Any:
    """Load a folder that was just written, through its own predict.py."""
    return runpy.run_path(str(folder / "predict.py"))["Model"](folder, **options)


def size_mb(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.iterdir() if path.is_file()) / 1e6


@contextmanager
def staged_folder(folder: PathLike) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of ``folder`` if the block ends well."""
    target = Path(folder).expanduser().resolve()
    _check_replaceable(target, os.fspath(folder))
    target.parent.mkdir(parents=True, exist_ok=True)
    with staging_place(target.parent, is_folder=True) as staged:
        new, old = staged / "new", staged / "old"
        new.mkdir()
        yield new
        _check_replaceable(target, os.fspath(folder))
        try:
            if target.exists():
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)


def _check_replaceable(target: Path, name: str) -> None:
    if target == Path.cwd().resolve():
        raise FileExistsError("An export replaces its folder, so name one other than the current.")
    if target.exists() and not target.is_dir():
        raise FileExistsError(f"{name!r} is a file. Name a new folder.")
    names = {path.name for path in target.glob("*")} - set(_IGNORED_FILES)
    version = _format_version(target)
    if names and version is None:
        raise FileExistsError(f"The folder {name!r} is not empty, nor an export. Name a new one.")
    own, requirements = set(filter(_OWN_FILE.fullmatch, names)), target / "requirements.txt"
    if version == 1 and requirements.is_file() and requirements.read_bytes() != _REQUIREMENTS:
        own.remove(requirements.name)  # format 1 had no such file, so the user wrote this one
    if others := sorted(names - own):
        raise FileExistsError(
            f"The export in {name!r} also holds {others[0]!r}, which replacing it would delete. "
            "Move that, or name a new folder."
        )


def _format_version(folder: Path) -> int | None:
    """Return None if the folder is not an export."""
    try:
        config = json.loads((folder / "config.json").read_bytes())
        return config["format_version"] if config["format"] == _FORMAT["format"] else None
    except (OSError, ValueError, KeyError, TypeError):
        return None
