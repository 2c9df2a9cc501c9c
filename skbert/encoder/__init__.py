"""Texts to hidden states: tokenise, plan, run and pool, through the cache. Internal to skbert."""

from skbert.encoder._encoder import Encoder
from skbert.encoder._forward import on_checked_device
from skbert.encoder._layers import resolve_layers
from skbert.encoder._signature import matches, sign
from skbert.encoder._spans import SPAN_POOLINGS, SpanBatch, encode_spans
from skbert.encoder._spec import POOLINGS, EncoderSpec, ResolvedSpec, upgrade_window_rules
from skbert.encoder._suitability import warn_if_unsuited
from skbert.encoder._token_states import TokenStates
from skbert.encoder._windows import Tokenized, TokenizedTexts, Window, uncut_windows
