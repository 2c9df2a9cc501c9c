"""Turn a file of any format into numbered rows of strings. Knows nothing of texts and labels."""

from skbert.formats._cells import (
    KNOWN_NAMES,
    LABEL_NAMES,
    PAIR_NAMES,
    TEXT_NAMES,
    as_cell,
    as_text,
    count_words,
    folded,
    is_number,
    listed,
    n_filled,
    parse_number,
    value_of,
)
from skbert.formats._encoding import check_encoding, find_encoding, read_lines
from skbert.formats._opening import Layout, naming_file_in_errors, open_source
from skbert.formats._records import (
    HEAD_ROWS,
    MAX_COLUMNS,
    MAX_DEPTH,
    MAX_ROWS,
    File,
    Record,
    Source,
    check_limit,
)
