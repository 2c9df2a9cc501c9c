"""An encoder's lowest blocks, as a module that can be trained."""

import copy
from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor, nn

from skbert.backends._checkpoint import Checkpoint, encoder_of
from skbert.backends._families import PACKED_FAMILIES
from skbert.backends._layout import Layout
from skbert.backends._library import find_blocks, padded_inputs
from skbert.backends._packed_training import run_blocks
from skbert.backends._portable import build_from, read_config, read_tokenizer
from skbert.backends._runners import copy_weights, sample_windows
from skbert.backends._windows import Window, Windows
from skbert.exceptions import SkbertWarning
from skbert.utils.tensors import to_device
from skbert.utils.warnings import warn


class TunedEncoder(nn.Module):
    """Holds a transformers model of its own: ``pretrained``'s weights, or blank ones to fill."""

    def __init__(
        self, files: dict[str, bytes], pretrained: Checkpoint | None, freeze: int, pooling: str
    ) -> None:
        super().__init__()
        config = copy.deepcopy(read_config(files))
        if pretrained is None:
            self.model = build_from(config)
        else:
            self.model = copy_weights(pretrained.load_as(config), "cpu", torch.float32)
        self.n_blocks = int(config.num_hidden_layers)
        if config.model_type == "albert" and 0 < freeze < self.n_blocks:
            raise ValueError(
                f"ALBERT's blocks share their weights, so freeze must be 0 or {self.n_blocks}."
            )
        for name, parameter in self.model.named_parameters():
            parameter.requires_grad_("pooler" not in name)
        for parameter, n_above in self.blocks_above().items():
            if freeze and n_above >= self.n_blocks - freeze:
                parameter.requires_grad_(False)
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            self._self_check(files)
        if pretrained is not None and pooling == "cls" and self._first_token_ignores_text:
            warn(
                SkbertWarning(
                    f"pooling='cls' reads the first token, which at layer {self.n_blocks} of this "
                    "model sees nothing of the rest of the text. Use pooling='mean'."
                )
            )

    def forward(
        self, windows: Sequence[Window], *, only: int | None, every_layer: bool
    ) -> list[Tensor]:
        """Return every layer's states or the last one's, with the windows' tokens end to end.

        ``only`` is 0 to keep just the first token of each window, or -1 the last.
        """
        device = self.model.get_input_embeddings().weight.device
        if not windows:
            return [torch.zeros(0, self.width, device=device)] * (self.n_blocks + 1)
        batch, kept = Windows.of(windows), None
        if only is not None:
            kept = to_device(batch.bounds[:-1] + only % batch.lengths, device)
        run = self._run_packed if self.is_packed else self._run_padded
        return run(batch, kept, every_layer=every_layer)

    def blocks_above(self) -> dict[Tensor, int]:
        """Count the blocks above each parameter. A final norm belongs to the top block."""
        stack = encoder_of(self.model)
        blocks = list(find_blocks(stack)) if self.n_blocks else []
        counts = {p: len(blocks) - 1 - k for k, one in enumerate(blocks) for p in one.parameters()}
        is_past_blocks = False
        for part in stack.modules():
            for parameter in part.parameters(recurse=False):
                is_past_blocks = is_past_blocks or (bool(blocks) and part in blocks[0].modules())
                is_on_top = is_past_blocks and not isinstance(part, nn.Embedding)
                counts.setdefault(parameter, 0 if is_on_top else self.n_blocks)
        return counts

    def _run_packed(
        self, batch: Windows, kept: Tensor | None, *, every_layer: bool
    ) -> list[Tensor]:
        inputs = padded_inputs(self.model, batch)
        embedded = self.model.embeddings(**{k: v for k, v in inputs.items() if k.endswith("_ids")})
        layout = Layout.of(batch.lengths, embedded.device)
        hidden = layout.unpad(embedded.flatten(0, 1))
        return run_blocks(self.model, hidden, layout, kept, every_layer=every_layer)

    def _run_padded(
        self, batch: Windows, kept: Tensor | None, *, every_layer: bool
    ) -> list[Tensor]:
        wants_all, stack = every_layer and self.n_blocks > 0, encoder_of(self.model)
        outputs = stack(**padded_inputs(stack, batch), output_hidden_states=wants_all)
        layout = Layout.of(batch.lengths, outputs.last_hidden_state.device)
        layers = outputs.hidden_states if wants_all else [outputs.last_hidden_state]
        layers = [layout.unpad(layer.flatten(0, 1)) for layer in layers]
        return layers if kept is None else [layer.index_select(0, kept) for layer in layers]

    def _self_check(self, files: dict[str, bytes]) -> None:
        """Run two texts that start alike: that shows the width, and which pass can be used."""
        config = self.model.config
        limit = max(getattr(config, "max_position_embeddings", 0) - 2, 0) or None
        sample = sample_windows(read_tokenizer(files), limit)
        second = sample.lengths[0]
        sample.tokens.ids[second] = sample.tokens.ids[0]
        try:
            (expected,) = self._run_padded(sample, None, every_layer=False)
        except Exception as error:
            fix = "Use another model" if self.n_blocks else "Start at layer=1"
            raise ValueError(
                f"transformers cannot run this {config.model_type} model with {self.n_blocks} "
                f"block(s): {error!r}. {fix}."
            ) from error
        rounding = 2e-5 * expected.abs().max()
        self.width = expected.shape[1]
        difference = (expected[0] - expected[second]).abs().max()
        self._first_token_ignores_text = difference <= rounding
        self.is_packed = False
        if config.model_type in PACKED_FAMILIES:
            with suppress(Exception):  # a variant that only calls itself BERT can fail in any way
                (found,) = self._run_packed(sample, None, every_layer=False)
                self.is_packed = bool((found - expected).abs().max() <= rounding)
