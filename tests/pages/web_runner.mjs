// Runs batches of texts through an exported file, under Node or in a page.
export async function runBatches(ort, model, batches) {
  const session = await ort.InferenceSession.create(model);
  const results = [];
  for (const { bytes, lengths } of batches) {
    const inputs = { bytes: new ort.Tensor("uint8", bytes), lengths: new ort.Tensor("int64", lengths) };
    const outputs = Object.entries(await session.run(inputs));
    results.push(Object.fromEntries(outputs.map(([name, tensor]) => [name, Array.from(tensor.data)])));
  }
  return results;
}
