// The pieces that the panels are made of.

const FIRST_LISTED = 24;
const MOST_LEVEL_BARS = 8;

const dot = (color) => html("span.dot", { style: { background: color } });
const link = (text, onclick) => html("button.link.clip", { onclick, title: text }, text);
const commandLine = (words) =>
  !data.is_shareable && html("code.command", { title: "Ask the map itself" }, `fedsom ${words}`);

function columnLink({ name }, text = name) {
  return link(columnName(text), () => change({ color: `column:${name}`, only: null }));
}

function heading(title, subtitle, close) {
  const closer = close && html("button", { onclick: close, title: "Back (Esc)", "aria-label": "Back" }, "\u00d7");
  return [html("div.top", html("h2", title), closer), html("p.soft", subtitle)];
}

/** The first few items, and a button for more. */
function paged(items, render, first, holder = html("div")) {
  const more = html("button.link", { onclick: () => extend(Math.max(first, 3 * holder.childElementCount)) });
  function extend(count) {
    holder.append(...items.slice(holder.childElementCount, holder.childElementCount + count).map(render));
    more.hidden = holder.childElementCount >= items.length;
    more.textContent = `${whole(items.length - holder.childElementCount)} more`;
  }
  extend(first);
  return [holder, more];
}

function mixBar(parts) {
  const colored = parts.filter(({ level, share }) => levelColor(level) !== OTHER && share > 0.004);
  const pieces = [...colored.map(({ level, share }) => [levelColor(level), share])];
  pieces.push([OTHER, 1 - sum(colored.map(({ share }) => share))]);
  const piece = ([background, share]) =>
    share > 0.004 && html("span", { style: { background, flex: `${share * 100} 0 0` } });
  return html("span.bar", pieces.map(piece));
}

function mixWords(mix, parts) {
  return parts
    .slice(0, 3)
    .map(({ level, share }) => `${levelName(mix, level)}: ${percent(share)}`)
    .join(", ");
}

function levelLine(tagName, attributes, mix, { level, count, share }) {
  const figures = html("span.soft", `${whole(count)} \u00b7 ${percent(share)}`);
  return html(
    `${tagName}.level`,
    attributes,
    dot(levelColor(level)),
    html("span.clip", levelName(mix, level)),
    figures,
  );
}

/** The labels on some nodes, and the same for the text column that colours the map. */
function mixSections(nodes) {
  return allMixes()
    .filter((mix) => mix === data.labels || mixKey(mix) === view.color)
    .map((mix) => {
      const parts = mixOn(mix, nodes);
      const line = (part) => {
        const onclick = () =>
          change({ color: mixKey(mix), only: mix.levels[part.level] === view.only ? null : mix.levels[part.level] });
        return levelLine("button", { onclick, title: "Isolate it on the map" }, mix, part);
      };
      return (
        parts.length > 0 && [
          html("h3", mix === data.labels ? "Labels" : mix.name),
          mixBar(parts),
          paged(parts, line, 5),
        ]
      );
    });
}

/** A column's distribution on some nodes, as the heights of a few bars. */
function barsOn(column, nodes) {
  const bars = new Float64Array(column.levels ? Math.min(column.levels.length, MOST_LEVEL_BARS) : data.n_bars);
  sharesOn(column, nodes).forEach((share, bin) => {
    const bar = column.levels ? Math.min(bin, bars.length - 1) : column.bars[bin];
    if (bar >= 0) bars[bar] += share;
  });
  return bars;
}

/** One histogram, or two back to back. Each is [bars, color]. */
function spark(height, ...histograms) {
  const paths = histograms.map(([bars, fill], side) => {
    const [top, step] = [Math.max(...bars), 100 / bars.length];
    const rise = (share) => (side ? 1 : -1) * Math.max(share / top, 0.07);
    const bar = (share, i) => (share > 0.002 ? `M${(i + 0.08) * step},0v${rise(share)}h${0.84 * step}V0Z` : "");
    return svg("path", { d: [...bars].map(bar).join(""), style: { fill } });
  });
  const axis = svg("path", { d: "M0,0H100", "vector-effect": "non-scaling-stroke", style: { stroke: OTHER } });
  const attributes = { viewBox: `0 -1 100 ${histograms.length + 0.04}`, preserveAspectRatio: "none", height };
  return svg("svg.spark", attributes, axis, paths);
}

