"""Random numbers that follow from a fit's seed alone, whatever ran before or runs beside it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch

from skbert.utils.process import PROCESS


@contextmanager
def seeded(device: str, *seeds: int) -> Iterator[None]:
    """Seed torch's global generators under a lock, and restore their state afterwards.

    Dropout and initialisation take no generator of their own. Seeding every batch anew also means
    that a checkpoint needs no generator's state.
    """
    seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
    with PROCESS.lock, ExitStack() as restore:
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(seed)
        if device != "cpu":
            backend = torch.get_device_module(device)
            restore.callback(backend.set_rng_state, backend.get_rng_state(device), device)
            backend.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield
