const $ = selector => document.querySelector(selector);
const $$ = selector => [...document.querySelectorAll(selector)];
const percent = probability => `${(100 * probability).toFixed(1)}%`;

// Strings are appended as text, so they never act as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Browsers go by a line's first letter, which is wrong for Arabic after "@user". This goes by most of its words.
function direction(line) {
  const rightToLeft = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;
  const words = line.split(/\s+/).filter(word => /\p{L}/u.test(word) && !/^(@|http)/.test(word));
  const reversed = words.filter(word => rightToLeft.test(word)).length;
  return reversed > 0 && 2 * reversed >= words.length ? "rtl" : "ltr";
}

// Give each line of a paragraph, which holds text and marks, a box with its own direction.
function splitLines(paragraph) {
  const lines = [element("span", { className: "line" })];
  for (const node of paragraph.childNodes) {
    for (const part of node.textContent.split(/(?<=\n)/)) {
      lines.at(-1).append(Object.assign(node.cloneNode(), { textContent: part }));
      if (part.endsWith("\n")) lines.push(element("span", { className: "line" }));
    }
  }
  for (const line of lines) line.dir = direction(line.textContent);
  paragraph.replaceChildren(...lines);
  return paragraph;
}