function differenceSection(nodes) {
  const found = differences(nodes, 24);
  const line = ({ column, name, auc, typical, alike, inside, outside }) => {
    const others = alike.length > 1 ? ` and ${alike.length - 1} more` : "";
    const same =
      alike.length > 0 &&
      html("span.clip.soft.small", { title: alike.join(", ") }, `like ${columnName(alike[0])}${others}`);
    return html(
      "div.line.difference",
      html("div", columnLink(column, name), same),
      spark(26, [barsOn(column, inside), "var(--accent)"], [barsOn(column, outside), OTHER]),
      html("b.right.clip", typical[0]),
      html("span.right.clip.soft", typical[1]),
      html("span.right.soft.small", Math.max(0, Math.min(1, auc)).toFixed(2)),
    );
  };
  const typical = "The median of the distinct rows; the mean where both medians are equal. ~ is read from bins.";
  const head = [
    ["", ""],
    ["here / rest", "Its distribution here, above that of the rest"],
    ["here", typical],
    ["rest", typical],
  ];
  head.push(["AUC", "The chance that a row here has the higher value. 0.5 is no difference."]);
  return (
    found.length > 0 && [
      html("h3", "What sets it apart"),
      html(
        "div.line.difference.head",
        head.map(([text, title]) => html("span.right", { title }, text)),
      ),
      paged(found, line, 6),
    ]
  );
}

function paintPicture({ pixels }, picture, canvas) {
  const [, height, width, channels] = pixels.shape;
  const image = new ImageData(width, height);
  const start = picture * height * width * channels;
  for (let i = 0; i < image.data.length; i++) {
    image.data[i] = i % 4 === 3 ? 255 : pixels[start + (i >> 2) * channels + ((i % 4) % channels)];
  }
  Object.assign(canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function thumbnail(pictures, owner, caption, title = caption) {
  const picture = pictures?.owners.indexOf(owner) ?? -1;
  if (picture < 0) return null;
  const canvas = paintPicture(pictures, picture, html("canvas", { role: "img", "aria-label": printable(title) }));
  return html("figure", { title }, canvas, html("figcaption.clip.soft", caption));
}

/** Some rows of a listing: their images, a table, and the same as CSV. `extras` are further columns for the file. */
function rowSection({ title, listing, pictures, rows, total, fileName, shown, extras = {} }) {
  if (!rows.length) return null;
  function download() {
    const names = Object.keys(listing.texts);
    const line = (row) => [
      ...[listing.ids[row], listing.nodes[row], cut().clusters[listing.nodes[row]]],
      ...names.map((name) => textAt(listing, name, row)),
      ...Object.values(extras).map((valueAt) => valueAt(row)),
    ];
    downloadCsv(fileName, [["id", "node", "cluster", ...names, ...Object.keys(extras)], ...rows.map(line)]);
  }
  const idAt = (row) => String(listing.ids[row]);
  const columns = (shown ?? Object.keys(listing.texts)).filter((name) => listing.texts[name]).slice(0, 3);
  const cell = (spec, text) => html(spec, { title: text }, text);
  const line = (row) => {
    const isMarked = listing === listingOf(view.list) && row === view.row;
    const cells = columns.map((name) => cell("span.clip", textAt(listing, name, row) ?? ""));
    return html(`div.line.member${isMarked ? ".marked" : ""}`, cell("span.id.clip", idAt(row)), cells);
  };
  const pictured = new Set(pictures?.owners);
  const caption = (label) => (label ? `${listing === data.members ? "" : "near "}${label}` : "");
  const picture = (row) => thumbnail(pictures, row, caption(textAt(listing, "label", row)), idAt(row));
  const count =
    rows.length < total - 0.5 ? `${whole(rows.length)} of ${whole(total)} listed` : counted(rows.length, "row");
  return [
    html(
      "h3",
      title,
      html("span.soft", `${count} \u00b7 `, html("button.link", { onclick: download }, "Download CSV")),
    ),
    pictures &&
      paged(
        rows.filter((row) => pictured.has(row)),
        picture,
        16,
        html("div.thumbs"),
      ),
    html(
      "div.line.member.head",
      ["id", ...columns].map((name) => html("span.clip", name)),
    ),
    paged(rows, line, pictures ? 4 : FIRST_LISTED),
  ];
}

const listingOf = (name) => (name === "new" ? data.arrivals?.listing : data.members);

/** The row that was searched for goes first. */
function foundFirst(listing, rows) {
  return listing === listingOf(view.list) && rows.includes(view.row) ? [...new Set([view.row, ...rows])] : rows;
}

/** The members on some nodes; only those of the isolated label, if there is one. */
function memberSection(nodes, fileName, { mix, only }) {
  if (!data.members) {
    const means = nodes.filter((node) => data.pictures?.owners.includes(node));
    const picture = (node) => thumbnail(data.pictures, node, `${node}`, `The mean of node ${node}`);
    return means.length > 0 && [html("h3", "Mean images"), paged(means, picture, 16, html("div.thumbs"))];
  }
  let [title, rows, total] = ["Members", listedOn(data.members, nodes), rowsIn(nodes)];
  if (only >= 0 && data.members.texts[mix === data.labels ? "label" : mix.name]) {
    rows = rows.filter((row) => textAt(data.members, mix === data.labels ? "label" : mix.name, row) === view.only);
    [title, total] = [`Members: ${view.only}`, mixOn(mix, nodes).find(({ level }) => level === only)?.count];
  }
  rows = foundFirst(data.members, rows);
  return rowSection({ title, listing: data.members, pictures: data.pictures, rows, total, fileName });
}
