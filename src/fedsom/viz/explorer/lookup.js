// Answers from the page's data. Python left a sum for each node, so a cluster is a matter of adding up.

/** The page's `Content`, and what is being looked at. Both are set in app.js. */
let data, view;

const allNodes = () => range(data.ground.counts.length);
const cut = () => data.cuts[view.k];
const nodesOf = (cluster) => allNodes().filter((node) => cut().clusters[node] === cluster);
const rowsIn = (nodes) => sum(nodes.map((node) => data.ground.counts[node]));
const textAt = (listing, name, row) => listing.texts[name]?.levels[listing.texts[name].codes[row]];

function coordinatesOf(node) {
  return data.ground.shape.map((side, axis) => {
    return Math.floor(node / data.ground.shape.slice(axis + 1).reduce((a, b) => a * b, 1)) % side;
  });
}

/** Each node's count of one level. */
function levelByNode(mix, level) {
  const { starts, at, values } = mix.counts;
  return allNodes().map((node) => {
    const place = at.subarray(starts[node], starts[node + 1]).indexOf(level);
    return place < 0 ? 0 : values[starts[node] + place];
  });
}

/** The levels on some nodes as {level, count, share}, the commonest first. Level -1 is the blanks. */
function mixOn(mix, nodes) {
  const { starts, at, values } = mix.counts;
  const counts = new Map();
  for (const node of nodes) {
    for (let i = starts[node]; i < starts[node + 1]; i++) counts.set(at[i], (counts.get(at[i]) ?? 0) + values[i]);
  }
  const total = sum(nodes.map((node) => mix.totals[node]));
  counts.set(-1, total - sum([...counts.values()]));
  const parts = [...counts].map(([level, count]) => ({ level, count, share: count / total }));
  return byFalling(
    parts.filter((part) => part.count >= 0.5),
    (part) => part.count,
  );
}

/** The listed rows on some nodes. The nodes take turns, so that the first few rows show the whole range. */
function listedOn(listing, nodes) {
  const taken = new Map(nodes.map((node) => [node, 0]));
  const turns = [];
  listing.nodes.forEach((node, row) => {
    if (!taken.has(node)) return;
    (turns[taken.get(node)] ??= []).push(row);
    taken.set(node, taken.get(node) + 1);
  });
  return turns.flat();
}

/** The share of some nodes' rows in each bin or level of a column. */
function sharesOn(column, nodes) {
  const shares = new Float64Array(column.counts.shape[1]);
  const total = sum(nodes.map((node) => data.columns.sizes[node]));
  for (const node of nodes) {
    const counts = lineOf(column.counts, node);
    const weight = data.columns.sizes[node] / (total * sum(counts)) || 0;
    counts.forEach((count, bin) => (shares[bin] += count && count * weight));
  }
  return shares;
}

function meanOn(byNode, nodes) {
  const held = nodes.filter((node) => !Number.isNaN(byNode[node]));
  const sizes = data.columns.sizes;
  return sum(held.map((node) => byNode[node] * sizes[node])) / sum(held.map((node) => sizes[node]));
}

function medianOn(column, nodes) {
  if (nodes.length === 1) return { value: column.medians[nodes[0]], exact: true };
  const shares = sharesOn(column, nodes).map((share, bin) => (column.bars[bin] < 0 ? 0 : share));
  let left = sum(shares) / 2 - 1e-9;
  const bin = shares.findIndex((share) => share > 0 && (left -= share) <= 0);
  return bin < 0 ? { value: NaN, exact: true } : { value: column.values[bin], exact: column.exact[bin] };
}

/** A number's typical value on each of two sets of nodes, as text: the medians or, if they are equal, the means. */
function typicalValues(column, sides) {
  const medians = sides.map((nodes) => medianOn(column, nodes));
  if (medians[0].value === medians[1].value) return sides.map((nodes) => number(meanOn(column.means, nodes)));
  return medians.map(({ value, exact }) => (exact ? "" : "~") + number(value));
}

