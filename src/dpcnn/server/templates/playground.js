// In milliseconds. A live server describes its model at once, but an answer may wait in a queue.
const BUSY_AFTER = 400, RETRY_AFTER = 1500, MODEL_TIMEOUT = 5000, ANSWER_TIMEOUT = 60000;
const input = $("#text");
let task = null, described = "", chosen = null, busy = false, stale = false, retry;

async function ask(path, timeout, body) {
  const posting = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const giveUp = new AbortController(), timer = setTimeout(() => giveUp.abort(), timeout);
  const response = await fetch(path, { ...posting, cache: "no-store", signal: giveUp.signal }).catch(() => null);
  const answer = await response?.json().catch(() => null);  // a proxy's error page is not JSON
  clearTimeout(timer);
  if (response?.ok && answer) return answer;
  const message = !response ? "The server does not answer."
    : answer?.detail ?? `The server is not available: the reply had status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response?.status });
}

// One round is in flight at a time, so answers come in order and fast typing queues no work.
async function update() {
  showInput();
  stale = busy;
  if (busy) return;
  busy = true;
  clearTimeout(retry);
  const slow = setTimeout(() => showBusy($("#problem").hidden), BUSY_AFTER);
  try {
    showModel(await ask("model", MODEL_TIMEOUT));  // each time, as another may be served by now
    const text = input.value;
    if (text) await answer(text);
    $("#answer").hidden = !text;
    $("#problem").hidden = true;
  } catch (error) {
    const lasting = error.status >= 400 && error.status < 500;
    Object.assign($("#problem"), { hidden: false, textContent: error.message + (lasting ? "" : " Trying again…") });
    $("#answer").hidden = true;
    if (!lasting) retry = setTimeout(update, RETRY_AFTER);
  }
  clearTimeout(slow);
  showBusy(false);
  busy = false;
  if (stale) update();
}

async function answer(text) {
  const view = TASKS[task.name];
  const [{ predictions }, explanation] = await Promise.all([
    ask("predict", ANSWER_TIMEOUT, { texts: [text], ...view.options }),
    ask("explain", ANSWER_TIMEOUT, { text, label: chosen }).catch(unexplained)]);
  view.show(task, predictions[0], explanation);
  showExplanation(explanation);
}

// A text that is too long to explain still gets its answer.
function unexplained(error) {
  if (error.status !== 413) throw error;
  return { pieces: [["This text is too long to explain.", 0]], phrases: [] };
}

function showModel(model) {
  if (JSON.stringify(model) === described) return;
  described = JSON.stringify(model);
  task = model.task;
  const classes = task.classes ?? [];
  $("h1 bdi").textContent = model.name;
  document.title = `${model.name} · dpcnn playground`;
  $("#about").replaceChildren(...TASKS[task.name].about(task));
  $("#chooser").hidden = !classes.length;
  $("#choice").replaceChildren(...["the likeliest label", ...classes].map(label => new Option(label)));
  $("#choice").selectedIndex = classes.indexOf(chosen) + 1;
  if (!classes.includes(chosen)) chosen = null;
}

async function choose(label) {
  chosen = label;
  $("#choice").selectedIndex = task.classes.indexOf(label) + 1;
  await update();
  const below = $("#why").offsetTop > $("#labels").offsetTop;  // as on a phone
  if (below) $("#why").scrollIntoView({ block: "nearest" });
}

function showBusy(waiting) {
  $("#busy").hidden = !waiting;
  $("#answer").ariaBusy = waiting;
}

function showInput() {
  // A text box cannot be told each line's direction. "auto" goes by first letters, which serves unless one misleads.
  const misleading = line => direction(line) === "rtl" && /^\P{L}*\p{sc=Latin}/u.test(line);
  input.dir = input.value.split("\n").some(misleading) ? "rtl" : "auto";
  const body = JSON.stringify({ texts: [input.value || "…"] }).replaceAll("'", "\\u0027");  // a quote would end the shell's string
  $("#command").textContent = `curl ${new URL("predict", location)} --json '${body}'`;
}

input.addEventListener("input", update);
addEventListener("focus", update);
$("#choice").addEventListener("change", ({ target }) => choose(task.classes[target.selectedIndex - 1] ?? null));
update();
