"""The graphs of BERT-shaped encoders and of ModernBERT, in ONNX Runtime's fused operators."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skbert.backends import BLOCK_PARTS
from skbert.export._graph import FLOAT, INT32, INT64, Value

_ACTIVATIONS = {"gelu": "BiasGelu", "gelu_new": "FastGelu", "gelu_pytorch_tanh": "FastGelu"}
_MASKED = -1e30
# Attention scores take heads * queries * keys * 4 bytes: 3.2 GB for 12 heads and 8,192 tokens.
_MAX_POSITIONS_UNSLICED = 1024
_QUERIES_AT_ONCE = 256


class Tokens(NamedTuple):
    """Each is (rows, tokens). ``segments`` is None where all are 0."""

    ids: Value
    mask: Value
    segments: Value | None


@dataclass
class Stack:
    """An encoder's configuration, and its weights by transformers' names, up to layer ``top``."""

    config: Any
    weights: dict[str, np.ndarray]
    top: int
    kept: np.ndarray | None = None  # the ids of a pruned vocabulary

    def word_vectors(self, table: np.ndarray, ids: Value) -> Value:
        if self.kept is None:
            return ids.graph.rows(table, ids)
        places = np.zeros(len(table), np.min_scalar_type(len(self.kept)))
        places[self.kept] = np.arange(len(self.kept))
        rows = ids.graph.op("Gather", places, ids).cast(INT64)
        return ids.graph.rows(table[self.kept], rows)

    def affine(self, *names: str) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the weights of linear layers side by side, as ``x @ weight + bias`` takes them."""
        weight = np.concatenate([self.weights[f"{name}.weight"] for name in names]).T
        biases = [self.weights.get(f"{name}.bias") for name in names]
        return weight, None if biases[0] is None else np.hstack(biases)  # type: ignore[arg-type]

    @property
    def activation(self) -> Any:
        names = ("hidden_activation", "hidden_act", "activation")
        return next((getattr(self.config, k) for k in names if hasattr(self.config, k)), None)

    @property
    def is_long(self) -> bool:
        return self.config.max_position_embeddings > _MAX_POSITIONS_UNSLICED

    @property
    def attention_options(self) -> dict[str, Any]:
        return {"num_heads": self.config.num_attention_heads, "mask_filter_value": _MASKED}


def has_own_graph(stack: Stack) -> bool:
    config = stack.config
    if config.model_type == "modernbert":
        kinds = {rope["rope_type"] for rope in config.rope_parameters.values()}
        return stack.activation == "gelu" and kinds == {"default"}
    is_causal = getattr(config, "is_decoder", False)
    return config.model_type in BLOCK_PARTS and stack.activation in _ACTIVATIONS and not is_causal


def hidden_states(stack: Stack, tokens: Tokens) -> list[Value]:
    """Return the layers from 0 to ``stack.top``, each (rows, tokens, d)."""
    return (_modernbert if stack.config.model_type == "modernbert" else _bert)(stack, tokens)


def _bert(stack: Stack, tokens: Tokens) -> list[Value]:
    config, graph = stack.config, tokens.ids.graph
    epsilon = getattr(config, "layer_norm_eps", 1e-12)

    def add_and_normalize(x: Value, other: Value, norm: str) -> Value:
        # Sum, because Add would be fused into SkipLayerNormalization, which is slower on a CPU.
        return x.op("Sum", other).op("LayerNormalization", *stack.affine(norm), epsilon=epsilon)

    words = stack.word_vectors(stack.weights["embeddings.word_embeddings.weight"], tokens.ids)
    layers = [add_and_normalize(words, _position_embeddings(stack, tokens), "embeddings.LayerNorm")]
    if not stack.top:
        return layers
    mask = tokens.mask.cast(INT32)
    distances = _distance_bias(stack, tokens) if config.model_type == "mpnet" else None
    root = "transformer" if config.model_type == "distilbert" else "encoder"
    for block in range(stack.top):
        names = (f"{root}.layer.{block}.{part}" for part in BLOCK_PARTS[config.model_type])
        query, key, value, output, norm, expand, contract, last_norm = names
        x, (weight, bias) = layers[-1], stack.affine(query, key, value)
        if graph.is_int8 or stack.is_long:
            parts = graph.linear(x, weight, bias).op("Split", axis=-1, num_outputs=3, n_outputs=3)
            mixed = _attention(stack, parts, mask, distances)
        else:
            inputs = x, weight, bias, mask, None, distances
            mixed = graph.op("com.microsoft.Attention", *inputs, **stack.attention_options)
        x = add_and_normalize(graph.linear(mixed, *stack.affine(output)), x, norm)
        weight, bias = stack.affine(expand)
        wide = graph.linear(x, weight).op(f"com.microsoft.{_ACTIVATIONS[stack.activation]}", bias)
        layers.append(add_and_normalize(graph.linear(wide, *stack.affine(contract)), x, last_norm))
    return layers


