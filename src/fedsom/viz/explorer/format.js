// Making elements and text. Strings from the table only ever become text nodes, so they cannot act as markup.

const $ = (id) => document.getElementById(id);
const range = (n) => Array.from({ length: n }, (_, i) => i);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const byFalling = (items, key) => [...items].sort((a, b) => key(b) - key(a));

/** `html("p.soft", {title: "..."}, child, ...)`. The attributes are optional, and false children are skipped. */
const html = (spec, ...parts) => filled(document.createElement(spec.split(".")[0]), spec, parts);
const svg = (spec, ...parts) =>
  filled(document.createElementNS($("map").namespaceURI, spec.split(".")[0]), spec, parts);

function filled(element, spec, parts) {
  element.classList.add(...spec.split(".").slice(1));
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, typeof value === "string" && name === "title" ? printable(value) : value);
  }
  return setChildren(element, parts);
}

function setChildren(element, children) {
  const kept = children.flat(Infinity).filter((child) => child || child === 0);
  element.replaceChildren(...kept.map((child) => (typeof child === "string" ? printable(child) : child)));
  return element;
}

/** With control characters and direction marks spelt out. */
function printable(text) {
  return text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (mark) => `\\u${mark.codePointAt(0).toString(16).padStart(4, "0")}`);
}

/** A table without a header has only numbers for names. */
const columnName = (name) => (/^\d+( |$)/.test(name) ? `column ${name}` : name);

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const whole = (count) => WHOLE.format(count);
const counted = (count, noun) => `${whole(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;

function percent(share) {
  if (share > 1e-9 && share < 0.005) return "<1%";
  return share < 1 - 1e-9 && share >= 0.995 ? ">99%" : `${Math.round(100 * share)}%`;
}

function number(value) {
  if (value === null || Number.isNaN(value)) return "blank";
  const size = Math.abs(value);
  if (size >= 1e15 || (size && size < 1e-3)) return value.toExponential(1);
  if (size >= 1e5) return SHORT.format(value);
  return size >= 1000 ? whole(value) : String(Number(value.toPrecision(size < 0.99 ? 3 : 4)));
}

/** As fedsom's own CSV files: a cell that a spreadsheet would run as a formula gets an apostrophe. */
function csvCell(value) {
  let text = String(value ?? "");
  if (/^(\s*[=+\-@]|[\t\r])/.test(text) && !/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text)) text = `'${text}`;
  return /[,";\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function downloadCsv(name, lines) {
  const text = lines.map((cells) => `${cells.map(csvCell).join(",")}\n`);
  const href = URL.createObjectURL(new Blob(text, { type: "text/csv" }));
  html("a", { href, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
