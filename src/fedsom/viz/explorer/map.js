// Drawing the map. Shapes of one colour share one SVG path, so ten thousand nodes are still few elements.

const MOSAIC_CELL = 56;
const MOSAIC_SIDE = 4096;

const centreOf = (node) => lineOf(data.ground.layout.centres, node);
const point = (x, y) => `${x.toFixed(3)},${y.toFixed(3)}`;
const nSides = () => data.ground.layout.corners.shape[0];

/** In the map's units, a size that is readable on the screen. */
let textSize;

function cornerOf(node, corner) {
  const [[x, y], [dx, dy]] = [centreOf(node), lineOf(data.ground.layout.corners, corner % nSides())];
  return point(x + dx, y + dy);
}

const cellShape = (node) =>
  `M${range(nSides())
    .map((corner) => cornerOf(node, corner))
    .join("L")}Z`;

/** A slice of a node's disc, between two fractions of a turn. */
function wedgeShape(node, from, to, r = data.ground.radii[node]) {
  const [x, y] = centreOf(node);
  const rim = (turn) => point(x + r * Math.sin(2 * Math.PI * turn), y - r * Math.cos(2 * Math.PI * turn));
  const arc = (turn) => `A${point(r, r)} 0 0 1 ${rim(turn)}`;
  return `M${point(x, y)}L${rim(from)}${[1, 2, 3].map((third) => arc(from + ((to - from) * third) / 3)).join("")}Z`;
}

function diamondShape(node, r) {
  const [x, y] = centreOf(node);
  return `M${point(x, y - r)}L${point(x + r, y)}L${point(x, y + r)}L${point(x - r, y)}Z`;
}

/** The sides of these nodes beyond which lies another group, or nothing. */
function outlineShape(nodes, groupOf) {
  const sides = nodes.flatMap((node) => {
    return [...lineOf(data.ground.layout.across, node)].map((other, side) => {
      return other >= 0 && groupOf(other) === groupOf(node)
        ? ""
        : `M${cornerOf(node, side)}L${cornerOf(node, side + 1)}`;
    });
  });
  return sides.join("");
}

/** From pairs of [key, shape], one path for each key. */
function merged(pairs, pathOf) {
  const shapes = new Map();
  for (const [key, shape] of pairs) shapes.set(key, (shapes.get(key) ?? "") + shape);
  return [...shapes].map(([key, d]) => pathOf(key, d));
}

const painted = (pairs, spec = "path") =>
  merged(pairs, (color, d) => svg(spec, { d, fill: "currentColor", style: { color } }));

function drawMap(colors, route) {
  const { counts, layout } = data.ground;
  const { width, height } = $("map").getBoundingClientRect();
  textSize = (width < 500 ? 9 : 11) * Math.max(layout.box[2] / (width || 600), layout.box[3] / (height || 600));
  const occupied = allNodes().filter((node) => counts[node]);
  const cells = (nodes, spec) =>
    painted(
      nodes.map((node) => [colors.partsOf(node)[0][0], cellShape(node)]),
      spec,
    );
  const outline = { d: outlineShape(allNodes(), (node) => cut().clusters[node]), opacity: route ? 0.3 : 1 };
  const showsTags = !route && (view.color === "cluster" || !(view.images || view.new));
  let nodes;
  if (view.images) nodes = [svg("g.wash", cells(occupied, "path.seam")), mosaic()];
  else if (colors.values) nodes = [cells(allNodes(), "path.tile"), svg("path.outline.halo", outline)];
  else if (colors.only >= 0) nodes = [view.edges && svg("g.faint", edges()), isolatedDiscs(occupied, colors)];
  else nodes = [view.edges && edges(), discs(occupied, colors)];

  setChildren($("map"), [
    layout.captions.map(({ text, x, y }) => svg("text", { x, y, "font-size": Math.min(textSize, 0.8) }, text)),
    svg(view.new || route ? "g.faint" : "g", nodes),
    svg("path.outline", outline),
    view.new && !route && arrivalMarks(),
    view.cluster !== null && clusterFocus(),
    showsTags && [...cut().tagged].map(clusterTag),
    route ? routeMarks(route, colors) : view.node !== null && svg("path.chosen", { d: cellShape(view.node) }),
    svg("path.hovered", { id: "hovered" }),
  ]);
}

