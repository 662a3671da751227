// Counts from the page's data. Python left a sum for each node, so a cluster is a matter of adding up.

/** The page's `Content`. It is set in app.js. */
let data;

const BLANK = -1; // the level of rows that have none
const ROUNDING = 1e-9; // what adding up shares may leave

const range = (length) => Array.from({ length }, (_, i) => i);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const product = (values) => values.reduce((a, b) => a * b, 1);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const byFalling = (items, key) => [...items].sort((a, b) => key(b) - key(a));
const sumOn = (byNode, nodes) => sum(nodes.map((node) => byNode[node]));

const allNodes = () => range(data.graph.counts.length);
const cut = () => data.cuts[view.k];
const nodesOf = (cluster) => allNodes().filter((node) => cut().clusters[node] === cluster);
const rowsIn = (nodes) => sumOn(data.graph.counts, nodes);
const holdsRows = () => data.held_counts.some(Boolean);

/** The nodes of each cluster. */
function clusterMembers() {
  const members = range(view.k).map(() => []);
  cut().clusters.forEach((cluster, node) => members[cluster].push(node));
  return members;
}

/** The node that has the least of something. */
function nodeWithLeast(costOf) {
  const costs = allNodes().map(costOf);
  return costs.indexOf(-largest(costs.map((cost) => -cost)));
}

function coordinatesOf(node) {
  const { shape } = data.graph;
  return shape.map((side, axis) => Math.floor(node / product(shape.slice(axis + 1))) % side);
}

/** Each node's count of one level of a mix. */
function levelByNode(mix, level) {
  const { starts, columns, values } = mix.counts;
  return allNodes().map((node) => {
    const counts = values.subarray(starts[node], starts[node + 1]);
    if (level === BLANK) return Math.round(mix.totals[node] - sum(counts));
    return counts[columns.subarray(starts[node], starts[node + 1]).indexOf(level)] ?? 0;
  });
}

/** The levels on some nodes as {level, count, share}, the commonest first. Shares are of all rows, blanks included. */
function mixOn(mix, nodes) {
  const { starts, columns, values } = mix.counts;
  const counts = new Map();
  for (const node of nodes) {
    for (let i = starts[node]; i < starts[node + 1]; i++) {
      counts.set(columns[i], (counts.get(columns[i]) ?? 0) + values[i]);
    }
  }
  const total = sumOn(mix.totals, nodes);
  counts.set(BLANK, total - sum([...counts.values()]));
  const parts = [...counts].map(([level, count]) => ({ level, count, share: count / total }));
  const visible = parts.filter(({ count }) => Math.round(count) > 0);
  return byFalling(visible, ({ count }) => count);
}

/** The share of some nodes' rows in each bin or level of a column. `sizes` are those of its `Distributions`. */
function sharesOn(column, nodes, sizes = data.columns.sizes) {
  const shares = new Float64Array(column.counts.shape[1]);
  const total = sumOn(sizes, nodes);
  for (const node of nodes) {
    const counts = lineOf(column.counts, node);
    const nSampled = sum(counts);
    if (nSampled === 0) continue;
    counts.forEach((count, bin) => (shares[bin] += (count / nSampled) * (sizes[node] / total)));
  }
  return shares;
}

const columnNamed = (name, distributions = data.columns) => distributions.columns.find((each) => each.name === name);
