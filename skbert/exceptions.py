"""The warnings and errors that skbert raises, to filter or to catch."""

from skbert.utils.wording import HasFields

__all__ = [
    "BaselineWarning",
    "CacheWarning",
    "CheckpointWarning",
    "DataWarning",
    "InputError",
    "ModelError",
    "NeverPredictedWarning",
    "SkbertError",
    "SkbertWarning",
    "TokenizerWarning",
    "TruncationWarning",
]


class SkbertError(HasFields, Exception):
    """The base of the errors that carry their facts as fields. One that does not apply is None.

    Attributes
    ----------
    rows : list of int
        The positions of the rows concerned.
    column : str or int
    option : str
        The parameter that settles the matter.
    fields : dict
        These, and the message's other facts. Each is an attribute too.
    """


class InputError(SkbertError, ValueError):
    """A file, the data or an option cannot be used as it is."""


class ModelError(SkbertError, OSError):
    """An encoder cannot be found or loaded."""


class SkbertWarning(HasFields, UserWarning):
    """The base of all of skbert's warnings. They have the fields of :class:`SkbertError`."""


class BaselineWarning(SkbertWarning):
    """A far simpler model does as well as the best layer, or could not be compared with it."""


class CacheWarning(SkbertWarning):
    """The cache is full or cannot be used. Results are right, but take longer."""


class CheckpointWarning(SkbertWarning):
    """A checkpoint cannot be read or written. The fit is right, but may repeat work."""


class DataWarning(SkbertWarning):
    """Something in the data, such as duplicates or tiny classes, distorts a score."""


class NeverPredictedWarning(SkbertWarning):
    """The model predicts some class for none of the held-out rows. ``classes`` lists them."""


class TokenizerWarning(SkbertWarning):
    """The model's vocabulary does not suit the texts."""


class TruncationWarning(SkbertWarning):
    """Some texts were cut to the length that the model takes."""
