"""Count the weights that each layer needs."""

from skbert.backends._checkpoint import Checkpoint


def count_parameters(checkpoint: Checkpoint) -> list[int]:
    """Return, for each layer, the parameters of the model less its pooler and the blocks above."""
    from skbert.backends._library import find_blocks

    model = checkpoint.build_skeleton()
    total = sum(p.numel() for name, p in model.named_parameters() if not name.startswith("pooler"))
    try:
        sizes = [sum(p.numel() for p in block.parameters()) for block in find_blocks(model)]
    except LookupError:  # such a model runs whole
        sizes = []
    # ALBERT has fewer sets of weights than blocks.
    needed = (-(-k * len(sizes) // checkpoint.n_blocks) for k in range(checkpoint.n_blocks + 1))
    return [total - sum(sizes[count:]) for count in needed]
