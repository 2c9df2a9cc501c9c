"""Read a whole file of labelled texts."""

import os
from typing import Any, Literal

import pandas as pd

from skbert.formats import Layout
from skbert.tables._annotations import apply_verdicts, find_verdicts, read_objects, with_class_names
from skbert.tables._checks import check_total_row, drop_incomplete
from skbert.tables._columns import (
    choose_columns,
    find_stray_words,
    positions_of,
    unused_positions,
    used_positions,
    warn_of_unused_texts,
)
from skbert.tables._features import (
    INPUT,
    decimal_mark,
    read_time_column,
    types_of_unused,
)
from skbert.tables._inputs import (
    TEXTS,
    Column,
    Columns,
    document,
    input_columns,
    listed_if_many,
    names_in,
    report,
)
from skbert.tables._labels import LabelOptions, read_labels
from skbert.tables._several_labels import indicators_as_lists
from skbert.tables._table import Table, open_table
from skbert.utils.choices import check_choice
from skbert.utils.files import PathLike


def read_table(
    path: PathLike,
    *,
    text: Column | Columns | Literal[False] = None,
    text_pair: Column | bool = None,
    label: Column | Columns | Literal[False] = None,
    labels_separator: str | None = None,
    missing_label: str | int | None = None,
    features: Column | Columns = None,
    group: Column = None,
    time: Column = None,
    dayfirst: bool | None = None,
    task: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    quote: str | None = None,
    member: str | None = None,
    skip_ragged: bool = False,
    line_numbers: bool = False,
    verbose: bool = True,
) -> pd.DataFrame:
    """Read labelled texts from a table in any usual format, an archive, or a folder of classes.

    Cells stay as typed, so "NA" and "007" are strings, but labels of equal value, such as 1 and
    1.0, get one spelling. Whatever is None is found from the file where it is obvious; otherwise a
    ``ValueError`` names the option that settles it. Rows with no text or label are left out, with a
    ``DataWarning``.

    Parameters
    ----------
    path : str or path
    text, label : str, int, None or False, default=None
        A column's name, in any case, its number from 1, or a dotted path into nested JSON. False
        reads no such column. ``text`` may be a list of columns, which are read as one document in
        that order, and ``label`` a list of 0/1 columns, one for each label.
    text_pair : str, int, bool or None, default=None
        The column of each pair's second text. With ``text=None``, None reads pairs where the
        header has names such as ``text_a`` and ``text_b``. True insists on pairs; False reads none.
    labels_separator : str, optional
        What joins several labels in one cell, such as ";".
    missing_label : str or int, optional
        A label that means that a row has none, such as -1.
    features : list of str or int, optional
        Other columns for a model to read. :func:`inputs_of` returns them with the texts' columns.
        Their cells stay strings, but a number such as 1.234,5 is rewritten as 1234.5.
    time : str or int, optional
        A column of dates or numbers that orders the rows.
    dayfirst : bool, optional
        Whether 01/02/2024 is in February. It is needed only if no date in the column settles that.
    group : str or int, optional
        A column of groups for cross-validation. A row with none is a group of its own.
    task : {"classification", "multilabel", "regression"}, optional
        Reads each label as one class, as a list of names, or as a number. None reads lists where
        the cells clearly join labels, and numbers if they have fractions.
    header : bool, optional
        Whether a row names the columns.
    separator, encoding : str, optional
    decimal : {".", ","}, optional
    sheet : str, optional
    quote : str, optional
        The character that encloses cells: a double or a single quote.
    member : str, optional
        Which of several tables to read: a file in a zip archive, or a key in JSON or YAML.
    skip_ragged : bool, default=False
        Leave out rows with too many cells, and count them in a ``DataWarning``.
    line_numbers : bool, default=False
        Add the column ``line``: each row's line in a text file, or its row in a sheet, from 1.
    verbose : bool, default=True
        Print what was guessed on standard error.

    Returns
    -------
    DataFrame
        The columns ``text``, for pairs ``text_pair``, ``label`` and, if asked for, ``group`` and
        ``time``. With ``features``, each of those and each column of the texts follows as
        ``input:NAME``. The index is each row's position among the file's rows. ``attrs`` holds the
        file's ``n_rows`` and ``encoding``, the ``columns`` read, the ``unused_columns`` and the
        ``unused_types`` of those that could be features or times, the ``task``, any
        ``class_names`` that the file gives to numbered classes, the ``notes`` that ``verbose``
        prints, and as ``source`` the arguments that read it again.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from skbert.datasets import read_table
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "reviews.csv")
    ...     _ = path.write_text("Review;Stars\\nNot bad;3,5\\nNA;1\\nGood, truly;4,5\\n")
    ...     read_table(path, verbose=False).to_dict("list")
    {'text': ['Not bad', 'NA', 'Good, truly'], 'label': [3.5, 1.0, 4.5]}
    """
    check_choice("task", task, (None, "classification", "multilabel", "regression"))
    check_choice("decimal", decimal, (None, ".", ","))
    check_choice("dayfirst", dayfirst, (None, True, False))
    columns: dict[str, Any] = {
        "text": listed_if_many(text),
        "text_pair": False if text is False else text_pair,
        "label": listed_if_many(label),
        "group": False if group is None else group,
        "time": False if time is None else time,
        "features": False if features is None else positions_of(listed_if_many(features)),
    }
    columns = {role: column for role, column in columns.items() if column is not False}
    if not columns:
        raise ValueError("text and label are both False, so there is nothing to read.")
    layout = Layout(header, separator, encoding, sheet, quote, member, skip_ragged)
    with open_table(
        path,
        layout,
        names_in(columns),
        loads_all_rows=True,
        keeps_empty_rows=text is False,  # labels without texts must line up with vectors
        needs_labels=text is not False and label is not False,
    ) as table:
        found = choose_columns(table, columns)
        if "text_pair" in columns and "text_pair" not in found:
            warn_of_unused_texts(table, found)
        used = used_positions(found)
        for position in positions_of(found.get("text", [])):
            for message in () if position + 1 in used else find_stray_words(table, position):
                table.add_warning(message)
        missing = None if missing_label is None else str(missing_label)
        reading = LabelOptions(task, labels_separator, decimal, missing)
        frame, reading = _read_columns(table, found, reading)
        if "time" in frame:
            frame["time"] = read_time_column(frame, table.unit, dayfirst)
    if "text" in frame:
        frame = check_total_row(frame, table)
    if "group" in frame:
        groups = frame.group.str.strip()
        frame["group"] = groups.mask(groups == "", "(alone) " + frame.index.astype(str))
    report(table, verbose)
    lines = frame.pop("place")
    if line_numbers:
        frame["line"] = lines
    names = {
        role: [table.names[k] for k in at] if isinstance(at, list) else table.names[at]
        for role, at in found.items()
    }
    options = {
        role: name if columns[role] is None or columns[role] is True else columns[role]
        for role, name in names.items()
    }
    options |= vars(layout) | reading._asdict()
    options |= {} if dayfirst is None else {"dayfirst": dayfirst}
    options = {k: v for k, v in options.items() if v or k not in ("skip_ragged", "missing_label")}
    frame.attrs = {"n_rows": table.n_rows, "task": reading.task, "notes": table.notes}
    frame.attrs |= {"columns": names, "encoding": table.encoding}
    unused = unused_positions(table, found)
    frame.attrs["unused_types"] = types_of_unused(table, unused)
    frame.attrs["unused_columns"] = [table.names[k] for k in unused if table.header_names[k]]
    frame.attrs["class_names"] = table.class_names.get(str(names.get("label")))
    frame.attrs["source"] = {"path": os.fspath(path)} | options
    return frame


