// The map's geometry, as the text of SVG paths, in units in which neighbours are 1 apart.

const CELL_REACH = 0.71; // from a square cell's centre to its corner
const MIN_STEP = 0.6; // along a direction, for a node to lie that way
const SIDEWAYS_COST = 3;

const centreOf = (node) => lineOf(data.graph.layout.centres, node);
const point = (x, y) => `${x.toFixed(3)},${y.toFixed(3)}`;
const nSides = () => data.graph.layout.corners.shape[0];

function cornerOf(node, corner) {
  const [x, y] = centreOf(node);
  const [dx, dy] = lineOf(data.graph.layout.corners, corner % nSides());
  return point(x + dx, y + dy);
}

function cellShape(node) {
  const corners = range(nSides()).map((corner) => cornerOf(node, corner));
  return `M${corners.join("L")}Z`;
}

/** A slice of a node's disc, between two shares of a turn. One arc cannot be a full circle, so it has three. */
function wedgeShape(node, from, to, radius = data.graph.radii[node]) {
  const [x, y] = centreOf(node);
  const rim = (turn) => point(x + radius * Math.sin(2 * Math.PI * turn), y - radius * Math.cos(2 * Math.PI * turn));
  const arcs = [1, 2, 3].map((third) => `A${point(radius, radius)} 0 0 1 ${rim(from + ((to - from) * third) / 3)}`);
  return `M${point(x, y)}L${rim(from)}${arcs.join("")}Z`;
}

function diamondShape(node, reach) {
  const [x, y] = centreOf(node);
  return `M${point(x, y - reach)}L${point(x + reach, y)}L${point(x, y + reach)}L${point(x - reach, y)}Z`;
}

const lineShape = (nodes) => `M${nodes.map((node) => point(...centreOf(node))).join("L")}`;

/** The sides of these nodes beyond which lies another group, or nothing. */
function outlineShape(nodes, groupOf) {
  let shape = "";
  for (const node of nodes) {
    lineOf(data.graph.layout.across, node).forEach((other, side) => {
      const isBorder = other < 0 || groupOf(other) !== groupOf(node);
      if (isBorder) shape += `M${cornerOf(node, side)}L${cornerOf(node, side + 1)}`;
    });
  }
  return shape;
}

/** The node under the pointer, or null. */
function nodeAt(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform($("map").getScreenCTM().inverse());
  const distanceTo = (node) => Math.hypot(centreOf(node)[0] - x, centreOf(node)[1] - y);
  const nearest = nodeWithLeast(distanceTo);
  return distanceTo(nearest) < CELL_REACH ? nearest : null;
}

/** The nearest node in a direction, across the gaps between slices too. At the rim, it is the node itself. */
function nodeBeyond(from, dx, dy) {
  const [fromX, fromY] = centreOf(from);
  function costOf(other) {
    const x = centreOf(other)[0] - fromX;
    const y = centreOf(other)[1] - fromY;
    const along = x * dx + y * dy;
    if (along <= MIN_STEP) return Infinity;
    const keepsColumn = nSides() === 6 && (other - from) % data.graph.shape[1] === 0; // of two hexagons equally near
    return along + SIDEWAYS_COST * Math.abs(x * dy - y * dx) - (keepsColumn ? 0.01 : 0);
  }
  const nearest = nodeWithLeast(costOf);
  return costOf(nearest) < Infinity ? nearest : from;
}
