"""Predict with the model in this folder. It needs only onnxruntime, tokenizers and NumPy.

    pip install -r requirements.txt
    python predict.py "A first text." "And another."
    python predict.py < texts.txt

Each line is a text, or a pair with a tab between. A model that takes a table reads a JSON object
from each line, or else CSV with a header. Each answer is a line of JSON.
"""

import csv
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

# ONNX Runtime reports to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

TOKENS_PER_BATCH = 1024
MAX_CHARACTERS_READ = 1_000_000
FIELDS = ("input_ids", "token_type_ids", "special_tokens_mask")  # the lists of a window
# A folder of an earlier format may lack these keys.
DEFAULTS = {"more_inputs": [], "tokenizer": "tokenizer.json", "suffix": "", "lowercase": False}
DEFAULTS |= {"table": None, "abstain": None}
NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|[-+]?inf")


class Model:
    """Takes a list of strings, of pairs of them, or of a table's rows as dicts.

    Many threads may call one Model.
    """

    def __init__(self, folder: str | os.PathLike = Path(__file__).parent, threads: int = 0) -> None:
        folder = Path(folder)
        self.config = DEFAULTS | json.loads((folder / "config.json").read_bytes())
        self.classes = self.config["classes"]
        self._labels, self._width = np.array(self.classes), int(np.prod(self.config["shape"]))
        self._thresholds = np.array(self.config["thresholds"] or 1)
        configs = [self.config, *self.config["more_inputs"]]
        files = {config["tokenizer"] for config in configs}
        encoders = {file: _load_tokenizer(folder / file) for file in files}
        self._readers = [Reader(config, encoders[config["tokenizer"]]) for config in configs]
        self._table = self.config["table"] and TableReader(self.config)
        if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":  # the program may have imported it first
            onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        path = str(folder / "model.onnx")
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.inputs = [item.name for item in self.session.get_inputs()]
        is_double = self.session.get_outputs()[0].type == "tensor(double)"
        self._output_type = np.float64 if is_double else np.float32

    def predict(self, texts: Iterable) -> np.ndarray:
        """Return a label, several as the model was given them, a value or an embedding for each."""
        return self.decide(self.run(texts))

    def predict_proba(self, texts: Iterable) -> np.ndarray:
        """Return a column for each of ``classes``."""
        if self.config["output"] != "probabilities":
            raise ValueError("This model gives no probabilities. Call predict.")
        return self.run(texts)

    def abstain_reason(self, texts: Iterable) -> np.ndarray:
        """Return for each row "off_topic", "uncertain", or "" if its prediction can be used."""
        return self.judge(texts)[2]

    def judge(self, texts: Iterable) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return what ``run`` does, the off-topic scores, and the reasons to abstain."""
        outputs, scores = self._run(texts)
        reasons, rule = np.full(len(outputs), "", "U9"), self.config["abstain"]
        if rule and (rule["min_confidence"] or rule["confidence_weight"]):
            if self.config["task"] == "multilabel":
                is_said = outputs > self._thresholds
                confidence = np.where(is_said, outputs, 1 - outputs).prod(axis=1)
            else:
                confidence = outputs[np.arange(len(outputs)), self._chosen(outputs)]
            reasons[confidence < rule["min_confidence"]] = "uncertain"
            scores -= rule["confidence_weight"] * np.log(np.maximum(confidence, 1e-7))
        reasons[scores > 1] = "off_topic"
        return outputs, scores, reasons

    def _chosen(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs / self._thresholds).argmax(axis=1)

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        if self.config["task"] == "classes":
            return self._labels[self._chosen(outputs)]
        if self.config["task"] == "multilabel":
            flags = outputs > self._thresholds
            lists = ([self.classes[k] for k in np.flatnonzero(row)] for row in flags)
            return np.fromiter(lists, object) if self.config["label_lists"] else flags.astype(int)
        return outputs.reshape(len(outputs), *self.config["shape"])

    def run(self, texts: Iterable) -> np.ndarray:
        """Return the graph's main output."""
        return self._run(texts)[0]

    def _run(self, texts: Iterable) -> tuple[np.ndarray, np.ndarray]:
        """Texts of like length go together, which spares padding."""
        rows, columns = self._table.read(texts) if self._table else (self._read_rows(texts), {})
        by_reader = [reader.tokenize(rows) for reader in self._readers]
        shapes = [max(map(_shape, items)) for items in zip(*by_reader, strict=True)]
        outputs = np.empty((len(rows), self._width), self._output_type)
        distances = np.zeros(len(rows))
        order, start = sorted(range(len(rows)), key=shapes.__getitem__, reverse=True), 0
        while start < len(order):
            length, n_rows = shapes[order[start]]
            some = order[start : start + max(TOKENS_PER_BATCH // (length * n_rows), 1)]
            feed = {name: values[some] for name, values in columns.items() if name in self.inputs}
            for reader, items in zip(self._readers, by_reader, strict=True):
                feed |= reader.feed([windows for k in some for windows in items[k]], self.inputs)
            outputs[some], *more = self.session.run(None, feed)
            if more:
                distances[some] = more[0][:, 0]
            start += len(some)
        return outputs, distances

    def _read_rows(self, texts: Iterable) -> list:
        """Return a list of one text, or of two, for each row."""
        if isinstance(texts, str | bytes | dict):
            raise ValueError("Pass a list of texts. Wrap a single one: [text].")
        rows, pairs = [], self.config["pairs"]
        for row, item in enumerate(texts.to_numpy() if hasattr(texts, "to_numpy") else texts):
            own = list(item) if isinstance(item, list | tuple | np.ndarray) else [item]
            if len(own) != (2 if pairs else 1) or not all(isinstance(part, str) for part in own):
                needed = "a pair of strings" if pairs else "a string"
                raise ValueError(f"Row {row} must be {needed}; got {item!r:.60}.")
            rows.append(own)
        return rows


class TableReader:
    """Turns a table's rows into texts, and into the graph's inputs for the other columns."""

    def __init__(self, config: dict) -> None:
        self._config, text = config["table"], config["table"]["text"]
        self._sides = [text[:-1], text[-1:]] if config["pairs"] else [text]
        self._indexes = {
            each["column"]: {value: k for k, value in enumerate(each["values"])}
            for each in self._config["categories"]
        }

    def read(self, table: Any) -> tuple[list, dict[str, np.ndarray]]:
        names = [*self._config["text"], *self._config["columns"]]
        if hasattr(table, "to_dict"):  # a DataFrame
            table = table.rename(columns=str).to_dict("records")
        if isinstance(table, str | bytes | Mapping):
            raise ValueError("Pass a list of rows. Wrap a single one: [row].")
        texts, numbers, categories = [], [], []
        for position, row in enumerate(table):
            if not isinstance(row, Mapping):
                raise ValueError(f"Row {position} must be a dict of {names}; got {row!r:.60}.")
            if missing := [name for name in names if name not in row]:
                raise ValueError(f"Row {position} lacks the column(s) {missing}. They may be null.")
            cells = {name: _cell_text(row[name]) for name in names}
            sides = ([cells[name] for name in side] for side in self._sides)
            texts.append(["\n".join(filter(str.strip, side)) for side in sides])
            numbers.append([self._number(cells[k], k, position) for k in self._config["numbers"]])
            categories.append([v.get(_category(cells[k]), -1) for k, v in self._indexes.items()])
        columns = {
            "numbers": np.array(numbers, float),
            "categories": np.array(categories, np.int64),
        }
        return texts, columns

    def _number(self, cell: str, name: str, position: int) -> float | None:
        """None stands for a missing number, and becomes NaN."""
        if (text := cell.strip().lower()) in self._config["number_words"]:
            return self._config["number_words"][text]
        if not NUMBER.fullmatch(text):
            raise ValueError(
                f"Column {name!r} needs a number, but row {position} has {cell!r:.40}."
            )
        return float(text)


def _cell_text(value: Any) -> str:
    is_missing = not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")
    return "" if is_missing else str(value)


def _category(cell: str) -> str:
    """Give 1 and 1.0 one spelling, and True and true."""
    text = re.sub(r"^(-?(?:0|[1-9][0-9]*))\.0+$", r"\1", cell.strip())
    return text.lower() if text.lower() in ("true", "false") else text


class Reader:
    """One way to turn texts into the graph's inputs. The parts of a model may need several."""

    def __init__(self, config: dict, encode: Callable[..., list]) -> None:
        self.config, self._encode = config, encode
        self._n_parts = 2 if config["pairs"] == "joint" else 1
        self._template = self._find_template()

    def tokenize(self, rows: list) -> list:
        """Return, for each text or pair, its sequences; for each of those, its windows."""
        parts = [self.config["prefix"] + self._start(part) for row in rows for part in row]
        parts = [part.lower() for part in parts] if self.config["lowercase"] else parts
        ids = [encoding.ids for encoding in self._encode(parts, add_special_tokens=False)]
        found = [self._windows(sequence) for sequence in _groups(ids, self._n_parts)]
        return _groups(found, 2 if self.config["pairs"] == "separate" else 1)

    def feed(self, sequences: list, wanted: list[str]) -> dict[str, np.ndarray]:
        """Pad the sequences' windows, and return those of the inputs that are ``wanted``."""
        rows, suffix = [row for windows in sequences for row in windows], self.config["suffix"]
        lengths = [len(row[0]) for row in rows]
        is_real = np.arange(max(*lengths, 1)) < np.array(lengths)[:, None]
        feed = {"attention_mask" + suffix: is_real.astype(np.int64)}
        for position, name in enumerate(field + suffix for field in FIELDS):
            if name in wanted:
                feed[name] = np.zeros(is_real.shape, np.int64)
                feed[name][is_real] = [value for row in rows for value in row[position]]
        if (name := "text_index" + suffix) in wanted:
            feed[name] = np.repeat(np.arange(len(sequences)), list(map(len, sequences)))
        return feed

    def _start(self, text: str) -> str:
        """Return as much of a text as can matter, without halves of surrogate pairs."""
        text = text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)
        if self.config["long_texts"] == "chunk":
            return text
        enough = self.config["max_length"] + 128
        size = 16 * enough
        while size < min(len(text), MAX_CHARACTERS_READ):
            if len(self._encode([text[:size]], add_special_tokens=False)[0]) >= enough:
                return text[:size]
            size *= 4
        return text[:MAX_CHARACTERS_READ]

    def _find_template(self) -> list[tuple[int | None, int]]:
        """Return the id and type id of each special token, with an id of None where a text goes."""
        word = self._encode(["a"], add_special_tokens=False)[0].ids
        (sample,) = self._encode([("a", "a") if self._n_parts == 2 else "a"])
        template, place = [], 0
        while place < len(sample):
            is_text = sample.ids[place] == word[0]
            template.append((None if is_text else sample.ids[place], sample.type_ids[place]))
            place += len(word) if is_text else 1
        return template

    def _windows(self, parts: list) -> list:
        """Cut a sequence that is too long. Each window keeps the special tokens and the prefix."""
        limit, n_prefix = self.config["max_length"], self.config["n_prefix_tokens"]
        room = limit - (len(self._template) - len(parts))
        if sum(map(len, parts)) <= room:
            return [self._fill_template(parts)]
        if self.config["long_texts"] == "error":
            raise ValueError(f"A text is longer than {limit} tokens. Shorten it.")
        prefixes, bodies = [part[:n_prefix] for part in parts], [part[n_prefix:] for part in parts]
        room -= sum(map(len, prefixes))
        return [
            self._fill_template([[*a, *b] for a, b in zip(prefixes, pieces, strict=True)])
            for pieces in _pieces(bodies, room, self.config["long_texts"] == "chunk")
        ]

    def _fill_template(self, parts: list) -> tuple[list, list, list]:
        """Put the special tokens around the ids of a text or a pair, and return the FIELDS."""
        ids: list[int] = []
        type_ids, is_special, remaining = [], [], iter(parts)
        for token, type_id in self._template:
            tokens = next(remaining) if token is None else [token]
            ids += tokens
            type_ids += [type_id] * len(tokens)
            is_special += [token is not None] * len(tokens)
        return ids, type_ids, is_special


def _load_tokenizer(path: Path) -> Callable[..., list]:
    """Return a function that encodes a batch. It does not truncate, because _windows does."""
    tokenizer: Any = Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
        tokenizer.truncation = None
        return tokenizer.compile().encode_batch
    tokenizer.no_truncation()
    return tokenizer.encode_batch_fast


def _shape(sequences: list) -> tuple[int, int]:
    """Return the length of the longest window, and the number of windows."""
    lengths = [len(row[0]) for windows in sequences for row in windows]
    return max(*lengths, 1), len(lengths)


def _groups(items: list, size: int) -> list:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _pieces(parts: list, room: int, is_covered: bool) -> Iterator[Any]:
    """Yield, for each window, its piece of each part."""
    shorter, longer = sorted(parts, key=len) if len(parts) == 2 else ([], parts[0])
    if is_covered and len(shorter) > room // 2:  # both are long: walk through them side by side
        n = -(-(len(shorter) + len(longer)) // room)
        while -(-len(shorter) // n) + -(-len(longer) // n) > room:
            n += 1
        yield from zip(*(np.array_split(part, n) for part in parts), strict=True)
        return
    shorter = shorter[: room // 2]
    size = room - len(shorter)
    for start in range(0, len(longer) if is_covered else 1, size):
        yield [longer[start : start + size] if part is longer else shorter for part in parts]


def _rows_in(lines: Iterator[str], config: dict) -> Iterator[Any]:
    if config["table"]:
        first = next(lines, "")
        lines = chain([first], lines)
        if first.lstrip().startswith("{"):
            yield from map(json.loads, filter(str.strip, lines))
            return
        csv.field_size_limit(2**31 - 1)
        for row in (reader := csv.DictReader(lines)):
            if None in row:
                raise ValueError(f"Line {reader.line_num} has more cells than the header.")
            yield row
        return
    for number, line in enumerate(lines, start=1):
        text = line.rstrip("\r\n")
        if config["pairs"] and text.count("\t") != 1:
            sys.exit(f"Line {number} must be two texts with one tab between them.")
        yield text.split("\t") if config["pairs"] else text


def main() -> None:
    model = Model()
    sys.stdin.reconfigure(encoding="utf-8-sig")  # type: ignore[union-attr]
    for row in _rows_in(iter(sys.argv[1:] or sys.stdin), model.config):
        outputs, _, (reason,) = model.judge([row])
        answer = {"prediction": model.decide(outputs).tolist()[0]}
        if model.config["abstain"]:
            answer["abstain_reason"] = reason
        if model.config["output"] == "probabilities":
            answer["probabilities"] = outputs[0].astype(float).round(6).tolist()
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    try:
        main()
    except ValueError as error:
        sys.exit(f"predict.py: {error}")
