"""Find a column by its name or number, or guess it where that is obvious."""

from collections.abc import Iterable
from typing import Any

from skbert.exceptions import InputError
from skbert.formats import (
    LABEL_NAMES,
    PAIR_NAMES,
    TEXT_NAMES,
    count_words,
    folded,
    is_number,
    listed,
    n_filled,
    value_of,
)
from skbert.tables._nested import is_object
from skbert.tables._several_labels import are_indicators
from skbert.tables._table import Table

_ROLES = {"text": "texts", "text_pair": "second texts", "label": "labels"}
_OTHERS = ("group", "time", "features")
# The groups may be in the same column as the texts.
_EXCLUSIVE = (*_ROLES, "time", "features")
_ON_SEVERAL = (
    " To read them as one document, pass {option:{found}}, the most telling first. For pairs to "
    "compare, name the second with {pair_option}."
)


def choose_columns(table: Table, columns: dict[str, Any]) -> dict[str, Any]:
    """Return the position of the column for each role, such as "text", or a list of several.

    A role that is None in ``columns`` is guessed. ``text_pair`` is guessed only if the header has
    the usual names of a pair, or if it is True.
    """
    names, sample = table.names, table.sample()
    found: dict[str, Any] = {
        role: _find(names, column, role)
        for role, column in columns.items()
        if column is not None and column is not True
    }
    given = dict(found)
    if isinstance(found.get("text"), list) and columns.get("text_pair") is True:
        raise InputError("Name the pairs' second texts with {option}.", option="text_pair")
    if "text_pair" in columns and "text_pair" not in found:
        found |= _guess_pair(names, sample, found, is_needed=columns["text_pair"] is True)
    if "text" in columns and "text" not in found:
        found["text"] = _guess_text(table, used_positions(found, _EXCLUSIVE))
    if "label" in columns and "label" not in found:
        # A column named "label" stays the guess, so that giving it another role is refused.
        others = {k for k in used_positions(found, _OTHERS) if folded(names[k]) != "label"}
        found["label"] = _guess_label(table, used_positions(found, _ROLES) | others)
    _check_distinct(found)
    found = {role: found[role] for role in columns if role in found}
    guesses = [
        f"the {_ROLES[role]} are in {listed([names[k] for k in positions_of(at)])}"
        for role, at in found.items()
        if role not in given
    ]
    if guesses:
        table.notes.append(f"Guessed columns: {', and '.join(guesses)}.")
    return found


def warn_of_unused_texts(table: Table, found: dict[str, Any]) -> None:
    sample = table.sample()
    filled = ([cell for cell in column if cell.strip()] for column in sample)
    is_text = [_is_varied_prose(cells) and 5 * len(cells) >= len(sample[0]) for cells in filled]
    unused = [table.names[k] for k in unused_positions(table, found) if is_text[k]]
    message = (
        "Column {names} holds texts too, and is not used. To read all as one document, pass "
        "{text_option:{all_texts}}. If each row is a pair to compare, name the second with "
        "{option}."
    )
    if unused:
        all_texts = [*(table.names[k] for k in positions_of(found["text"])), *unused[:3]]
        fields = {"names": listed(unused, 3), "column": unused[0], "all_texts": all_texts}
        table.add_warning(message, option="text_pair", text_option="text", **fields)


def find_stray_words(table: Table, text: int) -> list[str]:
    """Return a message if a mostly empty, unnamed column may hold pieces cut off the texts."""
    beside = text + 1
    if not table.separator or table.header_names[beside : beside + 1] != [""]:
        return []
    values = table.sample()[beside]
    if 2 * n_filled(values) >= len(values):
        return []
    place = next((place for place, (cell,) in table.rows([beside]) if count_words(cell)), None)
    message = (
        f"On line {place} there are words beside the text, in a column with no name, and they are "
        "not read. If they belong to the text, put all of it in quotes."
    )
    return [] if place is None else [message]


