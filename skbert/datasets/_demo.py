from importlib.resources import files

import pandas as pd


def load_demo(*, return_X_y: bool = False) -> pd.DataFrame | tuple[pd.Series, pd.Series]:
    """Load 600 short English messages, labelled by what the writer is doing.

    The six classes (apology, complaint, praise, question, request, warning) have 100 rows each
    and share their topics. The texts are model-written and model-labelled: they are for trying
    the toolkit, and say nothing of how well an encoder does on real data.

    Parameters
    ----------
    return_X_y : bool, default=False
        Return the texts and the labels as two Series.

    Returns
    -------
    DataFrame with the columns ``text`` and ``label``, or those two Series.

    Examples
    --------
    >>> from skbert.datasets import load_demo
    >>> load_demo().shape
    (600, 2)
    """
    with files("skbert.datasets").joinpath("demo.csv").open("rb") as file:
        table = pd.read_csv(file, keep_default_na=False)
    return (table["text"], table["label"]) if return_X_y else table
