"""skbert refit: train a saved model again on a new file, and compare it with the old one."""

import json
from argparse import Namespace
from typing import Any

import pandas as pd

import skbert
from skbert.cli._evaluate import evaluation_of, read_as_in_fit, rows_for
from skbert.cli._labelled import check_labels
from skbert.cli._messages import Messages, printable
from skbert.cli._options import cache_of, check_outputs
from skbert.cli._saved import SavedModel
from skbert.cli._streams import print_result
from skbert.cli._unlabelled import read_unlabelled


def run(args: Namespace, messages: Messages) -> None:
    check_outputs([args.save], [args.saved, args.file, args.test, args.unlabelled])
    saved, test = SavedModel(args, messages), None
    if saved.takes_spans:
        raise ValueError("This model tags words. Train it again with skbert search.")
    if args.test is not None:  # read first, so that a mistake in it costs no training
        own = {"file": args.test, "group": None, "time": None}
        test = read_as_in_fit(Namespace(**vars(args) | own), saved, messages)
    table = read_as_in_fit(args, saved, messages)
    check_labels(table.copy(), messages)
    X, y = rows_for(table, saved, saved.model)
    unlabelled = read_unlabelled(args, table, messages)
    messages.release()
    model = skbert.refit(
        saved.model,
        X,
        y,
        groups=table.get("group"),
        time=table.get("time"),
        unlabelled=unlabelled,
        cv=args.cv,
        target_accuracy=args.target_accuracy,
        cache=cache_of(args, without_disk="auto"),
        verbose=not args.quiet,
    )
    skbert.save(model, args.save, include_encoder=args.include_encoder, metadata=saved.metadata)
    messages.note(f"Saved the new model to {args.save!r}.")
    before, after = (list(map(str, getattr(m, "classes_", ()))) for m in (saved.model, model))
    found: dict[str, Any] = {"n_rows": len(table)}
    found["new_classes"] = [name for name in after if name not in before]
    found["lost_classes"] = [name for name in before if name not in after]
    lines = [_on_classes(**found)]
    if test is not None:
        messages.name_rows(test.line.tolist())
        old, new = (
            evaluation_of(each, *rows_for(test, saved, each), args, messages)
            for each in (saved.model, model)
        )
        found |= {"old": old.to_dict(), "new": new.to_dict()}
        lines += ["", *_side_by_side(found["old"], found["new"]), "", "The new model:", ""]
        lines += str(new).split("\n")
    text = "\n".join(map(printable, lines))
    print_result(json.dumps(found, indent=1, allow_nan=False) if args.json else text)


def _on_classes(n_rows: int, new_classes: list[str], lost_classes: list[str]) -> str:
    text = f"Trained on {n_rows:,} rows."
    text += f" New classes: {new_classes!s:.300}." * bool(new_classes)
    return text + f" No longer in the file: {lost_classes!s:.300}." * bool(lost_classes)


def _side_by_side(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    scores = pd.DataFrame({"old": old["scores"], "new": new["scores"]}, dtype=float)
    scores["change"] = scores.new - scores.old
    return scores.to_string(float_format="{:.3f}".format, na_rep="-").split("\n")
