import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

const box = document.querySelector("#text");
const session = await ort.InferenceSession.create("model.onnx").catch((error) => {
  box.placeholder = `Cannot load model.onnx: ${error.message}`;
  throw error;
});

async function classify(text) {
  const bytes = new TextEncoder().encode(text);
  const { classes, probabilities, chosen } = await session.run({
    bytes: new ort.Tensor("uint8", bytes),
    lengths: new ort.Tensor("int64", [bytes.length]),
  });
  return classes.data.map((label, i) => ({ label, probability: probabilities.data[i], chosen: chosen.data[i] }));
}

function listItem({ label, probability, chosen }) {
  const item = document.createElement("li");
  item.textContent = `${label}: ${(100 * probability).toFixed(1)}%`;
  item.className = chosen ? "chosen" : "";
  return item;
}

box.oninput = async () => {
  const answers = await classify(box.value);
  answers.sort((a, b) => b.probability - a.probability);
  document.querySelector("#answers").replaceChildren(...answers.slice(0, 5).map(listItem));
};
box.placeholder = "Type here";
box.disabled = false;
