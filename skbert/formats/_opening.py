"""Detect a file's format from its content, since its suffix is often wrong."""

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from skbert.exceptions import InputError
from skbert.formats import _archives, _delimited, _folders, _labelled_lines, _line_files, _refusals
from skbert.formats._arrow import ARROW_FILE, ARROW_STREAM, open_arrow
from skbert.formats._encoding import check_encoding, find_encoding, read_blocks, read_lines
from skbert.formats._json import is_json, open_json
from skbert.formats._parquet import open_parquet
from skbert.formats._records import (
    HEAD_ROWS,
    MAX_BYTES,
    File,
    Source,
    check_limit,
    reporting_damage,
)
from skbert.formats._workbooks import open_workbook, open_xls
from skbert.formats._yaml import is_yaml, open_yaml
from skbert.utils.choices import check_choice
from skbert.utils.files import PathLike

_XLS, _PARQUET = b"\xd0\xcf\x11\xe0", b"PAR1"
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
# Takes the names of some files in a folder or in a zip file, checks their size and returns them.
Fetch = Callable[[list[str]], list[File]]


@dataclass(frozen=True)
class Layout:
    """The user's options for reading a file. Those that are None are guessed."""

    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    quote: str | None = None
    member: str | None = None
    skip_ragged: bool = False

    def check(self) -> None:
        check_choice("header", self.header, (None, True, False))
        check_choice("quote", self.quote, (None, '"', "'"))
        check_choice("skip_ragged", self.skip_ragged, (True, False))
        separator = self.separator
        if separator is not None and (
            len(separator) != 1 or separator in ('"', self.quote, *"\r\n")
        ):
            raise ValueError(f"The separator must be one character; got {separator!r}.")
        if self.encoding is not None:
            check_encoding(self.encoding)


@contextmanager
def naming_file_in_errors(path: PathLike) -> Iterator[Path]:
    """Yield the path of an existing file, and add its name to any ``ValueError`` in the block."""
    name, location = os.fspath(path), Path(path).expanduser()
    if not location.exists():
        raise FileNotFoundError(f"There is no file {name!r}. Check its name and its folder.")
    try:
        yield location
    except ValueError as error:
        message = "Cannot read {path!r}. {cause}"
        raise InputError(message, path=name, cause=error) from error.__cause__


@contextmanager
def open_source(
    path: Path, layout: Layout, *, loads_all_rows: bool, needs_labels: bool
) -> Iterator[Source]:
    with ExitStack() as stack:
        opener = _Opener(layout, stack, loads_all_rows, needs_labels)
        source = opener.open_folder(path) if path.is_dir() else opener.open_path(path)
        if layout.encoding is None and not re.fullmatch("(utf[^,]*)?", source.encoding or ""):
            source.notes.append(f"It is not UTF-8, so it is read as {source.encoding}.")
        yield source


def _copy_of_pipe(path: Path, stack: ExitStack) -> Path:
    """Copy a pipe to a temporary file, since a table is read more than once."""
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
    with path.open("rb") as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return copy


