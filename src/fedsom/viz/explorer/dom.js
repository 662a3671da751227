// Making elements. Strings from the table only ever become text nodes, so they cannot act as markup.

const $ = (id) => document.getElementById(id);

/** `html("p.soft", {title: "..."}, child, ...)`. The attributes are optional, and false children are skipped. */
const html = (spec, ...parts) => fill(document.createElement(spec.split(".")[0]), spec, parts);
const svg = (spec, ...parts) => fill(document.createElementNS($("map").namespaceURI, spec.split(".")[0]), spec, parts);

function fill(element, spec, parts) {
  element.classList.add(...spec.split(".").slice(1));
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, name === "title" ? printable(value) : value);
  }
  return setChildren(element, parts);
}

function setChildren(element, children) {
  const kept = children.flat(Infinity).filter(Boolean);
  element.replaceChildren(...kept.map((child) => (typeof child === "string" ? printable(child) : child)));
  return element;
}

/** The text with control characters and direction marks spelt out. */
function printable(text) {
  return text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (mark) => `\\u${mark.codePointAt(0).toString(16).padStart(4, "0")}`);
}

/** New content, with the keyboard's focus and a list's scrolling kept where they were. */
function refill(holder, content) {
  const buttons = () => [...holder.querySelectorAll("button")];
  const focusedText = buttons().find((button) => button === document.activeElement)?.textContent;
  const scrolled = holder.querySelector(".levels")?.scrollTop;
  setChildren(holder, content);
  holder.querySelector(".levels")?.scrollTo(0, scrolled);
  if (!focusedText) return;
  const successor = buttons().find((button) => button.textContent === focusedText) ?? $("map");
  successor.focus({ preventScroll: true });
}
