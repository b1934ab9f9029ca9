// How each task's model and answers are shown.
const name = label => element("bdi", {}, String(label));
const listed = labels => labels.flatMap(label => [", ", name(label)]).slice(1);
const bar = share => element("span", { className: "bar", style: `--share:${share}` });
const side = weight => (weight > 0 ? "towards" : "against");
const mark = (className, word) => element("mark", { className }, word);
const score = value => value.toLocaleString("en", { maximumSignificantDigits: 4, maximumFractionDigits: 0, roundingPriority: "morePrecision" });
const signed = weight => weight.toLocaleString("en", { signDisplay: "always", maximumSignificantDigits: 3, minimumSignificantDigits: 3 });
const TOP = 6;

const TASKS = {
  "single-label": {
    options: { top: TOP },
    about: ({ classes, threshold }) => aboutClasses(classes, threshold ? `, answered from probability ${threshold}` : ""),
    show({ threshold }, { label, probability, top }, explanation) {
      const unsure = label === null;
      $("#verdict").replaceChildren(unsure ? "Too unsure to answer" : name(label));
      showLabels(unsure ? [] : [{ label, probability }], top, explanation, threshold);
    },
  },
  "multi-label": {
    options: { top: TOP },
    about: ({ classes, threshold }) => aboutClasses(classes, `, each of which applies from probability ${threshold}`),
    show({ threshold }, { labels, probabilities, top }, explanation) {
      $("#verdict").replaceChildren(...(labels.length ? listed(labels) : ["No label applies"]));
      showLabels(labels.map((label, place) => ({ label, probability: probabilities[place] })), top, explanation, threshold);
    },
  },
  regression: {
    options: {},
    about: ({ lowest, highest }) => [lowest === null ? "A score" : `A score from ${score(lowest)} to ${score(highest)}`],
    show({ lowest, highest }, prediction) {
      $("#verdict").replaceChildren("Score ", element("span", { id: "score" }, score(prediction.score)));
      $("#caption").replaceChildren();
      $("#labels").replaceChildren(...(lowest === null ? [] : [element("li", { className: "scale number note" },
        score(lowest), bar((prediction.score - lowest) / (highest - lowest)), score(highest))]));
      $("#question").replaceChildren("Why this score");
      $("#phrases").title = "In the score's units";
      $("#legend").replaceChildren("Words ", mark("towards", "raised"), " the score or ", mark("against", "lowered"), " it.");
    },
  },
};

function aboutClasses(classes, rule) {
  return [`${classes.length.toLocaleString("en")} classes${rule}: `, ...listed(classes.slice(0, 8)), classes.length > 8 ? ", …" : ""];
}

// All labels that were given, the likeliest few, and the one that is explained.
function showLabels(given, top, explanation, threshold) {
  const isGiven = label => given.some(entry => entry.label === label);
  const entries = [...given, ...top, explanation].filter(entry => "label" in entry);
  const shown = entries.filter((entry, place) => entries.findIndex(({ label }) => label === entry.label) === place);
  const focused = $("#labels").contains(document.activeElement);
  $("#labels").replaceChildren(...shown.map(({ label, probability }) => element("li", {}, element("button",
    { className: isGiven(label) ? "given" : "", ariaPressed: label === explanation.label, onclick: () => choose(label) },
    name(label), element("span", { className: "number" }, percent(probability)), bar(probability)))));
  if (focused) $("[aria-pressed=true]")?.focus({ preventScroll: true });

  $("#caption").replaceChildren(given.length ? "" : `None reaches the threshold of ${percent(threshold)}. `,
    "Choose a label to see what speaks for it.");
  const explained = explanation.label ?? top[0].label;
  $("#question").replaceChildren(isGiven(explained) ? "Why " : "Why not ", Object.assign(name(explained), { id: "label" }));
  $("#legend").replaceChildren("Words pushed ", mark("towards", "towards"), " this label or ", mark("against", "against"), " it.");
  $("#phrases").title = "Log-odds";
}

function showExplanation({ pieces, phrases }) {
  $("#highlights").replaceChildren(...pieces.map(([piece, strength]) => Math.abs(strength) > 0.05
    ? element("mark", { className: side(strength), style: `--strength:${Math.abs(strength)}` }, piece)
    : piece));
  splitLines($("#highlights"));
  $("#phrases").replaceChildren(...phrases.slice(0, 5).map(({ text, weight }) => element("li", {},
    element("bdi", { dir: direction(text) }, text),
    element("span", { className: `number ${side(weight)}` }, signed(weight)))));
}
