"""Progress bars that follow an estimator's ``verbose`` parameter."""

import sys
from numbers import Integral
from typing import Any

_SECONDS_BEFORE_AUTO_BAR = 3
_SECONDS_BETWEEN_LOGGED_UPDATES = 5


def check_verbose(verbose: Any) -> None:
    if not (isinstance(verbose, Integral) or verbose == "auto"):
        raise ValueError(f"verbose must be 'auto', True or False; got {verbose!r}.")


def is_shown(verbose: bool | str) -> bool:
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return watched if verbose == "auto" else bool(verbose)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def progress_bar(verbose: bool | str, *, total: int, description: str, unit: str) -> Any:
    """Return a tqdm bar on standard error; with "auto", only for slow work that someone watches."""
    in_notebook = "ipykernel" in sys.modules
    if in_notebook and "ipywidgets" in sys.modules:
        from tqdm.auto import tqdm
    else:
        from tqdm import tqdm

    auto = verbose == "auto"
    watched = is_shown("auto")
    return tqdm(
        total=total,
        desc=description,
        unit=unit,
        unit_scale=total >= 10_000,
        disable=not (is_shown(verbose) and total),
        delay=_SECONDS_BEFORE_AUTO_BAR if auto else 0,
        mininterval=0.1 if watched else _SECONDS_BETWEEN_LOGGED_UPDATES,
        leave=not auto,
    )
