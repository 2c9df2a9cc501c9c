"""Parse YAML. Scalars stay as typed, so that "no" and 007 are strings."""

import re
from collections.abc import Iterable
from typing import Any

from skbert.formats._documents import AS_LINES, find_table
from skbert.formats._encoding import read_blocks
from skbert.formats._records import MAX_BYTES_AT_ONCE, MAX_DEPTH, File, Source, check_limit

# These are lower than JSON's limits, since YAML takes fifty times as long to parse.
_MAX_CHARACTERS, _MAX_VALUES = 5 * 10**7, 2 * 10**6
_COMMENTS = r"((#.*|---|%YAML.*)?[ \r]*\n)*+"
# How YAML starts, for files with another suffix: a key above a list, or a list of mappings.
_START = re.compile(
    rf"{_COMMENTS}(\w+: \S.*\n{_COMMENTS}){{0,5}}"
    rf"(\w[\w-]*:[ \r]*\n{_COMMENTS} *- |- \w+: .*\n  \w+:)"
)


def is_yaml(file: File, start: str) -> bool:
    return file.suffix in (".yml", ".yaml") or bool(_START.match(start))


def open_yaml(file: File, encoding: str, member: str | None) -> Source:
    import yaml

    text, loader = "", _make_loader(yaml)
    for block in read_blocks(file, encoding):
        text += block
        check_limit(len(text), _MAX_CHARACTERS, "characters of YAML", AS_LINES)
    try:
        _check_size(yaml.parse(text, loader), yaml)
        documents = [one for one in yaml.load_all(text, loader) if one is not None]
    except yaml.YAMLError as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        raise ValueError(
            f"{f'Line {mark.line + 1}' if mark else 'It'} is not valid YAML ({problem!s:.100}). "
            "Correct it, or export the file again."
        ) from error
    return find_table(documents[0] if len(documents) == 1 else documents, member)


def _make_loader(yaml: Any) -> Any:
    class Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
        def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
            tag: str = super().resolve(kind, value, implicit)
            is_kept = tag.endswith((":null", ":merge", ":seq", ":map"))
            return tag if is_kept else self.DEFAULT_SCALAR_TAG

        def construct_mapping(self, node: Any, deep: bool = False) -> dict[str, Any]:
            return {str(key): v for key, v in super().construct_mapping(node, deep).items()}

    return Loader


def _check_size(events: Iterable[Any], yaml: Any) -> None:
    """Measure the document with its aliases expanded, since a few lines can stand for gigabytes."""
    n_values = n_characters = 0
    # For each open collection: its anchor, the two counts at its start, and its height so far.
    parents: list[list[Any]] = [[None, 0, 0, 0]]
    anchors: dict[str | None, tuple[int, int, int]] = {}
    for event in events:
        size = (0, 0, 0)
        if isinstance(event, yaml.CollectionStartEvent):
            parents.append([event.anchor, n_values, n_characters, 0])
            anchors[event.anchor] = (0, 0, MAX_DEPTH)  # an alias inside it would nest without end
            n_values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before, height = parents.pop()
            anchors[anchor] = (
                n_values - values_before,
                n_characters - characters_before,
                height + 1,
            )
            size = (0, 0, height + 1)
        elif isinstance(event, yaml.ScalarEvent):
            size = anchors[event.anchor] = (1, len(event.value), 0)
        elif isinstance(event, yaml.AliasEvent):
            size = anchors.get(event.anchor, size)
        n_values, n_characters = n_values + size[0], n_characters + size[1]
        parents[-1][-1] = max(parents[-1][-1], size[2])
        check_limit(len(parents) - 1 + size[2], MAX_DEPTH, "levels of nested YAML", "Flatten it.")
        check_limit(n_values, _MAX_VALUES, "values of YAML, counting aliases", AS_LINES)
        check_limit(n_characters, MAX_BYTES_AT_ONCE, "characters, counting aliases", AS_LINES)
