const input = $("#text");
const side = weight => (weight > 0 ? "towards" : "against");
let chosen = null, busy = false, stale = false;

async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) })
    .catch(() => { throw new Error("The server does not answer. Is it still running?"); });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

// One round is in flight at a time, so answers come in order and fast typing queues no work.
async function update() {
  stale = busy;
  if (busy) return;
  busy = true;
  const text = input.value;
  showCommand(text || "…");
  try {
    if (text) {
      const [{ predictions }, explanation] = await Promise.all([
        post("predict", { texts: [text], top: 6 }), post("explain", { text, label: chosen })]);
      showLabels(predictions[0], explanation.label);
      showExplanation(explanation);
    }
    $("#answer").hidden = !text;
    $("#problem").hidden = true;
  } catch (error) {
    Object.assign($("#problem"), { hidden: false, textContent: error.message });
    $("#answer").hidden = true;
  }
  busy = false;
  if (stale) update();
}

function showLabels(prediction, explained) {
  const given = prediction.labels ?? [prediction.label], focused = $("#labels").contains(document.activeElement);
  $("#labels").replaceChildren(...prediction.top.map(({ label, probability }) => {
    const onclick = () => { chosen = label; update(); };
    return element("li", {}, element("button",
      { className: given.includes(label) ? "given" : "", ariaPressed: label === explained, onclick },
      element("bdi", {}, label),
      element("span", { className: "number" }, percent(probability)),
      element("span", { className: "bar", style: `--share:${probability}` })));
  }));
  if (focused) $("[aria-pressed=true]")?.focus();
}

function showExplanation({ label, pieces, phrases }) {
  $("#label").textContent = label;
  $("#highlights").replaceChildren(...pieces.map(([piece, strength]) => Math.abs(strength) > 0.05
    ? element("mark", { className: side(strength), style: `--strength:${Math.abs(strength)}` }, piece)
    : piece));
  $("#phrases").replaceChildren(...phrases.slice(0, 5).map(({ text, weight }) => element("li", {},
    element("bdi", {}, text),
    element("span", { className: `number ${side(weight)}`, title: "log-odds" },
      (weight > 0 ? "+" : "−") + Math.abs(weight).toFixed(2)))));
}

function showCommand(text) {
  const body = JSON.stringify({ texts: [text] }).replaceAll("'", "\\u0027");  // a quote would end the shell's string
  $("#command").textContent = `curl ${new URL("predict", location)} --json '${body}'`;
}

input.addEventListener("input", () => { chosen = null; update(); });
update();
