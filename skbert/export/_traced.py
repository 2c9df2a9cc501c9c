"""Trace an encoder with torch's exporter, for the families that have no graph in _blocks.py."""

import logging
from typing import Any

import torch
from onnx import helper, numpy_helper

from skbert.backends import build_from, cut_config, encoder_of
from skbert.export._blocks import Stack, Tokens
from skbert.export._graph import OPSET, Graph, Value
from skbert.utils.warnings import ignoring


class _Layers(torch.nn.Module):
    def __init__(self, stack: Stack, layers: list[int]) -> None:
        super().__init__()
        # With one extra block, the top layer gets no final norm. The exporter drops that block.
        n_blocks = min(stack.top + 1, stack.config.num_hidden_layers)
        whole = build_from(cut_config(stack.config, n_blocks))
        self.model, self.layers = encoder_of(whole), layers
        weights = {name: torch.tensor(array) for name, array in stack.weights.items()}
        for part in {whole, self.model}:  # a tuned model's names include its decoder's
            part.load_state_dict(weights, strict=False)
        self.model.config.use_cache = False

    def forward(self, ids: Any, mask: Any, segments: Any = None) -> list[Any]:
        more = {} if segments is None else {"token_type_ids": segments}
        outputs = self.model(input_ids=ids, attention_mask=mask, output_hidden_states=True, **more)
        states = outputs.hidden_states or [outputs.last_hidden_state]
        return [states[layer] for layer in self.layers]


def traced_states(stack: Stack, tokens: Tokens, layers: list[int]) -> dict[int, Value]:
    inputs = [value for value in tokens if value is not None]
    mask = torch.tensor([[1] * 7, [1] * 4 + [0] * 3, [1] * 7])
    example = (5 * mask, mask, 0 * mask)[: len(inputs)]
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    try:
        logger.setLevel(logging.ERROR)
        with ignoring(Warning):
            program: Any = torch.onnx.export(
                _Layers(stack, layers).eval(),
                example,
                dynamic_shapes=[{0: "rows", 1: "tokens"}] * len(inputs),
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ValueError(
            f"torch cannot export a {stack.config.model_type!r} model: {cause}. Use an encoder "
            "of another family, such as BERT, RoBERTa, MPNet or ModernBERT."
        ) from error
    finally:
        logger.setLevel(level)
    outputs = _copy_into(tokens.ids.graph, program.model_proto.graph, inputs, stack)
    return dict(zip(layers, outputs, strict=True))


def _copy_into(graph: Graph, traced: Any, inputs: list[Value], stack: Stack) -> list[Value]:
    """Copy the traced nodes into ``graph``, which can quantize their tables and matrices."""
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in traced.initializer}
    matrices = {name for name, a in arrays.items() if a.ndim == 2 and a.dtype.kind == "f"}
    values: dict[str, Any] = {"": None}
    values.update(zip((item.name for item in traced.input), inputs, strict=True))

    def value(name: str) -> Any:
        if name not in values:
            values[name] = graph.constant(arrays[name])
        return values[name]

    for node in traced.node:
        kind, names = node.op_type, list(node.input)
        options = {item.name: helper.get_attribute_value(item) for item in node.attribute}
        if kind == "Gather" and names[0] in matrices and not options.get("axis"):
            is_words = len(table := arrays[names[0]]) == stack.config.vocab_size
            made = (stack.word_vectors if is_words else graph.rows)(table, value(names[1]))
        elif kind in ("MatMul", "Gemm") and names[1] in matrices and not options.get("transA"):
            weight = arrays[names[1]].T if options.get("transB") else arrays[names[1]]
            made = graph.linear(value(names[0]), weight, *map(value, names[2:]))
        else:
            made = graph.op(kind, *map(value, names), n_outputs=len(node.output), **options)
        values.update(zip(node.output, made if isinstance(made, list) else [made], strict=True))
    return [values[item.name] for item in traced.output]
