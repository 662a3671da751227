// What the map can be coloured by.

const OTHER = "var(--other)";
const TRIMMED_SHARE = 0.01; // of nodes at each end of a colour scale: one wild node must not use it up
const RAMP_STEPS = 96; // few enough that cells of one colour can share a path

const levelColor = (level) => (level === BLANK ? "var(--blank)" : (data.colors[level] ?? OTHER));
const levelName = (mix, level) => (level === BLANK ? mix.blank_name : mix.levels[level]);
const clusterColor = (cluster) => data.colors[cut().colors[cluster]];
const mixKey = (mix) => (mix === data.labels ? "label" : `column:${mix.name}`);
const allMixes = () => [data.labels, ...data.mixes].filter(Boolean);
const mixOfColor = (color) => allMixes().find((mix) => mixKey(mix) === color);

/** A level as `view.only` holds it. */
const onlyText = (mix, level) => (level === BLANK ? "" : mix.levels[level]);

/** The entries of the colour menu as [key, name], in groups. */
function colorChoices() {
  const ofMap = [
    data.labels && ["label", "Label"],
    ["cluster", "Cluster"],
    ["density", "Density"],
    ["umatrix", "U-matrix"],
  ];
  const names = new Set([...data.mixes, ...data.columns.columns].map(({ name }) => name));
  return { Map: ofMap.filter(Boolean), Columns: [...names].map((name) => [`column:${name}`, columnName(name)]) };
}

/**
 * The present colouring. `partsOf(node)` gives a node's colours as [color, share].
 * One by a mix also has `mix`, `colorOf(level)` and the isolated level `only`; one by a number has `values`.
 */
function coloring() {
  const mix = mixOfColor(view.color);
  if (mix) return mixColoring(mix);
  if (view.color === "cluster") return { only: null, partsOf: (node) => [[clusterColor(cut().clusters[node]), 1]] };
  if (view.color === "umatrix") return rampColoring("Distance to neighbours", data.u_matrix, false, number);
  if (view.color === "density") {
    const counts = Float64Array.from(data.graph.counts, (count) => count || NaN);
    return rampColoring("Rows on the node", counts, true, (count) => whole(count || 0));
  }
  const column = columnNamed(view.color.slice("column:".length));
  if (!column.levels) return rampColoring(`Mean of ${columnName(column.name)}`, column.means, column.is_logged, number);
  const shares = allNodes().map((node) => (data.columns.sizes[node] ? sharesOn(column, [node])[1] : NaN));
  return rampColoring(column.name, shares, false, percent);
}

function mixColoring(mix) {
  const only = view.only === null ? null : mix.levels.indexOf(view.only); // "" is no level, and so gives BLANK
  function colorOf(level) {
    if (only === null) return levelColor(level);
    return level === only ? (data.colors[level] ?? "var(--ink)") : levelColor(BLANK);
  }
  function partsOf(node) {
    const shares = new Map();
    for (const { level, share } of mixOn(mix, [node])) {
      shares.set(colorOf(level), (shares.get(colorOf(level)) ?? 0) + share);
    }
    return shares.size > 0 ? [...shares] : [[levelColor(BLANK), 1]];
  }
  return { mix, only, colorOf, partsOf };
}

function rampColoring(title, values, isLogged, format) {
  const rising = Float64Array.from(values).filter(Number.isFinite).sort();
  const nTrimmed = Math.floor(rising.length * TRIMMED_SHARE);
  const isFlatWithin = rising[nTrimmed] === rising.at(-1 - nTrimmed);
  const low = rising[isFlatWithin ? 0 : nTrimmed] ?? NaN;
  const high = rising.at(isFlatWithin ? -1 : -1 - nTrimmed) ?? NaN;
  const unit = rising.map(Math.abs).filter(Boolean).sort().at(nTrimmed) ?? 1;
  const bend = (value) => (isLogged ? Math.asinh(value / unit) : value);
  const unbend = (bent) => (isLogged ? Math.sinh(bent) * unit : bent);

  const ticks = [low, unbend((bend(low) + bend(high)) / 2), high].map((tick) => format(tick));
  if (rising[0] < low) ticks[0] = `\u2264 ${ticks[0]}`;
  if (rising.at(-1) > high) ticks[2] = `\u2265 ${ticks[2]}`;
  function colorOf(value) {
    if (Number.isNaN(value)) return "var(--empty)";
    const place = (bend(value) - bend(low)) / (bend(high) - bend(low)) || 0;
    return rampColor(Math.max(0, Math.min(1, place)));
  }
  return { title, values, format, ticks, only: null, partsOf: (node) => [[colorOf(values[node]), 1]] };
}

function rampColor(place) {
  const along = (Math.round(place * RAMP_STEPS) / RAMP_STEPS) * (data.ramp.length - 1);
  const below = data.ramp[Math.floor(along)];
  const above = data.ramp[Math.ceil(along)];
  return `color-mix(in srgb, ${above} ${((along % 1) * 100).toFixed(1)}%, ${below})`;
}

const labelLevel = (label) => data.labels?.levels.indexOf(label) ?? BLANK;

/** The colour of a path's step: that of the row's own label, if the map is coloured by label; else that of its node. */
function stepColor(path, { node, row }, colors) {
  if (view.color === "label") return colors.colorOf(labelLevel(cellAt(path.listing, "label", row)));
  const [[mainColor]] = colors.partsOf(node);
  return mainColor;
}