def _read_columns(
    table: Table, found: dict[str, Any], options: LabelOptions
) -> tuple[pd.DataFrame, LabelOptions]:
    """Return a column for each role, and the options that the labels were read by."""
    indicators = found["label"] if isinstance(found.get("label"), list) else []
    single = {role: at for role, at in found.items() if not isinstance(at, list)}
    verdicts = find_verdicts(table) if "label" in single else None
    cells = table.columns(
        sorted(used_positions(found) | ({verdicts} if verdicts is not None else set()))
    )
    texts = {role: document(cells, found[role]) for role in TEXTS if role in found}
    frame = pd.DataFrame(
        {"place": cells.place} | {k: cells[at] for k, at in single.items()} | texts
    )
    if indicators:
        named = cells[indicators].set_axis([table.names[k] for k in indicators], axis=1)
        frame["label"] = indicators_as_lists(named, cells.place, table.unit)
    elif "label" in frame:
        name = table.names[found["label"]]
        if names := table.class_names.get(name):
            keeps_numbers = options.task == "regression"
            frame["label"] = with_class_names(frame.label, names, keeps_numbers=keeps_numbers)
        frame["label"] = read_objects(frame, name, table.unit)
        if verdicts is not None:
            frame["label"] = apply_verdicts(frame.label, cells[verdicts], table)
    if "label" in frame:
        frame, options = read_labels(frame, table, options, from_indicators=bool(indicators))
    else:
        frame = drop_incomplete(frame, table)
        options = options._replace(task=options.task or "classification")
    frame = frame[["place", *(role for role in found if role != "features")]]
    if "features" in found:
        cells = cells.loc[frame.index]
        marks = {
            k: decimal_mark(cells[k], table.names[k], options.decimal, table)
            for k in found["features"]
        }
        frame = frame.join(input_columns(cells, found, marks, table).add_prefix(INPUT))
    return frame, options
