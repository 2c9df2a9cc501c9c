"""Say what a search over models found, or how one model did on new rows."""

from typing import Any

import numpy as np

from skbert.reporting._classes import on_unpredicted, worst_calibrated
from skbert.reporting._recommendation import figures_of
from skbert.reporting._text import aligned, describe_rows, laid_out
from skbert.utils.confidence import calibration_error, threshold_for
from skbert.utils.wording import OptionWording, fill_in

_ROWS_PRINTED = 12
_WANTED_ACCURACY = 0.95
_MIN_COVERAGE = 0.05


def as_text(result: dict[str, Any]) -> str:
    header, *rows = result_table(result)
    shown = [
        row for k, row in enumerate(rows) if k < _ROWS_PRINTED or row[-1] in ("chosen", "frontier")
    ]
    n_more = len(result.get("leaderboard", rows)) - len(shown)
    more = [f"… and {n_more} more, behind these or not scored."] if n_more else []
    return laid_out(heading(result), [*aligned([header, *shown], n_left=1), *more], result)


def heading(result: dict[str, Any]) -> str:
    if "leaderboard" not in result:
        return describe_rows(result)
    work = f"{result['n_candidates']} candidates scored in {result['seconds']:.0f} s"
    return f"{describe_rows(result)}; {result['cv']} folds; {work}"


def result_table(result: dict[str, Any]) -> list[list[str]]:
    """Return the header, and then a row for each scored candidate, or for each metric."""
    if "leaderboard" not in result:
        scores = result["scores"].items()
        return [
            ["metric", "score", ""],
            *([k, "-" if v is None else f"{v:.4g}", ""] for k, v in scores),
        ]
    table, figure = (
        [["candidate", result["scoring"], "±", "rows", "ms", "MB", ""]],
        figures_of(result),
    )
    for row in (row for row in result["leaderboard"] if row["n_scored"]):
        marks = {"chosen": row["name"] == result["best_name"], "tied": row["tied_with_best"]}
        mark = next((k for k, v in (marks | {"frontier": row["on_frontier"]}).items() if v), "")
        costs = f"{row['n_scored']:,}", f"{row['latency_ms']:.1f}", f"{row['size_mb']:.0f}"
        table.append([row["name"], figure(row["score"]), figure(row["std_error"]), *costs, mark])
    return table