def _attention(
    stack: Stack, parts: list[Value], mask: Value, bias: Value | None, reach: int | None = None
) -> Value:
    """Attend with the queries, keys and values of ``parts``, to keys at most ``reach`` away.

    A long encoder takes its queries in slices, so memory grows with the length and not its square.
    """
    query, key, value = parts
    graph, length = query.graph, query.size(1)

    def attend(start: Value, stop: Value) -> Value:
        seen, added = [key, value, mask], bias and bias.cut(start, stop, axis=2)
        if reach is not None:
            first, last, places = (start - reach).op("Max", 0), stop + reach, query.positions(1)
            seen = [part.cut(first, last, axis=1) for part in seen]
            gaps = _distances(places.cut(start, stop, axis=0), places.cut(first, last, axis=0))
            added = (gaps.op("Abs").op("Greater", reach).cast(FLOAT) * _MASKED).new_axis(0, 1)
        inputs = query.cut(start, stop, axis=1), *seen[:2], None, seen[2], added
        return graph.op("com.microsoft.MultiHeadAttention", *inputs, **stack.attention_options)

    if stack.is_long:
        return graph.in_slices(length, _QUERIES_AT_ONCE, attend, axis=1)
    return attend(graph.constant([0]), length)


def _position_embeddings(stack: Stack, tokens: Tokens) -> Value:
    """Return the sum of the embeddings of each token's position and segment."""
    graph, family = tokens.ids.graph, stack.config.model_type
    if family in ("bert", "distilbert"):
        positions = tokens.ids.positions(1).new_axis(0)
    else:  # RoBERTa counts from after its padding index, and skips a "<pad>" typed in the text
        padding = 1 if family == "mpnet" else stack.config.pad_token_id
        real = tokens.ids.op("Equal", padding).op("Not").cast(INT64)
        positions = real.op("CumSum", 1) * real + padding
    table = stack.weights["embeddings.position_embeddings.weight"]
    segments = stack.weights.get("embeddings.token_type_embeddings.weight")
    if segments is None or tokens.segments is None:
        return graph.rows(table if segments is None else table + segments[0], positions)
    return graph.rows(table, positions) + graph.op("Gather", segments, tokens.segments)


def _distances(queries: Value, keys: Value) -> Value:
    """Return each key's position less each query's, as (queries, keys)."""
    return keys.new_axis(0) - queries.new_axis(1)


def _distance_bias(stack: Stack, tokens: Tokens) -> Value:
    """Return what MPNet adds to the attention scores of all its blocks."""
    import torch
    from transformers.models.mpnet.modeling_mpnet import MPNetEncoder

    reach = stack.config.max_position_embeddings
    buckets = MPNetEncoder.relative_position_bucket(torch.arange(-reach, reach + 1)).numpy()
    table = stack.weights["encoder.relative_attention_bias.weight"][buckets].T
    places = tokens.ids.positions(1)
    return places.graph.op("Gather", table, _distances(places, places) + reach, axis=1).new_axis(0)


def _modernbert(stack: Stack, tokens: Tokens) -> list[Value]:
    config, graph = stack.config, tokens.ids.graph
    n_heads, kinds = config.num_attention_heads, config.layer_types[: stack.top]

    def normalize(x: Value, name: str) -> Value:
        return x.op("LayerNormalization", *stack.affine(name), epsilon=config.norm_eps)

    def linear(x: Value, name: str) -> Value:
        return graph.linear(x, *stack.affine(name))

    def split(x: Value, n_parts: int) -> list[Value]:
        return x.op("Split", axis=-1, num_outputs=n_parts, n_outputs=n_parts)

    def rotate(x: Value, cos: Value, sin: Value) -> Value:
        low, high = split(x.op("Reshape", [0, 0, n_heads, -1]), 2)
        turned = graph.concat([low * cos - high * sin, high * cos + low * sin])
        return turned.op("Reshape", [0, 0, -1])

    words = stack.word_vectors(stack.weights["embeddings.tok_embeddings.weight"], tokens.ids)
    layers, mask = [normalize(words, "embeddings.norm")], tokens.mask.cast(INT32)
    turns = {kind: _rotation(config, kind, tokens) for kind in sorted(set(kinds))}
    for block, kind in enumerate(kinds):
        x, name = layers[-1], f"layers.{block}"
        normal = normalize(x, f"{name}.attn_norm") if block else x
        query, key, value = split(linear(normal, f"{name}.attn.Wqkv"), 3)
        parts = [rotate(query, *turns[kind]), rotate(key, *turns[kind]), value]
        reach = config.sliding_window if kind == "sliding_attention" else None
        mixed = _attention(stack, parts, mask, None, reach)
        x = x + linear(mixed, f"{name}.attn.Wo")
        wide, gate = split(linear(normalize(x, f"{name}.mlp_norm"), f"{name}.mlp.Wi"), 2)
        layers.append(x + linear(wide.op("com.microsoft.Gelu") * gate, f"{name}.mlp.Wo"))
    if stack.top == config.num_hidden_layers:
        layers[-1] = normalize(layers[-1], "final_norm")
    return layers


def _rotation(config: Any, kind: str, tokens: Tokens) -> tuple[Value, Value]:
    from transformers.models.modernbert.modeling_modernbert import ModernBertRotaryEmbedding

    rates, _ = ModernBertRotaryEmbedding.compute_default_rope_parameters(config, layer_type=kind)
    angles = tokens.ids.positions(1).cast(FLOAT).new_axis(1, 2) * rates.numpy()
    return angles.op("Cos"), angles.op("Sin")
