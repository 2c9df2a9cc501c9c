"""Turn the options that several commands share into the library's arguments."""

import inspect
from argparse import Namespace
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any

import skbert
from skbert.tables import check_writable


def cache_of(args: Namespace, *, without_disk: str | None = None) -> Any:
    """Return the ``cache`` parameter, after applying --cache-size to its folder."""
    if getattr(args, "no_cache", False):
        if args.cache_size is not None:
            raise ValueError("--cache-size bounds a folder, and --no-cache uses none. Drop one.")
        return without_disk
    # A Path keeps a folder named "user" from being taken for the keyword.
    cache = "user" if args.cache is None else Path(args.cache)
    if args.cache_size is not None:
        skbert.limit_cache(cache, args.cache_size * 2**20 or None)
    return cache


def options_for(function: Callable[..., Any], args: Namespace, **overrides: Any) -> dict[str, Any]:
    """Return the command's options that ``function`` has parameters of the same name for."""
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in vars(args).items() if name in parameters} | overrides


def encoder_options(args: Namespace) -> dict[str, Any]:
    """Return the options that say how a text is encoded."""
    options = options_for(skbert.BertLayerFeaturizer, args)
    return {name: value for name, value in options.items() if name not in ("cache", "device")}


def make_featurizer(args: Namespace, layer: Any, **overrides: Any) -> Any:
    featurizer = skbert.BertLayerFeaturizer
    return featurizer(**options_for(featurizer, args, layer=layer, **overrides))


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
