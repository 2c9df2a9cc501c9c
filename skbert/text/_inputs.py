"""The rows that a search is fitted on, read once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from skbert.text._duplicates import digests_of
from skbert.text._reading import Text
from skbert.utils.private_api import take


@dataclass(frozen=True)
class Inputs:
    """``X`` is as the user gave it, for the estimators. Duplicate rows have equal ``digests``.

    ``texts`` has each row's text or pair, or the text of its span. Rows of vectors have none.
    """

    X: Any
    texts: list[Text]
    digests: np.ndarray

    @classmethod
    def of(cls, X: Any, texts: list[Text]) -> Self:
        return cls(X, texts, digests_of(texts))

    def __len__(self) -> int:
        return len(self.digests)

    @property
    def are_texts(self) -> bool:
        return bool(self.texts)

    def take(self, rows: np.ndarray) -> Any:
        return take(self.X, rows)

    @cached_property
    def typical(self) -> Text:
        """The row of median length, for measuring latency."""
        return sorted(self.texts, key=lambda text: sum(map(len, text)))[len(self) // 2]
