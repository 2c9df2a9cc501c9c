"""Where a search over words or phrases gets its features, folds and word types."""

from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import pandas as pd

from skbert.cache import SpilledLayers, temporary_file
from skbert.features import span_batches, wants_table
from skbert.model_selection._fitters import Family, ProbeFitter
from skbert.model_selection._folds import Fold, is_number_of_folds
from skbert.model_selection._probes import Probe
from skbert.model_selection._sources import TextSource
from skbert.model_selection._span_folds import make_span_folds
from skbert.model_selection._words import word_types
from skbert.text import Inputs, digests_of, read_spans
from skbert.utils.target import Target


class SpanSource(TextSource):
    """A ``BertSpanFeaturizer``, or a transformer that holds one. ``cleanup`` closes its file."""

    def __init__(self, featurizer: Any, X: Any, y: Any, layers: Any, cleanup: ExitStack) -> None:
        super().__init__(featurizer, X, layers)
        # Only the folds and the baseline see these, so earlier steps may be fitted on all rows.
        self._spans = read_spans(self._input_of_encoder(slice(None), np.asarray(y))[0])
        texts, ids = list(zip(self._spans.texts)), self._spans.text_ids
        self.inputs = Inputs(X, [texts[k] for k in ids], digests_of(texts)[ids])
        self.word_types = word_types(self._spans)
        self._cleanup = cleanup
        self._spilled: SpilledLayers | None = None

    def folds(self, cv: Any, X: Any, target: Target, groups: Any, random_state: Any) -> list[Fold]:
        text_ids = self._spans.text_ids
        if is_number_of_folds(cv):  # texts that differ in case or white space then count as one
            text_ids = pd.factorize(self.inputs.digests)[0]
        return make_span_folds(cv, X, target, groups, random_state, text_ids)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"n_texts": len(self._spans.texts)}

    def _identity(self) -> list[Any]:
        spans = self._spans
        return [list(spans.texts), *map(np.asarray, (spans.text_ids, spans.starts, spans.ends))]

    def families(self, probe: Probe, layers: list[int]) -> dict[int, Family]:
        """One pass fills a file, so a search needs neither the cache nor memory for all layers."""
        if self._root is not self._bert:
            return super().families(probe, layers)

        def from_file(layer: int) -> ProbeFitter:
            if self._spilled is None:
                file = temporary_file()
                self._cleanup.callback(_close, file)
                batches = span_batches(self.transformer_at(layers).fit(self._X), self._spans)
                self._spilled = SpilledLayers(file, batches, layers)
            return ProbeFitter(probe, self._spilled.read(layer))

        return self._families(from_file, probe, layers)

    def features_at(self, layer: int) -> np.ndarray | None:
        if self._spilled is None or wants_table(self._bert):
            return None
        return self._spilled.read(layer)

    def with_text_step(self, step: Any) -> Any:
        return None

    def _check_input(self) -> None:
        """The spans are read, and so checked, wherever the featurizer sits."""


def _close(file: Any) -> None:
    with suppress(OSError):  # a full disk fails again here, and would hide the first error
        file.close()
