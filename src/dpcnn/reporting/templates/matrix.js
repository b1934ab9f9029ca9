const examples = JSON.parse($("#examples").textContent);
const names = JSON.parse($("#names").textContent);
const dialog = $("dialog");

$("#confusion").addEventListener("click", ({ target }) => {
  const { cell, rows } = target.closest("[data-cell]")?.dataset ?? {};
  if (!cell) return;
  const [truth, answer] = cell.split(","), shown = examples[cell];
  const name = code => element("bdi", {}, names[code]);
  $("dialog h2").replaceChildren(...(truth < 0 ? ["Wrongly given ", name(answer)]
    : answer < 0 ? ["Missed ", name(truth)]
    : ["Labelled ", name(truth), ", answered ", name(answer)]));
  const order = answer < 0 ? "the most confident first: from the label's lowest probability up" : "the most confident first";
  $("dialog .note").textContent = `${shown.length} of ${rows}, ${order}`;
  $("dialog ol").replaceChildren(...shown.map(([text, probability]) => element("li", {},
    splitLines(element("p", { className: "text" }, text)),
    element("span", { className: "note number" }, percent(probability)))));
  dialog.showModal();
});
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());

function point({ target }) {
  $(".pointed")?.classList.remove("pointed");
  $("#matrix").rows[0].cells[target.closest("td")?.cellIndex]?.classList.add("pointed");
}
$("#matrix").addEventListener("mouseover", point);
$("#matrix").addEventListener("focusin", point);

// The matrix is one tab stop: the cell that last had the focus. Arrow keys skip the empty cells.
const cells = $$("#matrix button");
const rowOf = cell => cell.closest("tr").rowIndex, columnOf = cell => cell.closest("td").cellIndex;
if (cells.length) cells[0].tabIndex = 0;

function nearestInRow(row, from) {
  const distance = cell => Math.abs(columnOf(cell) - columnOf(from));
  return cells.filter(cell => rowOf(cell) === row).sort((a, b) => distance(a) - distance(b))[0];
}
const rows = [...new Set(cells.map(rowOf))];
const moves = {
  ArrowLeft: cell => cells[cells.indexOf(cell) - 1],
  ArrowRight: cell => cells[cells.indexOf(cell) + 1],
  ArrowUp: cell => nearestInRow(rows[rows.indexOf(rowOf(cell)) - 1], cell),
  ArrowDown: cell => nearestInRow(rows[rows.indexOf(rowOf(cell)) + 1], cell),
  Home: () => cells[0],
  End: () => cells.at(-1),
};
$("#matrix").addEventListener("keydown", event => {
  if (!moves[event.key] || event.altKey || event.metaKey) return;
  event.preventDefault();
  moves[event.key](event.target)?.focus();
});
$("#matrix").addEventListener("focusin", ({ target }) => {
  $("#matrix [tabindex='0']").tabIndex = -1;
  target.tabIndex = 0;
});

// Column names stick to the nearest box that scrolls. So a matrix gets such a box only if it is too wide for the page.
function fit() {
  $(".grid").classList.toggle("scroll", $("#matrix").offsetWidth > $("#confusion .body").offsetWidth);
}
addEventListener("resize", fit);
addEventListener("scroll", () => {  // within that box, they make way for whatever of it is above the screen
  $(".grid").style.setProperty("--above", `${Math.max(-$(".grid").getBoundingClientRect().top, 0)}px`);
});
$("#overview")?.addEventListener("change", fit);
if (innerWidth <= 720 && $("#overview")) $("#overview").checked = false;  // small cells are too small for a finger
fit();
