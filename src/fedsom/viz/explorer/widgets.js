// The pieces that the panels are made of.

const MAX_LEVEL_BARS = 8;
const THINNEST_PIECE = 0.004; // of a bar: about a pixel
const LOWEST_BAR = 0.07; // of a histogram's height, so that a small share is still seen
const SMALLEST_SHARE = 0.002;
const MAX_NAMED_LEVELS = 3;

const dot = (color) => html("span.dot", { style: { background: color } });
const link = (text, onclick) => html("button.link.clip", { onclick, title: text }, text);
const remark = (...parts) => html("p.soft.small", ...parts);
const waiting = () => remark("Asking the service\u2026");

/** A count of rows, marked where the page's counts are not exact. */
const tally = (count) => (data.sharing && count > 0 ? ABOUT : "") + whole(count);
const rowsText = (count) => (data.sharing && count > 0 ? ABOUT : "") + several(count, "row");

function bullets(texts, attributes = {}) {
  const items = texts.map((text) => html("li", text));
  return html("ul.soft", attributes, items);
}

function scaleEnds(texts) {
  const ends = texts.map((text) => html("span", text));
  return html("div.ends", ends);
}

function commandLine(words) {
  return !data.badge.is_shareable && html("code.command", { title: "Ask the map itself" }, `fedsom ${words}`);
}

/** A column's name, which colours the map by it if the page can. */
function columnLink(name, text = name) {
  if (!columnNamed(name)) return html("span.name", columnName(text));
  const onclick = () => change({ color: `column:${name}`, only: null });
  return html("button.link.name", { onclick }, columnName(text));
}

function heading(title, subtitle, canClose = true) {
  const closer = html("button", { onclick: goUp, title: "Close (Esc)", "aria-label": "Close" }, "\u00d7");
  return [html("div.top", html("h2", title), canClose && closer), html("p.soft", subtitle)];
}

/** The first few items, and a button for more. */
function paged(items, render, nFirst, holder = html("div")) {
  const more = html("button.link", { onclick: () => extend(3 * holder.childElementCount) });
  function extend(count) {
    const next = items.slice(holder.childElementCount, holder.childElementCount + count);
    for (const item of next) holder.append(render(item));
    more.hidden = holder.childElementCount >= items.length;
    more.textContent = `${whole(items.length - holder.childElementCount)} more`;
  }
  extend(nFirst);
  return [holder, more];
}

/** The number that colours a node, if one does. */
function nodeValue(node, { title, values, format }) {
  return values && html("p.value", `${title}: `, html("b", format(values[node])));
}

function mixBar(parts) {
  const colored = parts.filter(({ level, share }) => levelColor(level) !== OTHER && share > THINNEST_PIECE);
  const otherShare = parts.length > 0 ? 1 - sum(colored.map(({ share }) => share)) : 0;
  const piece = (background, share) => html("span", { style: { background, flex: `${share * 100} 0 0` } });
  const pieces = colored.map(({ level, share }) => piece(levelColor(level), share));
  return html("span.bar", pieces, otherShare > THINNEST_PIECE && piece(OTHER, otherShare));
}

function mixWords(mix, parts) {
  const commonest = parts.slice(0, MAX_NAMED_LEVELS);
  return commonest.map(({ level, share }) => `${levelName(mix, level)}: ${percent(share)}`).join(", ");
}

function levelLine(tagName, attributes, mix, { level, count, share }) {
  const name = html("span.clip", levelName(mix, level));
  const figures = html("span.soft", `${tally(count)} \u00b7 ${percent(share)}`);
  return html(`${tagName}.level`, attributes, dot(levelColor(level)), name, figures);
}

/** The labels on some nodes, and the same for the text column that colours the map. */
function mixSections(nodes) {
  const shown = allMixes().filter((mix) => mix === data.labels || mixKey(mix) === view.color);
  return shown.map((mix) => mixSection(mix, nodes));
}

function mixSection(mix, nodes) {
  function line(part) {
    const only = onlyText(mix, part.level);
    const isIsolated = mixKey(mix) === view.color && only === view.only;
    const onclick = () => change({ color: mixKey(mix), only: isIsolated ? null : only });
    return levelLine("button", { onclick, title: "Isolate it on the map", "aria-pressed": isIsolated }, mix, part);
  }
  const parts = mixOn(mix, nodes);
  const title = mix === data.labels ? "Labels" : mix.name;
  return parts.length > 0 && [html("h3", title), mixBar(parts), paged(parts, line, 5)];
}

