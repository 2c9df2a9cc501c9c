"""Read and check users' texts, pairs and spans. Internal to skbert."""

from skbert.text._duplicates import digests_of
from skbert.text._inputs import Inputs
from skbert.text._reading import Text, name_row, read_texts, read_texts_or_pairs, replace_surrogates
from skbert.text._spans import Spans, read_spans, spans_if_any
from skbert.text._spelling import Spelling, count_unusual, spelling_of
from skbert.text._tables import (
    as_frame,
    check_has_columns,
    is_table,
    text_names,
    texts_in,
    texts_of_table,
)
from skbert.text._unlabelled import as_input, made_up_rows, read_unlabelled