def _find(names: list[str], wanted: Any, option: str) -> int | list[int]:
    if not isinstance(wanted, list | tuple):
        return _find_column(names, wanted, option)
    if option == "features":
        return list(dict.fromkeys(_find_column(names, one, option) for one in wanted))
    if option not in ("label", "text") or not wanted:
        raise InputError("{option} must name a column; got {got!r:.60}.", option=option, got=wanted)
    found = list(dict.fromkeys(_find_column(names, one, option) for one in wanted))
    return found if len(found) > 1 else found[0]


def positions_of(at: int | list[int]) -> list[int]:
    return at if isinstance(at, list) else [at]


def used_positions(found: dict[str, Any], roles: Iterable[str] = (*_ROLES, *_OTHERS)) -> set[int]:
    return {k for role in roles for k in positions_of(found.get(role, []))}


def unused_positions(table: Table, found: dict[str, Any]) -> list[int]:
    """Return the other columns of plain values: the file's own, and those beside nested texts."""
    texts = [table.names[k] for k in positions_of(found.get("text", [])) if k >= table.n_columns]
    beside = tuple(name.rpartition(".")[0] + "." for name in texts)
    return [
        k
        for k in _plain_positions(table, used_positions(found))
        if k < table.n_columns or table.names[k].startswith(beside)
    ]


def _plain_positions(table: Table, taken: set[int]) -> list[int]:
    columns = enumerate(table.sample())
    return [
        k
        for k, cells in columns
        if k not in taken and not any(map(is_object, map(value_of, cells)))
    ]


def _usual_positions(table: Table, taken: set[int], role: str) -> list[int]:
    """Return the nested columns in which a well-known layout has the texts or the labels."""
    return [
        k
        for k, (name, cells) in enumerate(zip(table.names, table.sample(), strict=True))
        if k not in taken and table.nested.is_usual(name, role)
        if k >= table.n_columns or any(isinstance(value_of(cell), dict | list) for cell in cells)
    ]


def _check_distinct(found: dict[str, Any]) -> None:
    clashes = {
        ("text", "text_pair"): "The two texts of a pair are one column.",
        ("text", "label"): "The texts and the labels are one column.",
        ("text_pair", "label"): "The second texts and the labels are one column.",
        ("label", "group"): "With labels as groups, no class is learned.",
        ("label", "features"): "The labels' own column cannot be a feature.",
        ("label", "time"): "The labels and the times are one column.",
        ("text", "features"): "A column of the texts cannot be a feature too.",
        ("text_pair", "features"): "A column of the texts cannot be a feature too.",
    }
    for (one, other), problem in clashes.items():
        if set(positions_of(found.get(one, []))) & set(positions_of(found.get(other, []))):
            raise InputError(problem + " Name another with {option}.", option=other)


def _find_column(names: list[str], wanted: str | int, option: str) -> int:
    """Look for the exact name first, then for the name in any case, and then for a number."""
    spelled = str(wanted)
    for same in (str, folded) if isinstance(wanted, str) else ():
        found = [k for k, name in enumerate(names) if same(name) == same(spelled)]
        if len(found) > 1:
            message = (
                "Columns {numbers} are all named {column!r}. Give the number of one with {option}."
            )
            raise InputError(
                message, numbers=listed([k + 1 for k in found]), column=wanted, option=option
            )
        if found:
            return found[0]
    if spelled.isdecimal() and 1 <= int(spelled) <= len(names):
        return int(spelled) - 1
    message = (
        "It has no column {column!r}. Name one of {names} with {option}, or give its number from 1."
    )
    if option == "features":  # a model may have named it, so there may be no option to change
        message = "It has no column {column!r}, which is a feature. Its columns are {names}."
    raise InputError(message, column=wanted, names=listed(names, 20), option=option)


