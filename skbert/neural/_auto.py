"""The settings that "auto" stands for. The docs of each estimator say how they were chosen."""

import math
from typing import Any

# The base learning rates suit this many rows and this width, and are scaled for others.
_MANY_ROWS, _USUAL_WIDTH = 5000, 384
# A head that starts from random weights needs a high learning rate, even with few rows.
RANDOM_HEAD_RATE = 3e-3


def enough_epochs(n_rows: int, batch_size: int, *, min_epochs: int, min_steps: int) -> int:
    return max(min_epochs, math.ceil(min_steps / math.ceil(n_rows / batch_size)))


def has_few_rows(n_rows: int, n_classes: int) -> bool:
    """Tell whether the contrastive loss is the better one.

    With few rows, the probe fits them all, so its loss gives the encoder almost no gradient. With
    many classes, a batch has too few rows of each for the contrastive loss to help.
    """
    return n_rows <= 20 * n_classes and n_classes <= 20


def auto_settings(
    n_rows: int, n_outputs: int, depth: int, width: int, loss: str = "head"
) -> dict[str, Any]:
    """Fewer rows get lower rates, so that the model stays near the probe that it starts from."""
    size, width_factor = min(n_rows / _MANY_ROWS, 1.0), min(_USUAL_WIDTH / width, 3.0)
    batch_size = 16 if n_rows < 2000 else 32 if n_rows < 50_000 else 64
    if depth == 0:
        size *= min(n_rows / (30 * n_outputs), 1.0)
        rate = table_rate = min(1e-2 * size, 3.5e-3)
        head_rate, decay = rate / 10, 20.0
        # Without a block, only the maximum lets one word outweigh the rest of its text.
        pooling, epochs = "max" if size > 0.6 else "mean_max", 3 if n_rows < 50_000 else 2
    else:
        pooling, epochs = "mean", 3 if n_rows < 2000 else 2 if n_rows < 50_000 else 1
        rate = 3e-4 * math.sqrt(2 / max(depth, 2)) * width_factor * size**0.1
        table_rate, head_rate, decay = 4 * rate, 3e-4 * size**0.3, 40.0
    if loss == "contrastive":
        epochs = min(max(math.ceil(250 / n_rows), 3), 6)
    return {
        "loss": loss,
        "pooling": pooling,
        "batch_size": batch_size,
        "max_epochs": epochs,
        "learning_rate": rate,
        "embedding_learning_rate": table_rate,
        "head_learning_rate": head_rate * width_factor,
        # The probe also fits noise in the frozen states. A strong decay removes that over time.
        "head_weight_decay": decay / width_factor,
    }


def student_settings(n_rows: int, depth: int, width: int) -> dict[str, Any]:
    """``n_rows`` counts the unlabelled texts too. A soft label tells about every class at once."""
    settings = auto_settings(n_rows, 1, depth, width)
    return settings | {"pooling": "mean_max"} if depth <= 1 else settings


def adapt_to_parameters(
    settings: dict[str, Any], parameters: dict[str, Any], depth: int
) -> dict[str, Any]:
    """Adapt the result of ``auto_settings`` to the parameters that the user has set."""

    def given(name: str, automatic: float) -> Any:
        return automatic if parameters[name] == "auto" else parameters[name]

    rate = given("learning_rate", settings["learning_rate"])
    factor = rate / settings["learning_rate"]
    table_rate = settings["embedding_learning_rate"] * factor * parameters["layer_decay"] ** depth
    if parameters["head_init"] == "random":
        head_rate, decay = RANDOM_HEAD_RATE, parameters["weight_decay"]
    else:
        head_rate = given("head_learning_rate", settings["head_learning_rate"] * factor)
        head_rate, decay = rate if head_rate is None else head_rate, settings["head_weight_decay"]
        # Each step multiplies the head by 1 - rate * decay, which must not turn negative.
        if head_rate * decay > 1:
            decay = 1 / head_rate
    return settings | {
        "embedding_learning_rate": table_rate,
        "head_learning_rate": head_rate,
        "head_weight_decay": decay,
    }
