"""Gather what the report shows, and fill in its page."""

import base64
import platform
from argparse import Namespace
from collections import Counter
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from sklearn.base import clone

import skbert
from skbert import plot
from skbert.cli._findings import Findings
from skbert.cli._memo import LIBRARIES
from skbert.cli._messages import ignoring_data_warnings
from skbert.cli._printing import heading, layer_table
from skbert.cli._recommendation import BASELINE_NAMES, figures_of
from skbert.cli._reproduction import write_code

# Separability takes n² time, and the mix holds all layers at once.
_MOST_ROWS = 10_000
_KEPT_OF_EACH_CLASS = 5
_MOST_CLASSES_IN_A_MATRIX = 25
_N_EXAMPLES = 15
_INCHES = (5.4, 3.6)


def render_report(
    result: dict[str, Any],
    findings: Findings,
    table: pd.DataFrame,
    featurizer: Any,
    given: Namespace,
    options: dict[str, Any],
) -> str:
    rows = table.assign(predicted=findings.predictions)
    sample = _sample(rows, result["task"])
    layers = [row["layer"] for row in result["layers"]]
    with ignoring_data_warnings():
        stack = clone(featurizer).set_params(layer=layers).fit_transform(sample.text)
        displays = _search_displays(result) | _layer_displays(
            stack, sample.label, layers, result["task"]
        )
        if result["classes"]:
            mistakes = _confusion(rows) | _worst_placed(
                stack[:, layers.index(result["best_layer"])], sample
            )
        else:
            mistakes = _largest_errors(rows)
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"figure": figures_of(result), "shorten": _shorten}
    template = resources.files("skbert.cli").joinpath("report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        title="the demo data" if given.file is None else Path(given.file).name,
        heading=heading(result),
        result=result,
        notes=table.attrs["notes"],
        layer_table=layer_table(result),
        baseline_names=BASELINE_NAMES,
        n_sampled=len(sample),
        pictures={name: _as_address(display) for name, display in displays.items()},
        versions={"Python": platform.python_version()}
        | {name: metadata.version(name) for name in LIBRARIES},
        code=write_code(given.file, table, featurizer, options),
        **mistakes,
    )


def _sample(rows: pd.DataFrame, task: str) -> pd.DataFrame:
    """Take rows at random, but a few of each class first, so that no rare one is lost."""
    shuffled = rows.sample(frac=1, random_state=0)
    if task == "classification":
        is_spare = shuffled.groupby("label").cumcount() >= _KEPT_OF_EACH_CLASS
        shuffled = pd.concat([shuffled[~is_spare], shuffled[is_spare]])
    return shuffled.iloc[:_MOST_ROWS].sort_index()


def _search_displays(result: dict[str, Any]) -> dict[str, Any]:
    summary = pd.DataFrame(result["layers"])
    shared = {
        "errors": summary.score_se,
        "chosen_layer": result["best_layer"],
        "score_name": result["scoring"],
    }
    baselines = {name: value for name, value in result["baselines"].items() if value is not None}
    return {
        "score": plot.LayerScoreDisplay(
            summary.layer, summary.score, baselines=baselines, **shared
        ),
        "cost": plot.LayerCostDisplay(summary.layer, summary.score, summary.n_parameters, **shared),
    }


def _layer_displays(
    stack: np.ndarray, y: pd.Series, layers: list[int], task: str
) -> dict[str, Any]:
    criterion, name = ("logme", "LogME") if task == "regression" else ("h_score", "H-score")
    scores = skbert.DiscriminabilityScorer(criterion, task=task).fit(stack, y).score_
    displays: dict[str, Any] = {
        "separability": plot.LayerScoreDisplay(layers, scores, score_name=name, name=name)
    }
    if task == "classification":
        ratios = skbert.DiscriminabilityScorer().fit(stack, y).sample_scores_
        displays["ratios"] = plot.DiscriminabilityDisplay(ratios, layers=layers)
    mix = skbert.LayerMixTransformer(layer_norm=True, task=task).fit(stack, y)
    return displays | {"mix": plot.MixWeightsDisplay(mix.weights_, layers=layers)}


def _confusion(rows: pd.DataFrame) -> dict[str, Any]:
    counts, sizes = Counter(zip(rows.label, rows.predicted, strict=True)), Counter(rows.label)
    classes = sorted(sizes)
    fits = len(classes) <= _MOST_CLASSES_IN_A_MATRIX
    wrong = [(*pair, n) for pair, n in counts.most_common() if pair[0] != pair[1]]
    matrix = (
        {true: [counts[true, guess] for guess in classes] for true in classes} if fits else None
    )
    return {"matrix": matrix, "confusions": wrong[:_MOST_CLASSES_IN_A_MATRIX], "sizes": sizes}


def _worst_placed(vectors: np.ndarray, sample: pd.DataFrame) -> dict[str, Any]:
    scorer = skbert.DiscriminabilityScorer("knn", n_neighbors=min(10, len(sample) - 1))
    worst = scorer.worst_samples(vectors, sample.label, n=4 * _N_EXAMPLES, texts=sample.text)
    found = sample.iloc[worst.row]
    worst = worst.assign(line=found.line.to_numpy(), predicted=found.predicted.to_numpy())
    # A text that the model gets wrong as well is the likelier to be mislabelled.
    order = np.argsort((worst.predicted == worst.label).to_numpy(), kind="stable")
    return {"examples": worst.iloc[order].drop_duplicates("text")[:_N_EXAMPLES].to_dict("records")}


def _largest_errors(rows: pd.DataFrame) -> dict[str, Any]:
    worst = rows.loc[(rows.label - rows.predicted).abs().nlargest(_N_EXAMPLES).index]
    return {"examples": worst.to_dict("records")}


def _as_address(display: Any) -> str:
    """As an image, an SVG can run no script, and its ids cannot clash with another's."""
    return (
        "data:image/svg+xml;base64," + base64.b64encode(display.to_svg(_INCHES).encode()).decode()
    )


def _shorten(value: Any, length: int = 400) -> str:
    text = str(value).replace("\0", "\ufffd")
    return text if len(text) <= length else text[:length] + "…"
