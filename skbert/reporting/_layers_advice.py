"""Say what a search over layers found, in plain words."""

import math
from dataclasses import replace
from operator import itemgetter
from typing import Any

from skbert.model_selection import LayerSearchResult
from skbert.reporting._classes import on_unpredicted
from skbert.reporting._text import figures_of
from skbert.utils.wording import OptionWording, fill_in

BASELINE_NAMES = {
    "majority": "always the commonest label",
    "mean": "always the mean",
    "tfidf": "TF-IDF (word counts) with a linear model",
    "per_word": "each word's commonest label",
}
# The best of many tries at pure noise lies about this many standard errors above guessing.
_CLEAR_GAP = 2
_TRY_FIT = (
    "To let word counts, a blend or fine-tuning win, run 'skbert fit' (ModelSearchCV in Python)."
)
_SHARED_RUN = (
    "The layers marked 'shared run' were trained together, and briefly. Alone, each may score "
    "about two points more."
)


def recommend(result: LayerSearchResult, word_option: OptionWording | None = None) -> list[str]:
    """Return short paragraphs, the answer first."""
    if result.baseline_metric != result.scoring:
        result = replace(result, baselines={})
    unpredicted = on_unpredicted(result, word_option)
    # The paragraphs are format strings, so any braces in the name of a user's metric are escaped.
    result = replace(result, scoring=result.scoring.replace("{", "{{").replace("}", "}}"))
    rows = [row for row in result.layers if row["score"] is not None]
    (best,) = (row for row in rows if row["chosen"])
    answer, comparison = _against_baselines(result, best)
    paragraphs = [
        f"{answer} {_describe(result, best)}",
        comparison,
        _against_layers(result, rows, best),
        _on_control(result, rows, best),
        _SHARED_RUN if any(row.get("run") == "shared" for row in rows) else "",
        f"The top score is the best of {result.n_candidates} tries, so expect a little less "
        "on new texts.",
    ]
    options = {f"{name}_option": name for name in ("class_weight", "scoring", "layers")}
    first, *others = (fill_in(paragraph, options, word_option) for paragraph in paragraphs)
    return [paragraph for paragraph in (first, unpredicted, *others) if paragraph]


def name_baseline(result: LayerSearchResult, name: str) -> str:
    if name == "majority" and result.is_multilabel:
        return "always the labels that most rows have, if any"
    is_mean = name == "per_word" and result.classes is None
    return "each word's mean" if is_mean else BASELINE_NAMES[name]


def _describe(result: LayerSearchResult, best: dict[str, Any]) -> str:
    figure = figures_of(result)
    cost = f"{best['layer']} of the encoder's {result.n_blocks} blocks"
    cost = cost if best["layer"] else "only the encoder's word embeddings, and none of its blocks"
    score = f"{figure(best['score'])} ± {figure(best['score_se'])}"
    return f"Its {result.scoring} is {score}, and it needs {cost}."


def _margin(row: dict[str, Any]) -> float:
    return _CLEAR_GAP * (row["score_se"] or 0)


def _against_baselines(result: LayerSearchResult, best: dict[str, Any]) -> tuple[str, str]:
    layer, score, margin, figure = best["layer"], best["score"], _margin(best), figures_of(result)
    baselines = {name: value for name, value in result.baselines.items() if value is not None}
    tfidf = baselines.pop("tfidf", None)
    per_word = baselines.pop("per_word", None)
    guess = next(iter(baselines.values()), -math.inf)
    words = f"TF-IDF with a linear model scores {figure(tfidf)}"
    if tfidf is not None and tfidf > max(score, guess) + margin:
        return (
            f"Word counts beat the chosen layer, layer {layer}.",
            f"{words}, and needs no encoder. {_TRY_FIT}",
        )
    if score <= guess + margin:
        advice = "Check that the labels belong to the texts, or add rows."
        if result.scoring == "accuracy":
            advice += (
                " If one class is rare, try {class_weight_option:'balanced'} "
                "{scoring_option:'balanced_accuracy'}."
            )
        answer = f"Layer {layer} is the choice, but it is not clearly better than guessing."
        return answer, f"Guessing scores {figure(guess)}. {advice}"
    if per_word is not None:
        lookup = f"Looking each word up in the training rows scores {figure(per_word)}"
        if per_word >= score - margin:
            return (
                f"Layer {layer} is the choice, but it does not clearly beat a list of words.",
                f"{lookup}, so these scores show no use of the context.",
            )
        return f"Use layer {layer}.", f"{lookup}, so the layer knows more than such a list does."
    if tfidf is None:
        return f"Use layer {layer}.", ""
    if tfidf >= score - margin:
        return (
            f"Use layer {layer}, or word counts.",
            f"{words}, which is about as good, and needs no encoder. {_TRY_FIT}",
        )
    return f"Use layer {layer}.", f"It beats word counts: {words}."


def _on_control(result: LayerSearchResult, rows: list[Any], best: Any) -> str:
    if not result.control or best["selectivity"] is None:
        return ""
    figure = figures_of(result)
    top = max(
        (row for row in rows if row["selectivity"] is not None), key=itemgetter("selectivity")
    )
    highest = (
        "No layer's is higher."
        if top is best
        else f"Layer {top['layer']}'s is the highest, at {figure(top['selectivity'])}."
    )
    return (
        f"With a random label for each distinct word, the probe on layer {best['layer']} scores "
        f"{figure(best['control'])}, so its selectivity is {figure(best['selectivity'])}. "
        f"{highest} The higher it is, the less of the score can come from memorising words."
    )


def _against_layers(result: LayerSearchResult, rows: list[Any], best: Any) -> str:
    top, figure, sentences = max(rows, key=lambda row: row["score"]), figures_of(result), []
    if top["score"] > best["score"]:
        sentences.append(
            f"Layer {top['layer']} scores {figure(top['score'])}; layer {best['layer']} is the "
            "cheapest within your tolerance of that."
        )
    if rows[-1]["layer"] == result.n_blocks and rows[-1] not in (best, top):
        sentences.append(
            f"The last layer, which most tools use, scores {figure(rows[-1]['score'])}."
        )
    # With few rows almost every layer ties. Offer only one that would be worth using.
    floor = max((v for v in result.baselines.values() if v is not None), default=-math.inf)
    worthy = (row for row in rows if row["tied_with_best"] and row["score"] > floor + _margin(row))
    cheapest = next(worthy, best)
    if cheapest["layer"] < best["layer"]:
        sentences.append(
            f"Layer {cheapest['layer']} is cheaper and scores {figure(cheapest['score'])}, which "
            "these rows cannot tell from the top score; to take it, pass "
            f"{{layers_option:[{cheapest['layer']}]}}."
        )
    return " ".join(sentences)