def recommend(result: dict[str, Any], word_option: OptionWording | None) -> list[str]:
    """Return short paragraphs, the answer first."""
    rows, figure = [row for row in result["leaderboard"] if row["n_scored"]], figures_of(result)
    (best,) = (row for row in rows if row["name"] == result["best_name"])
    floor = max(result["baselines"].values())
    where = "as an ONNX export" if result["runtime"] == "onnx" else "in Python"
    facts = (
        f"Its {result['scoring']} is {figure(best['score'])} ± {figure(best['std_error'])} on "
        f"{best['n_scored']:,} held-out rows. It answers a text in {best['latency_ms']:.1f} ms "
        f"{where}, and takes {best['size_mb']:.0f} MB."
    )
    options = {f"{name}_option": name for name in ("class_weight", "scoring", "time_limit")}
    failures = [w["message"] for w in result["warnings"] if "failed" in w.get("fields", ())]
    unpredicted = on_unpredicted(result, word_option)
    if not result["beats_guessing"]:
        advice = "Check that the labels belong to the texts, or add rows."
        if result["scoring"] == "accuracy":
            advice += " If one class is rare, try {class_weight_option:'balanced'} "
            advice += "{scoring_option:'balanced_accuracy'}."
        paragraphs = [
            "The search found nothing: no model is clearly better than guessing, "
            f"which scores {figure(floor)}.",
            *failures,
            fill_in(advice, options, word_option),
            f"The model kept is {best['name']}. {facts}",
            unpredicted,
        ]
        return [paragraph for paragraph in paragraphs if paragraph]
    n_late = sum("out of time" in row["status"] for row in result["leaderboard"])
    caveat = (
        f"The top score is the best of {len(rows)} tries, so expect a little less on new texts."
    )
    if n_late and result["time_limit"]:
        caveat += f" There was no time for {n_late} more: to try them, pass "
        caveat += f"{{time_limit_option:{4 * result['time_limit']:.0f}}}."
    paragraphs = [
        f"Use {best['name']}: {_describe(best, result['best_params'])}. {facts}",
        *failures,
        unpredicted,
        f"{_why(result, rows, best, has_failures=bool(failures))} Guessing scores {figure(floor)}.",
        on_confidence(result["held_out"], result.get("per_class", []), "On held-out rows"),
        fill_in(caveat, options, word_option),
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def calibration_of(held: dict[str, Any], per_class: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the calibration error of the confidence, and that of the worst class's probability."""
    rows = (np.asarray(held[name]) for name in ("confidence", "is_right", "weights"))
    worst = worst_calibrated(per_class)
    return {
        "calibration_error": calibration_error(*rows) if held else None,
        "worst_class_calibration_error": worst and worst["calibration_error"],
    }


def on_confidence(held: dict[str, Any], per_class: list[dict[str, Any]], where: str) -> str:
    if not held:
        return ""
    rows = [np.asarray(held[name]) for name in ("confidence", "is_right", "weights")]
    level, coverage = threshold_for(_WANTED_ACCURACY, *rows)
    text = f"{where}, its confidence is off by {calibration_error(*rows):.3f} on average."
    if worst := worst_calibrated(per_class):
        text += f" The probability of {worst['class']!r:.40} is off the most, by "
        text += f"{worst['calibration_error']:.3f}."
    if coverage == 1:
        return text
    if coverage < _MIN_COVERAGE:
        return f"{text} It is not {_WANTED_ACCURACY:.0%} right even where it is most confident."
    return (
        f"{text} To be right {_WANTED_ACCURACY:.0%} of the time, take only answers with a "
        f"confidence of {level:.3f} or more: that is {coverage:.0%} of the rows."
    )


def _describe(row: dict[str, Any], params: dict[str, Any]) -> str:
    layer = row["layer"]
    blocks = "the word embeddings" if layer == 0 else f"the first {layer} block(s)"
    wordings = {
        "ngrams": "a linear model on counts of tokens"
        + " and of pairs of them" * params.get("bigrams", True),
        "frozen": f"a linear model on layer {layer} of the frozen encoder",
        "tuned": f"{blocks} of the encoder, fine-tuned",
    }
    return wordings.get(row["kind"]) or f"{wordings[params['with']]}, blended with n-grams"


def _why(
    result: dict[str, Any], rows: list[dict[str, Any]], best: dict[str, Any], *, has_failures: bool
) -> str:
    top, figure, limit = rows[0], figures_of(result), result["max_latency_ms"]
    if top is best:
        if has_failures:
            return "It is the best of the candidates that did not fail."
        others = [row for row in rows if row["kind"] != best["kind"]]
        if not others:
            return "It has the top score."
        name, gap = others[0]["name"], figure(others[0]["gap_to_best"])
        return f"It has the top score. The best of another kind, {name}, is {gap} behind."
    lead = f"{top['name']} is {figure(best['gap_to_best'])} ahead on the same rows"
    if top["status"] != "scored":
        return f"{lead}, and was {top['status']}."
    if limit is not None and top["latency_ms"] > limit:
        return f"{lead}, but takes {top['latency_ms']:.1f} ms, which is over your limit."
    if not best["tied_with_best"] and best["gap_to_best"] > result["tolerance"]:
        return f"{lead}, but a candidate that ties with it is both worse and slower than this one."
    reason = "the noise" if best["tied_with_best"] else "your tolerance"
    return f"{lead}, which is within {reason}, and takes {top['latency_ms']:.1f} ms."
