"""The commands and their options. Nothing heavy is imported, so that --help is at once."""

import argparse
import math
from typing import Any, NoReturn

import skbert
from skbert.cli._messages import say

DEFAULT_MODEL = "google-bert/bert-base-uncased"
_FORMATS = "CSV, TSV, Excel, JSON Lines or Parquet"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break when an option is added.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        say(f"skbert: error: {message}. See '{self.prog} --help'.")
        self.exit(2)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        print(f"skbert {skbert.__version__}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="skbert",
        description="Find which layer of a BERT-like encoder suits your texts, and get the model.",
        epilog="Try 'skbert search' on the demo data, or 'skbert COMMAND --help'.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (purpose, add_options) in _COMMANDS.items():
        description = f"{purpose[0].upper()}{purpose[1:]}."
        add_options(commands.add_parser(name, help=purpose, description=description))
    return parser


def _search(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", nargs="?", help=f"{_FORMATS} (default: the demo data)")
    _add_columns(parser, with_labels=True)
    add("--group", metavar="COL", help="keep rows that agree in this column in one fold")
    add("--cv", metavar="N", type=_folds, default=10, help="the number of folds (default: 10)")
    add("--scoring", metavar="NAME", help="such as f1_macro (default: accuracy, or r2 for numbers)")
    add(
        "--tolerance",
        metavar="T",
        type=_tolerance,
        default=0.0,
        help="take the cheapest layer within T of the top score; one_se is one standard error",
    )
    add(
        "--layers", metavar="LIST", type=_layers, default="all", help="such as 0,4,8 (default: all)"
    )
    add(
        "--probe",
        choices=["logistic", "ridge"],
        help="the linear model; ridge is faster, but gives no probabilities",
    )
    add("--class-weight", choices=["balanced"], help="give rare classes an equal say")
    add("--report", metavar="out.html", help="write a report as one HTML page")
    add("--save", metavar="PATH", help="save the chosen model, for 'skbert predict'")
    add("--include-encoder", action="store_true", help="put the encoder in the saved file too")
    add("--json", action="store_true", help="print one JSON object")
    _add_encoder(parser)
    _add_layout(parser, with_labels=True)
    _add_running(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("saved", metavar="MODEL", help="a file from 'skbert search --save' or skbert.save")
    add("file", metavar="FILE", help=_FORMATS)
    _add_columns(parser, with_labels=False)
    add(
        "--output", metavar="out.csv", help=".csv, .tsv or .jsonl (default: CSV on standard output)"
    )
    add("--model", metavar="NAME", help="where the model's encoder is now, if it has moved")
    add("--trusted", metavar="NAME", nargs="+", help="your own code that the model may import")
    _add_layout(parser, with_labels=False)
    _add_running(parser)


def _score(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        metavar="FILE",
        nargs="?",
        help="labelled texts, or a .npy of shape (n, d) or (n, layers, d) (default: the demo data)",
    )
    add("--labels", metavar="FILE", help="for a .npy: a table or a .npy with a label for each row")
    _add_columns(parser, with_labels=True)
    add(
        "--criterion",
        choices=["h_score", "logme", "knn", "ratio", "silhouette"],
        help="the measure (default: h_score, or logme for numbers)",
    )
    add(
        "--layers",
        metavar="LIST",
        type=_layers,
        default="all",
        help="the layers to score; for a .npy, the numbers of those that it holds",
    )
    add("--json", action="store_true", help="print one JSON object")
    _add_encoder(parser)
    _add_layout(parser, with_labels=True)
    _add_running(parser)


def _embed(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=_FORMATS)
    add("--output", metavar="out.npy", required=True, help="float32, a row for each row of FILE")
    _add_columns(parser, with_labels=False)
    add(
        "--layer",
        metavar="K",
        type=_layers,
        default=[-1],
        help="a layer (default: the last); 'all' or a list such as 0,4,8 adds a layer axis",
    )
    _add_encoder(parser)
    _add_layout(parser, with_labels=False)
    _add_running(parser)


def _cache(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("action", nargs="?", choices=["info", "clear"], default="info", help="(default: info)")
    add("--cache", metavar="DIR", type=_folder, help="(default: the user's cache folder)")
    add("--json", action="store_true", help="print one JSON object")


def _add_columns(parser: argparse.ArgumentParser, *, with_labels: bool) -> None:
    add = parser.add_argument
    add("--text", metavar="COL", help="the texts' column: a name, or a number from 1")
    if with_labels:
        add("--label", metavar="COL", help="the labels' column; both are guessed where obvious")
        add(
            "--task",
            choices=["classification", "regression"],
            help="(default: regression if the labels are numbers with fractions)",
        )


def _add_encoder(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the encoder").add_argument
    add(
        "--model",
        metavar="NAME",
        default=DEFAULT_MODEL,
        help="a hub name or a folder (default: %(default)s)",
    )
    add("--pooling", choices=["mean", "cls", "max", "last"], default="mean", help="(default: mean)")
    add("--prefix", metavar="TEXT", default="", help="put before each text, such as 'query: '")
    add("--max-length", metavar="N", type=int, help="in tokens (default: the model's limit)")
    add(
        "--long-texts",
        choices=["truncate", "chunk"],
        default="truncate",
        help="(default: truncate)",
    )


def _add_layout(parser: argparse.ArgumentParser, *, with_labels: bool) -> None:
    add = parser.add_argument_group("the file, where it is ambiguous").add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    add("--separator", metavar="CHAR", type=_separator, help="such as ';' or tab")
    add("--encoding", metavar="NAME", help="such as cp1251")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    if with_labels:
        add(
            "--decimal", metavar="MARK", choices=[".", ","], help="the labels' decimal mark: . or ,"
        )


def _add_running(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running")
    either = group.add_mutually_exclusive_group().add_argument
    either(
        "--cache",
        metavar="DIR",
        type=_folder,
        help="keep work here, with no bound (default: the user's cache folder, 10 GB)",
    )
    either("--no-cache", action="store_true", help="keep nothing on disk")
    group.add_argument("--device", default="auto", help="such as cpu or cuda (default: auto)")
    group.add_argument("--quiet", action="store_true", help="show only warnings and errors")


def _folds(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise argparse.ArgumentTypeError(f"expected a whole number, 2 or more; got {text!r}")
    return int(text)


def _tolerance(text: str) -> float | str:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if text != "one_se" and not 0 <= value < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number, 0 or more, or one_se; got {text!r}")
    return text if text == "one_se" else value


def _layers(text: str) -> list[int] | str:
    try:
        return text if text == "all" else [int(part) for part in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected all, 3 or 0,4,8; got {text!r}") from None


def _separator(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def _folder(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("expected the name of a folder")
    return text


_COMMANDS = {
    "search": ("compare the layers on labelled texts, and recommend one", _search),
    "predict": ("add a saved model's predictions to the rows of a file", _predict),
    "score": ("measure how well the classes separate at each layer", _score),
    "embed": ("write the texts' vectors to a NumPy file", _embed),
    "cache": ("show or empty the cache", _cache),
}
