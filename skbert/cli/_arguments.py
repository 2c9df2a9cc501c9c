"""The commands and their options. Nothing heavy is imported, so that --help is instant."""

import argparse
import math
from argparse import ArgumentParser
from enum import StrEnum
from typing import Any, NoReturn

import skbert
from skbert.cli._messages import say

DEFAULT_MODEL = "google-bert/bert-base-uncased"
_FORMATS = "CSV, Excel, JSON, YAML, Parquet and others, also compressed; or a folder"
_CACHE_SIZE = "limit the cache folder's size from now on; 0 restores the default"
_JSON = "print one JSON object"
_UNLABELLED = "more texts for a fast model to learn from, besides the rows that have no label"
_NO_CALIBRATE = "do not calibrate the probabilities"
_REPORT = "write a report as one HTML page"
_TARGET = "call an answer uncertain unless it is confident enough for this accuracy"
_TASK = "whether a row has one class, several labels or a number (default: guessed)"


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when an option is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        say(f"skbert: error: {message}. See '{self.prog} --help'.")
        self.exit(2)


class _Version(argparse.Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        print(f"skbert {skbert.__version__}")
        parser.exit()


class _OneOrMore(argparse.Action):
    """Store a value, or a list of them if the option is repeated."""

    def __call__(self, *given: Any, **_: Any) -> None:
        args, value = given[1:3]
        if (earlier := getattr(args, self.dest)) is not None:
            value = [*(earlier if isinstance(earlier, list) else [earlier]), value]
        setattr(args, self.dest, value)


class Task(StrEnum):
    """The values of --task, which are also those of ``read_table`` and the estimators."""

    CLASSIFICATION = "classification"
    MULTILABEL = "multilabel"
    REGRESSION = "regression"


def build_parser() -> ArgumentParser:
    parser = _Parser(
        prog="skbert",
        description="Find the best model for your labelled texts, and get it ready to ship.",
        epilog="Try 'skbert fit' on the demo data, or 'skbert COMMAND --help'.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, purpose, add_options in (
        ("fit", "find the best model for labelled texts in the time given", _fit),
        ("evaluate", "score a saved model on labelled texts", _evaluate),
        ("refit", "train a saved model again on new labelled texts, without a search", _refit),
        ("search", "compare the layers on labelled texts, and recommend one", _search),
        ("predict", "add a saved model's predictions to the rows of a file", _predict),
        ("export", "write a saved model as an ONNX folder that needs no torch", _export),
        ("score", "measure how well the classes separate at each layer", _score),
        ("embed", "write the texts' vectors to a NumPy file", _embed),
        ("cache", "show or empty the cache", _cache),
    ):
        description = f"{purpose[0].upper()}{purpose[1:]}."
        add_options(commands.add_parser(name, help=purpose, description=description))
    return parser


def _fit(parser: ArgumentParser) -> None:
    add = parser.add_argument
    purpose = "a column of numbers, categories or booleans for the model to use; repeat it"
    add("--feature", metavar="COL", action="append", dest="features", help=purpose)
    purpose = "for the search and the final fit; none scores everything (default: 600)"
    add("--time-limit", metavar="SECONDS", type=_limit, default=600.0, help=purpose)
    purpose = "the longest that the model may take for one text"
    add("--max-latency", metavar="MS", type=_limit, dest="max_latency_ms", help=purpose)
    purpose = "what you will ship, for which latency and size are measured (default: python)"
    add("--runtime", choices=["python", "onnx"], default="python", help=purpose)
    purpose = "take the fastest model within T of the top score"
    add("--tolerance", metavar="T", type=_amount, default=0.0, help=purpose)
    add("--kinds", metavar="LIST", default="all", help="such as ngrams,frozen (default: all)")
    purpose = "a table with the columns label and description, or none (default: the labels' names)"
    add("--label-names", metavar="FILE", default="auto", help=purpose)
    add("--unlabelled", metavar="FILE", help=_UNLABELLED)
    add("--no-calibrate", action="store_true", help=_NO_CALIBRATE)
    add("--target-accuracy", metavar="A", type=_probability, help=f"{_TARGET} (default: none)")
    purpose = "write the rows whose labels look wrong, and unlabelled ones that are worth a label"
    add("--review", metavar="out.xlsx", help=purpose)
    add("--jobs", metavar="N", type=_whole_number, help="workers for the folds (default: 1)")
    _add_search(parser, n_folds=5)
    _add_encoder(parser, several=True)
    _add_reading(parser, with_labels=True)


def _evaluate(parser: ArgumentParser) -> None:
    _add_saved_model(parser)
    add = parser.add_argument
    add("file", metavar="FILE", help=_FORMATS)
    add("--positive", metavar="LABEL", help="the positive class (default: the model's)")
    add("--report", metavar="out.html", help=_REPORT)
    _add_reading(parser, with_labels=True)


def _refit(parser: ArgumentParser) -> None:
    _add_saved_model(parser)
    add = parser.add_argument
    add("file", metavar="FILE", help="all the labelled rows, the earlier ones included")
    add("--save", metavar="PATH", required=True, help="where the new model goes")
    add("--include-encoder", action="store_true", help="put the encoder in the saved file too")
    add("--unlabelled", metavar="FILE", help=_UNLABELLED)
    add("--test", metavar="FILE", help="labelled texts on which to compare the old and the new")
    add(
        "--target-accuracy",
        metavar="A",
        type=_probability,
        help=f"{_TARGET} (default: the model's)",
    )
    _add_folds(parser, n_folds=5)
    _add_reading(parser, with_labels=True)


def _search(parser: ArgumentParser) -> None:
    add = parser.add_argument
    purpose = "take the cheapest layer within T of the top score; one_se is one standard error"
    add("--tolerance", metavar="T", type=_tolerance, default=0.0, help=purpose)
    add("--layers", metavar="LIST", type=_layers, default="all", help="all, or such as 0,4,8")
    purpose = "ridge is faster, but gives no probabilities; fine-tune trains the encoder too"
    add("--probe", choices=["logistic", "ridge", "fine-tune"], help=purpose)
    either = parser.add_mutually_exclusive_group()
    purpose = "give ridge probabilities too, and tune a threshold for each of several labels"
    either.add_argument("--calibrate", action="store_true", help=purpose)
    either.add_argument("--no-calibrate", action="store_true", help=_NO_CALIBRATE)
    add("--control", action="store_true", help="for a CoNLL file: also score a control task")
    _add_search(parser, n_folds=10)
    _add_encoder(parser, spans=True)
    _add_reading(parser, with_labels=True)


def _predict(parser: ArgumentParser) -> None:
    _add_saved_model(parser)
    add = parser.add_argument
    add("file", metavar="FILE", help=_FORMATS)
    purpose = ".csv, .tsv, .jsonl, .xlsx or .parquet (default: CSV on standard output)"
    add("--output", metavar="out.csv", help=purpose)
    add("--top", metavar="K", type=_whole_number, help="give only the K likeliest classes")
    purpose = "leave the prediction empty where its probability is lower"
    add("--min-confidence", metavar="P", type=_probability, help=purpose)
    add("--explain", action="store_true", help="add the words that speak most for each prediction")
    _add_reading(parser, with_labels=False)


def _export(parser: ArgumentParser) -> None:
    _add_saved_model(parser)
    add = parser.add_argument
    add("folder", metavar="FOLDER", help="new, empty, or an earlier export")
    add("--quantize", choices=["int8"], help="4 times smaller, and faster; a few answers change")
    purpose = "drop the tokens that are unlikely in texts like the training texts"
    add("--prune-vocabulary", action="store_true", help=purpose)
    add("--check", metavar="FILE", dest="file", help="labelled texts to test the export on")
    _add_reading(parser, with_labels=True)


def _score(parser: ArgumentParser) -> None:
    add = parser.add_argument
    purpose = "labelled texts, or a .npy of shape (n, d) or (n, layers, d) (default: the demo data)"
    add("file", metavar="FILE", nargs="?", help=purpose)
    add("--labels", metavar="FILE", help="for a .npy: a table or a .npy with a label for each row")
    criteria = ["h_score", "logme", "knn", "ratio", "silhouette"]
    add("--criterion", choices=criteria, help="(default: h_score, or logme for numbers)")
    purpose = "the layers to score; for a .npy, the numbers of those that it holds"
    add("--layers", metavar="LIST", type=_layers, default="all", help=purpose)
    add("--task", choices=[task.value for task in Task], help=_TASK)
    _add_encoder(parser)
    _add_reading(parser, with_labels=True)


def _embed(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=_FORMATS)
    add("--output", metavar="out.npy", required=True, help="float32, a row for each row of FILE")
    purpose = "a layer (default: the last); 'all' or a list such as 0,4,8 adds a layer axis"
    add("--layer", metavar="K", type=_layers, default=[-1], help=purpose)
    _add_encoder(parser)
    _add_reading(parser, with_labels=False)


def _cache(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", choices=["info", "clear"], nargs="?", default="info", help="(default: info)")
    add("--cache", metavar="DIR", type=_folder, help="(default: the user's cache folder)")
    add("--cache-size", metavar="MB", type=_whole_number, help=_CACHE_SIZE)
    add("--json", action="store_true", help=_JSON)


def _add_search(parser: ArgumentParser, *, n_folds: int) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", nargs="?", help=f"{_FORMATS} (default: the demo data)")
    add("--task", choices=[task.value for task in Task], help=_TASK)
    _add_folds(parser, n_folds=n_folds)
    add("--scoring", metavar="NAME", help="such as f1_macro (default: chosen for the labels)")
    add("--positive", metavar="LABEL", help="the positive class, for f1 or average_precision")
    add("--class-weight", choices=["balanced"], help="weight all classes equally")
    add("--report", metavar="out.html", help=_REPORT)
    add("--save", metavar="PATH", help="save the chosen model, for 'skbert predict'")
    add("--include-encoder", action="store_true", help="put the encoder in the saved file too")


def _add_folds(parser: ArgumentParser, *, n_folds: int) -> None:
    add = parser.add_argument
    add("--group", metavar="COL", help="keep rows with the same value in this column in one fold")
    add("--time", metavar="COL", help="dates or numbers: test on later rows than are trained on")
    purpose = "whether 01/02/2024 is in February, where no date settles it"
    add("--dayfirst", action=argparse.BooleanOptionalAction, help=purpose)
    add("--cv", metavar="N", type=_folds, default=n_folds, help="folds (default: %(default)s)")


def _add_saved_model(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("saved", metavar="MODEL", help="a file from --save or skbert.save")
    add("--model", metavar="NAME", help="where the model's encoder is now, if it has moved")
    add("--trusted", metavar="NAME", nargs="+", help="your own code that the model may import")


def _add_encoder(parser: ArgumentParser, *, several: bool = False, spans: bool = False) -> None:
    add = parser.add_argument_group("the encoder").add_argument
    if several:
        purpose = "a hub name or a folder; repeat it for several (default: chosen for the texts)"
        add("--model", metavar="NAME", action="append", help=purpose)
    else:
        purpose = "a hub name or a folder (default: %(default)s)"
        add("--model", metavar="NAME", default=DEFAULT_MODEL, help=purpose)
    poolings = ["auto", "mean", "cls", "max", "last", *(["first"] if spans else [])]
    purpose = "first is for a CoNLL file's words " * spans + "(default: the model's, or the mean)"
    add("--pooling", choices=poolings, default="auto", help=purpose)
    add("--prefix", metavar="TEXT", help="put before each text (default: the model's)")
    add("--max-length", metavar="N", type=int, help="in tokens (default: the model's)")
    choices = ["auto"] * several + ["truncate", "chunk"]
    purpose = "cut a longer text, or encode it in chunks (default: %(default)s)"
    add("--long-texts", choices=choices, default=choices[0], help=purpose)


def _add_reading(parser: ArgumentParser, *, with_labels: bool) -> None:
    """Add the options that all commands which read a file of texts share."""
    add = parser.add_argument_group("the file, where it is ambiguous").add_argument
    purpose = "the texts' column, by name or by number from 1; repeat it to read several as one"
    add("--text", metavar="COL", action=_OneOrMore, help=purpose)
    add("--text-pair", metavar="COL", help="the column of each pair's second text")
    if with_labels:
        purpose = "the labels' column; repeat it if each label has a 0/1 column"
        add("--label", metavar="COL", action=_OneOrMore, help=purpose)
        add("--labels-separator", metavar="CHAR", type=_separator, help="joins labels in a cell")
        add("--missing-label", metavar="LABEL", help="what a row with no label has, such as -1")
    add("--decimal", metavar="MARK", choices=[".", ","], help="in labels and features: . or ,")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add("--separator", metavar="CHAR", type=_separator, help="such as ';' or tab")
    add("--encoding", metavar="NAME", help="such as cp1251")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--quote", metavar="CHAR", choices=['"', "'"], help="what encloses a cell: \" or '")
    add("--member", metavar="NAME", help="one of several tables in a zip, JSON or YAML file")
    add("--skip-ragged", action="store_true", help="leave out and count rows with too many cells")

    running = parser.add_argument_group("running")
    add, either = running.add_argument, running.add_mutually_exclusive_group()
    purpose = "the cache folder (default: the user's, limited to 10 GB)"
    either.add_argument("--cache", metavar="DIR", type=_folder, help=purpose)
    either.add_argument("--no-cache", action="store_true", help="keep nothing on disk")
    add("--cache-size", metavar="MB", type=_whole_number, help=_CACHE_SIZE)
    add("--device", default="auto", help="such as cpu or cuda (default: auto)")
    add("--quiet", action="store_true", help="show only warnings and errors")
    if with_labels:
        add("--json", action="store_true", help=_JSON)


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number; got {text!r}")
    return int(text)


def _folds(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise argparse.ArgumentTypeError(f"expected a whole number, 2 or more; got {text!r}")
    return int(text)


def _amount(text: str, expected: str = "a number, 0 or more", most: float = 1e300) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= most:
        raise argparse.ArgumentTypeError(f"expected {expected}; got {text!r}")
    return value


def _tolerance(text: str) -> float | str:
    return text if text == "one_se" else _amount(text, "a number, 0 or more, or one_se")


def _probability(text: str) -> float:
    return _amount(text, "a number from 0 to 1", most=1)


def _limit(text: str) -> float | None:
    return None if text.lower() == "none" else _amount(text, "a number, or none")


def _layers(text: str) -> list[int] | str:
    try:
        return text if text == "all" else [int(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected all, 3 or 0,4,8; got {text!r}") from None


def _separator(text: str) -> str:
    return {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)


def _folder(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("expected the name of a folder")
    return text
