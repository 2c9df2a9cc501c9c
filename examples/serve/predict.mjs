// Classify texts with an export, from Node: node predict.mjs FOLDER "A text." "And another."
// It needs the two packages in package.json: npm install
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Tokenizer } from "@huggingface/tokenizers";
import ort from "onnxruntime-node";

const [folder, ...texts] = process.argv.slice(2);
const read = (name) => JSON.parse(readFileSync(join(folder, name), "utf8"));
const config = read("config.json");
const tokenizer = new Tokenizer(read("tokenizer.json"), {});
const session = await ort.InferenceSession.create(join(folder, "model.onnx"));
const row = (values) => new ort.Tensor("int64", values.map(BigInt), [1, values.length]);

for (const text of texts) {
  const { ids } = tokenizer.encode(config.prefix + text);
  // This tokenizer does not truncate. Keep the start, and the special token at the end.
  ids.splice(config.max_length - 1, Math.max(ids.length - config.max_length, 0));
  const outputs = await session.run({ input_ids: row(ids), attention_mask: row(ids.map(() => 1)) });
  const probabilities = Array.from(outputs.probabilities.data);
  const prediction = config.classes[probabilities.indexOf(Math.max(...probabilities))];
  console.log(JSON.stringify({ prediction, probabilities }));
}