function edges() {
  const pairs = Array.from(data.ground.widths, (width, edge) => {
    const [a, b] = [...lineOf(data.ground.edges, edge)].map((node) => point(...centreOf(node)));
    return [width.toFixed(2), `M${a}L${b}`];
  });
  return merged(pairs, (width, d) => svg("path.edge", { d, "stroke-width": width }));
}

function discs(nodes, colors) {
  const wedges = nodes.flatMap((node) => {
    let turn = 0;
    return colors.partsOf(node).map(([color, share]) => [color, wedgeShape(node, turn, (turn += share))]);
  });
  return painted(wedges);
}

/** One level's own discs, sized by its own counts, so that a rare family shows even inside crowded nodes. */
function isolatedDiscs(nodes, { mix, only, colorOf }) {
  const counts = levelByNode(mix, only);
  const most = counts.reduce((a, b) => Math.max(a, b));
  const disc = (node) => [colorOf(only), wedgeShape(node, 0, 1, 0.12 + 0.31 * Math.sqrt(counts[node] / most))];
  const behind = nodes.map((node) => [colorOf(-1), wedgeShape(node, 0, 1)]);
  return painted([...behind, ...nodes.filter((node) => counts[node]).map(disc)]);
}

function clusterFocus() {
  const isInside = (node) => cut().clusters[node] === view.cluster;
  return [
    svg("path.veil", {
      d: allNodes()
        .filter((node) => !isInside(node))
        .map(cellShape)
        .join(""),
    }),
    svg("path.chosen", { d: outlineShape(nodesOf(view.cluster), isInside) }),
  ];
}

function tag(spec, attributes, [x, y], text) {
  const size = textSize;
  const [width, height] = [size * Math.max(1.45, 0.45 + 0.6 * text.length), size * 1.45];
  const pill = svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: height / 2 });
  return svg(spec, attributes, pill, svg("text", { x, y, "font-size": size }, text));
}

function clusterTag(cluster, at) {
  return tag("g.tag", { "data-choice": JSON.stringify({ cluster }) }, lineOf(cut().tag_places, at), String(cluster));
}

function routeMarks({ steps }, colors) {
  const nodes = steps.map(({ node }) => node);
  const d = `M${nodes.map((node) => point(...centreOf(node))).join("L")}`;
  const ring = (step) => {
    const [cx, cy] = centreOf(step.node);
    return svg("circle", { cx, cy, r: textSize * 1.15, style: { fill: stepColor(step, colors) } });
  };
  return [
    svg("path.route.halo", { d }),
    svg("path.route", { d }),
    steps.map(ring),
    nodes.map((node, step) => tag("g.tag.stop", {}, centreOf(node), String(step))),
  ];
}

function arrivalMarks() {
  const { counts } = pickedArrivals();
  const most = counts.reduce((a, b) => Math.max(a, b), 4);
  const nodes = byFalling(
    allNodes().filter((node) => counts[node]),
    (node) => counts[node],
  );
  const reach = (node) => (view.images ? 0.7 : 1) * (0.15 + 0.5 * Math.sqrt(counts[node] / most));
  const marks = nodes.map((node) => svg("path.marker", { d: diamondShape(node, reach(node)) }));
  return [marks, view.verdict === "unfamiliar" && groupTags()];
}

/** The chosen group or the largest few, each named above its fullest node. */
function groupTags() {
  const { groups } = data.arrivals;
  const taken = new Set();
  return (view.group === null ? groups.levels.slice(0, N_FIRST_GROUPS) : [view.group]).map((group) => {
    const counts = levelByNode(groups, groups.levels.indexOf(group));
    const [node] = leastOf((each) => -counts[each]);
    if (taken.has(node)) return null;
    taken.add(node);
    const [x, y] = centreOf(node);
    const [left, top, width] = data.ground.layout.box;
    const inward = Math.max(left + textSize * 1.2, Math.min(left + width - textSize * 1.2, x));
    const lift = (0.4 + 0.7 * textSize) * (y < top + 1 + 1.5 * textSize ? -1 : 1);
    return tag("g.tag", { "data-choice": JSON.stringify({ group }) }, [inward, y - lift], `G${group}`);
  });
}

