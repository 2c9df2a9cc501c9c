"""Turn the options that several commands share into the library's arguments."""

from argparse import Namespace
from itertools import combinations
from pathlib import Path
from typing import Any

import skbert
from skbert.tables import check_writable


def cache_of(args: Namespace, *, without_disk: str | None = None) -> Any:
    """Return the ``cache`` parameter, having set the folder's bound if one was asked for."""
    if getattr(args, "no_cache", False):
        if args.cache_size is not None:
            raise ValueError("--cache-size bounds a folder, and --no-cache uses none. Drop one.")
        return without_disk
    # As a Path, a folder named "user" is just a folder.
    cache = "user" if args.cache is None else Path(args.cache)
    if args.cache_size is not None:
        skbert.limit_cache(cache, args.cache_size * 2**20 or None)
    return cache


def encoder_options(args: Namespace) -> dict[str, Any]:
    """Return those that change the vectors."""
    return _some(args, "model", "pooling", "prefix", "max_length", "long_texts")


def make_featurizer(
    args: Namespace, layer: Any, *, cache: Any, verbose: bool, pairs: bool = False
) -> Any:
    options: dict[str, Any] = encoder_options(args) | {"device": args.device, "pairs": pairs}
    return skbert.BertLayerFeaturizer(layer=layer, cache=cache, verbose=verbose, **options)


def layout_options(args: Namespace) -> dict[str, Any]:
    names = "header", "separator", "encoding", "sheet", "quote", "member", "skip_ragged", "decimal"
    return _some(args, *names)


def label_options(args: Namespace) -> dict[str, Any]:
    label = args.label[0] if args.label and len(args.label) == 1 else args.label
    return {"label": label, "labels_separator": args.labels_separator}


def check_outputs(outputs: list[str | None], inputs: list[str | None]) -> None:
    written = [path for path in outputs if path is not None]
    for path in written:
        check_writable(path)
        if any(_is_same_file(path, other) for other in inputs if other is not None):
            raise ValueError(f"{path!r} is an input, and would be overwritten. Name another file.")
    for first, second in combinations(written, 2):
        if _is_same_file(first, second):
            raise ValueError(f"Two outputs would both go to {first!r}. Name another file.")


def _is_same_file(first: str, second: str) -> bool:
    a, b = (Path(path).expanduser() for path in (first, second))
    return (
        a.is_file() and a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()
    )


def _some(args: Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if hasattr(args, name)}
