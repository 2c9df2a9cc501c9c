"""Ask a fitted model why it answered so, which labels look wrong, and which rows to label next."""

from skbert.inspection._explain import explain
from skbert.inspection._suspects import suspect_labels
from skbert.inspection._to_label import rows_to_label

__all__ = ["explain", "rows_to_label", "suspect_labels"]
