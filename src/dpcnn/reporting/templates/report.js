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
  $("dialog .note").textContent = `${shown.length} of ${rows}, the most confident first`;
  $("dialog ol").replaceChildren(...shown.map(([text, probability]) => element("li", {},
    element("p", { className: "text", dir: "auto" }, text),
    element("span", { className: "note number" }, answer < 0 ? "" : percent(probability)))));
  dialog.showModal();
});
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());

$("#matrix").addEventListener("mouseover", ({ target }) => {
  $(".pointed")?.classList.remove("pointed");
  $("#matrix").rows[0].cells[target.closest("td")?.cellIndex]?.classList.add("pointed");
});

$("#classes thead").addEventListener("click", ({ target }) => {
  const heading = target.closest("th"), body = $("#classes tbody");
  if (!heading) return;
  const sign = heading.ariaSort === "ascending" ? -1 : 1, column = heading.cellIndex;
  const value = row => row.cells[column].dataset.value ?? row.cells[column].textContent;
  const compare = column ? (a, b) => a - b : new Intl.Collator(undefined, { numeric: true }).compare;
  body.append(...[...body.rows].sort((a, b) => sign * compare(value(a), value(b))));
  $("[aria-sort]")?.removeAttribute("aria-sort");
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
});
