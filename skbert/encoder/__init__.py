"""Texts to hidden states: plan, run and pool, through the cache. Internal to skbert."""

from skbert.encoder._encoder import Encoder
from skbert.encoder._forward import Job, on_checked_device, run_job
from skbert.encoder._settings import Settings, resolve_layers, resolve_settings
from skbert.encoder._signature import matches, sign
from skbert.encoder._spans import SPAN_POOLINGS, SpanBatch, encode_spans
from skbert.encoder._spec import EncoderSpec
from skbert.encoder._token_states import TokenStates
