"""What a search found: in words, as JSON, and as a page."""

from skbert.reporting._report import Report, report

__all__ = ["Report", "report"]
