"""Small labelled tables, on which a careless search gives a misleading result."""

import pandas as pd

from tests.processes import ROOT

INPUTS = ROOT / "tests/inputs"


def read(name):
    table = pd.read_csv(INPUTS / f"{name}.csv")
    return table.text.to_numpy(object), table.label.to_numpy()
