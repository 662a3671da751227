// Drawing the map. Shapes of one colour share one SVG path, so ten thousand nodes are still few elements.

const MOSAIC_CELL_PIXELS = 56;
const MAX_MOSAIC_PIXELS = 4096; // along a side: the most that every browser's canvas takes
const NARROW_MAP_PIXELS = 500;
const UNMEASURED_PIXELS = 600; // the size of a map that is not yet laid out
const N_TAGGED_GROUPS = 5;
const MAX_ZOOM = 16;

/** In the map's units, a size that is readable on the screen. */
let textSize;
let zoom = 1;
let mosaicUrl;

/** From pairs of [key, shape], one path for each key. */
function mergeShapes(pairs, makePath) {
  const shapes = new Map();
  for (const [key, shape] of pairs) shapes.set(key, (shapes.get(key) ?? "") + shape);
  return [...shapes].map(([key, d]) => makePath(key, d));
}

/** From pairs of [color, shape]. */
function paintShapes(pairs, spec = "path") {
  return mergeShapes(pairs, (color, d) => svg(spec, { d, fill: "currentColor", style: { color } }));
}

/** Draw all of the map. `path` is the one on show, or null. */
function drawMap(colors, path) {
  textSize = readableSize();
  const outline = { d: outlineShape(allNodes(), (node) => cut().clusters[node]), opacity: path ? 0.3 : 1 };
  const showsTags = !path && (view.color === "cluster" || !(view.images || view.new));
  const caption = ({ text, x, y }) => svg("text", { x, y, "font-size": Math.min(textSize, 0.8) }, text);
  setChildren($("map"), [
    data.graph.layout.captions.map(caption),
    svg(view.new || path ? "g.faint" : "g", nodeMarks(colors, outline)),
    svg("path.outline", outline),
    view.new && newRowMarks(),
    view.cluster !== null && clusterFocus(),
    showsTags && [...cut().tagged].map(clusterTag),
    path && pathMarks(path, colors),
    !path && view.node !== null && svg("path.chosen", { d: cellShape(view.node) }),
    svg("path.hovered", { id: "hovered" }),
  ]);
}

function readableSize() {
  const { width, height } = $("map").getBoundingClientRect();
  const [, , boxWidth, boxHeight] = data.graph.layout.box;
  const unitsPerPixel = Math.max(boxWidth / (width || UNMEASURED_PIXELS), boxHeight / (height || UNMEASURED_PIXELS));
  return (width < NARROW_MAP_PIXELS ? 9 : 11) * unitsPerPixel;
}

function nodeMarks(colors, outline) {
  const occupied = allNodes().filter((node) => data.graph.counts[node] > 0);
  if (view.images) return [svg("g.wash", cells(occupied, colors, "path.seam")), mosaic()];
  if (colors.values) return [cells(allNodes(), colors, "path.tile"), svg("path.outline.halo", outline)];
  if (colors.only !== null) return [view.edges && svg("g.faint", edges()), isolatedDiscs(occupied, colors)];
  return [view.edges && edges(), discs(occupied, colors)];
}

/** Each cell in its node's main colour. */
function cells(nodes, colors, spec) {
  const pairs = nodes.map((node) => {
    const [[mainColor]] = colors.partsOf(node);
    return [mainColor, cellShape(node)];
  });
  return paintShapes(pairs, spec);
}

function edges() {
  const { widths, edges: ends } = data.graph;
  const pairs = Array.from(widths, (width, edge) => [width.toFixed(2), lineShape([...lineOf(ends, edge)])]);
  return mergeShapes(pairs, (width, d) => svg("path.edge", { d, "stroke-width": width }));
}

function discs(nodes, colors) {
  const wedges = [];
  for (const node of nodes) {
    let turn = 0;
    for (const [color, share] of colors.partsOf(node)) {
      wedges.push([color, wedgeShape(node, turn, turn + share)]);
      turn += share;
    }
  }
  return paintShapes(wedges);
}

