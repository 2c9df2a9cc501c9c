"""List a folder's files, and read a subfolder of text files for each class."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from skbert.exceptions import InputError
from skbert.formats._archives import is_hidden
from skbert.formats._cells import listed, replace_lone_surrogates
from skbert.formats._encoding import find_encoding, read_lines
from skbert.formats._records import (
    MAX_CHARACTERS,
    File,
    Record,
    Source,
    check_limit,
    reporting_damage,
)


def files_in(folder: Path) -> dict[str, Path]:
    """Return the files in the folder and in its subfolders, by their names within it."""
    paths = sorted(p for p in folder.iterdir() if not is_hidden(p.name))
    below = [
        p for one in paths if one.is_dir() for p in sorted(one.iterdir()) if not is_hidden(p.name)
    ]
    if deeper := [path for path in below if path.is_dir()]:
        raise IsADirectoryError(
            f"{os.fspath(folder)!r} is a folder whose subfolders hold more folders, such as "
            f"{deeper[0].relative_to(folder).as_posix()!r}. Name the folder that has a subfolder "
            "of text files for each class."
        )
    return {
        unicodedata.normalize("NFC", path.relative_to(folder).as_posix()): path
        for path in paths + below
        if path.is_file()
    }


def shards_of_data_set(names: list[str]) -> list[str]:
    """Return the Arrow files of a data set that Hugging Face's ``save_to_disk`` wrote."""
    shards = sorted(name for name in names if re.search(r"(^|/)data-\d+-of-\d+\.arrow$", name))
    if len(splits := sorted({PurePosixPath(name).parent.name for name in shards})) > 1:
        raise ValueError(f"It holds the splits {listed(splits)}. Name the folder of one.")
    return shards


def in_class_folders(names: list[str]) -> list[str]:
    """Return those of an archive's members that lie in the folders of classes, if it has such."""
    texts = [PurePosixPath(name) for name in names if is_text(name)]
    depth = max((len(path.parts) for path in texts), default=0)
    deepest = [path for path in texts if len(path.parts) == depth]
    folders = {path.parent for path in deepest}
    # A few files in each of "train" and "test" are more likely tables.
    has_enough_files = len(deepest) >= 3 * len(folders) > 3
    if not (has_enough_files and len({folder.parent for folder in folders}) == 1):
        return []
    return sorted((n for n in names if PurePosixPath(n).parent in folders), key=PurePosixPath)


def open_class_folders(files: list[File], encoding: str | None) -> Source:
    texts = [file for file in files if is_text(file.name)]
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
    if others := [file.name for file in files if not is_text(file.name)]:
        notes.append(f"Left out {len(others)} file(s) that are not .txt: {listed(others, 3)}.")
    used = ", ".join(sorted(set(encodings.values())))
    return Source(records, "file", ["text", "label", "file"], notes=notes, encoding=used)


def is_text(name: str) -> bool:
    suffix = PurePosixPath(name).suffix.lower()
    return suffix in ("", ".txt", ".text", ".md", ".eml") or suffix[1:].isdecimal()
