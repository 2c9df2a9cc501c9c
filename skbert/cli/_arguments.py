"""The commands and their options. Nothing heavy is imported, so that --help is at once."""

import argparse
import math
from collections.abc import Callable
from typing import Any, NoReturn

import skbert
from skbert.cli._messages import say

DEFAULT_MODEL = "google-bert/bert-base-uncased"
_FORMATS = "CSV, Excel, JSON, Parquet and others, also as .gz or .zip"
_CACHE_SIZE = "bound the cache folder from now on; 0 lifts your bound"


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
        description="Find the best model for your labelled texts, and get it ready to ship.",
        epilog="Try 'skbert fit' on the demo data, or 'skbert COMMAND --help'.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (purpose, add_options) in _COMMANDS.items():
        description = f"{purpose[0].upper()}{purpose[1:]}."
        add_options(commands.add_parser(name, help=purpose, description=description))
    return parser


def _adder(parser: Any) -> Callable[..., Any]:
    """Return a function of a flag, the name or the choices of its value, and its help."""

    def add(flag: str, takes: str | list[str] | None, purpose: str, **options: Any) -> None:
        if takes is None:
            options.setdefault("action", "store_true")
        else:
            options["choices" if isinstance(takes, list) else "metavar"] = takes
        parser.add_argument(flag, help=purpose, **options)

    return add


def _fit(parser: argparse.ArgumentParser) -> None:
    add = _adder(parser)
    limit = "for the search and the final fit; none scores everything (default: 600)"
    add("--time-limit", "SECONDS", limit, type=_limit, default=600.0)
    latency = "the most that the model may take for one text"
    add("--max-latency", "MS", latency, type=_limit, dest="max_latency_ms")
    shipped = "what you will ship, for which latency and size are measured (default: python)"
    add("--runtime", ["python", "onnx"], shipped, default="python")
    fastest = "take the fastest model within T of the top score"
    add("--tolerance", "T", fastest, type=_amount, default=0.0)
    add("--kinds", "LIST", "some of ngrams,frozen,blend,tuned (default: all)", default="all")
    add("--no-calibrate", None, "leave the probabilities as they come")
    add("--jobs", "N", "workers for the folds (default: 1)", type=_whole_number)
    _add_search(parser, n_folds=5)
    _add_encoder(parser, several=True)
    _add_layout_and_running(parser, with_labels=True)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    add = _adder(parser)
    _add_saved_model(parser)
    _add_labels(parser)
    add("--positive", "LABEL", "the class for f1 and its like (default: the model's)")
    add("--report", "out.html", "write a report as one HTML page")
    add("--json", None, "print one JSON object")
    _add_layout_and_running(parser, with_labels=True)


def _search(parser: argparse.ArgumentParser) -> None:
    add = _adder(parser)
    cheapest = "take the cheapest layer within T of the top score; one_se is one standard error"
    add("--tolerance", "T", cheapest, type=_tolerance, default=0.0)
    add("--layers", "LIST", "such as 0,4,8 (default: all)", type=_layers, default="all")
    probes = "ridge is faster, but gives no probabilities; fine-tune trains the encoder too"
    add("--probe", ["logistic", "ridge", "fine-tune"], probes)
    either = _adder(parser.add_mutually_exclusive_group())
    either(
        "--calibrate", None, "give ridge probabilities too, and each of several labels a threshold"
    )
    either("--no-calibrate", None, "leave the probabilities as they come")
    words = "for tagged words (FILE ends in .conllu or .conll): also score a control task"
    add("--control", None, words)
    _add_search(parser, n_folds=10)
    _add_encoder(parser, of_words=True)
    _add_layout_and_running(parser, with_labels=True)


def _predict(parser: argparse.ArgumentParser) -> None:
    add = _adder(parser)
    _add_saved_model(parser)
    add(
        "--output",
        "out.csv",
        ".csv, .tsv, .jsonl, .xlsx or .parquet (default: CSV on standard output)",
    )
    add("--top", "K", "give only the K likeliest classes' probabilities", type=_whole_number)
    sure = "leave the prediction empty where its probability is lower"
    add("--min-confidence", "P", sure, type=_probability)
    _add_layout_and_running(parser, with_labels=False)


def _export(parser: argparse.ArgumentParser) -> None:
    add = _adder(parser)
    _add_saved_model(parser, second=("folder", "FOLDER", "new, empty, or an earlier export"))
    add("--quantize", ["int8"], "a quarter of the size and faster; a few answers change")
    add("--check", "FILE", "labelled texts on which to compare it with the model", dest="file")
    _add_labels(parser)
    add("--json", None, "print one JSON object")
    _add_layout_and_running(parser, with_labels=True)


def _score(parser: argparse.ArgumentParser) -> None:
    add = _adder(parser)
    files = "labelled texts, or a .npy of shape (n, d) or (n, layers, d) (default: the demo data)"
    add("file", "FILE", files, nargs="?")
    add("--labels", "FILE", "for a .npy: a table or a .npy with a label for each row")
    _add_columns(parser, with_labels=True)
    criteria = ["h_score", "logme", "knn", "ratio", "silhouette"]
    add("--criterion", criteria, "the measure (default: h_score, or logme for numbers)")
    layers = "the layers to score; for a .npy, the numbers of those that it holds"
    add("--layers", "LIST", layers, type=_layers, default="all")
    add("--json", None, "print one JSON object")
    _add_encoder(parser)
    _add_layout_and_running(parser, with_labels=True)


