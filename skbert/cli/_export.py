"""skbert export: a saved model as an ONNX folder."""

import json
import math
import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

import skbert
from skbert.cli._evaluate import read_test_rows
from skbert.cli._messages import Messages, printable
from skbert.cli._saved import SavedModel, load_saved


def run(args: Namespace, messages: Messages) -> None:
    if args.file is None:
        model, check = load_saved(args), {}
    else:
        saved = SavedModel(args, messages)
        texts, labels = read_test_rows(args, saved, messages)
        model, check = saved.model, {"check_texts": texts, "check_labels": labels}
    options = {"quantize": args.quantize, "prune_vocabulary": args.prune_vocabulary}
    result = skbert.export_onnx(model, args.folder, **options, **check)
    messages.release()
    if args.json:
        fields = {k: None if v != v else v for k, v in result._asdict().items()}  # NaN is not JSON
        print(json.dumps(fields | {"warnings": messages.warnings}))
    else:
        print(*map(printable, _describe(args, result)), sep="\n")


def _describe(args: Namespace, result: Any) -> list[str]:
    texts = f"{result.n_texts:,} {'built-in ' if args.file is None else ''}texts"
    form = (args.quantize or "float32") + ", pruned" * args.prune_vocabulary
    changes = " and ".join(filter(None, [args.quantize, "pruning" * args.prune_vocabulary]))
    lines = [
        f"Wrote {args.folder!r} ({result.size_mb:.1f} MB, {form}).",
        f"On {texts}, its outputs are within {result.max_difference:.2g} of the model's.",
    ]
    if changes and not math.isnan(result.agreement):
        lines.append(f"Its answers agree with the model's at {result.agreement:.3f}.")
    if result.scoring is not None:
        scores = f"{result.exported_score:.3f}, and the model's {result.original_score:.3f}"
        lines.append(f"Its {result.scoring} is {scores}.")
    elif changes:
        cost = "cost" if " and " in changes else "costs"
        lines.append(f"To see what {changes} {cost} on your own texts, add --check labelled.csv.")
    script = shlex.quote(str(Path(args.folder, "predict.py")))
    takes_table = json.loads(Path(args.folder, "config.json").read_bytes()).get("table")
    return [*lines, "", f"Next: python {script} < {'rows.csv' if takes_table else 'texts.txt'}"]