/** One level's own discs, sized by its own counts, so that a rare family shows even inside crowded nodes. */
function isolatedDiscs(nodes, { mix, only, colorOf }) {
  const counts = levelByNode(mix, only);
  const fullest = largest(counts);
  const radiusOf = (node) => 0.12 + 0.31 * Math.sqrt(counts[node] / fullest);
  const behind = nodes.map((node) => [levelColor(BLANK), wedgeShape(node, 0, 1)]);
  const own = nodes.filter((node) => counts[node] > 0);
  return paintShapes([...behind, ...own.map((node) => [colorOf(only), wedgeShape(node, 0, 1, radiusOf(node))])]);
}

function clusterFocus() {
  const inside = nodesOf(view.cluster);
  return [
    svg("path.veil", { d: nodesBesides(inside).map(cellShape).join("") }),
    svg("path.chosen", { d: outlineShape(inside, (node) => cut().clusters[node]) }),
  ];
}

/** A word in a pill. With `data-choice`, a click on it makes that choice. */
function tag(spec, attributes, [x, y], text) {
  const height = textSize * 1.45;
  const width = Math.max(height, textSize * (0.45 + 0.6 * text.length));
  const pill = svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: height / 2 });
  return svg(spec, attributes, pill, svg("text", { x, y, "font-size": textSize }, text));
}

function clusterTag(cluster, at) {
  return tag("g.tag", { "data-choice": JSON.stringify({ cluster }) }, lineOf(cut().tag_places, at), String(cluster));
}

function pathMarks(path, colors) {
  const nodes = path.steps.map(({ node }) => node);
  function ring(step) {
    const [cx, cy] = centreOf(step.node);
    return svg("circle", { cx, cy, r: textSize * 1.15, style: { fill: stepColor(path, step, colors) } });
  }
  return [
    svg("path.route.halo", { d: lineShape(nodes) }),
    svg("path.route", { d: lineShape(nodes) }),
    path.steps.map(ring),
    nodes.map((node, step) => tag("g.tag.stop", {}, centreOf(node), String(step))),
  ];
}

/** A diamond on each node that has marked new rows. The large ones go first, so that they hide no small one. */
function newRowMarks() {
  const { counts } = markedNewRows();
  const fullest = Math.max(4, largest(counts)); // or one lone row would get the largest diamond
  const marked = allNodes().filter((node) => counts[node] > 0);
  const reach = (node) => (view.images ? 0.7 : 1) * (0.15 + 0.5 * Math.sqrt(counts[node] / fullest));
  const diamond = (node) => svg("path.marker", { d: diamondShape(node, reach(node)) });
  return [byFalling(marked, (node) => counts[node]).map(diamond), shownVerdict() === UNFAMILIAR && groupTags()];
}

/** The chosen group or the largest few, each named above its fullest node. */
function groupTags() {
  const { groups } = data.new_rows;
  const [left, top, width] = data.graph.layout.box;
  const named = groups.levels.filter((group, at) =>
    view.group === null ? at < N_TAGGED_GROUPS : group === view.group,
  );
  const taken = new Set();
  return named.map((group) => {
    const counts = levelByNode(groups, groups.levels.indexOf(group));
    const node = counts.indexOf(largest(counts));
    if (taken.has(node)) return null;
    taken.add(node);
    const [x, y] = centreOf(node);
    const inward = Math.max(left + textSize * 1.2, Math.min(left + width - textSize * 1.2, x));
    const lift = 0.4 + 0.7 * textSize;
    const isAtTop = y < top + 1 + 1.5 * textSize;
    const place = [inward, isAtTop ? y + lift : y - lift];
    return tag("g.tag", { "data-choice": JSON.stringify({ group }) }, place, `G${group}`);
  });
}

