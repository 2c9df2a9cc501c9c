"""Detect a file's format from its content, since its suffix is often wrong."""

import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from skbert.exceptions import InputError
from skbert.formats import _archives, _delimited, _folders, _labelled_lines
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
from skbert.utils.choices import check_choice
from skbert.utils.files import PathLike

_GZIP, _XLS, _PARQUET = b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"PAR1"
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_NOT_TABLES = {
    rb"version https://(git-lfs|hawser)\.": (
        "is a Git LFS pointer, which stands in for the data. Run 'git lfs pull' in its "
        "repository, or download the file itself"
    ),
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]": (
        "is an archive or is compressed, and not by gzip or zip alone. Unpack it first"
    ),
    rb"\x93NUMPY": "is a NumPy array, not a table",
    rb"%PDF-": "is a PDF. Pass a CSV, TSV, Excel, JSON or Parquet file",
}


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
        if path.is_dir():
            files = _folders.files_in(path, loads_all_rows=loads_all_rows)
            source = _folders.open_class_folders(files, layout.encoding)
        else:
            readable = path if path.is_file() else _copy_of_pipe(path, stack)
            if loads_all_rows:
                check_limit(readable.stat().st_size, MAX_BYTES, "bytes")
            opener = _Opener(layout, stack, loads_all_rows, needs_labels)
            source = opener.open(File.at(readable, path.name))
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

    def open(self, file: File) -> Source:
        start = file.start(512)
        if start.startswith(_GZIP) and not self.is_in_archive:
            return replace(self, is_in_archive=True).open(_archives.unpack_gzip(file))
        if start.startswith((*_ZIP, _XLS, _PARQUET)) and self.is_in_archive:
            file = _archives.in_memory(file)
        if start.startswith(_ZIP):
            return self._open_zip(file)
        if start.startswith(_XLS):
            return open_xls(file, self.layout.sheet)
        if start.startswith(_PARQUET):
            return open_parquet(file, loads_all_rows=self.loads_all_rows)
        for mark, problem in _NOT_TABLES.items():
            if re.match(mark, start, re.DOTALL):
                raise ValueError(f"It {problem}.")
        encoding = self.layout.encoding or find_encoding(file)
        return replace(self._open_text(file, encoding), encoding=encoding)

    def _open_zip(self, file: File) -> Source:
        with reporting_damage("an Excel workbook or a zip file"):
            archive = self.stack.enter_context(
                zipfile.ZipFile(self.stack.enter_context(file.open()))
            )
        if workbook := open_workbook(file, archive, self.layout.sheet):
            return workbook
        if self.is_in_archive:
            raise ValueError("It holds another archive. Unpack it first.")
        members, wanted = _archives.members_of(archive), self.layout.member
        if wanted is None and (texts := _folders.in_class_folders(list(members))):
            files = _archives.unpack_members(archive, [members[name] for name in texts])
            return _folders.open_class_folders(
                list(map(_archives.check_unpacked_size, files)), self.layout.encoding
            )
        name = _archives.choose_member(list(members), wanted)
        (member,) = _archives.unpack_members(archive, [members[name]])
        inside = replace(self, layout=replace(self.layout, member=None), is_in_archive=True)
        source = inside.open(_archives.check_unpacked_size(member))
        if len(members) > 1:
            source.notes.insert(0, f"Member: {name!r}.")
        return source

    def _open_text(self, file: File, encoding: str) -> Source:
        layout, separator = self.layout, self.layout.separator
        start = next(filter(None, map(str.lstrip, read_blocks(file, encoding))), "")
        if re.match(r"<(\?xml|!doctype|html|table)\b", start, re.IGNORECASE):
            raise ValueError(
                "It is a web page or XML. Open it in a spreadsheet, and save it as .xlsx."
            )
        if is_json(file, start):
            return open_json(file, encoding, start, layout.member)
        head = list(islice(read_lines(file, encoding), HEAD_ROWS))
        if separator in (None, " ") and _labelled_lines.is_fasttext(head):
            return _labelled_lines.open_fasttext(file, encoding)
        if separator == " " and not _delimited.has_equal_widths(head, separator):
            return _labelled_lines.open_label_first(file, encoding, head)
        # Where no labels are needed, a whole line is as likely to be the text.
        lacks_labels = self.needs_labels and separator is None and not _delimited.has_columns(head)
        if lacks_labels and _labelled_lines.starts_with_labels(head):
            return _labelled_lines.open_label_first(file, encoding, head)
        return _delimited.open_delimited(file, encoding, head, separator, layout.quote)
