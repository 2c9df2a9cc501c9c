"""Run ModelSearchCV with its defaults on whole tables, and score each development file once.

"rows/N" is a made-up table of N rows, with a column that has a tenth as many distinct values. Each
finished case is added to --results, and is not run again.
"""

import json
import resource
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import parser, read, timed

import skbert
from skbert.datasets import inputs_of, read_table
from skbert.exceptions import SkbertWarning

TICKETS = {"text": ["summary", "description"], "label": "assignee", "time": "date"}
CLOTHING = {"text": ["Title", "Review Text"], "label": "Rating"}
OF_TICKETS = ["reporter", "issueType", "priority", "storyPoint"]
OF_CLOTHING = ["Clothing ID", "Age", "Positive Feedback Count"]
OF_CLOTHING += ["Division Name", "Department Name", "Class Name"]
FILES = {
    "tickets/columns": TICKETS | {"features": OF_TICKETS},
    "tickets/texts": TICKETS | {"features": []},
    "clothing/columns": CLOTHING | {"features": OF_CLOTHING},
    "clothing/texts": CLOTHING | {"features": []},
}
CASES = [*FILES, "rows/10000", "rows/100000"]


def from_files(folder, name):
    paths = (Path(folder, f"{name.partition('/')[0]}-{part}.csv") for part in ("train", "dev"))
    train, test = (read_table(path, verbose=False, **FILES[name]) for path in paths)
    search = skbert.ModelSearchCV(text=FILES[name]["text"], verbose=True)
    fit = partial(search.fit, inputs_of(train), train.label, time=train.get("time"))
    return fit, inputs_of(test), test.label


def made_up(folder, n_rows, **options):
    """A third of the customers always get one label. The others get that of the text."""
    rng, source = np.random.default_rng(0), read(folder, "emotion-train")
    rows = source.sample(n_rows + 2000, replace=True, random_state=0).reset_index(drop=True)
    tails = source.text.str.split().str[-3:].str.join(" ").to_numpy()
    customer = rng.integers(0, n_rows // 10, len(rows))
    table = {"text": rows.text + " " + rng.choice(tails, len(rows))}
    X = pd.DataFrame(table | {"customer": [f"c{k}" for k in customer]})
    y = rows.label.where(customer % 3 > 0, source.label.unique()[customer % 6])
    search = skbert.ModelSearchCV(text="text", verbose=True, **options)
    return partial(search.fit, X[:n_rows], y[:n_rows]), X[n_rows:], y[n_rows:]


def run(arguments, name):
    warnings.simplefilter("ignore", SkbertWarning)
    if name in FILES:
        fit, X, y = from_files(arguments.data, name)
    else:
        # A limit would give both sizes the same time, so by default all the n-grams' work is done.
        options = {} if arguments.all_kinds else {"kinds": "ngrams", "time_limit": None}
        made_up(arguments.data, 500, kinds="ngrams")[0]()  # so that the imports are not timed
        fit, X, y = made_up(arguments.data, int(name.partition("/")[2]), **options)
    seconds, search = timed(fit)
    print(skbert.report(search), flush=True)
    return {
        "case": name,
        "n_rows": len(search.cv_predictions_),
        "winner": search.best_name_,
        "on_folds": search.best_score_,
        "score": search.score(X, y),
        "seconds": seconds,
        "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }


if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("cases", nargs="*", default=CASES)
    options.add_argument("--results", type=Path, default=Path("columns.json"))
    options.add_argument("--all-kinds", action="store_true", help="use the defaults for rows/N too")
    arguments = options.parse_args()
    path = arguments.results
    rows = json.loads(path.read_text()) if path.exists() else []
    for name in arguments.cases:
        if all(row["case"] != name for row in rows):
            # Each case has a process of its own, so that it starts with no cache and no peak.
            with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
                rows.append(pool.submit(run, arguments, name).result())
            path.write_text(json.dumps(rows, indent=1))
    print(pd.DataFrame(rows).set_index("case").round(3).to_string())
