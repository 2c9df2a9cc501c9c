"""Store fitted estimators in a versioned file whose loading runs no code from it."""

from skbert.storage._load import load
from skbert.storage._save import save

__all__ = ["load", "save"]
