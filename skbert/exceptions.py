"""The warnings that skbert raises, for use with :func:`warnings.filterwarnings`."""

__all__ = [
    "BaselineWarning",
    "CacheWarning",
    "CheckpointWarning",
    "DataWarning",
    "SkbertWarning",
    "TokenizerWarning",
    "TruncationWarning",
]


class SkbertWarning(UserWarning):
    """The base of all of skbert's warnings."""


class BaselineWarning(SkbertWarning):
    """A far simpler model does as well as the best layer, or could not be compared with it."""


class CacheWarning(SkbertWarning):
    """The cache is full or cannot be used. Results are right, but take longer."""


class CheckpointWarning(SkbertWarning):
    """A checkpoint cannot be read or written. The fit is right, but may repeat work."""


class DataWarning(SkbertWarning):
    """Something in the data, such as duplicates or tiny classes, distorts a score."""


class TokenizerWarning(SkbertWarning):
    """The model's vocabulary does not suit the texts."""


class TruncationWarning(SkbertWarning):
    """Some texts were cut to the length that the model takes."""
