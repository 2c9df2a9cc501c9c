"""Write api.md from the docstrings of the public names. Run it with `make api`."""

import inspect
import re
from pathlib import Path

import docstring_parser

import skbert

MODULES = {"skbert": skbert} | {
    f"skbert.{name}": getattr(skbert, name)
    for name in ("datasets", "metrics", "geometry", "inspection", "plot", "exceptions")
}


def build():
    lines = ["# API reference", "", "`make api` builds this page from the docstrings.", ""]
    for path, module in MODULES.items():
        links = (f"[{name}](#{name.lower()})" for name in module.__all__)
        lines.append(f"- `{path}`: {', '.join(links)}")
    for path, module in MODULES.items():
        lines += ["", f"## {path}"]
        for name in module.__all__:
            lines += ["", f"### {name}", *describe(f"{path}.{name}", getattr(module, name))]
    return "\n".join(lines) + "\n"


def describe(path, item):
    is_exception = inspect.isclass(item) and issubclass(item, Exception)
    lines = [] if is_exception or item is skbert.Report else ["", f"`{path}{signature_of(item)}`"]
    lines += documentation(item)
    for name, method in methods_of(item):
        if is_exception and item is not skbert.exceptions.SkbertError:
            break  # they all have the same
        lines += ["", f"**`{name}{signature_of(method)}`**", *documentation(method)]
    return lines


def methods_of(item):
    """Yield the methods that skbert defines, and not those from scikit-learn."""
    for name in dir(item) if inspect.isclass(item) else ():
        method = getattr(item, name, None)
        is_ours = (getattr(method, "__module__", None) or "").startswith("skbert")
        if not name.startswith("_") and inspect.isroutine(method) and is_ours:
            yield name, method


def signature_of(item):
    parameters = inspect.signature(item).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def documentation(item):
    text, _, example = as_markdown(inspect.getdoc(item) or "").partition("\nExamples\n--------\n")
    parsed = docstring_parser.parse(text, docstring_parser.Style.NUMPYDOC)
    lines = ["", parsed.description.strip()] if parsed.description else []
    for kind, title in (("param", "Parameters"), ("attribute", "Attributes")):
        if entries := [entry for entry in parsed.params if entry.args[0] == kind]:
            lines += ["", f"{title}:", ""]
            lines += [bullet(f"`{e.arg_name}`", type_of(e, text), e.description) for e in entries]
    for entry in parsed.many_returns:
        lines += [
            "",
            bullet(
                "Yields" if entry.is_generator else "Returns", entry.type_name, entry.description
            )[2:],
        ]
    return lines + (["", "```pycon", example.strip(), "```"] if example else [])


def type_of(entry, text):
    """The parser takes "optional" and the default out of a type. Keep it as it was written."""
    found = re.search(rf"^{re.escape(entry.arg_name)} : (.*)", text, re.M)
    return found and found[1]


def bullet(name, kind, description):
    parts = [f"- {name}", f" ({kind})" if kind else "", f": {description}" if description else ""]
    return " ".join("".join(parts).split())


def as_markdown(text):
    return re.sub(r":\w+:`~?([^`]+)`", r"`\1`", text).replace("``", "`")


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(build(), encoding="utf-8")
