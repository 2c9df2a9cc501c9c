"""The public names, parameters and flags. `python -m tests.stored.surface NAME` records them.

Record a new file at each release. Never change an old one: users' programs rely on it.
"""

import argparse
import inspect
import json
import sys
from importlib import import_module
from pathlib import Path

from skbert.cli._arguments import build_parser

FOLDER = Path(__file__).parent / "surfaces"
MODULES = ["", ".datasets", ".exceptions", ".geometry", ".metrics", ".plot", ".cli"]
MODULES += [".inspection"]
MODULES += [".features", ".model_selection", ".neural", ".storage"]


def describe():
    names = {}
    for module in (import_module(f"skbert{suffix}") for suffix in MODULES):
        for name in module.__all__:
            names |= _describe(f"{module.__name__}.{name}", getattr(module, name))
    return {"names": names, "flags": _flags(build_parser(), "skbert")}


def _describe(path, item):
    if not inspect.isclass(item):
        return {path: _parameters(item)}
    if issubclass(item, BaseException):
        return {path: {"bases": [base.__name__ for base in item.__mro__[1:]]}}
    found = {path: _parameters(item)}
    if hasattr(item, "_fields"):  # a program may unpack a named tuple, so it cannot grow
        found[f"{path}._fields"] = {"fields": list(item._fields)}
    if path.count(".") > 1 and item.__module__ == "skbert":
        return found  # its members are listed under its shortest path
    for name in dir(item):
        member = inspect.getattr_static(item, name)
        if name.startswith("_") and name not in ("__call__", "__getitem__", "__iter__", "__len__"):
            continue
        if isinstance(member, property):
            found[f"{path}.{name}"] = {}
        elif inspect.isroutine(method := getattr(item, name, None)):
            # The signatures of inherited methods belong to scikit-learn.
            is_ours = (getattr(method, "__module__", None) or "").startswith("skbert")
            found[f"{path}.{name}"] = _parameters(method) if is_ours else {}
    return found


def _parameters(function):
    """Give each parameter's position, if it can be passed by position, and its default."""
    parameters = inspect.signature(function).parameters.values()
    return {
        "parameters": {
            p.name: [
                at if p.kind == p.POSITIONAL_OR_KEYWORD else p.kind.name,
                "required" if p.default is p.empty else repr(p.default),
            ]
            for at, p in enumerate(parameters)
        }
    }


def _flags(parser, path):
    found, n_positional = {}, 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                found |= _flags(command, f"{path} {name}")
            continue
        n_positional += not action.option_strings
        for flag in action.option_strings or [f"#{n_positional}"]:
            found[f"{path} {flag}"] = {
                "default": repr(action.default),
                "nargs": action.nargs,
                "required": action.required,
                "choices": action.choices and list(action.choices),
            }
    return found


if __name__ == "__main__":
    lines = [
        f'"{part}": {{\n'
        + ",\n".join(f"{json.dumps(name)}: {json.dumps(value)}" for name, value in found.items())
        + "\n}"
        for part, found in describe().items()
    ]
    (FOLDER / f"{sys.argv[1]}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