/** A column's distribution on some nodes, as the heights of a few bars. */
function barsOn(column, nodes, sizes) {
  const bars = new Float64Array(column.levels ? Math.min(column.levels.length, MAX_LEVEL_BARS) : data.n_bars);
  sharesOn(column, nodes, sizes).forEach((share, bin) => {
    const bar = column.levels ? Math.min(bin, bars.length - 1) : column.bars[bin];
    if (bar !== BLANK) bars[bar] += share;
  });
  return bars;
}

/** A small histogram, and perhaps a second one upside down below it. Each is {bars, fill}. */
function spark(height, upper, lower) {
  function outline({ bars, fill }, direction) {
    const step = 100 / bars.length;
    const rise = (share) => direction * Math.max(share / largest(bars), LOWEST_BAR);
    const bar = (share, i) =>
      share > SMALLEST_SHARE ? `M${(i + 0.08) * step},0v${rise(share)}h${0.84 * step}V0Z` : "";
    return svg("path", { d: [...bars].map(bar).join(""), style: { fill } });
  }
  const axis = svg("path", { d: "M0,0H100", "vector-effect": "non-scaling-stroke", style: { stroke: OTHER } });
  const attributes = { viewBox: `0 -1 100 ${lower ? 2.04 : 1.04}`, preserveAspectRatio: "none", height };
  return svg("svg.spark", attributes, axis, outline(upper, -1), lower && outline(lower, 1));
}

const TYPICAL_VALUE = "The median of the distinct rows; the mean where both medians are equal.";
const DIFFERENCE_HEADS = [
  ["", ""],
  ["here / rest", "Its distribution here, above that of the rest"],
  ["here", TYPICAL_VALUE],
  ["rest", TYPICAL_VALUE],
  ["AUC", "The chance that a row here has the higher value. 0.5 is no difference."],
];

/** The columns that set a node or a cluster apart. */
function differenceSection(choice) {
  const answer = source().differences(choice);
  if (!answer) return waiting();
  if (answer.found.length === 0) return null;
  const outside = nodesBesides(choice.nodes);
  const heads = DIFFERENCE_HEADS.map(([text, title]) => html("span.right", { title }, text));
  const line = (difference) => differenceLine(difference, choice.nodes, outside);
  const [lines, more] = paged(answer.found, line, 6, html("div.lines"));
  return [
    html("h3", "What sets it apart", html("span.soft", answer.isExact ? "as explain gives it" : "estimated")),
    html("div.differences", html("div.line.difference.head", heads), lines),
    more,
    !answer.isExact && remark(`Worked out from the nodes' histograms. ${ABOUT}marks a rough median.`),
  ];
}

function differenceLine(difference, inside, outside) {
  const { name, alike, n_alike } = difference;
  const others = n_alike > 1 ? ` and ${whole(n_alike - 1)} more` : "";
  const twins = () =>
    html("span.clip.soft.small", { title: alike.join(", ") }, `like ${columnName(alike[0])}${others}`);
  const column = columnNamed(difference.column);
  const side = (nodes, fill) => ({ bars: barsOn(column, nodes), fill });
  return html(
    "div.line.difference",
    html("div", columnLink(difference.column, name), n_alike > 0 && twins()),
    column ? spark(26, side(inside, "var(--accent)"), side(outside, OTHER)) : html("span"),
    html("b.right", difference.inside),
    html("span.right.soft", difference.outside),
    html("span.right.soft.small", difference.auc),
  );
}

/** A `ShownShift`. Inside a button, its name cannot be a link. */
function shiftLine({ column, before, after }, isLinked = true) {
  const name = isLinked ? columnLink(column) : html("span.name", columnName(column));
  return html("span.between.small.shift", name, html("span.right", `${before} \u2192 ${after}`));
}

function paintPicture({ pixels }, picture, canvas) {
  const [, height, width, nChannels] = pixels.shape;
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let pixel = 0; pixel < height * width; pixel++) {
    const first = (picture * height * width + pixel) * nChannels;
    for (const channel of [0, 1, 2]) image.data[4 * pixel + channel] = pixels[first + (channel % nChannels)];
  }
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** The image of a listed row or of a node; null if the page lacks it. */
function thumbnail(pictures, owner, caption, title) {
  const picture = pictures?.owners.indexOf(owner) ?? -1;
  if (picture < 0) return null;
  const canvas = paintPicture(pictures, picture, html("canvas", { role: "img", "aria-label": printable(title) }));
  return html("figure", { title }, canvas, html("figcaption.clip.soft", caption));
}