let mosaicUrl;

/** Each node's first image. Grey ones become a stencil, so that they take the theme's ink. */
function mosaic() {
  const [x, y, width, height] = data.ground.layout.box;
  const image = svg("image", { x, y, width, height, preserveAspectRatio: "none", href: (mosaicUrl ??= paintMosaic()) });
  if (data.pictures.pixels.shape[3] > 1) return image;
  return [
    svg("mask", { id: "ink" }, image),
    svg("rect", { x, y, width, height, mask: "url(#ink)", fill: "currentColor" }),
  ];
}

function paintMosaic() {
  const [left, top, width, height] = data.ground.layout.box;
  const [, rows, columns] = data.pictures.pixels.shape;
  const scale = Math.min(MOSAIC_CELL, MOSAIC_SIDE / Math.max(width, height));
  const canvas = html("canvas", { width: Math.round(width * scale), height: Math.round(height * scale) });
  const pen = Object.assign(canvas.getContext("2d"), { imageSmoothingEnabled: false });
  const [w, h] = [columns, rows].map((side) => ((nSides() === 6 ? 0.72 : 0.8) * side) / Math.max(rows, columns));
  const scratch = html("canvas");
  const drawn = new Set();
  data.pictures.owners.forEach((owner, picture) => {
    const node = data.members ? data.members.nodes[owner] : owner;
    if (drawn.has(node)) return;
    drawn.add(node);
    const [x, y] = centreOf(node);
    const place = [x - left - w / 2, y - top - h / 2, w, h].map((length) => length * scale);
    pen.drawImage(paintPicture(data.pictures, picture, scratch), ...place);
  });
  return canvas.toDataURL();
}

/** The node under the pointer, or null. */
function nodeAt(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform($("map").getScreenCTM().inverse());
  const [node, distance] = leastOf((node) => Math.hypot(centreOf(node)[0] - x, centreOf(node)[1] - y));
  return distance < 0.71 ? node : null;
}

/** The nearest node in a direction, across the gaps between slices too. */
function nodeBeyond(from, dx, dy) {
  const [node, cost] = leastOf((other) => {
    const [x, y] = [0, 1].map((axis) => centreOf(other)[axis] - centreOf(from)[axis]);
    const aside = Math.abs(x * dy - y * dx);
    const sameColumn = nSides() === 6 && (other - from) % data.ground.shape[1] === 0;
    return x * dx + y * dy > 0.6 ? x * dx + y * dy + 3 * aside - 0.01 * sameColumn : Infinity;
  });
  return cost < Infinity ? node : from;
}

function leastOf(costOf) {
  return allNodes()
    .map((node) => [node, costOf(node)])
    .reduce((best, next) => (next[1] < best[1] ? next : best));
}

function showTip(event, node, colors) {
  $("hovered").setAttribute("d", node === null ? "" : cellShape(node));
  $("map").classList.toggle("over", node !== null);
  $("tip").hidden = node === null || event.pointerType === "touch";
  if ($("tip").hidden) return;
  const mix = colors.mix ?? data.labels;
  setChildren($("tip"), [
    html("b", `Node ${node}`),
    html("span.soft", ` \u00b7 cluster ${cut().clusters[node]} \u00b7 ${counted(data.ground.counts[node], "row")}`),
    colors.values && html("div", `${colors.title}: `, html("b", colors.format(colors.values[node]))),
    mix &&
      mixOn(mix, [node])
        .slice(0, 4)
        .map((part) => levelLine("div", {}, mix, part)),
  ]);
  const { offsetWidth: width, offsetHeight: height } = $("tip");
  $("tip").style.left = `${Math.min(event.clientX + 16, innerWidth - width - 8)}px`;
  $("tip").style.top = `${event.clientY + (event.clientY + height + 24 > innerHeight ? -height - 12 : 16)}px`;
}
