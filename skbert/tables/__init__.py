"""Read and write users' files. The readers' public names are in :mod:`skbert.datasets`."""

from skbert.formats import folded
from skbert.tables._chunks import TableChunk, read_table_in_chunks
from skbert.tables._features import inputs_of
from skbert.tables._labels import labels_of
from skbert.tables._whole_file import read_table
from skbert.tables._writing import check_format, holds_lists, open_writer
from skbert.utils.files import check_writable, remove_abandoned, written_whole
