// What the map can be coloured by, and the legend for it.

const OTHER = "var(--other)";
const MOST_IN_LEGEND = 400;

const levelColor = (level) => (level < 0 ? "var(--blank)" : (data.colors[level] ?? OTHER));
const levelName = (mix, level) => mix.levels[level] ?? (data.is_shareable ? "(blank or withheld)" : "(blank)");
const clusterColor = (cluster) => data.colors[cut().colors[cluster]];
const mixKey = (mix) => (mix === data.labels ? "label" : `column:${mix.name}`);
const allMixes = () => [data.labels, ...data.mixes].filter(Boolean);

/** The entries of the colour menu as [key, name], in groups. */
function colorChoices() {
  const names = new Set([...data.mixes, ...data.columns.columns].map(({ name }) => name));
  const own = [
    ["cluster", "Cluster"],
    ["density", "Density"],
    ["umatrix", "U-matrix"],
  ];
  return {
    Map: [...(data.labels ? [["label", "Label"]] : []), ...own],
    Columns: [...names].map((name) => [`column:${name}`, columnName(name)]),
  };
}

/** Either `mix` or `values` is set, unless it is by cluster. `partsOf(node)` gives its colours as [color, share]. */
function coloring() {
  const mix = allMixes().find((each) => mixKey(each) === view.color);
  if (mix) return mixColoring(mix);
  if (view.color === "cluster") return { partsOf: (node) => [[clusterColor(cut().clusters[node]), 1]] };
  if (view.color === "umatrix") return rampColoring("Distance to neighbours", data.u_matrix, false, number);
  if (view.color === "density") {
    return rampColoring(
      "Rows on the node",
      Float64Array.from(data.ground.counts, (count) => count || NaN),
      true,
      whole,
    );
  }
  const column = data.columns.columns.find(({ name }) => `column:${name}` === view.color);
  if (!column.levels) return rampColoring(`Mean of ${columnName(column.name)}`, column.means, column.is_logged, number);
  const shares = allNodes().map((node) => (data.columns.sizes[node] ? sharesOn(column, [node])[1] : NaN));
  return rampColoring(column.name, shares, false, percent);
}

function mixColoring(mix) {
  const only = mix.levels.indexOf(view.only);
  const isolated = (level) => (level !== only ? levelColor(-1) : (data.colors[level] ?? "var(--ink)"));
  const colorOf = only < 0 ? levelColor : isolated;
  function partsOf(node) {
    const shares = new Map();
    for (const { level, share } of mixOn(mix, [node])) {
      shares.set(colorOf(level), (shares.get(colorOf(level)) ?? 0) + share);
    }
    return shares.size ? [...shares] : [[levelColor(-1), 1]];
  }
  return { mix, only, colorOf, partsOf };
}

function rampColoring(title, values, logged, format) {
  const sorted = Float64Array.from(values).filter(Number.isFinite).sort();
  const trim = Math.floor(sorted.length / 100); // one wild node must not use up the scale
  const [low, high] = [trim, 0].map((n) => [sorted[n], sorted.at(-1 - n)]).find(([a, b], i) => i || a < b);
  const unit = logged && (sorted.map(Math.abs).filter(Boolean).sort().at(trim) ?? 1);
  const [bend, unbend] = logged ? [(x) => Math.asinh(x / unit), (x) => Math.sinh(x) * unit] : [Number, Number];
  const place = (value) => Math.max(0, Math.min(1, (bend(value) - bend(low)) / (bend(high) - bend(low)) || 0));
  const ticks = [low, unbend((bend(low) + bend(high)) / 2), high].map((tick) => format(tick ?? NaN));
  if (sorted[0] < low) ticks[0] = `\u2264 ${ticks[0]}`;
  if (sorted.at(-1) > high) ticks[2] = `\u2265 ${ticks[2]}`;
  const partsOf = (node) => [[Number.isNaN(values[node]) ? "var(--empty)" : rampColor(place(values[node])), 1]];
  return { title, values, format, ticks, partsOf };
}

function rampColor(place) {
  const along = (Math.round(place * 96) / 96) * (data.ramp.length - 1);
  const [a, b] = [Math.floor(along), Math.ceil(along)].map((stop) => data.ramp[stop]);
  return `color-mix(in srgb, ${b} ${((along % 1) * 100).toFixed(1)}%, ${a})`;
}

/** That of the row's own label, if the map is coloured by label; else that of its node. */
function stepColor({ node, row }, colors) {
  if (view.color !== "label") return colors.partsOf(node)[0][0];
  return colors.colorOf(data.labels.levels.indexOf(textAt(data.members, "label", row)));
}

function legendOf(colors) {
  const key = [
    !colors.values && !view.images && `A disc grows with its node's rows${colors.only >= 0 ? " of this kind" : ""}.`,
    !colors.values && !view.images && view.edges && "Thicker edges cost less.",
    "Lines part the clusters.",
    view.new && `\u25c6 marks ${pickedArrivals().name}.`,
  ];
  const body = colors.values ? rampLegend(colors) : colors.mix ? mixLegend(colors) : clusterLegend();
  return [body, html("p.key.soft.small", key.filter(Boolean).join(" "))];
}

function rampLegend({ title, ticks }) {
  const ramp = html("div.ramp", { style: { background: `linear-gradient(to right, ${data.ramp.join()})` } });
  return [
    html("h3.clip", { title }, title),
    html(
      "div",
      ramp,
      html(
        "div.ends",
        ticks.map((tick) => html("span", tick)),
      ),
    ),
  ];
}

function mixLegend({ mix, only, colorOf }) {
  const parts = mixOn(mix, allNodes()).sort((a, b) => (a.level >>> 0) - (b.level >>> 0)); // the blanks go last
  const listed = parts.filter(({ level }) => level < MOST_IN_LEGEND || level === only);
  const entries = listed.map(({ level, count }) => {
    const toggle = () => change({ ...NOTHING_CHOSEN, only: level === only ? null : mix.levels[level] });
    const color = level === only ? colorOf(level) : levelColor(level);
    return legendEntry(color, levelName(mix, level), count, only >= 0 && level === only, toggle);
  });
  const [nUnlisted, nCounted] = [parts.length - listed.length, sum(mix.totals)];
  return [
    html("h3.clip", mix.levels.length > data.colors.length ? `${mix.name} (${whole(mix.levels.length)})` : mix.name),
    html("div.levels", entries, nUnlisted > 0 && html("p.soft", `Search for the other ${whole(nUnlisted)}.`)),
    Math.abs(nCounted - rowsIn(allNodes())) > 0.5 && html("p.soft.small", `Among ${counted(nCounted, "row")}.`),
  ];
}

function clusterLegend() {
  const entries = clusterMembers()
    .slice(0, MOST_IN_LEGEND)
    .map((nodes, cluster) => {
      const isChosen = cluster === view.cluster;
      const toggle = () => choose({ cluster: isChosen ? null : cluster });
      return legendEntry(clusterColor(cluster), `Cluster ${cluster}`, rowsIn(nodes), isChosen, toggle);
    });
  return [html("h3", "clusters"), html("div.levels", entries)];
}

/** The nodes of each cluster. */
function clusterMembers() {
  const members = range(view.k).map(() => []);
  cut().clusters.forEach((cluster, node) => members[cluster].push(node));
  return members;
}

function legendEntry(color, name, count, isPressed, onclick) {
  const attributes = { title: name, "aria-pressed": isPressed, onclick };
  return html("button.level", attributes, dot(color), html("span.clip", name), html("span.soft.small", whole(count)));
}
