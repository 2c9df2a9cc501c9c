"""Say what a search found, in plain words."""

from typing import Any

BASELINE_NAMES = {
    "majority": "always the commonest label",
    "mean": "always the mean",
    "tfidf": "TF-IDF (word counts) with a linear model",
}


def recommend(result: dict[str, Any]) -> list[str]:
    """Return short paragraphs, the answer first."""
    rows = [row for row in result["layers"] if row["score"] is not None]
    (best,) = (row for row in rows if row["chosen"])
    top = max(rows, key=lambda row: row["score"])
    answer, comparison = _against_baselines(result, best)
    paragraphs = [
        f"{answer} {_figures(result, best)}",
        comparison,
        _against_layers(result, rows, best, top),
    ]
    paragraphs.append(
        f"The top score is the best of {result['n_candidates']} tries, so expect a little less "
        "on new texts."
    )
    return [paragraph for paragraph in paragraphs if paragraph]


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _figures(result: dict[str, Any], best: dict[str, Any]) -> str:
    cost = f"{best['layer']} of the encoder's {result['n_blocks']} blocks"
    cost = cost if best["layer"] else "only the encoder's word embeddings, and none of its blocks"
    score = f"{figure(best['score'])} ± {figure(best['score_se'])}"
    return f"Its {result['scoring']} is {score}, and it needs {cost}."


def _against_baselines(result: dict[str, Any], best: dict[str, Any]) -> tuple[str, str]:
    layer, score, noise = best["layer"], best["score"], best["score_se"] or 0
    baselines = {name: value for name, value in result["baselines"].items() if value is not None}
    tfidf = baselines.pop("tfidf", None)
    guess = next(iter(baselines.values()), None)
    if tfidf is not None and tfidf > score + noise and (guess is None or tfidf > guess + 2 * noise):
        return f"Word counts beat the chosen layer, layer {layer}.", (
            f"TF-IDF with a linear model scores {figure(tfidf)}, and is far cheaper. Use that, or "
            "fine-tune the encoder, which often beats both."
        )
    # The best of many tries at pure noise lies about two standard errors above guessing.
    if guess is not None and score <= guess + 2 * noise:
        return f"Layer {layer} is the choice, but it is not clearly better than guessing.", (
            f"Guessing scores {figure(guess)}. Check that the labels belong to the texts, or add "
            "rows. If one class is rare, try --class-weight balanced --scoring balanced_accuracy."
        )
    if tfidf is None:
        return f"Use layer {layer}.", ""
    if tfidf >= score - noise:
        return f"Use layer {layer}, or word counts.", (
            f"TF-IDF with a linear model does about as well, {figure(tfidf)}, and is far cheaper."
        )
    return (
        f"Use layer {layer}.",
        f"It beats TF-IDF with a linear model, which scores {figure(tfidf)}.",
    )


def _against_layers(result: dict[str, Any], rows: list[Any], best: Any, top: Any) -> str:
    sentences = []
    if top["score"] > best["score"]:
        sentences.append(
            f"Layer {top['layer']} scores {figure(top['score'])}; layer {best['layer']} is the "
            "cheapest within your tolerance of that."
        )
    if rows[-1]["layer"] == result["n_blocks"] and rows[-1] not in (best, top):
        sentences.append(
            f"The last layer, which most tools use, scores {figure(rows[-1]['score'])}."
        )
    cheapest = next((row for row in rows if row["tied_with_best"]), best)
    if cheapest["layer"] < best["layer"]:
        sentences.append(
            f"Layer {cheapest['layer']} is cheaper and scores {figure(cheapest['score'])}, which "
            f"these rows cannot tell from the top score; to take it, pass "
            f"--layers {cheapest['layer']}."
        )
    return " ".join(sentences)
