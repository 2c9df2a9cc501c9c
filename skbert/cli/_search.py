"""skbert search: check everything, find or recall the scores, and hand over the results."""

import json
from argparse import Namespace
from pathlib import Path

import skbert
from skbert.cli import _memo
from skbert.cli._labelled import read_labelled
from skbert.cli._messages import Messages, printable
from skbert.cli._options import cache_of, check_outputs, encoder_options, make_featurizer
from skbert.cli._search_options import (
    REGRESSION_SCORES,
    check_folds,
    check_room,
    check_scoring,
    search_options,
)


def run(args: Namespace, messages: Messages) -> None:
    check_outputs([args.report, args.save], [args.file])
    if Path(args.report or "").suffix.lower() not in ("", ".html", ".htm"):
        raise ValueError("The report is an HTML page. End --report in .html.")
    if args.include_encoder and args.save is None:
        raise ValueError("--include-encoder needs --save.")
    is_regression = (args.scoring or "").startswith(REGRESSION_SCORES)
    table = read_labelled(args, messages, args.task or ("regression" if is_regression else None))
    check_folds(table, args.cv)
    options = search_options(args, table)
    # In memory, the report and the refit still need no second pass.
    cache = cache_of(args, without_disk="auto")
    featurizer = make_featurizer(args, args.layers, cache=cache, verbose=not args.quiet)
    featurizer.fit(table.text)
    folder = None if args.no_cache else check_room(featurizer, len(table))
    search = skbert.LayerSearchCV(
        featurizer, refit=args.save is not None, verbose=not args.quiet, **options
    )
    check_scoring(search, table)
    messages.release()

    settings = options | encoder_options(args) | {"device": args.device}
    key = _memo.key_of(table, settings | {"revision": featurizer.revision_})
    X, y = table.set_index("line").text, table.label
    if (earlier := _memo.recall(folder, key)) is None:
        _memo.keep(folder, key, search.fit(X, y, groups=table.get("group")).result())
    else:
        messages.note("The scores are those of an earlier run on the same rows and options.")
        search.restore(earlier, X, y, groups=table.get("group"))

    report = skbert.report(
        search, X, y, warnings=messages.warnings, word_option=messages.word_option
    )
    if not args.json:  # now, so that a failure to write a file does not lose it
        print(*map(printable, str(report).split("\n")), sep="\n", flush=True)
    if args.save is not None:
        model = search.best_estimator_.set_params(features__verbose="auto")
        model.text_column_ = table.attrs["columns"]["text"]  # for skbert predict
        skbert.save(model, args.save, include_encoder=args.include_encoder)
        messages.note(f"Saved layer {search.best_layer_}'s model to {args.save!r}.")
    if args.report is not None:
        messages.note("Drawing the report.")
        report.write_html(args.report)
        messages.note(f"Wrote the report to {args.report!r}.")
    if args.json:
        print(json.dumps(report.to_dict(), indent=1, allow_nan=False))
