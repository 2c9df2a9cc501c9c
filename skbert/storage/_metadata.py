"""What a saved model takes, and which columns of a file it was fitted on."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, Literal
from weakref import WeakKeyDictionary

from skbert.ensemble import table_model_in
from skbert.storage._introspection import input_kind_of, task_of
from skbert.utils.choices import check_choice
from skbert.utils.target import TASKS

_COLUMN_FIELDS = {
    "text_column": str | list,
    "text_pair_column": str,
    "feature_columns": list,
    "label_column": str | list,
    "unused_columns": list,
    "labels_separator": str,
    "missing_label": str,
}
# The metadata that ``load`` read, for each loaded model that is still alive.
_LOADED: "WeakKeyDictionary[Any, ModelMetadata]" = WeakKeyDictionary()


@dataclass(frozen=True, kw_only=True)
class ModelMetadata:
    """What a model takes and which columns it was fitted on, as :func:`skbert.save` stores it.

    ``skbert predict``, ``evaluate`` and ``export --check`` use it to read files. None means
    unknown. :func:`skbert.save` fills in ``takes`` and ``task`` from the model where it can.

    Parameters
    ----------
    takes : {"texts", "pairs", "spans", "table"}, optional
    task : {"classification", "multilabel", "regression"}, optional
        How a file's labels are read, as in :func:`skbert.datasets.read_table`.
    text_column : str or list of str, optional
        Several are read as one document.
    text_pair_column : str, optional
    feature_columns : list of str, optional
        The other columns of a table. A model that takes one gives all three itself.
    label_column : str or list of str, optional
        A list names one 0/1 column for each label.
    unused_columns : list of str, optional
        The training file's other columns, which are never guessed to hold the labels.
    labels_separator : str, optional
        What joins several labels in one cell.
    missing_label : str, optional
        The label that means that a row has none.

    Examples
    --------
    >>> import tempfile, skbert
    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> model = CountVectorizer().fit(["A text."])
    >>> metadata = skbert.ModelMetadata(text_column="Message")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     skbert.save(model, f"{folder}/model.skbert", metadata=metadata)
    ...     metadata = skbert.metadata_of(skbert.load(f"{folder}/model.skbert"))
    >>> metadata.takes, metadata.text_column
    ('texts', 'Message')
    """

    __module__ = "skbert"

    takes: Literal["texts", "pairs", "spans", "table"] | None = None
    task: Literal["classification", "multilabel", "regression"] | None = None
    text_column: str | list[str] | None = None
    text_pair_column: str | None = None
    feature_columns: list[str] | None = None
    label_column: str | list[str] | None = None
    unused_columns: list[str] | None = None
    labels_separator: str | None = None
    missing_label: str | None = None

    def __post_init__(self) -> None:
        check_choice("takes", self.takes, (None, "texts", "pairs", "spans", "table"))
        check_choice("task", self.task, (None, *TASKS))
        for name, kind in _COLUMN_FIELDS.items():
            if not isinstance(value := getattr(self, name), kind | None):
                raise TypeError(f"{name} must be a {kind | None}; got {value!r:.60}.")


def metadata_of(model: Any) -> ModelMetadata:
    """Return what a fitted model takes and, if it came from :func:`skbert.load`, its columns.

    This is what :func:`skbert.save` stores by default, so a model that is loaded and saved again
    keeps its columns. A copy or a pickle of a loaded model does not.

    Parameters
    ----------
    model : fitted estimator, Pipeline or search

    Returns
    -------
    ModelMetadata
    """
    model, metadata = getattr(model, "best_estimator_", model), ModelMetadata()
    # A user's own class may be unhashable, or have one of these attributes with another meaning.
    with suppress(TypeError):
        metadata = _LOADED.get(model) or _migrate_attributes(model)
    return completed(metadata, model)


def completed(metadata: ModelMetadata, model: Any) -> ModelMetadata:
    """Fill in ``takes`` and ``task`` from the model, unless they are given."""
    takes: Any = metadata.takes or input_kind_of(model)
    task: Any = metadata.task or task_of(model)
    if (table := table_model_in(model)) is not None:
        *firsts, second = table.text_ if table.pairs else [*table.text_, None]
        first: Any = firsts if firsts[1:] else firsts[0]
        metadata = replace(
            metadata, text_column=first, text_pair_column=second, feature_columns=table.columns_
        )
    return replace(metadata, takes=takes, task=task)


def remember(model: Any, stored: dict[str, Any]) -> None:
    """Keep a manifest's metadata for ``metadata_of``, without changing the loaded model."""
    # A later release may add keys to the same format.
    known = {field.name: stored.get(field.name) for field in fields(ModelMetadata)}
    # What the model itself shows is not kept, because fitting it again may change that.
    inferred = {"takes": input_kind_of(model), "task": task_of(model)}
    metadata = ModelMetadata(**known | {k: None for k, v in inferred.items() if known[k] == v})
    with suppress(TypeError):  # a user's own class may be unhashable
        _LOADED[getattr(model, "best_estimator_", model)] = metadata


def _migrate_attributes(model: Any) -> ModelMetadata:
    """Earlier releases stored the columns as the model's attributes, such as ``text_column_``."""
    found: Any = {name: getattr(model, f"{name}_", None) for name in _COLUMN_FIELDS}
    return ModelMetadata(**found)
