"""Say what a search over models found, in plain words."""

from typing import Any

from skbert.model_selection import ModelSearchResult, Status
from skbert.reporting._classes import on_unpredicted
from skbert.reporting._columns import on_columns
from skbert.reporting._confidence import on_abstaining, on_confidence
from skbert.reporting._text import figures_of
from skbert.utils.wording import OptionWording, fill_in

_LATE = (Status.OUT_OF_TIME, Status.NO_TIME_TO_REFIT)
# An alternative is named if it is this many times faster, and gives up at most this share of the
# winner's lead over guessing.
_MIN_SPEED_UP, _MAX_SHARE_LOST = 3, 0.25
_MARGIN_ON_LATENCY = 1.4


def recommend(result: ModelSearchResult, word_option: OptionWording | None) -> list[str]:
    """Return short paragraphs, the answer first."""
    rows, figure = [row for row in result.leaderboard if row["n_scored"]], figures_of(result)
    (best,) = (row for row in rows if row["name"] == result.best_name)
    floor = max(result.baselines.values())
    where = "as an ONNX export" if result.runtime == "onnx" else "in Python"
    later = ", each later than those that it was trained on" * result.by_time
    facts = (
        f"Its {result.scoring} is {figure(best['score'])} ± {figure(best['std_error'])} on "
        f"{best['n_scored']:,} held-out rows{later}. It answers a text in "
        f"{best['latency_ms']:.1f} ms {where}, and takes {best['size_mb']:.0f} MB."
    )
    options = {f"{name}_option": name for name in ("class_weight", "scoring", "time_limit")}
    failures = [w["message"] for w in result.warnings if "failed" in w.get("fields", ())]
    unpredicted = on_unpredicted(result, word_option)
    if not result.beats_guessing:
        advice = "Check that the labels belong to the texts, or add rows."
        if result.scoring == "accuracy":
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
    n_late = sum(Status.from_text(row["status"]) in _LATE for row in result.leaderboard)
    caveat = (
        f"The top score is the best of {len(rows)} tries, so expect a little less on new texts."
    )
    caveat = caveat if rows[1:] else ""
    if n_late and result.time_limit:
        caveat += f" There was no time for {n_late} more that could win: to try them, pass "
        caveat += f"{{time_limit_option:{4 * result.time_limit:.0f}}}."
    paragraphs = [
        f"Use {best['name']}: {result.best_description}. {facts}",
        *failures,
        unpredicted,
        f"{_why(result, rows, best, has_failures=bool(failures))} Guessing scores {figure(floor)}.",
        _on_fast_alternative(result, rows, best, word_option),
        on_columns(result),
        on_confidence(result, "On held-out rows"),
        on_abstaining(result, word_option),
        fill_in(caveat.strip(), options, word_option),
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def _why(
    result: ModelSearchResult,
    rows: list[dict[str, Any]],
    best: dict[str, Any],
    *,
    has_failures: bool,
) -> str:
    top, figure, limit = rows[0], figures_of(result), result.max_latency_ms
    if top is best:
        if has_failures:
            return "It is the best of the candidates that did not fail."
        others = [row for row in rows if row["kind"] != best["kind"]]
        if not others:
            return "It has the top score."
        name, gap = others[0]["name"], figure(others[0]["gap_to_best"])
        return f"It has the top score. The best of another kind, {name}, is {gap} behind."
    lead = f"{top['name']} is {figure(best['gap_to_best'])} ahead on the same rows"
    if Status.from_text(top["status"]) is not Status.SCORED:
        return f"{lead}, and was {top['status']}."
    if limit is not None and top["latency_ms"] > limit:
        return f"{lead}, but takes {top['latency_ms']:.1f} ms, which is over your limit."
    is_tolerated = result.tolerance and best["gap_to_best"] <= result.tolerance
    if best.get("log_loss") is not None and not is_tolerated:
        return (
            f"{lead}. With so few rows that may be luck, so the log loss decides: it is "
            f"{best['log_loss']:.3f} for this model, and {top['log_loss']:.3f} for that one."
        )
    if not best["tied_with_best"] and best["gap_to_best"] > result.tolerance:
        return f"{lead}, but a candidate that ties with it is both worse and slower than this one."
    reason = "the noise" if best["tied_with_best"] else "your tolerance"
    return f"{lead}, which is within {reason}, and takes {top['latency_ms']:.1f} ms."


def _on_fast_alternative(
    result: ModelSearchResult,
    rows: list[dict[str, Any]],
    best: dict[str, Any],
    word_option: OptionWording | None,
) -> str:
    """Name the best of the models that are much faster than the winner."""
    limit = best["latency_ms"] / _MIN_SPEED_UP
    fast = next((row for row in rows if row["on_frontier"] and row["latency_ms"] <= limit), None)
    if fast is None:
        return ""
    loss = fast["gap_to_best"] - best["gap_to_best"]
    if loss > _MAX_SHARE_LOST * (best["score"] - max(result.baselines.values())):
        return ""
    message = (
        "The fast alternative is {name}: it scores {loss} {side}, and is {times} times faster. To "
        "get it, fit again with {option:{limit}}."
    )
    fields = {"name": fast["name"], "option": "max_latency_ms"}
    fields |= {"loss": figures_of(result)(abs(loss)), "side": "lower" if loss >= 0 else "higher"}
    fields["times"] = f"{best['latency_ms'] / fast['latency_ms']:.0f}"
    fields["limit"] = format(float(format(_MARGIN_ON_LATENCY * fast["latency_ms"], ".2g")), "g")
    return fill_in(message, fields, word_option)
