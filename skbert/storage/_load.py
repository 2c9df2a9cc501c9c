"""Read a model file, without running any code from it."""

import io
import json
import zipfile
from typing import Any

import safetensors.numpy
import sklearn
from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.pipeline import Pipeline

from skbert.backends import resolve_device
from skbert.cache import check_cache
from skbert.exceptions import InputError
from skbert.storage._archive import ESTIMATOR, WEIGHTS_KEY, Archive, open_archive, reporting_damage
from skbert.storage._encoders import find_encoders
from skbert.storage._metadata import remember
from skbert.storage._packing import Unpacker
from skbert.storage._trust import built_in_names, names_of
from skbert.utils.estimator import VersionedEstimator
from skbert.utils.files import PathLike, check_path
from skbert.utils.private_api import import_skops, skops_protocol
from skbert.utils.sklearn_versions import adapt_stored
from skbert.utils.warnings import ignoring, warn

# The searches build their models from these, and tests/stored checks them across versions.
_PORTABLE = {
    "DictVectorizer", "LabelBinarizer", "LinearSVC", "LogisticRegression", "OneVsRestClassifier",
    "Pipeline", "Ridge", "RidgeClassifier", "StandardScaler",
}  # fmt: skip


def load(
    path: PathLike,
    *,
    trusted: Any = None,
    model: Any = None,
    device: str = "auto",
    cache: Any = None,
) -> Any:
    """Read what :func:`skbert.save` wrote, without running any code from the file.

    Parameters
    ----------
    path : str or path
    trusted : list of classes, functions or their full names, optional
        Needed for your own code, and for the parts of scikit-learn that skops does not trust.
        The error lists the names. They are imported, so pass only those that you know.
    model : str, path or dict, optional
        Where the frozen encoder is now: a hub name or a folder. It must have the same weights.
        For several encoders, a dict from their saved names.
    device : str, default="auto"
        Replaces the ``device`` of every estimator in the file.
    cache : "auto", "user", path or None, default=None
        Replaces the ``cache`` of every featurizer. None, which suits a server, is off.

    Returns
    -------
    The fitted estimator. :func:`skbert.metadata_of` gives the metadata that was saved with it.
    """
    check_path(path)
    allowed = names_of(trusted)
    check_cache(cache)
    if device != "auto":
        resolve_device(device)
    with open_archive(path) as archive:
        estimator, parts = _read_estimator(archive, allowed)
        _warn_of_other_version(archive, parts)
        adapt_stored(parts)
        ours = [part for part in parts if isinstance(part, VersionedEstimator)]
        included = find_encoders(archive, ours, model)
        for part in ours:
            weights = included.get(id(part))
            member = part.__dict__.pop(WEIGHTS_KEY, None)
            content = None if member is None else archive.read(member)
            with reporting_damage(archive.name, OSError):
                weights = weights if content is None else safetensors.numpy.load(content)
                part.__skbert_restore__(device=device, cache=cache, weights=weights)
        for part in parts:
            if isinstance(part, Pipeline):
                part.memory = None  # joblib would read pickles from it
        if "metadata" in archive.manifest:
            with reporting_damage(archive.name):
                remember(estimator, archive.manifest["metadata"])
    return estimator


def _warn_of_other_version(archive: Archive, parts: list[Any]) -> None:
    """Warn once, where scikit-learn would warn for each estimator that another version saved."""
    saved_with = archive.manifest.get("versions", {}).get("scikit-learn", sklearn.__version__)
    classes = {type(part) for part in parts if isinstance(part, BaseEstimator)}
    untested = {
        cls.__name__ for cls in classes if cls.__module__.startswith("sklearn.")
    } - _PORTABLE
    if untested and saved_with != sklearn.__version__:
        warning = InconsistentVersionWarning(
            estimator_name=", ".join(sorted(untested)),
            current_sklearn_version=sklearn.__version__,
            original_sklearn_version=saved_with,
        )
        warn(warning)


def _read_estimator(archive: Archive, allowed: set[str]) -> tuple[Any, list[Any]]:
    skops_io, content = import_skops(), archive.read(ESTIMATOR)
    with reporting_damage(archive.name), zipfile.ZipFile(io.BytesIO(content)) as inner:
        is_newer = json.loads(inner.read("schema.json"))["protocol"] > skops_protocol()
    if is_newer:
        raise ValueError(f"{archive.name!r} was saved with a newer skops. Upgrade skops.")
    with reporting_damage(archive.name):
        needed = skops_io.get_untrusted_types(data=content)
    if unknown := sorted(set(needed) - built_in_names() - allowed):
        message = (
            "{path!r} uses code that is not trusted by default. If you know the file's source and "
            "these names, pass {option:{names}}."
        )
        raise InputError(message, path=archive.name, option="trusted", names=unknown)
    unpacker = Unpacker()
    try:
        with ignoring(InconsistentVersionWarning):
            packed = skops_io.loads(content, trusted=needed)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"{archive.name!r} uses code that is missing here: {error}. Install or define it. The "
            f"file was saved with {archive.manifest.get('versions')}."
        ) from error
    with reporting_damage(archive.name):
        return unpacker.unpack(packed), unpacker.objects