@dataclass(frozen=True)
class _Opener:
    layout: Layout
    stack: ExitStack
    loads_all_rows: bool
    needs_labels: bool
    is_in_archive: bool = False
    # Returns a file of labels beside the file that is being opened, if there is one.
    find_labels: Callable[[], list[File]] = list

    def open_path(self, path: Path) -> Source:
        def find_labels() -> list[File]:
            beside = {p.name: p for p in path.parent.glob("*") if p.is_file()}
            name = _line_files.labels_of_texts(list(beside)).get(path.name)
            return self._on_disk(beside, [name] if name else [])

        readable = path if path.is_file() else _copy_of_pipe(path, self.stack)
        (file,) = self._on_disk({path.name: readable}, [path.name])
        return replace(self, find_labels=find_labels)._open(file)

    def open_folder(self, folder: Path) -> Source:
        paths = _folders.files_in(folder)
        fetch, below = partial(self._on_disk, paths), [name for name in paths if "/" in name]
        in_classes = below if any(map(_folders.is_text, below)) else []
        if source := self._open_several(list(paths), in_classes, fetch):
            return source
        raise IsADirectoryError(
            f"{os.fspath(folder)!r} is a folder. Name a file in it, or give it a .txt file or a "
            "subfolder of .txt files for each class."
        )

    def _on_disk(self, paths: dict[str, Path], names: list[str]) -> list[File]:
        if self.loads_all_rows:
            check_limit(sum(paths[name].stat().st_size for name in names), MAX_BYTES, "bytes")
        return [File.at(paths[name], name) for name in names]

    def _open_several(self, names: list[str], in_classes: list[str], fetch: Fetch) -> Source | None:
        """Open the files of a folder or of a zip file, if together they make one table."""
        encoding = self.layout.encoding
        if shards := _folders.shards_of_data_set(names):
            return open_arrow(fetch(shards), loads_all_rows=self.loads_all_rows)
        pairs = list(_line_files.labels_of_texts(names).items())
        # Subfolders that hold little else than texts and labels are splits, and not classes.
        if len(in_classes) > 4 * len(pairs):
            return _folders.open_class_folders(fetch(in_classes), encoding)
        if len(pairs) == 1:
            texts, labels = fetch(list(pairs[0]))
            return _line_files.open_texts_and_labels(texts, labels, encoding)
        if not pairs and (classes := _line_files.classes_of_files(names)):
            return _line_files.open_class_files(fetch(list(classes)), [*classes.values()], encoding)
        return None

    def _open(self, file: File) -> Source:
        start = file.start(512)
        if codec := _archives.codec_of(start):
            if self.is_in_archive:
                raise ValueError("It holds another compressed file. Unpack it first.")
            return replace(self, is_in_archive=True)._open(_archives.decompress(file, codec))
        if start.startswith((*_ZIP, _XLS, _PARQUET, ARROW_FILE)) and self.is_in_archive:
            file = _archives.in_memory(file)
        if start.startswith(_ZIP):
            return self._open_zip(file)
        if start.startswith(_XLS):
            return open_xls(file, self.layout.sheet)
        if start.startswith(_PARQUET):
            return open_parquet(file, loads_all_rows=self.loads_all_rows)
        if start.startswith((ARROW_FILE, ARROW_STREAM)):
            return open_arrow([file], loads_all_rows=self.loads_all_rows)
        _refusals.refuse_by_bytes(start)
        encoding = self.layout.encoding or find_encoding(file)
        source = self._open_text(file, encoding)
        return replace(source, encoding=source.encoding or encoding)

    def _open_zip(self, file: File) -> Source:
        with reporting_damage("an Excel workbook or a zip file"):
            archive = self.stack.enter_context(
                zipfile.ZipFile(self.stack.enter_context(file.open()))
            )
        members, wanted = _archives.members_of(archive), self.layout.member
        names = list(members)
        _refusals.refuse_by_members(names)
        if workbook := open_workbook(file, archive, self.layout.sheet):
            return workbook
        if self.is_in_archive:
            raise ValueError("It holds another archive. Unpack it first.")

        def fetch(some: list[str]) -> list[File]:
            return _archives.unpack_members(archive, [members[name] for name in some])

        if wanted is None and (
            source := self._open_several(names, _folders.in_class_folders(names), fetch)
        ):
            return source
        name = _archives.choose_member(names, wanted)
        labels = _line_files.labels_of_texts(names).get(name)
        inside = replace(
            self,
            layout=replace(self.layout, member=None),
            is_in_archive=True,
            find_labels=partial(fetch, [labels] if labels else []),
        )
        source = inside._open(*fetch([name]))
        if len(members) > 1:
            source.notes.insert(0, f"Member: {name!r}.")
        return source

    def _open_text(self, file: File, encoding: str) -> Source:
        layout, separator = self.layout, self.layout.separator
        start = next(filter(None, map(str.lstrip, read_blocks(file, encoding))), "")
        _refusals.refuse_by_text(start)
        if is_json(file, start):
            return open_json(file, encoding, start, layout.member)
        if separator is None and is_yaml(file, start):
            return open_yaml(file, encoding, layout.member)
        head = list(islice(read_lines(file, encoding), HEAD_ROWS))
        if separator in (None, " ") and _labelled_lines.is_fasttext(head):
            return _labelled_lines.open_fasttext(file, encoding)
        if separator == " " and not _delimited.has_equal_widths(head, separator):
            return _labelled_lines.open_label_first(file, encoding, head)
        if separator is None:
            _refusals.refuse_conll(head)
        # Where no labels are needed, a whole line is as likely to be the text.
        if self.needs_labels and separator is None and not _delimited.has_columns(head):
            if has_labels := _labelled_lines.starts_with_labels(head):
                return _labelled_lines.open_label_first(file, encoding, head)
            for labels in self.find_labels():
                return _line_files.open_texts_and_labels(file, labels, layout.encoding)
            if has_labels is None:
                raise _labelled_lines.ask_about_first_words(head)
        return _delimited.open_delimited(file, encoding, head, separator, layout.quote)
