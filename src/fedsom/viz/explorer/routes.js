// The cheapest route over the page's `RouteGraph`, by Dijkstra's method.

/** The hops that leave a point. */
function hopsFrom(point) {
  const { first_hops } = data.routes;
  return range(first_hops[point + 1] - first_hops[point]).map((offset) => first_hops[point] + offset);
}

/** The points from `start` to `end`, each as {point, distance} with the length of the hop that reached it. */
function cheapestRoute(start, end) {
  const { nodes, targets, cost_bytes, lengths, is_open } = data.routes;
  const costs = new Float64Array(cost_bytes.buffer, cost_bytes.byteOffset, targets.length);
  const lastHops = new Map(hopsFrom(end).map((hop) => [targets[hop], hop]));
  const totals = new Float64Array(nodes.length).fill(Infinity);
  const arrivals = new Map(); // for each point that was reached: whence, and by which hop
  const frontier = new Set([start]);
  totals[start] = 0;

  function tryHop(from, to, hop) {
    if (totals[from] + costs[hop] >= totals[to]) return;
    totals[to] = totals[from] + costs[hop];
    arrivals.set(to, { from, hop });
    frontier.add(to);
  }
  for (let point = start; point !== end; point = nearestOf(frontier, totals)) {
    frontier.delete(point);
    for (const hop of hopsFrom(point)) if (is_open[hop] || point === start) tryHop(point, targets[hop], hop);
    if (lastHops.has(point)) tryHop(point, end, lastHops.get(point));
  }

  const route = [];
  for (let point = end; point !== start; point = arrivals.get(point).from) {
    route.unshift({ point, distance: lengths[arrivals.get(point).hop] });
  }
  return [{ point: start, distance: 0 }, ...route];
}

/** A plain scan: the graph has some thousands of points at most. */
function nearestOf(points, totals) {
  let nearest = null;
  for (const point of points) if (nearest === null || totals[point] < totals[nearest]) nearest = point;
  return nearest;
}
