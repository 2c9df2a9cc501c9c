"""Results as JSON Lines, one for each finished run, so that a script can resume."""

import hashlib
import json
from itertools import islice
from pathlib import Path

from joblib import Parallel, effective_n_jobs


def digest_of(*tables):
    """Name the data, so that results from other rows are never taken for these."""
    rows = "".join(table.to_csv(index=False, lineterminator="\n") for table in tables)
    return hashlib.sha256(rows.encode()).hexdigest()[:12]


def read_results(path):
    """A line that a killed run left unfinished is passed over."""
    results = []
    for line in Path(path).read_text().splitlines() if Path(path).exists() else []:
        try:
            results.append(json.loads(line))
        except json.JSONDecodeError:
            continue
    return results


def run_and_store(tasks, path):
    """Run joblib tasks on the active backend. Only this process writes, so no disk is shared."""
    with Path(path).open("a+b", buffering=0) as file:
        file.seek(0)
        if file.read()[-1:] not in (b"", b"\n"):
            file.write(b"\n")
        for result in _as_they_finish(iter(tasks)):
            file.write(json.dumps(result).encode() + b"\n")
            print(result, flush=True)


def _as_they_finish(tasks):
    try:
        parallel = Parallel(return_as="generator_unordered")
    except ValueError:  # the multiprocessing backend returns only whole lists
        while some := list(islice(tasks, effective_n_jobs(None))):
            yield from Parallel()(some)
    else:
        yield from parallel(tasks)
