"""What the benchmarks share: their arguments, their data, and side-by-side timing."""

import argparse
import os
import statistics
import time
from pathlib import Path

import pandas as pd

MODEL = "google-bert/bert-base-uncased"
# On one thread of a core that other work shares, only CPU seconds compare.
CLOCK = time.process_time if os.environ.get("CPU_SECONDS") else time.perf_counter


def parser(description, repeats=5):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the folder of the benchmark's CSV files")
    arguments.add_argument("--repeats", type=int, default=repeats)
    return arguments


def read(folder, name):
    return pd.read_csv(folder / f"{name}.csv", keep_default_na=False)


def timed(function):
    start = CLOCK()
    result = function()
    return CLOCK() - start, result


def race(contenders, repeats):
    """Run the contenders in turn, again and again. Print and return the medians and results."""
    seconds, results = {name: [] for name in contenders}, {}
    for _ in range(repeats):
        for name, function in contenders.items():
            taken, results[name] = timed(function)
            seconds[name].append(taken)
    medians = {name: statistics.median(runs) for name, runs in seconds.items()}
    first = next(iter(medians.values()))
    for name, runs in seconds.items():
        spread = f"({min(runs):.3f} to {max(runs):.3f})"
        print(f"  {name:<44}{medians[name]:9.3f} s {medians[name] / first:7.2f}x  {spread}")
    return medians, results


def fastest(name, candidates):
    """Give a peer its best setting."""
    best = min(candidates, key=lambda setting: timed(candidates[setting])[0])
    return {f"{name} ({best})": candidates[best]}
