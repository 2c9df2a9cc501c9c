"""From token ids to a vector a text: run an encoder, and pool its layers."""

from collections.abc import Callable

from skbert.export._blocks import Stack, Tokens, hidden_states, is_written_out
from skbert.export._graph import FLOAT, Graph, Value
from skbert.export._reading import Reading

_FAR_BELOW = 1e30
_TOKENS_AT_ONCE = 1024


def pooled_states(
    graph: Graph,
    reading: Reading,
    stack: Stack,
    layers: list[int],
    combine: Callable[[list[Value]], Value],
    pooling: str,
    *,
    special_tokens: bool = True,
) -> Value:
    """``combine`` makes one state a token of those of ``layers``. Return (texts, width)."""
    tokens = reading.tokens(graph)
    is_plain = special_tokens or pooling in ("cls", "last")
    special = None if is_plain else graph.input("special_tokens_mask")
    modes = {"max": ["max"], "mean_max": ["mean", "max"]}.get(pooling, ["mean"])

    def run(some: Tokens, skipped: Value | None) -> Value:
        if is_written_out(stack):
            by_layer = dict(enumerate(hidden_states(stack, some)))
        else:
            from skbert.export._traced import traced_states

            by_layer = traced_states(stack, some, sorted(set(layers)))
        states = combine([by_layer[layer] for layer in layers])
        weights = _chosen_tokens(some.mask, skipped, pooling)
        return graph.concat([_pool(states, weights, mode) for mode in modes])

    def run_rows(start: Value, stop: Value) -> Value:
        """Run some rows, without the padding that all of them have."""
        lengths = tokens.mask.cut(start, stop, axis=0).sum(1, keep=False)
        length = lengths.op("ReduceMax").op("Max", 1)
        *parts, skipped = (
            v and v.cut(start, stop, axis=0).cut(0, length, axis=1) for v in (*tokens, special)
        )
        return run(Tokens(*parts), skipped)  # type: ignore[arg-type]

    # In int8, a product's input has one scale, which no other text or padding may take part in.
    if graph.is_int8 and stack.top:
        vectors = graph.in_slices(tokens.ids.size(0), 1, run_rows, axis=0)
    elif reading.long_texts == "chunk":  # one text may have any number of windows
        n_rows = graph.op("Div", _TOKENS_AT_ONCE, tokens.ids.size(1)).op("Max", 1)
        vectors = graph.in_slices(tokens.ids.size(0), n_rows, run_rows, axis=0)
    else:
        vectors = run(tokens, special)
    if (members := reading.membership(graph)) is None:
        return vectors
    parts = (
        [vectors] if len(modes) == 1 else vectors.op("Split", axis=1, num_outputs=2, n_outputs=2)
    )
    counts = members * _chosen_tokens(tokens.mask, special, pooling).sum(1, keep=False)
    return graph.concat([_pool(v, counts, mode) for v, mode in zip(parts, modes, strict=True)])


def _chosen_tokens(mask: Value, skipped: Value | None, pooling: str) -> Value:
    if pooling in ("cls", "last"):
        places = mask.op("CumSum", 1, reverse=pooling == "last")
        return (mask * places).op("Equal", 1).cast(FLOAT)
    return (mask if skipped is None else mask - mask * skipped).cast(FLOAT)


def _pool(states: Value, weights: Value, mode: str) -> Value:
    """Pool (n, m, d) or (m, d) by weights of (n, m). Where all weights are 0, so is the result."""
    totals = weights.sum(1)
    if mode == "mean":
        return ((weights / totals.op("Max", 1.0)).new_axis(1) @ states).op("Squeeze", [1])
    penalties = ((weights.op("Min", 1.0) - 1.0) * _FAR_BELOW).new_axis(2)
    return (states + penalties).op("ReduceMax", [1], keepdims=0) * totals.op("Min", 1.0)
