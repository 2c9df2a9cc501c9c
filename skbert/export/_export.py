import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from skbert.exceptions import InputError, SkbertWarning
from skbert.text import Spelling, read_texts_or_pairs, spelling_of, texts_of_table
from skbert.utils.choices import check_choice
from skbert.utils.files import PathLike, check_path
from skbert.utils.warnings import warn

_MAX_LOSS = 0.01
# This applies without labels. It is looser, because about half of the changed answers are better.
_MIN_AGREEMENT = 0.95


class ExportCheck(NamedTuple):
    n_texts: int
    max_difference: float
    agreement: float
    scoring: str | None
    original_score: float | None
    exported_score: float | None
    size_mb: float


def export_onnx(
    estimator: Any,
    folder: PathLike,
    *,
    quantize: str | None = None,
    prune_vocabulary: bool = False,
    check_texts: Any = None,
    check_labels: Any = None,
) -> ExportCheck:
    """Write a fitted model as a folder that predicts with only onnxruntime, tokenizers and NumPy.

    The folder gets ``model.onnx``, ``tokenizer.json``, ``config.json``, ``predict.py`` and
    ``requirements.txt``. It is run against the estimator first, and nothing is written unless,
    before any quantizing or pruning, probabilities agree within 1e-4 and other outputs within 1e-4
    of their spread. It needs the ``onnx`` extra.

    Parameters
    ----------
    estimator : fitted estimator, search or Pipeline
        Made of skbert's featurizers, layer mix, fine-tuning estimators, shallow net, blends,
        calibration and table models; and of scikit-learn's ``StandardScaler``, ``Normalizer``,
        ``PCA``, ``FeatureUnion`` of dense vectors, ``OneVsRestClassifier``, linear SVMs, and
        logistic, ridge, lasso and plain regression.
    folder : str or path
        New, empty, or an earlier export, which is replaced.
    quantize : "int8" or None, default=None
        "int8" is a quarter of the size and faster, and changes a few answers. It warns if it loses
        more than 0.01 of the score, or without labels if the agreement is under 0.95.
    prune_vocabulary : bool, default=False
        Drop the tokens that are unlikely in the scripts and the spelling of the training texts.
        Any text still encodes, in smaller pieces or as unknown. It warns as "int8" does.
    check_texts : list, array, Series or table, optional
        Texts, pairs or a table's rows to compare on, besides some built-in awkward ones.
    check_labels : array-like, optional
        Their labels, to score both models. With several a row, only those that occur are scored.

    Returns
    -------
    n_texts, max_difference, agreement, scoring, original_score, exported_score, size_mb
        A named tuple, about ``check_texts`` or else the built-in texts. ``agreement`` is the share
        of rows with the same labels; for values their R², and for embeddings the mean cosine.
    """
    check_path(folder)
    check_choice("quantize", quantize, (None, "int8"))
    check_choice("prune_vocabulary", prune_vocabulary, (True, False))
    require_extra()
    from skbert.export import _check, _folder, _inputs, _parts

    model = _parts.best_estimator_of(estimator)
    inputs = _parts.text_inputs_of(model)
    _folder.labels_of(model)
    texts, own = _check.rows_to_check(model, inputs, check_texts)
    if check_labels is not None and not (own and hasattr(model, "predict")):
        raise ValueError("check_labels needs check_texts, and a model that predicts.")
    spellings = _spellings_for(model, own) if prune_vocabulary else []
    texts, shown = texts + own, slice(len(texts) if own else 0, None)
    with _folder.staged_folder(folder) as staged:
        # Check in float32 first, because the rounding of int8 would hide a bug.
        _folder.write_files(model, inputs, staged, None)
        exported = _folder.open_export(staged)
        target = _check.read_labels(exported, check_labels, len(own))
        expected = _check.expected_outputs(model, texts, exported.config)
        tolerance = _check.tolerance_for(model, expected, exported.config)
        outputs = _check.equal_outputs(exported, texts, expected, tolerance)
        _check.check_off_topic_scores(exported, model, texts[: _check.N_OFF_TOPIC_CHECKED])
        if quantize or prune_vocabulary:
            inputs = _inputs.pruned(inputs, spellings) if prune_vocabulary else inputs
            _folder.write_files(model, inputs, staged, quantize)
            exported = _folder.open_export(staged)
            outputs = _check.equal_outputs(exported, texts, None, tolerance)
        outputs, expected = outputs[shown], expected[shown]
        scoring = before = after = None
        if target is not None:
            (scoring, before), (_, after) = (
                _check.score(exported, each, target) for each in (expected, outputs)
            )
        found = ExportCheck(
            len(outputs),
            float(abs(outputs - expected).max()),
            _check.agreement(exported, outputs, expected),
            *(scoring, before, after),
            _folder.size_mb(staged),
        )
    if (quantize or prune_vocabulary) and own:
        _warn_if_worse(found, quantize, prune_vocabulary)
    return found


def trial_export(estimator: Any) -> Any:
    """Return an unchecked export's ``Model`` on one thread, to be timed."""
    from skbert.export import _folder, _parts

    with tempfile.TemporaryDirectory(prefix=".skbert-") as name:
        _folder.write_files(estimator, _parts.text_inputs_of(estimator), Path(name), None)
        return _folder.open_export(Path(name), threads=1)


def require_extra() -> None:
    if missing := [name for name in ("onnx", "onnxruntime", "onnxscript") if not find_spec(name)]:
        raise ImportError(
            f"Export to ONNX needs {', '.join(missing)}. Install skbert with its onnx extra: "
            'pip install ".[onnx]" in its folder.'
        )


def _spellings_for(model: Any, rows: list[Any]) -> list[Spelling]:
    """A model of an earlier release knows nothing of its texts, so the rows to check stand in."""
    from skbert.export._parts import spellings_of, table_of

    if found := spellings_of(model):
        return found
    if not rows:
        raise InputError(
            "This model is from an earlier release, and has no record of its texts' language. To "
            "use {option}, fit it again, or give it some hundreds of texts to check the export on.",
            option="prune_vocabulary",
        )
    table, _ = table_of(model)
    texts = texts_of_table(rows, table.text, pairs=False) if table else rows
    return [spelling_of(read_texts_or_pairs(texts))]


def _warn_if_worse(found: ExportCheck, quantize: str | None, is_pruned: bool) -> None:
    if found.original_score is not None and found.exported_score is not None:
        if found.original_score - found.exported_score <= _MAX_LOSS + 1e-9:
            return
        problem = "{scoring} falls from {original_score:.3f} to {exported_score:.3f}"
    elif found.agreement < _MIN_AGREEMENT:
        problem = "the agreement with the original is only {agreement:.3f}"
    else:
        return
    causes = {"quantize": "in int8"} if quantize else {}
    causes |= {"prune_vocabulary": "with the pruned vocabulary"} if is_pruned else {}
    options = dict(zip(("option", "other_option"), causes, strict=False))
    message = (
        f"{' and '.join(causes.values()).capitalize()}, {problem} on {{n_texts}} texts. To keep "
        f"the answers, export without {' and '.join(f'{{{name}}}' for name in options)}."
    )
    warn(SkbertWarning(message, **options, **found._asdict()))
