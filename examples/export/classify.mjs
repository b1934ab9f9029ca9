// node classify.mjs model.onnx "I was charged twice" "Where is my parcel?"
import { readFile } from "node:fs/promises";

process.env.ORT_DISABLE_TELEMETRY = "1"; // before ONNX Runtime loads, which is why that import comes later
const ort = await import("onnxruntime-web");

const [path, ...texts] = process.argv.slice(2);
const session = await ort.InferenceSession.create(await readFile(path));

const encoded = texts.map((text) => Buffer.from(text));
const { classes, probabilities, chosen } = await session.run({
  bytes: new ort.Tensor("uint8", new Uint8Array(Buffer.concat(encoded))),
  lengths: new ort.Tensor("int64", encoded.map((text) => text.length)),
});

const names = classes.data;
for (let row = 0; row < texts.length; row++) {
  const start = row * names.length;
  const answers = names.map((label, column) => ({ label, probability: probabilities.data[start + column] }));
  console.log(JSON.stringify(answers.filter((_, column) => chosen.data[start + column])));
}
