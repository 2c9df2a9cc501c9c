"""skbert export: a saved model as an ONNX folder."""

import json
import math
import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

import skbert
from skbert.cli._evaluate import read_labelled
from skbert.cli._messages import Messages, printable
from skbert.cli._saved import SavedModel, load_saved


def run(args: Namespace, messages: Messages) -> None:
    if args.file is None:
        model, check = load_saved(args), {}
    else:
        saved = SavedModel(args)
        texts, labels = read_labelled(args, saved, messages)
        model, check = saved.model, {"check_texts": texts, "check_labels": labels}
    found = skbert.export_onnx(model, args.folder, quantize=args.quantize, **check)
    messages.release()
    if args.json:
        facts = {k: None if v != v else v for k, v in found._asdict().items()}
        print(json.dumps(facts | {"warnings": messages.warnings}))
    else:
        print(*map(printable, _describe(args, found)), sep="\n")


def _describe(args: Namespace, found: Any) -> list[str]:
    texts = f"{found.n_texts:,} {'built-in ' if args.file is None else ''}texts"
    lines = [
        f"Wrote {args.folder!r} ({found.size_mb:.1f} MB, {args.quantize or 'float32'}).",
        f"On {texts}, its outputs are within {found.max_difference:.2g} of the model's.",
    ]
    if args.quantize and not math.isnan(found.agreement):
        lines.append(f"Its answers agree with the model's at {found.agreement:.3f}.")
    if found.scoring is not None:
        scores = f"{found.exported_score:.3f}, and the model's {found.original_score:.3f}"
        lines.append(f"Its {found.scoring} is {scores}.")
    elif args.quantize:
        lines.append("To see what int8 costs on your own texts, add --check labelled.csv.")
    script = shlex.quote(str(Path(args.folder, "predict.py")))
    return [*lines, "", f"Next: python {script} < texts.txt"]