def _guess_text(table: Table, taken: set[int]) -> int:
    names, columns, free = table.names, table.sample(), _plain_positions(table, taken)
    own = [k for k in free if k < table.n_columns]
    if len(found := _named(names, own, {"text"})) == 1:
        return found[0]
    if _named(names, own, TEXT_NAMES) or any(_is_varied_prose(columns[k]) for k in own):
        free = own
    elif usual := _usual_positions(table, taken, "text"):
        return _only_match(names, usual, "text", _ON_SEVERAL)
    prose = [k for k in free if _is_prose(columns[k])]
    varied = [k for k in prose if _is_varied_prose(columns[k])]
    worded = [
        k
        for k in free
        if any(map(count_words, columns[k])) and folded(names[k]) not in set().union(*LABEL_NAMES)
    ]
    named = [k for k in _named(names, free, TEXT_NAMES) if k in worded]
    likely = sorted({*varied, *named})
    found = found or likely or prose or worded
    advice = _ON_SEVERAL if len(found) > 1 else ""
    return _only_match(names, found, "text", advice)


def _guess_pair(
    names: list[str], columns: list[list[str]], found: dict[str, Any], *, is_needed: bool
) -> dict[str, int]:
    if "text" in found and not is_needed:
        return {}
    taken = used_positions(found, _EXCLUSIVE) - {found.get("text")}
    free = [k for k in range(len(names)) if k not in taken]
    chosen = [found["text"]] if "text" in found else _named(names, free, {"text"})
    for pair in PAIR_NAMES:
        firsts, seconds = (_named(names, free, {name}) for name in pair)
        if len(firsts) == len(seconds) == 1 and chosen in ([], firsts):
            return {"text": firsts[0], "text_pair": seconds[0]}
    if not is_needed:
        return {}
    prose = [k for k in free if _is_prose(columns[k]) and k != found.get("text")]
    texts = [found["text"], *prose] if "text" in found else prose
    if len(texts) != 2:
        raise InputError(
            "Pairs of texts are needed, and its columns are {names}. Name the two with "
            "{text_option} and {option}.",
            names=listed(names, 20),
            text_option="text",
            option="text_pair",
        )
    return {"text": texts[0], "text_pair": texts[1]}


def _guess_label(table: Table, taken: set[int]) -> int | list[int]:
    names, columns = table.names, table.sample()
    own = [k for k in range(table.n_columns) if k not in taken]
    for found in (
        *(_named(names, own, known) for known in LABEL_NAMES),
        [k for k in own if names[k] in table.class_names],
        _usual_positions(table, taken, "label"),
    ):
        if found:
            return _only_match(names, found, "label")
    free = _plain_positions(table, taken)
    likely = [k for k in free if _may_be_labels(columns[k])]
    if any(k in own and len(set(columns[k])) > 1 for k in likely):
        free, likely = ([k for k in each if k in own] for each in (free, likely))
    indicators = [k for k in free if are_indicators(columns[k])]
    if len(likely) != 1 and len(indicators) > 1 and set(likely) <= set(indicators):
        return indicators
    several = " For a 0/1 column a label, name them all." if len(indicators) > 1 else ""
    return _only_match(names, likely, "label", several)


def _named(names: list[str], free: list[int], known: set[str]) -> list[int]:
    return [k for k in free if folded(names[k]) in known]


def _is_prose(values: list[str]) -> bool:
    words = [count_words(value) for value in values if value.strip()]
    return bool(words) and sum(words) >= 3 * len(words)


def _is_varied_prose(values: list[str]) -> bool:
    """Labels can be phrases too, so most of the values must also be distinct."""
    return _is_prose(values) and 2 * len(set(values)) > len(values)


def _may_be_labels(values: list[str]) -> bool:
    filled = [value.strip() for value in values if value.strip()]
    if 2 * len(filled) < len(values):
        return False
    has_fractions = any(is_number(value) and not value.isdecimal() for value in filled)
    return has_fractions or len(set(filled)) < len(filled)


def _only_match(names: list[str], found: list[int], option: str, advice: str = "") -> int:
    if len(found) == 1:
        return found[0]
    message = "The {role}s could be in any of the columns {names}. Give the name or number of one"
    if not found:
        message = (
            "None of its columns, {names}, looks like the {role}s. Add that column, or name it"
        )
    shown = listed([names[k] for k in found] or names, 20)
    message += " with {option}." + advice
    fields = {"names": shown, "found": [names[k] for k in found[:4]], "role": option}
    raise InputError(message, option=option, pair_option="text_pair", **fields)
