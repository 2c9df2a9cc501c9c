"""The modules that read a frozen encoder's states: the shallow net and the BiLSTM."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from skbert.neural._lstm import last_outputs, pack
from skbert.neural._mix import Mix
from skbert.utils.tensors import like, to_device


class ShallowModule(nn.Module):
    def __init__(self, n_features: int, hidden_size: int, n_outputs: int, dtype: str) -> None:
        super().__init__()
        self.hidden = nn.Linear(n_features, hidden_size, dtype=getattr(torch, dtype))
        self.activation = nn.CELU()
        self.head = nn.Linear(hidden_size, n_outputs, dtype=getattr(torch, dtype))

    def forward(self, rows: np.ndarray) -> Tensor:
        return self.head(self.activation(self.hidden(like(rows, self.head.weight))))


class BiLSTMModule(nn.Module):
    def __init__(
        self,
        token_shape: list[int],
        hidden_size: int,
        num_layers: int,
        dropout: float,
        mix: str | None,
        concat_embedding: bool,
        n_outputs: int,
    ) -> None:
        super().__init__()
        self.mix = None if mix is None else Mix(token_shape[0], mix)
        self.concat_embedding = concat_embedding
        self.lstm = nn.LSTM(
            token_shape[-1] * (2 if concat_embedding else 1),
            hidden_size,
            num_layers,
            dropout=dropout if num_layers > 1 else 0.0,
            bidirectional=True,
            dtype=torch.float32,
        )
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(2 * hidden_size, n_outputs, dtype=torch.float32)

    def forward(self, sequences: np.ndarray) -> Tensor:
        """A sequence with no tokens leaves the LSTM at its first state, which is zero."""
        weight = self.head.weight
        ends = weight.new_zeros(len(sequences), self.head.in_features)
        lengths = np.array([len(item) for item in sequences])
        longest_first = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        if len(longest_first):
            tokens, batch_sizes = pack(sequences[longest_first])
            packed = PackedSequence(self._represent(like(tokens, weight)), batch_sizes)
            ends[to_device(longest_first, weight.device)] = last_outputs(self.lstm, packed)
        return self.head(self.dropout(ends))

    def _represent(self, tokens: Tensor) -> Tensor:
        if self.mix is None:
            return tokens
        mixed = self.mix(tokens.unbind(dim=1))
        return torch.cat([tokens[:, 0], mixed], dim=1) if self.concat_embedding else mixed
