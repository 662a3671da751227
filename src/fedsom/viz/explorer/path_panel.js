// A path between two nodes.

const SHIFTS_PER_HOP = 3;
const N_RIDGES = 3;
const MANY_STEPS = 12; // beyond it, each step's histogram is lower

/** The chosen path, or {refusal} with the reason why there is none; null if none is chosen, or it has not yet come. */
function chosenPath() {
  if (view.to === null) return null;
  const lacking = [view.node, view.to].find((node) => data.held_counts[node] === 0);
  if (lacking === undefined) return source().path(view.node, view.to);
  const isEmpty = data.graph.counts[lacking] === 0;
  const why = isEmpty ? `node ${lacking} is empty` : `the map holds no row of node ${lacking}, only its count`;
  return { refusal: `A path goes through real rows, and ${why}.` };
}

function pathPanel(path, colors) {
  const title = `Node ${view.node} \u2192 node ${view.to}`;
  if (!path) return [heading(title, ""), waiting()];
  if (path.refusal) return heading(title, path.refusal);
  const { listing, steps, direct } = path;
  const longest = largest(steps.map(({ distance }) => distance));
  const straight = direct === null ? "" : `; going straight is ${direct.toFixed(2)}`;
  const nHops = several(steps.length - 1, "hop");
  const summary = `${nHops} through real rows. The largest is ${longest.toFixed(2)}${straight}.`;
  const download = html("button.link", { onclick: () => downloadPath(path) }, "Download CSV");
  const picture = ({ row }, i) =>
    thumbnail(listing.pictures, row, cellText(listing, "label", row) || `${i}`, idAt(listing, row));
  const showsImages = Boolean(data.node_pictures);
  return [
    heading(title, summary),
    showsImages ? [html("h3", "The images on the way"), html("div.thumbs", steps.map(picture))] : ridges(path, colors),
    html("h3", showsImages ? "Steps" : "What shifts at each hop", html("span.soft", download)),
    steps.map((step, i) => stepLine(listing, step, i)),
    !showsImages && remark(shiftsRemark(path)),
    commandLine(`path MAP node:${view.node} node:${view.to}`),
  ];
}

function shiftsRemark({ isExact }) {
  const whose = "Shifts are of the nodes' typical rows, not of the rows named.";
  return isExact ? whose : `${whose} They are worked out from histograms, so the command's can differ a little.`;
}

function stepLine(listing, { node, row, distance, shifts }, i) {
  const id = idAt(listing, row);
  const label = cellAt(listing, "label", row);
  const labelled = label && [dot(levelColor(labelLevel(label))), html("b.clip", label)];
  const name = html(
    "span.level",
    labelled,
    idLink(id, () => chooseRow(id, node)),
  );
  const nodeLink = html("button.link", { onclick: () => choose({ node }) }, `node ${node}`);
  const where = html("span.soft.small", i > 0 && `hop ${distance.toFixed(2)} \u00b7 `, nodeLink);
  const shown = data.node_pictures ? [] : shifts.slice(0, SHIFTS_PER_HOP);
  const details = html(
    "div",
    html("div.between", name, where),
    shown.map((shift) => shiftLine(shift)),
  );
  return html("div.line.step", html("span.number", String(i)), details);
}

function downloadPath({ listing, steps }) {
  const rows = steps.map(({ row }) => row);
  const [header, ...lines] = linesOf(listing, rows);
  const ownName = (name) => (header.includes(name) ? `path_${name}` : name);
  const shiftText = ({ column, before, after }) => `${column}: ${before} -> ${after}`;
  const withHop = (line, i) => {
    const shifts = steps[i].shifts.slice(0, SHIFTS_PER_HOP).map(shiftText);
    return [...line, steps[i].distance, shifts.join("; ")];
  };
  const blob = csvBlob([[...header, ownName("distance"), ownName("shifts")], ...lines.map(withHop)]);
  saveCsv(`path-node-${view.node}-to-node-${view.to}`, blob);
}

/** The columns that differ most between a path's two ends, less those that say the same as an earlier one. */
function ridgeColumns(steps) {
  const { columns, alike } = pathColumns();
  const chosen = [];
  for (const shift of estimateShifts(steps[0].node, steps.at(-1).node, pathColumns())) {
    const at = columns.findIndex(({ name }) => name === shift.column);
    if (!alike[at].some((other) => chosen.includes(other))) chosen.push(at);
  }
  return chosen.slice(0, N_RIDGES).map((at) => columns[at]);
}

/** The distribution of those columns at each step. */
function ridges(path, colors) {
  const columns = ridgeColumns(path.steps);
  if (columns.length === 0) return null;
  const height = path.steps.length > MANY_STEPS ? 11 : 16;
  function stepCells(step, i) {
    const fill = colors.values || colors.only !== null ? "var(--accent)" : stepColor(path, step, colors);
    const histogram = (column) => spark(height, { bars: barsOn(column, [step.node], pathColumns().sizes), fill });
    return [html("span.soft", String(i)), columns.map(histogram)];
  }
  const ends = (column) => scaleEnds(column.levels ? [] : [...column.ends].map((end) => number(end)));
  const names = columns.map(({ name }) => columnLink(name));
  const cells = [html("span"), names, path.steps.map(stepCells), html("span"), columns.map(ends)];
  const style = { gridTemplateColumns: `auto repeat(${columns.length}, minmax(0, 1fr))` };
  return [html("h3", "From end to end"), html("div.ridges", { style }, cells)];
}