def _embed(parser: argparse.ArgumentParser) -> None:
    add = _adder(parser)
    add("file", "FILE", _FORMATS)
    add("--output", "out.npy", "float32, a row for each row of FILE", required=True)
    _add_columns(parser, with_labels=False)
    layer = "a layer (default: the last); 'all' or a list such as 0,4,8 adds a layer axis"
    add("--layer", "K", layer, type=_layers, default=[-1])
    _add_encoder(parser)
    _add_layout_and_running(parser, with_labels=False)


def _cache(parser: argparse.ArgumentParser) -> None:
    add = _adder(parser)
    add("action", ["info", "clear"], "(default: info)", nargs="?", default="info")
    add("--cache", "DIR", "(default: the user's cache folder)", type=_folder)
    add("--cache-size", "MB", _CACHE_SIZE, type=_whole_number)
    add("--json", None, "print one JSON object")


def _add_search(parser: argparse.ArgumentParser, *, n_folds: int) -> None:
    add = _adder(parser)
    add("file", "FILE", f"{_FORMATS} (default: the demo data)", nargs="?")
    _add_columns(parser, with_labels=True)
    add("--group", "COL", "keep rows that agree in this column in one fold")
    add("--cv", "N", "the number of folds (default: %(default)s)", type=_folds, default=n_folds)
    add("--scoring", "NAME", "such as f1_macro (default: as suits the labels)")
    add("--positive", "LABEL", "the one of two classes that f1 or average_precision is about")
    add("--class-weight", ["balanced"], "give rare classes an equal say")
    add("--report", "out.html", "write a report as one HTML page")
    add("--save", "PATH", "save the chosen model, for 'skbert predict'")
    add("--include-encoder", None, "put the encoder in the saved file too")
    add("--json", None, "print one JSON object")


def _add_saved_model(
    parser: argparse.ArgumentParser, second: tuple[str, str, str] = ("file", "FILE", _FORMATS)
) -> None:
    add = _adder(parser)
    add("saved", "MODEL", "a file from --save or skbert.save")
    add(*second)
    _add_columns(parser, with_labels=False)
    add("--model", "NAME", "where the model's encoder is now, if it has moved")
    add("--trusted", "NAME", "your own code that the model may import", nargs="+")


def _add_columns(parser: argparse.ArgumentParser, *, with_labels: bool) -> None:
    add = _adder(parser)
    add("--text", "COL", "the texts' column: a name, or a number from 1")
    add("--text-pair", "COL", "the column of each pair's second text")
    if with_labels:
        _add_labels(parser)
        tasks = ["classification", "multilabel", "regression"]
        add("--task", tasks, "one class, several labels or a number a row (default: as they look)")


def _add_labels(parser: argparse.ArgumentParser) -> None:
    add = _adder(parser)
    column = "the labels' column, guessed where obvious; repeat it for a 0/1 column a label"
    add("--label", "COL", column, action="append")
    add("--labels-separator", "CHAR", "what joins several labels in a cell", type=_separator)


def _add_encoder(
    parser: argparse.ArgumentParser, *, several: bool = False, of_words: bool = False
) -> None:
    add = _adder(parser.add_argument_group("the encoder"))
    if several:
        models = (
            "a hub name or a folder; repeat it for several (default: a few that suit the texts)"
        )
        add("--model", "NAME", models, action="append")
    else:
        add(
            "--model",
            "NAME",
            "a hub name or a folder (default: %(default)s)",
            default=DEFAULT_MODEL,
        )
    poolings = ["mean", "cls", "max", "last"]
    if of_words:
        add("--pooling", [*poolings, "first"], "first is for words (default: mean)", default="mean")
    else:
        add("--pooling", poolings, "(default: mean)", default="mean")
    add("--prefix", "TEXT", "put before each text, such as 'query: '", default="")
    add("--max-length", "N", "in tokens (default: the model's limit)", type=int)
    add("--long-texts", ["truncate", "chunk"], "(default: truncate)", default="truncate")


def _add_layout_and_running(parser: argparse.ArgumentParser, *, with_labels: bool) -> None:
    add = _adder(parser.add_argument_group("the file, where it is ambiguous"))
    add("--header", None, "whether a row names the columns", action=argparse.BooleanOptionalAction)
    add("--separator", "CHAR", "such as ';' or tab", type=_separator)
    add("--encoding", "NAME", "such as cp1251")
    add("--sheet", "NAME", "the sheet of a workbook")
    add("--quote", "CHAR", "what encloses a cell: \" or '", choices=['"', "'"])
    add("--member", "NAME", "one of several tables in a zip or JSON file")
    add("--skip-ragged", None, "leave out rows with too many cells, and count them")
    if with_labels:
        add("--decimal", "MARK", "the labels' decimal mark: . or ,", choices=[".", ","])
    group = parser.add_argument_group("running")
    add, either = _adder(group), _adder(group.add_mutually_exclusive_group())
    folder = "keep work here (default: the user's cache folder, 10 GB)"
    either("--cache", "DIR", folder, type=_folder)
    either("--no-cache", None, "keep nothing on disk")
    add("--cache-size", "MB", _CACHE_SIZE, type=_whole_number)
    add("--device", "DEVICE", "such as cpu or cuda (default: auto)", default="auto")
    add("--quiet", None, "show only warnings and errors")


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


_COMMANDS = {
    "fit": ("find the best model for labelled texts in the time given", _fit),
    "evaluate": ("score a saved model on labelled texts", _evaluate),
    "search": ("compare the layers on labelled texts, and recommend one", _search),
    "predict": ("add a saved model's predictions to the rows of a file", _predict),
    "export": ("write a saved model as an ONNX folder that needs no torch", _export),
    "score": ("measure how well the classes separate at each layer", _score),
    "embed": ("write the texts' vectors to a NumPy file", _embed),
    "cache": ("show or empty the cache", _cache),
}
