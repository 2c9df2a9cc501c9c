"""Name the values inside a cell by dotted paths, such as ``data.text``."""

import ast
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from skbert.formats import MAX_DEPTH, as_cell, as_text, value_of

# An object's keys may be ids, so only this many paths are found without being asked for.
_MAX_PATHS = 500
_SPEAKERS = {"user": "user", "human": "user", "assistant": "assistant", "gpt": "assistant"}
_MAX_LITERAL = 10**5


def parse_object(cell: str) -> Any:
    """Return the object, or list of objects, in a cell as JSON or Python prints it, or None."""
    if re.match(r"\s*(\[\s*)?\{", cell):
        for parse in (json.loads, ast.literal_eval)[: 1 + (len(cell) < _MAX_LITERAL)]:
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return value if is_object(value := parse(cell.strip())) else None
    return None


def is_object(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, dict)


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _annotations(annotations: list[Any]) -> dict[str, Any]:
    """Return the commonest answer to each of Label Studio's questions. A tie gives none."""
    done = [one for one in _objects(annotations) if not one.get("was_cancelled")]
    answers = defaultdict(list)
    for annotation in [one for one in done if one.get("ground_truth")] or done:
        for result in _objects(annotation.get("result")):
            kind, value = result.get("type"), result.get("value")
            is_label = kind in ("choices", "rating", "number") and isinstance(value, dict)
            if is_label and "start" not in result["value"]:  # that would be about a span
                answer = result["value"].get(kind)
                names = list(map(as_text, answer)) if isinstance(answer, list) else None
                answers[as_text(result.get("from_name"))].append(names or answer)
    return {question: _majority(given) for question, given in answers.items()}


def _majority(answers: list[Any]) -> Any:
    keys = [as_text(sorted(one) if isinstance(one, list) else one) for one in answers]
    (first, n_first), (_, n_second), *_ = *Counter(keys).most_common(2), ("", 0)
    return answers[keys.index(first)] if n_first > n_second else None


def _messages(messages: list[Any]) -> dict[str, Any]:
    """Return the last message of each side of a chat. Earlier ones may be examples."""
    last = {}
    for message in _objects(messages):
        content = message.get("content", message.get("value"))
        if parts := _objects(content):
            content = "\n".join(as_text(part["text"]) for part in parts if part.get("text"))
        if speaker := _SPEAKERS.get(as_text(message.get("role", message.get("from")))):
            last[speaker] = content
    return last


# The well-known layouts. Each turns a list under this name into an object with the paths to read.
_LAYOUTS: dict[str, Callable[[list[Any]], dict[str, Any]]] = {
    "annotations": _annotations,
    "completions": _annotations,
    "messages": _messages,
    "conversations": _messages,
}
# The paths that hold a role, besides those of the layouts: spaCy has "cats", and Prodigy "accept".
_USUAL = {"text": r".*\.text", "label": r".*\.label|cats|accept"}


class NestedColumns:
    """The columns that lie inside other columns' cells.

    Objects are always opened. A list, or JSON in a text, is opened only on the way to a path in
    ``wanted``, such as ``results.0.label``.
    """

    def __init__(self, names: list[str], wanted: list[str]) -> None:
        self._names, self._wanted = names, set(wanted) - set(names)
        self._on_the_way = {p[: dot.start()] for p in self._wanted for dot in re.finditer(r"\.", p)}
        self._of_layouts: set[str] = set()
        self.is_wanted = bool(self._on_the_way)
        # The position of the cell that each path lies in.
        self.paths: dict[str, int] = {}

    def discover(self, cells: list[str]) -> None:
        for k, (name, cell) in enumerate(zip(self._names, cells, strict=False)):
            if type(cell) is not str or name in self._on_the_way:
                for path, _ in self._walk(value_of(cell), name):
                    is_new = path not in self.paths and path not in self._names
                    if is_new and (len(self.paths) < _MAX_PATHS or path in self._wanted):
                        self.paths[path] = k

    def read(self, cells: list[str], paths: list[str]) -> list[str]:
        values: dict[str, Any] = {}
        for k in {self.paths[path] for path in paths}:
            values.update(self._walk(value_of(cells[k]), self._names[k]) if k < len(cells) else ())
        return [as_cell(values.get(path)) for path in paths]

    def is_usual(self, path: str, role: str) -> bool:
        if path in self._of_layouts:
            return (role == "text") == path.endswith(".user")
        return bool(re.fullmatch(_USUAL[role], path))

    def _walk(self, value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
        children: dict[Any, Any] = {}
        if path in self._on_the_way and isinstance(value, str):
            value = parse_object(value)
        if isinstance(value, dict):
            children = value
        elif isinstance(value, list):
            if path in _LAYOUTS:
                children = _LAYOUTS[path](value)
                self._of_layouts.update(f"{path}.{key}" for key in children)
            if path in self._on_the_way:
                children = children | dict(enumerate(value))
        for key, child in children.items() if depth < MAX_DEPTH else ():
            inner = f"{path}.{key}"
            if isinstance(key, str) or inner in self._wanted or inner in self._on_the_way:
                yield as_cell(inner), child
                yield from self._walk(child, inner, depth + 1)
