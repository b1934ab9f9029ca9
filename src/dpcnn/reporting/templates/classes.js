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

// Each threshold is more precise than all before it, so the first to reach the target keeps most answers.
const frontier = JSON.parse($("#frontier").textContent);

function showThreshold() {
  const target = $("#target"), { of, unit, measure } = $("#found").dataset;
  if (!target.checkValidity()) return $("#found").replaceChildren("Enter a number from 0 to 100.");
  const reaching = frontier.find(([, kept, right]) => right / kept >= target.value / 100 - 1e-12);
  const [threshold, kept, right] = reaching ?? frontier.at(-1) ?? [];
  if (!kept) return $("#found").replaceChildren("The model gave no label.");
  const precision = (Math.floor(10000 * right / kept) / 100).toFixed(2);  // never rounded up to the target
  const share = (measure === "recall" ? right : kept) / Math.max(of, 1);
  $("#found").replaceChildren(
    reaching ? "" : "No threshold reaches that. At best, ",
    element("code", {}, `--min-probability ${threshold}`),
    ` gives ${precision}%: ${right.toLocaleString("en")} of ${kept.toLocaleString("en")} ${unit} are right,`,
    ` at a ${measure} of ${percent(share)}.`);
}
$("#target").addEventListener("input", showThreshold);
showThreshold();
