"""Make layer axes and token states work with scikit-learn's ``set_output``."""

from typing import Any

from sklearn import get_config

from skbert.utils.private_api import output_setting


def wants_table(transformer: Any) -> bool:
    """Tell whether ``set_output`` or the global setting asks for a DataFrame."""
    return (output_setting(transformer) or get_config()["transform_output"]) != "default"


def refuse_table_of_tokens(transformer: Any) -> None:
    if wants_table(transformer):
        raise ValueError(
            "Token states are ragged and cannot be a DataFrame. Choose a pooling, or call "
            f"set_output(transform='default') on the {type(transformer).__name__}."
        )
