"""Users' texts, pairs and spans to checked windows of token ids. Internal to skbert."""

from skbert.text._duplicates import digests_of
from skbert.text._reading import Text, read_texts, replace_surrogates
from skbert.text._span_windows import Part, place_spans
from skbert.text._spans import Spans, read_spans, spans_if_any
from skbert.text._suitability import warn_if_unsuited
from skbert.text._windows import Tokenized, Window, WindowRules, make_windows, report_long_texts
