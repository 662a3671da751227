// What `explain` and `path` would say, worked out from the nodes' histograms where the page lacks their own answers.

const N_DIFFERENCES = 12;
const MIN_AUC_GAP = 0.005; // any less would read 0.50
const ESTIMATE_DIGITS = 2;
const ABOUT = "\u2248 "; // a tilde would read as a minus sign

/** The mean over some nodes of something that each has, leaving out those where it is blank. */
function meanOn(byNode, nodes, sizes) {
  const filled = nodes.filter((node) => !Number.isNaN(byNode[node]));
  return sum(filled.map((node) => byNode[node] * sizes[node])) / sumOn(sizes, filled);
}

/** The first position at which the running sum of some weights reaches half of their total; -1 if there are none. */
function halfwayPosition(weights) {
  let left = (sum(weights) / 2) * (1 - ROUNDING);
  return weights.findIndex((weight) => {
    left -= weight;
    return weight > 0 && left <= 0;
  });
}

/** {value, isExact}. The histograms give the bin that holds the median, and the nodes' own medians its place there. */
function medianOn(column, nodes, sizes) {
  if (nodes.length === 1) return { value: column.medians[nodes[0]], isExact: true };
  const filledShares = sharesOn(column, nodes, sizes).map((share, bin) => (column.bars[bin] === BLANK ? 0 : share));
  const bin = halfwayPosition(filledShares);
  if (bin < 0) return { value: NaN, isExact: true };
  const filled = nodes.filter((node) => !Number.isNaN(column.medians[node]));
  const rising = byFalling(filled, (node) => -column.medians[node]);
  const middleNode = rising[halfwayPosition(rising.map((node) => sizes[node]))];
  const value = Math.max(column.lows[bin], Math.min(column.highs[bin], column.medians[middleNode]));
  return { value, isExact: column.lows[bin] === column.highs[bin] };
}

/** A number's typical value on each of two sets of nodes, as text: the medians or, if they are equal, the means. */
function typicalTexts(column, sides, sizes) {
  let typical = sides.map((nodes) => medianOn(column, nodes, sizes));
  if (typical[0].value === typical[1].value) {
    typical = sides.map((nodes) => ({ value: meanOn(column.means, nodes, sizes), isExact: true }));
  }
  return typical.map(({ value, isExact }) => {
    const digits = digitsToTellApart(typical[0].value, typical[1].value, isExact ? SHOWN_DIGITS : ESTIMATE_DIGITS);
    return isExact ? number(value, digits) : ABOUT + number(value, digits);
  });
}

function nodesBesides(nodes) {
  const taken = new Set(nodes);
  return allNodes().filter((node) => !taken.has(node));
}

/** How one column sets some nodes apart, as {name, auc, shares}. A category goes by its most telling level. */
function scoreColumn(column, inside, outside) {
  const { sizes } = data.columns;
  if (!column.levels) {
    const shareOutside = sumOn(sizes, outside) / sum(sizes);
    return { name: column.name, auc: 0.5 + meanOn(column.ranks, inside, sizes) / shareOutside };
  }
  const here = sharesOn(column, inside);
  const rest = sharesOn(column, outside);
  const gap = (level) => Math.abs(here[level] - rest[level]) + ROUNDING * here[level];
  const level = column.is_flag ? 1 : byFalling(range(here.length), gap)[0];
  const name = column.is_flag ? column.name : `${column.name} = ${column.levels[level]}`;
  return { name, auc: 0.5 + (here[level] - rest[level]) / 2, shares: [here[level], rest[level]] };
}

/** The columns that best tell some nodes from the rest, in the form of Python's `ShownDifference`. */
function estimateDifferences(inside) {
  const { columns, alike, sizes } = data.columns;
  const outside = nodesBesides(inside);
  if (!sumOn(sizes, inside) || !sumOn(sizes, outside)) return [];
  const scores = columns.map((column) => scoreColumn(column, inside, outside));
  const gap = (at) => Math.abs(scores[at].auc - 0.5);
  const telling = range(columns.length).filter((at) => gap(at) >= MIN_AUC_GAP);
  const found = [];
  const folded = new Set();
  for (const at of byFalling(telling, gap)) {
    if (folded.has(at) || found.length === N_DIFFERENCES) continue;
    const twins = [...alike[at]].filter((other) => !folded.has(other));
    for (const each of [at, ...twins]) folded.add(each);
    const { name, auc, shares } = scores[at];
    const [here, rest] = shares ? shares.map(percent) : typicalTexts(columns[at], [inside, outside], sizes);
    found.push({
      name,
      column: columns[at].name,
      inside: here,
      outside: rest,
      auc: Math.max(0, Math.min(1, auc)).toFixed(2),
      alike: twins.map((other) => columns[other].name),
      n_alike: twins.length,
    });
  }
  return found;
}

/** How one column changes between two nodes: its `size` as `path` ranks it, and how far its mean `move`s. */
function scoreShift(column, from, to, sizes) {
  const before = sharesOn(column, [from], sizes);
  const after = sharesOn(column, [to], sizes);
  const gains = after.map((share, bin) => share - before[bin]);
  if (column.levels) {
    const size = sum(gains.map(Math.abs)) / 2;
    const lost = column.levels[gains.indexOf(Math.min(...gains))];
    const won = column.levels[gains.indexOf(Math.max(...gains))];
    return { size, move: size, texts: column.is_flag ? [percent(before[1]), percent(after[1])] : [lost, won] };
  }
  let runningGain = 0;
  const size = largest(gains.map((gain) => Math.abs((runningGain += gain))));
  const move = Math.abs(column.scaled_means[to] - column.scaled_means[from]);
  return { size, move, texts: typicalTexts(column, [[from], [to]], sizes) };
}

/** The columns that change most from one node to another, in the form of Python's `ShownShift`. */
function estimateShifts(from, to, { columns, sizes }) {
  if (!sizes[from] || !sizes[to]) return [];
  const scored = columns.map((column) => ({ column: column.name, ...scoreShift(column, from, to, sizes) }));
  return scored
    .filter(({ size, move }) => size > ROUNDING && move > ROUNDING)
    .sort((a, b) => (Math.abs(a.size - b.size) > ROUNDING ? b.size - a.size : b.move - a.move))
    .map(({ column, texts: [before, after] }) => ({ column, before, after }));
}
