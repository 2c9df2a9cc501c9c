"""The table of packages in docs/architecture.md is what the source does."""

import ast
import re

import pytest

import skbert
from tests.processes import ROOT

ROWS = re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", (ROOT / "docs/architecture.md").read_text(), re.M)
MAY_IMPORT = {package: re.findall(r"`(\w+)`", allowed) for package, allowed in ROWS}
PACKAGES = sorted(path.parent.name for path in ROOT.glob("skbert/*/__init__.py"))
# The command may use only what users can, and the writers of their files.
FOR_THE_COMMAND = {*skbert.__all__, "__version__", "datasets", "exceptions", "inspection", "tables"}


def reachable(package):
    return {name for other in MAY_IMPORT[package] for name in (other, *reachable(other))}


def imported(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def violations(package, source):
    found = []
    for name in imported(source):
        root, other, *rest = *name.split("."), ""
        if root != "skbert" or other in (package, ""):
            continue
        if package == "cli":
            is_allowed = other in FOR_THE_COMMAND
        else:
            is_allowed = other not in PACKAGES or other in {"utils", *reachable(package)}
        if not is_allowed or (other in PACKAGES and any(part.startswith("_") for part in rest)):
            found.append(name)
    return found


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_what_the_table_allows_and_nothing_private(package):
    for path in (ROOT / "skbert" / package).rglob("*.py"):
        assert violations(package, path.read_text()) == [], path


def test_the_root_holds_no_helpers():
    assert {path.stem for path in ROOT.glob("skbert/*.py")} == {
        "__init__",
        "__main__",
        "exceptions",
    }


@pytest.mark.parametrize(
    ("package", "line"),
    [
        ("neural", "from skbert.features._columns import check_columns"),
        ("neural", "from skbert.features import _columns"),
        ("cache", "def late():\n    import skbert.backends"),
        ("cli", "from skbert.encoder import Encoder"),
        ("cli", "from skbert.utils.files import written_whole"),
    ],
)
def test_each_kind_of_violation_is_noticed(package, line):
    assert len(violations(package, line)) == 1
