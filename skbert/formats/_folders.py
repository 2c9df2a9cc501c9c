"""A folder with a subfolder of text files for each class, on a disk or in a zip file."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from skbert.exceptions import InputError
from skbert.formats._archives import is_hidden
from skbert.formats._cells import listed, replace_lone_surrogates
from skbert.formats._encoding import find_encoding, read_lines
from skbert.formats._records import (
    MAX_BYTES,
    MAX_CHARACTERS,
    File,
    Record,
    Source,
    check_limit,
    reporting_damage,
)


def files_in(folder: Path, *, loads_all_rows: bool) -> list[File]:
    """Return the files in the subfolders. One beside them, such as a README, has no class."""
    classes = sorted(p for p in folder.iterdir() if p.is_dir() and not is_hidden(p.name))
    paths = [p for one in classes for p in sorted(one.iterdir()) if not is_hidden(p.name)]
    named = {f"{path.parent.name}/{path.name}": path for path in paths}
    if deeper := [name for name, path in named.items() if path.is_dir()]:
        raise IsADirectoryError(
            f"{os.fspath(folder)!r} is a folder whose subfolders hold more folders, such as "
            f"{deeper[0]!r}. Name the folder that has a subfolder of text files for each class."
        )
    files = [File.at(path, name) for name, path in named.items() if path.is_file()]
    if not any(_is_text(file.name) for file in files):
        raise IsADirectoryError(
            f"{os.fspath(folder)!r} is a folder. Name a file in it, or give it a subfolder of "
            ".txt files for each class."
        )
    if loads_all_rows:
        check_limit(sum(named[file.name].stat().st_size for file in files), MAX_BYTES, "bytes")
    return files


def in_class_folders(names: list[str]) -> list[str]:
    """Return those of an archive's members that lie in the folders of classes, if it has such."""
    texts = [PurePosixPath(name) for name in names if _is_text(name)]
    depth = max((len(path.parts) for path in texts), default=0)
    deepest = [path for path in texts if len(path.parts) == depth]
    folders = {path.parent for path in deepest}
    # A few files in each of "train" and "test" are more likely tables.
    has_enough_files = len(deepest) >= 3 * len(folders) > 3
    if not (has_enough_files and len({folder.parent for folder in folders}) == 1):
        return []
    return sorted((n for n in names if PurePosixPath(n).parent in folders), key=PurePosixPath)


def open_class_folders(files: list[File], encoding: str | None) -> Source:
    texts = [file for file in files if _is_text(file.name)]
    encodings: dict[str, str] = {}

    def read(file: File) -> str:
        text = ""
        try:
            if file.name not in encodings:
                with reporting_damage("a file"):
                    file.start(1)
                encodings[file.name] = encoding or find_encoding(file)
            for line in read_lines(file, encodings[file.name]):
                text += line
                check_limit(len(text), MAX_CHARACTERS, "characters")
        except ValueError as error:
            raise InputError("In {file!r}: {cause}", file=file.name, cause=error) from error
        return text.strip()

    def records() -> Iterator[Record]:
        for number, file in enumerate(texts, 1):
            name = replace_lone_surrogates(file.name)
            yield Record(number, [read(file), PurePosixPath(name).parent.name, name])

    for file in texts:
        read(file)
    notes = ["Each file is a text, and its folder is its label."]
    if others := [file.name for file in files if not _is_text(file.name)]:
        notes.append(f"Left out {len(others)} file(s) that are not .txt: {listed(others, 3)}.")
    used = ", ".join(sorted(set(encodings.values())))
    return Source(records, "file", ["text", "label", "file"], notes=notes, encoding=used)


def _is_text(name: str) -> bool:
    suffix = PurePosixPath(name).suffix.lower()
    return suffix in ("", ".txt", ".text", ".md", ".eml") or suffix[1:].isdecimal()
