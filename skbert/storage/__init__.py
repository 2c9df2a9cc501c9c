"""Save fitted estimators in a versioned file, and load them without running code from it."""

from skbert.storage._load import load
from skbert.storage._metadata import ModelMetadata, metadata_of
from skbert.storage._save import save

__all__ = ["ModelMetadata", "load", "metadata_of", "save"]
