"""The warnings that skbert raises, for use with :func:`warnings.filterwarnings`."""

__all__ = ["CacheWarning", "SkbertWarning", "TokenizerWarning", "TruncationWarning"]


class SkbertWarning(UserWarning):
    """The base of all of skbert's warnings."""


class CacheWarning(SkbertWarning):
    """The cache is full or cannot be used. Results are right, but take longer."""


class TokenizerWarning(SkbertWarning):
    """The model's vocabulary does not suit the texts."""


class TruncationWarning(SkbertWarning):
    """Some texts were cut to the length that the model takes."""
