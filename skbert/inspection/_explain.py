"""Each word's and each column's weight for a model's answer."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import is_regressor

from skbert.ensemble import (
    AbstainingRegressor,
    CalibratedClassifier,
    NamedLabelsClassifier,
    scores_of,
    table_model_in,
)
from skbert.exceptions import TruncationWarning
from skbert.inspection._documents import documents_of
from skbert.inspection._weights import exact_weights, is_linear_in_words, occlusion_weights
from skbert.text import Text, as_frame
from skbert.utils.cells import cell_text
from skbert.utils.label_lists import as_matrix, label_names_of
from skbert.utils.warnings import ignoring

_COLUMNS = ["row", "column", "word", "start", "end", "weight"]


def explain(model: Any, X: Any, *, labels: Any = None, max_passes: int = 128) -> pd.DataFrame:
    """Return each word's weight for the class that is predicted for its row.

    A weight is in log-odds of that class against the others; with several labels a row, in the sum
    of the predicted labels' logits; and for a regressor, in the target's units. It is the word's
    exact contribution for n-grams and for the mean of layer 0. For any other model it is how far
    the score falls when the word is left out. A table's other columns are left empty in turn.

    Parameters
    ----------
    model : fitted estimator, Pipeline or search
    X : texts, pairs or a table, as the model takes them
    labels : array-like, optional
        Explain these answers, in the form that ``predict`` gives, and not the model's own.
    max_passes : int, default=128
        The most times that the model runs for one row. In a text with more words, only those of
        the stretches that matter most are left out alone. The others share their stretch's weight.

    Returns
    -------
    DataFrame
        ``row`` (a position in ``X``), ``word``, ``start``, ``end`` and ``weight``, in the order of
        the text. For pairs and tables, ``column`` says which cell ``start`` and ``end`` count in.
        The ``word`` of a column that holds no text is its whole cell.

    Examples
    --------
    >>> import skbert
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import LinearSVC
    >>> ngrams = skbert.TokenNgramVectorizer("google/bert_uncased_L-2_H-128_A-2")
    >>> model = make_pipeline(ngrams, LinearSVC()).fit(["A fine day", "A foul day"], ["up", "down"])
    >>> words = skbert.inspection.explain(model, ["What a foul morning"])
    >>> words.nlargest(1, "weight")[["word", "start", "end"]].to_dict("records")
    [{'word': 'foul', 'start': 7, 'end': 11}]
    """
    if not (isinstance(max_passes, Integral) and max_passes >= 2):
        raise ValueError(f"max_passes must be a whole number, 2 or more; got {max_passes!r}.")
    model = getattr(model, "best_estimator_", model)
    table, documents = table_model_in(model), documents_of(model, X)
    answers = (
        np.asarray(model.predict(X)) if labels is None else _as_answers(labels, len(documents))
    )
    is_multilabel = answers.ndim == 2 or label_names_of(model) is not None

    def scores(part: Any, rows: Any) -> np.ndarray:
        if is_regressor(model):
            found = np.asarray(part.predict(rows), dtype=float)
            return found.reshape(len(found), -1)
        return scores_of(part, rows, model.classes_, is_multilabel=is_multilabel)

    def run(texts: list[Text]) -> np.ndarray:
        if table is None and isinstance(X, pd.DataFrame):
            return scores(reader, pd.DataFrame(texts, columns=X.columns))
        return scores(reader, [text if text[1:] else text[0] for text in texts])

    with ignoring(TruncationWarning):
        directions = _directions(model, answers, scores(model, X), is_multilabel)
        reader, scale = _text_model_in(model)
        if is_linear_in_words(reader, is_pair=len(documents[0].text) == 2):
            pairs = zip(documents, directions, strict=True)
            weights = [exact_weights(reader, *pair, scores) for pair in pairs]
        else:
            weights = occlusion_weights(documents, directions, run, max_passes)
    found = [
        (row, *word[:4], scale * weight)
        for row, document in enumerate(documents)
        for word, weight in zip(document.words, weights[row].tolist(), strict=True)
    ]
    if table is not None and table.column_model_ is not None:
        frame, share = as_frame(X), _scale_above(model, table) * table.weights[1]
        whole = scores(table.column_model_, frame)
        for name in table.columns_:
            falls = whole - scores(table.column_model_, frame.assign(**{name: None}))
            of_rows = (share * np.einsum("nk,nk->n", falls, directions)).tolist()
            cells = enumerate(zip(map(cell_text, frame[name].tolist()), of_rows, strict=True))
            found += [(row, name, cell, 0, len(cell), w) for row, (cell, w) in cells if cell]
    words = pd.DataFrame(found, columns=_COLUMNS).sort_values("row", kind="stable")
    words = words.astype({"row": int, "start": int, "end": int, "weight": float})
    has_columns = table is not None or len(documents[0].text) == 2
    return (words if has_columns else words.drop(columns="column")).reset_index(drop=True)


def _as_answers(labels: Any, n_rows: int) -> np.ndarray:
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows but labels has {len(labels)}; they must match.")
    has_names = any(
        isinstance(row, list) and all(isinstance(k, str) for k in row) for row in labels
    )
    return np.fromiter(labels, object) if has_names else np.array(list(labels))


def _directions(model: Any, answers: np.ndarray, scores: np.ndarray, is_multilabel: bool) -> Any:
    """Return, for each row, how much each of its scores counts towards its answer."""
    if is_regressor(model):
        return np.ones_like(scores)
    if is_multilabel:
        flags = as_matrix(answers, label_names_of(model)) == 1
        # A row without any label is explained by what speaks against its likeliest one.
        likeliest = np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]
        return np.where(flags.any(axis=1, keepdims=True), flags, -1.0 * likeliest)
    is_answer = np.array(answers.astype(str))[:, None] == np.asarray(model.classes_).astype(str)
    if not is_answer.any(axis=1).all():
        unknown = answers[~is_answer.any(axis=1)].tolist()[0]
        raise ValueError(f"The model has no class {unknown!r:.40}. Correct it in labels.")
    # This is the gradient of the log-odds, so the rivals count as much as they are likely.
    return is_answer - special.softmax(np.where(is_answer, -np.inf, scores), axis=1)


def _text_model_in(model: Any) -> tuple[Any, float]:
    """Return the innermost part that reads the texts, and the factor on its scores."""
    reader, table = model, table_model_in(model)
    wrappers = CalibratedClassifier | AbstainingRegressor | NamedLabelsClassifier
    while reader is table or isinstance(reader, wrappers):
        reader = reader.estimator_
    has_columns = table is not None and table.column_model_ is not None
    return reader, _scale_above(model, reader) * (table.weights[0] if has_columns else 1)


def _scale_above(model: Any, part: Any) -> float:
    if model is part:
        return 1.0
    return _scale_above(model.estimator_, part) / getattr(model, "temperature", 1)
