"""gzip, bzip2, xz and zip. They are unpacked as they are read, and never to a disk."""

import bz2
import gzip
import io
import lzma
import re
import unicodedata
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from skbert.exceptions import InputError
from skbert.formats._cells import listed
from skbert.formats._records import (
    MAX_BYTES,
    MAX_BYTES_AT_ONCE,
    MAX_ROWS,
    File,
    check_limit,
    reporting_damage,
)

TABLE_SUFFIXES = {".csv", ".tsv", ".tab", ".json", ".jsonl", ".ndjson", ".yml", ".yaml"}
TABLE_SUFFIXES |= {".parquet", ".arrow", ".feather", ".xlsx", ".xls", ".ods"}
_NOT_DATA = ("readme", "license", "licence", "copying", "changelog", "citation")
_ADVICE = "Unpack it, or split it."
_CODECS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d(1AY|\x17rE)": bz2, rb"\xfd7zXZ": lzma}
_UTF8_FLAG = 0x800


def codec_of(start: bytes) -> Any:
    """Return the module that unpacks a file with these first bytes, or None."""
    return next((codec for mark, codec in _CODECS.items() if re.match(mark, start)), None)


def decompress(file: File, codec: Any) -> File:
    @contextmanager
    def open_unpacked() -> Iterator[Any]:
        with file.open() as stream, codec.open(stream) as unpacked:
            yield unpacked

    if codec is gzip:
        _check_stated_size(file)
    return check_unpacked_size(
        File(re.sub(r"\.(gz|bz2|xz)$", "", file.name.lower()), open_unpacked)
    )


def _check_stated_size(file: File) -> None:
    with file.open() as stream:
        # gzip's last four bytes state the unpacked size, modulo 4 GB. They are arbitrary in a
        # truncated file, so a size beyond Deflate's best ratio, 1,032 to 1, is ignored.
        packed = stream.seek(0, io.SEEK_END)
        stream.seek(max(packed - 4, 0))
        stated = int.from_bytes(stream.read(), "little")
    if stated <= 1032 * packed:
        advice = f"{_ADVICE} If it should be smaller, it was cut short: fetch it again."
        check_limit(stated, MAX_BYTES, "bytes when unpacked", advice)


def members_of(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """Return the archive's files, without hidden ones such as .DS_Store."""
    return {
        _name_of(member): member
        for member in archive.infolist()
        if not member.is_dir() and not is_hidden(member.filename)
    }


def _name_of(member: zipfile.ZipInfo) -> str:
    """macOS writes names in UTF-8 without saying so, and with accents as separate characters."""
    name = member.filename
    with suppress(UnicodeError):
        name = name if member.flag_bits & _UTF8_FLAG else name.encode("cp437").decode()
    return unicodedata.normalize("NFC", name)


def is_data(name: str) -> bool:
    return not PurePosixPath(name).name.lower().startswith(_NOT_DATA)


def is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(name).parts)


def unpack_members(archive: zipfile.ZipFile, members: list[zipfile.ZipInfo]) -> list[File]:
    # zipfile stops at a member's stated size, but unpacks bzip2 and LZMA without a memory limit.
    size = sum(member.file_size for member in members)
    check_limit(size, MAX_BYTES, "bytes when unpacked", _ADVICE)
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("It is compressed by a method other than Deflate. Unpack it first.")
    return [check_unpacked_size(File(_name_of(m), partial(archive.open, m))) for m in members]


def choose_member(names: list[str], wanted: str | None) -> str:
    if wanted is None:
        data, suffixes = list(filter(is_data, names)), {".txt", *TABLE_SUFFIXES}
        found = [n for n in data if PurePosixPath(n).suffix.lower() in suffixes] or data
    else:
        found = [wanted] if wanted in names else [n for n in names if n.endswith(f"/{wanted}")]
    if len(found) == 1:
        return found[0]
    if not found and wanted is None:
        raise ValueError("It holds no table.")
    missing = "" if found else "It has no member {wanted!r}. "
    raise InputError(
        missing + "It holds the tables {names}. Name one with {option}.",
        wanted=wanted,
        names=", ".join(map(repr, found)) if 0 < len(found) <= 30 else listed(names, 30),
        option="member",
    )


def check_unpacked_size(file: File) -> File:
    """Unpack the file once, to refuse it early if it is too large or damaged, and return it."""
    size, in_line, line_ends = 0, 0, np.zeros(2, int)
    for block in _blocks(file):
        ends = [np.count_nonzero(np.frombuffer(block, np.uint8) == end) for end in b"\r\n"]
        size, line_ends = size + len(block), line_ends + ends
        in_line = 0 if any(ends) else in_line + len(block)
        check_limit(size, MAX_BYTES, "bytes when unpacked", _ADVICE)
        check_limit(in_line, MAX_BYTES_AT_ONCE, "bytes in one line when unpacked", _ADVICE)
        check_limit(line_ends.max() - 1, MAX_ROWS, "lines when unpacked", _ADVICE)
    return file


def in_memory(file: File) -> File:
    """Unpack a format that needs seeking, since each backward seek would unpack it again."""
    size = sum(map(len, _blocks(file)))
    check_limit(size, MAX_BYTES_AT_ONCE, "bytes when unpacked", _ADVICE)
    return File(file.name, partial(io.BytesIO, file.start(size)))


def _blocks(file: File) -> Iterator[bytes]:
    with reporting_damage("a compressed file"), file.open() as stream:
        yield from iter(partial(stream.read, 2**20), b"")
