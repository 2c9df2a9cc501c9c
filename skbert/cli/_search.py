"""skbert search: check the options, run the layer search, and write its results."""

from argparse import Namespace

import skbert
from skbert.cli import _results
from skbert.cli._labelled import has_pairs, texts_of
from skbert.cli._messages import Messages
from skbert.cli._options import cache_of, make_featurizer
from skbert.cli._search_options import (
    check_room,
    read_for_search,
    search_options,
)
from skbert.cli._words import is_conll, make_span_featurizer, spans_of


def run(args: Namespace, messages: Messages) -> None:
    _results.check_results(args, [args.file])
    table = read_for_search(args, messages)
    options = search_options(args, table)
    # In memory, the report and the refit still need no second pass.
    cache = cache_of(args, without_disk="auto")
    is_tuned, has_words = args.probe == "fine-tune", is_conll(args.file)
    if has_words:
        featurizer = make_span_featurizer(args, cache)
        options["control"] = args.control
    elif args.control:
        raise ValueError("--control is for tagged words. Name a .conllu file, or leave it out.")
    else:
        featurizer = make_featurizer(
            args, args.layers, cache=cache, verbose=not args.quiet, pairs=has_pairs(table)
        )
    X, y = spans_of(table) if has_words else texts_of(table), table.label
    featurizer.fit(X)
    # Tuning keeps no vectors, and words go to a file of their own.
    n_cached = 0 if is_tuned or has_words else len(table)
    if not args.no_cache:
        check_room(featurizer, n_cached)
    search = skbert.LayerSearchCV(
        featurizer,
        refit=args.save is not None,
        calibrate=args.calibrate or (not args.no_calibrate and "auto"),
        verbose=not args.quiet,
        **options,
    )
    messages.release()
    search.fit(X, y, groups=table.get("group"), time=table.get("time"))
    if args.save is not None and not is_tuned:
        search.best_estimator_.set_params(features__verbose="auto")
    _results.hand_over_search(
        args, messages, search, X, table, f"layer {search.best_layer_}'s model"
    )
