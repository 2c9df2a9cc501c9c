// Predict with an export, from Node: node predict.mjs FOLDER "A text." "And another."
// A pair is one argument, with a tab between its texts. A table's row is a JSON object.
// Each answer is a line of JSON.
// It needs the two packages in package.json: npm install
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Tokenizer } from "tokenizers";

// ONNX Runtime reports to Microsoft unless this is set before it is imported.
process.env.ORT_DISABLE_TELEMETRY ??= "1";
const { default: ort } = await import("onnxruntime-node");

const [folder, ...lines] = process.argv.slice(2);
const config = JSON.parse(readFileSync(join(folder, "config.json"), "utf8"));
if (config.format_version > 5) throw new Error("This script reads only formats 1 to 5.");
if (config.classes?.some((label) => Number.isInteger(label) && !Number.isSafeInteger(label))) {
  throw new Error("A label is too large for a JavaScript number. Fit the model on strings.");
}
// The parts of a model may read a text in several ways, each with its own inputs to the graph.
const readers = [config, ...(config.more_inputs ?? [])].map((reader) => {
  const tokenizer = Tokenizer.fromFile(join(folder, reader.tokenizer ?? "tokenizer.json"));
  tokenizer.disableTruncation(); // tokensOf does it
  return { suffix: "", ...reader, tokenizer };
});
const session = await ort.InferenceSession.create(join(folder, "model.onnx"));

/** Return the tokens of a text or a pair. If it is too long, its longer text loses tokens first. */
async function tokensOf(reader, texts) {
  const found = await reader.tokenizer.encode(...texts);
  const [types, specials] = [found.getTypeIds(), found.getSpecialTokensMask()];
  const tokens = found.getIds().map((id, k) => ({ id, type: types[k], special: specials[k] }));
  if (tokens.length > reader.max_length && reader.long_texts !== "truncate") {
    const advice = reader.long_texts === "chunk" ? "predict.py can cut it up" : "Shorten it";
    throw new Error(`A text is longer than ${reader.max_length} tokens. ${advice}.`);
  }
  const owners = found.getSequenceIds();
  const parts = [0, 1].map((n) => tokens.filter((token, k) => !token.special && owners[k] === n));
  const [shorter, longer] = parts.sort((a, b) => a.length - b.length);
  const room = reader.max_length - specials.filter(Boolean).length;
  const n = Math.min(shorter.length, Math.floor(room / 2));
  const kept = new Set([...shorter.slice(0, n), ...longer.slice(0, room - n)]);
  return tokens.filter((token) => token.special || kept.has(token));
}

/** Return a row's text or pair, and the graph's inputs for its other columns. */
function readRow(row) {
  const { text, columns, numbers, categories, number_words: words } = config.table;
  const missing = [...text, ...columns].filter((name) => !Object.hasOwn(row, name));
  if (missing.length) throw new Error(`The row lacks the column(s) ${missing}. They may be null.`);
  const cell = (name) => String(row[name] ?? "");
  const number = (name) => {
    const value = cell(name).trim().toLowerCase();
    if (Object.hasOwn(words, value)) return words[value] ?? NaN;
    if (!/^[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?$/.test(value)) {
      throw new Error(`Column ${name} needs a number; got ${value}.`);
    }
    return Number(value);
  };
  const index = ({ column, values }) => {
    const value = cell(column).trim().replace(/^(-?(?:0|[1-9][0-9]*))\.0+$/, "$1");
    return BigInt(values.indexOf(/^(true|false)$/i.test(value) ? value.toLowerCase() : value));
  };
  const sides = config.pairs ? [text.slice(0, -1), text.slice(-1)] : [text];
  const texts = sides.map((side) => side.map(cell).filter((part) => part.trim()).join("\n"));
  const tensor = (type, values) => new ort.Tensor(type, values, [1, values.length]);
  const inputs = { numbers: tensor("float64", numbers.map(number)) };
  return [texts, { ...inputs, categories: tensor("int64", categories.map(index)) }];
}

async function inputsOf(reader, parts) {
  const texts = parts
    .map((text) => reader.prefix + text)
    .map((text) => (reader.lowercase ? text.toLowerCase() : text));
  if (reader.pairs && texts.length !== 2) throw new Error("Put one tab between a pair's texts.");
  const sequences = reader.pairs === "joint" ? [texts] : texts.map((text) => [text]);
  const rows = await Promise.all(sequences.map((texts) => tokensOf(reader, texts)));
  const width = Math.max(1, ...rows.map((row) => row.length));
  const tensor = (values, shape) => new ort.Tensor("int64", values.map(BigInt), shape);
  const pad = (values) => Array.from({ length: width }, (_, k) => values[k] ?? 0);
  const table = (read) => tensor(rows.flatMap((row) => pad(row.map(read))), [rows.length, width]);
  const inputs = {
    input_ids: table((token) => token.id),
    attention_mask: table(() => 1),
    token_type_ids: table((token) => token.type),
    special_tokens_mask: table((token) => token.special),
    text_index: tensor([...rows.keys()], [rows.length]),
  };
  return Object.entries(inputs).map(([name, values]) => [name + reader.suffix, values]);
}

async function run(line) {
  const split = () => (config.pairs ? line.split("\t") : [line]);
  const [texts, columns] = config.table ? readRow(JSON.parse(line)) : [split(), {}];
  const found = await Promise.all(readers.map((reader) => inputsOf(reader, texts)));
  const inputs = { ...columns, ...Object.fromEntries(found.flat()) };
  const feed = Object.fromEntries(session.inputNames.map((name) => [name, inputs[name]]));
  const outputs = await session.run(feed);
  return [Array.from(outputs[config.output].data), outputs.off_topic?.data[0] ?? 0];
}

function chosenClass(output) {
  const multiples = output.map((value, k) => value / (config.thresholds?.[k] ?? 1));
  return multiples.indexOf(Math.max(...multiples));
}

/** Return "off_topic", "uncertain", or "" if the prediction can be used. */
function abstainReason(output, distance) {
  let confidence = config.task === "classes" ? output[chosenClass(output)] : 1;
  if (config.task === "multilabel") {
    output.forEach((value, k) => (confidence *= value > config.thresholds[k] ? value : 1 - value));
  }
  const surprise = -Math.log(Math.max(confidence, 1e-7));
  if (distance + config.abstain.confidence_weight * surprise > 1) return "off_topic";
  return confidence < config.abstain.min_confidence ? "uncertain" : "";
}

function decide(output) {
  if (config.task === "classes") return config.classes[chosenClass(output)];
  if (config.task === "multilabel") {
    const flags = output.map((value, k) => Number(value > config.thresholds[k]));
    return config.label_lists ? config.classes.filter((_, k) => flags[k]) : flags;
  }
  if (config.shape.length === 2) {
    const [layers, size] = config.shape;
    return Array.from({ length: layers }, (_, k) => output.slice(k * size, (k + 1) * size));
  }
  return config.shape.length === 1 ? output : output[0];
}

for (const line of lines) {
  const [output, distance] = await run(line);
  const abstain_reason = config.abstain ? abstainReason(output, distance) : undefined;
  const probabilities = config.output === "probabilities" ? output : undefined;
  console.log(JSON.stringify({ prediction: decide(output), abstain_reason, probabilities }));
}