/** The columns that best tell some nodes from the rest, by the AUC, as `fedsom explain` ranks them. */
function differences(inside, most) {
  const { columns, alike, sizes } = data.columns;
  const within = new Set(inside);
  const outside = allNodes().filter((node) => !within.has(node));
  const [nInside, nOutside] = [inside, outside].map((nodes) => sum(nodes.map((node) => sizes[node])));
  if (!nInside || !nOutside) return [];

  const scored = columns.map((column, at) => {
    if (!column.levels) return { at, column, auc: 0.5 + meanOn(column.ranks, inside) * (1 + nInside / nOutside) };
    const [here, rest] = [inside, outside].map((nodes) => sharesOn(column, nodes));
    const gap = (level) => Math.abs(here[level] - rest[level]) + 1e-9 * here[level];
    const level = column.is_flag ? 1 : byFalling(range(here.length), gap)[0];
    const name = column.is_flag ? column.name : `${column.name} = ${column.levels[level]}`;
    return { at, column, name, auc: 0.5 + (here[level] - rest[level]) / 2, shares: [here[level], rest[level]] };
  });
  const found = [];
  const folded = new Set();
  for (const entry of byFalling(scored, ({ auc }) => Math.abs(auc - 0.5))) {
    if (found.length === most || !(Math.abs(entry.auc - 0.5) >= 0.005)) break;
    if (folded.has(entry.at)) continue;
    const same = [...alike[entry.at]].filter((other) => !folded.has(other));
    [entry.at, ...same].forEach((other) => folded.add(other));
    const typical = entry.shares?.map(percent) ?? typicalValues(entry.column, [inside, outside]);
    found.push({
      name: entry.column.name,
      ...entry,
      inside,
      outside,
      typical,
      alike: same.map((i) => columns[i].name),
    });
  }
  return found;
}

/** The columns that change most from one node to another, as `fedsom path` ranks them, but from their bins. */
function shiftsBetween(from, to) {
  if (!data.columns.sizes[from] || !data.columns.sizes[to]) return [];
  const shifts = data.columns.columns.map((column) => {
    const [before, after] = [from, to].map((node) => sharesOn(column, [node]));
    const gains = after.map((share, bin) => share - before[bin]);
    if (column.levels) {
      const size = sum(gains.map(Math.abs)) / 2;
      const [lost, won] = [Math.min, Math.max].map((pick) => column.levels[gains.indexOf(pick(...gains))]);
      return { column, size, move: size, values: column.is_flag ? [before[1], after[1]].map(percent) : [lost, won] };
    }
    let gap = 0;
    const size = Math.max(...gains.map((gain) => Math.abs((gap += gain))));
    const move = Math.abs(column.scaled_means[to] - column.scaled_means[from]);
    return { column, size, move, values: typicalValues(column, [[from], [to]]) };
  });
  const ranked = (a, b) => (Math.abs(a.size - b.size) > 1e-9 ? b.size - a.size : b.move - a.move);
  return shifts.filter(({ size, move }) => size > 1e-9 && move > 1e-7).sort(ranked);
}

/** The steps as {node, row, distance}, and the distance straight across; null if an end is not in the table. */
function routeBetween(from, to) {
  if (!data.routes?.nodes.includes(from) || !data.routes.nodes.includes(to)) return null;
  const { nodes, ends, stops, before, distances } = data.routes;
  const apart = (a, b) => (a === b ? 0 : a < b ? apart(b, a) : distances[(a * (a - 1)) / 2 + b]);
  const [first, last] = [nodes.indexOf(from), nodes.indexOf(to)];
  const places = [last];
  while (places[0] !== first) places.unshift(lineOf(before, first)[places[0]]);
  const steps = places.map((place, i) => ({
    node: nodes[place],
    row: (place === first || place === last ? ends : stops)[place],
    distance: apart(place, places[i - 1] ?? place),
  }));
  return { steps, direct: apart(first, last) };
}
