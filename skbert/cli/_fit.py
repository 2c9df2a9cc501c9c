"""skbert fit: run the model search, and write its results."""

import shlex
from argparse import Namespace
from typing import Any

import skbert
from skbert.cli import _results
from skbert.cli._labelled import has_pairs, texts_of
from skbert.cli._messages import Messages, printable
from skbert.cli._options import cache_of, encoder_options, options_for
from skbert.cli._search_options import read_for_search
from skbert.cli._unlabelled import read_unlabelled
from skbert.datasets import read_table
from skbert.exceptions import InputError

_MAX_LISTED = 20


def run(args: Namespace, messages: Messages) -> None:
    _results.check_results(args, [args.file, args.label_names, args.unlabelled])
    if isinstance(args.text, list):  # the model then takes a table, as it does with features
        args.features = args.features or []
    table = read_for_search(args, messages)
    X, y = texts_of(table), table.label.rename(None)
    _list_unused(table, messages)
    options = options_for(
        skbert.ModelSearchCV,
        args,
        text=None if args.features is None else _text_columns(X, table),
        kinds=args.kinds if args.kinds == "all" else args.kinds.split(","),
        task=table.attrs["task"],
        pairs=has_pairs(table),
        label_names=_label_names(args.label_names),
        calibrate=not args.no_calibrate,
        cache=cache_of(args, without_disk="auto"),
        n_jobs=args.jobs or None,
        verbose=not args.quiet,
    )
    search = skbert.ModelSearchCV(_models(args), **options)
    unlabelled = read_unlabelled(args, table, messages)
    messages.release()
    search.fit(X, y, groups=table.get("group"), time=table.get("time"), unlabelled=unlabelled)
    _results.hand_over_search(args, messages, search, X, table, search.best_name_)
    if not args.json:
        print("", printable(_next_command(args)), sep="\n")


def _text_columns(X: Any, table: Any) -> list[str]:
    return list(X.columns[: X.shape[1] - len(table.attrs["columns"]["features"])])


def _list_unused(table: Any, messages: Messages) -> None:
    types = table.attrs.get("unused_types", {})
    if names := [name for name in types if types[name] != "date"]:
        shown = ", ".join(f"{name!r:.40} ({types[name]})" for name in names[:_MAX_LISTED])
        more = f" and {len(names) - _MAX_LISTED} more" if names[_MAX_LISTED:] else ""
        messages.note(
            f"These columns are not used, and could help: {shown}{more}. Add each that is known "
            f"before the label is, as in --feature {shlex.quote(names[0])}."
        )


def _models(args: Namespace) -> Any:
    options, defaults = encoder_options(args), skbert.BertLayerFeaturizer().get_params()
    own = options.keys() - {"model", *skbert.ModelSearchCV().get_params()}
    changed = {name: options[name] for name in sorted(own) if options[name] != defaults[name]}
    if args.model is None and changed:
        flag = next(iter(changed)).replace("_", "-")
        raise ValueError(f"--{flag} is a setting of one encoder. Name that with --model.")
    if not changed:
        return args.model or "auto"
    return [skbert.BertLayerFeaturizer(name, **changed) for name in args.model]


def _label_names(source: str) -> Any:
    if source in ("auto", "none"):
        return None if source == "none" else source
    try:
        table = read_table(source, text="description", label="label", task="classification")
    except InputError as error:
        if error.option not in ("text", "label"):  # those options are about the training file
            raise
        message = "{option} needs filled columns named 'label' and 'description'. Check {path!r}."
        raise InputError(message, option="label_names", path=source) from error
    described: dict[Any, list[str]] = {}
    for label, text in zip(table.label, table.text, strict=True):
        described.setdefault(label, []).append(text)
    return {label: "; ".join(texts) for label, texts in described.items()}


def _next_command(args: Namespace) -> str:
    if args.save is not None and args.runtime == "onnx":
        return f"Next: skbert export {shlex.quote(args.save)} model-onnx"
    if args.save is not None:
        return f"Next: skbert predict {shlex.quote(args.save)} new.csv --output predictions.csv"
    reused = "" if args.no_cache else " Finished folds are not repeated."
    return f"Next: run skbert fit again with --save model.skbert, to keep the model.{reused}"
