"""Time read_table against pandas.read_csv on a million rows, in CPU seconds."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import parser, read

from skbert.datasets import read_table

N_ROWS = 10**6
KINDS = {
    "classes": "sst5-train",
    "short texts, classes": "clinc-train",
    "pairs, numbers": "sts-train",
    "several labels": "goemotions-train",
}


def cpu_seconds(function, *arguments, **options):
    start = time.process_time()
    rows = function(*arguments, **options)
    seconds = time.process_time() - start
    assert len(rows) == N_ROWS
    return seconds


args = parser(__doc__).parse_args()
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "rows.csv")
    for kind, name in KINDS.items():
        table = read(args.data, name).sample(N_ROWS, replace=True, random_state=0)
        for column in table.filter(like="text"):  # so that no text repeats
            table[column] += " " + np.arange(N_ROWS).astype(str)
        table.to_csv(path, index=False)
        del table
        runs = [
            (cpu_seconds(pd.read_csv, path), cpu_seconds(read_table, path, verbose=False))
            for _ in range(args.repeats)
        ]
        plain, ours = map(statistics.median, zip(*runs, strict=True))
        size = f"{path.stat().st_size / 1e6:.0f} MB"
        print(
            f"{kind:<22}{size:>7}  pandas {plain:.2f} s  skbert {ours:.2f} s  {ours / plain:.1f}x"
        )
