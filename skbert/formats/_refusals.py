"""Recognise the formats that are not read, so that the error can name them."""

import re
from itertools import groupby

_PASS = "Pass a CSV, TSV, Excel, JSON or Parquet file"
_SAVE = "Save its table as CSV"
_BY_BYTES = {
    rb"version https://(git-lfs|hawser)\.": (
        "a Git LFS pointer, which stands in for the data. Run 'git lfs pull' in its repository, or "
        "download the file itself"
    ),
    rb".{257}ustar[\0 ]": "a tar archive. Unpack it first",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it first",
    rb"7z\xbc\xaf": "a 7-Zip archive. Unpack it first",
    rb"Rar!\x1a": "a RAR archive. Unpack it first",
    rb"\x93NUMPY": "a NumPy array, not a table",
    rb"%PDF-": f"a PDF. {_PASS}",
    rb"\x89PNG|\xff\xd8\xff": f"an image. {_PASS}",
    rb"\{\\rtf": "an RTF document. Save it as plain text",
    rb"SQLite format 3\0": f"an SQLite database. {_SAVE}",
    rb"\x80[\x04\x05]\x95|\x80[\x02\x03][c\]}(]": f"a pickle, which is not safe to load. {_SAVE}",
    rb"x\x9c": "compressed with zlib, as spaCy's .spacy files are. Export it as JSON Lines",
    rb"\x89HDF": f"an HDF5 file. {_SAVE}",
    rb"Obj\x01": f"an Avro file. {_SAVE}",
    rb"ORC[\0-\x1f]": f"an ORC file. {_SAVE}",
    rb"RD[XA]\d\n|X\n\0\0\0": f"a data file of R. {_SAVE}",
    rb"\$FL[23]@": f"an SPSS file. {_SAVE}",
    rb"<stata_dta>": f"a Stata file. {_SAVE}",
}
_BY_TEXT = {
    r"<(\?xml|!doctype|html|table)\b": (
        "a web page or XML. Open it in a spreadsheet, and save it as .xlsx"
    ),
    r"(%.*\n\s*)*+@relation\s": "in Weka's ARFF format. Save it from Weka as CSV",
    r"(<!--.*\n\s*)*+## ?intent:": (
        "in Rasa's Markdown format. Convert it to YAML with 'rasa data convert nlu'"
    ),
}
_BY_MEMBER = {
    "word/document.xml": f"a Word document. {_SAVE}",
    "xl/workbook.bin": "a binary Excel workbook (.xlsb). Save it as .xlsx",
    "Index/Document.iwa": "a file of Apple's Numbers. Export it as CSV or Excel",
}
_CONLL = (
    "in CoNLL format, with a word and its tags on each line. Read it with read_conll, or end its "
    "name in .conll and pass it to 'skbert search'"
)


def refuse_by_bytes(start: bytes) -> None:
    for mark, name in _BY_BYTES.items():
        if re.match(mark, start, re.DOTALL):
            raise ValueError(f"It is {name}.")


def refuse_by_text(start: str) -> None:
    for mark, name in _BY_TEXT.items():
        if re.match(mark, start, re.IGNORECASE):
            raise ValueError(f"It is {name}.")


def refuse_by_members(members: list[str]) -> None:
    """Many formats are zip files."""
    for member in _BY_MEMBER.keys() & members:
        raise ValueError(f"It is {_BY_MEMBER[member]}.")


def refuse_conll(head: list[str]) -> None:
    """Its lines have equally many words, and blank lines divide them into sentences."""
    lines = [line.split() for line in head if not line.startswith(("#", "-DOCSTART-"))]
    sentences = [list(words) for is_filled, words in groupby(lines, bool) if is_filled]
    words = [cells for cells in lines if cells]
    if len(sentences) < 2 or len(set(map(len, words))) > 1 or len(words[0]) < 2:
        return
    tags = {cell for cells in words for cell in cells[1:]}
    has_entities = "O" in tags and any(re.match("[BI](-|$)", tag) for tag in tags)
    n_whole = sum(s[-1][0] in ".!?" or (s[0][0] == "1" and len(s) > 1) for s in sentences)
    if has_entities or 2 * n_whole > len(sentences):
        raise ValueError(f"It is {_CONLL}.")