/** Each node's image. Grey ones become a stencil, so that they take the theme's ink. */
function mosaic() {
  const [x, y, width, height] = data.graph.layout.box;
  mosaicUrl ??= paintMosaic();
  const image = svg("image", { x, y, width, height, preserveAspectRatio: "none", href: mosaicUrl });
  const [, , , nChannels] = data.node_pictures.pixels.shape;
  if (nChannels > 1) return image;
  const ink = svg("rect", { x, y, width, height, mask: "url(#ink)", fill: "currentColor" });
  return [svg("mask", { id: "ink" }, image), ink];
}

function paintMosaic() {
  const [left, top, width, height] = data.graph.layout.box;
  const [, nRows, nColumns] = data.node_pictures.pixels.shape;
  const scale = Math.min(MOSAIC_CELL_PIXELS, MAX_MOSAIC_PIXELS / Math.max(width, height));
  const canvas = html("canvas", { width: Math.round(width * scale), height: Math.round(height * scale) });
  const pen = Object.assign(canvas.getContext("2d"), { imageSmoothingEnabled: false });
  const pixelSize = (nSides() === 6 ? 0.72 : 0.8) / Math.max(nRows, nColumns);
  const tileWidth = nColumns * pixelSize;
  const tileHeight = nRows * pixelSize;
  const tile = html("canvas");
  data.node_pictures.owners.forEach((node, picture) => {
    const [x, y] = centreOf(node);
    const place = [x - left - tileWidth / 2, y - top - tileHeight / 2, tileWidth, tileHeight];
    pen.drawImage(paintPicture(data.node_pictures, picture, tile), ...place.map((length) => length * scale));
  });
  return canvas.toDataURL();
}

/** Zoom about the middle of the frame. */
function zoomBy(factor) {
  const frame = $("frame");
  const ratio = Math.max(1, Math.min(MAX_ZOOM, zoom * factor)) / zoom;
  const keepingMiddle = (scrolled, size) => (scrolled + size / 2) * ratio - size / 2;
  const left = keepingMiddle(frame.scrollLeft, frame.clientWidth);
  const top = keepingMiddle(frame.scrollTop, frame.clientHeight);
  zoom *= ratio;
  $("map").style.setProperty("--zoom", zoom);
  frame.scrollTo(left, top);
}

/** Scroll a zoomed map so that a node that is out of sight comes to the middle. */
function revealNode(node) {
  const frame = $("frame");
  const { left, top } = frame.getBoundingClientRect();
  const { x, y } = new DOMPoint(...centreOf(node)).matrixTransform($("map").getScreenCTM());
  const halfCell = $("map").getScreenCTM().a / 2;
  const offset = (place, size) => (place < halfCell || place > size - halfCell ? place - size / 2 : 0);
  frame.scrollBy(offset(x - left, frame.clientWidth), offset(y - top, frame.clientHeight));
}

/** The note beside the pointer, for a node or for none. */
function showTip(event, node, colors) {
  const tip = $("tip");
  $("hovered").setAttribute("d", node === null ? "" : cellShape(node));
  $("map").classList.toggle("over", node !== null);
  tip.hidden = node === null || event.pointerType === "touch";
  if (tip.hidden) return;
  const mix = colors.mix ?? data.labels;
  const commonest = mix ? mixOn(mix, [node]).slice(0, 4) : [];
  setChildren(tip, [
    html("b", `Node ${node}`),
    html("span.soft", ` \u00b7 cluster ${cut().clusters[node]} \u00b7 ${rowsText(data.graph.counts[node])}`),
    nodeValue(node, colors),
    commonest.map((part) => levelLine("div", {}, mix, part)),
  ]);
  const fitsBelow = event.clientY + tip.offsetHeight + 24 <= innerHeight;
  tip.style.left = `${Math.min(event.clientX + 16, innerWidth - tip.offsetWidth - 8)}px`;
  tip.style.top = `${fitsBelow ? event.clientY + 16 : event.clientY - tip.offsetHeight - 12}px`;
}
