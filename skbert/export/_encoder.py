"""From token ids to a vector for each text: run an encoder, and pool its layers."""

from collections.abc import Callable
from dataclasses import replace

from skbert.encoder import ResolvedSpec
from skbert.export._blocks import Stack, Tokens, has_own_graph, hidden_states
from skbert.export._graph import FLOAT, INT64, Graph, Value
from skbert.export._inputs import TextInput

_MASK_PENALTY = 1e30
_TOKENS_AT_ONCE = 1024


def pooled_states(
    graph: Graph,
    text_input: TextInput,
    spec: ResolvedSpec,
    stack: Stack,
    layers: list[int],
    combine: Callable[[list[Value]], Value],
) -> Value:
    """Return (texts, width). Before pooling, ``combine`` merges the states of ``layers``."""
    tokens, stack = text_input.tokens(graph), replace(stack, kept=text_input.kept)
    special = None if spec.special_tokens else text_input.input(graph, "special_tokens_mask")
    modes = ["mean", "max"] if spec.pooling == "mean_max" else spec.poolings

    def run(some: Tokens, skipped: Value | None) -> Value:
        if has_own_graph(stack):
            by_layer = dict(enumerate(hidden_states(stack, some)))
        else:
            from skbert.export._traced import traced_states

            by_layer = traced_states(stack, some, sorted(set(layers)))
        states = combine([by_layer[layer] for layer in layers])
        return graph.concat([pool_tokens(states, some.mask, skipped, mode) for mode in modes])

    def pool_tokens(states: Value, mask: Value, skipped: Value | None, mode: str) -> Value:
        weights = _chosen_tokens(mask, skipped, mode, spec.n_unpooled)
        if mode == "weighted":
            weights = weights * mask.op("CumSum", 1).cast(FLOAT)
        return _pool(states, weights, mode)

    def run_rows(start: Value, stop: Value) -> Value:
        """Run some rows, without the padding that all of them have."""
        lengths = tokens.mask.cut(start, stop, axis=0).sum(1, keep=False)
        length = lengths.op("ReduceMax").op("Max", 1)
        *parts, skipped = (
            v and v.cut(start, stop, axis=0).cut(0, length, axis=1) for v in (*tokens, special)
        )
        return run(Tokens(*parts), skipped)  # type: ignore[arg-type]

    # int8 scales a whole input at once, so run each row alone to keep it independent of the others.
    if graph.is_int8 and stack.top:
        vectors = graph.in_slices(tokens.ids.size(0), 1, run_rows, axis=0)
    elif spec.is_chunked:  # one text may have any number of windows
        n_rows = graph.op("Div", _TOKENS_AT_ONCE, tokens.ids.size(1)).op("Max", 1)
        vectors = graph.in_slices(tokens.ids.size(0), n_rows, run_rows, axis=0)
    else:
        vectors = run(tokens, special)
    members = text_input.membership(graph)
    if members is None and "root" not in modes:
        return vectors

    def join_windows(values: Value, mode: str) -> Value:
        counts = _chosen_tokens(tokens.mask, special, mode, spec.n_unpooled)
        if members is not None:
            counts = members * counts.sum(1, keep=False)
            values = _pool(values, counts, mode)
        return values * counts.sum(1).op("Sqrt") if mode == "root" else values

    n = len(modes)
    parts = [vectors] if n == 1 else vectors.op("Split", axis=1, num_outputs=n, n_outputs=n)
    return graph.concat([join_windows(*part) for part in zip(parts, modes, strict=True)])


def _chosen_tokens(mask: Value, skipped: Value | None, pooling: str, n_unpooled: int) -> Value:
    if n_unpooled:
        mask = mask * mask.op("CumSum", 1).op("Greater", n_unpooled).cast(INT64)
    if pooling in ("cls", "last"):
        places = mask.op("CumSum", 1, reverse=pooling == "last")
        return (mask * places).op("Equal", 1).cast(FLOAT)
    return (mask if skipped is None else mask - mask * skipped).cast(FLOAT)


def _pool(states: Value, weights: Value, mode: str) -> Value:
    """Pool (n, m, d) or (m, d) by weights of (n, m). Where all weights are 0, so is the result."""
    totals = weights.sum(1)
    if mode != "max":
        return ((weights / totals.op("Max", 1.0)).new_axis(1) @ states).op("Squeeze", [1])
    penalties = ((weights.op("Min", 1.0) - 1.0) * _MASK_PENALTY).new_axis(2)
    return (states + penalties).op("ReduceMax", [1], keepdims=0) * totals.op("Min", 1.0)
