// The view is one small object, kept in the URL's fragment. Every action changes it, and all is drawn again from it.

/** What is being looked at. `only` is a level's name, or "" for the blanks; `row` is an id in the `list` on `node`. */
let view;

const NOTHING_CHOSEN = { node: null, to: null, from: null, cluster: null, row: null, list: null };
const LAYERS = ["edges", "images", "new"];
const HISTORY_FIELDS = ["node", "to", "cluster", "row", "only", "new", "verdict", "group"]; // Back undoes their changes

const cutCounts = () => Object.keys(data.cuts).map(Number);
const hasLayer = (name) => Boolean({ edges: true, images: data.node_pictures, new: data.new_rows }[name]);

function defaultView() {
  return {
    color: data.labels ? "label" : "cluster",
    k: data.n_clusters,
    only: null,
    edges: true,
    images: hasLayer("images"),
    new: false,
    verdict: null,
    group: null,
    theme: null,
    ...NOTHING_CHOSEN,
  };
}

/** For each field of the view, a function from its text in the URL to its value; undefined if it does not fit. */
function fieldParsers(given) {
  const oneOf = (choices) => (text) => choices.find((choice) => String(choice) === text);
  const below = (limit) => (text) => (/^\d+$/.test(text) && Number(text) < limit ? Number(text) : undefined);
  const layer = (name) => oneOf(hasLayer(name) ? [true, false] : [false]);
  const node = below(data.graph.counts.length);
  const ownCut = given.has("k") ? oneOf(cutCounts())(given.get("k")) : data.n_clusters;
  const mix = mixOfColor(given.get("color") ?? defaultView().color);
  const colors = Object.values(colorChoices()).flat();
  return {
    color: oneOf(colors.map(([key]) => key)),
    k: oneOf(cutCounts()),
    only: oneOf(mix ? [...mix.levels, ""] : []),
    ...Object.fromEntries(LAYERS.map((name) => [name, layer(name)])),
    verdict: oneOf(data.new_rows?.verdicts.levels ?? []),
    group: oneOf(data.new_rows ? [...data.new_rows.groups.levels, LONE] : []),
    theme: oneOf(["light", "dark"]),
    node,
    to: given.has("node") ? node : oneOf([]),
    from: node,
    cluster: below(ownCut ?? 0), // a cluster's number means nothing at another cut
    row: (text) => text,
    list: oneOf(data.new_rows ? ["new"] : []),
  };
}

/** Show what the URL's fragment asks for, and say what of it does not fit this map. */
function followUrl() {
  const given = new URLSearchParams(location.hash.slice(1));
  const misfits = [];
  view = defaultView();
  for (const [name, parse] of Object.entries(fieldParsers(given))) {
    if (!given.has(name)) continue;
    const value = parse(given.get(name));
    if (value === undefined) misfits.push(`${name}=${given.get(name).slice(0, 40)}`);
    else view[name] = value;
  }
  if (view.node === null) view.to = null;
  showNotice(misfits.length > 0 && `This page cannot show ${misfits.join(", ")}. ${adviceOnCut(given.get("k"))}`);
  forgetUnanswered();
  draw();
}

function adviceOnCut(text) {
  if (!/^\d+$/.test(text) || cutCounts().includes(Number(text))) return "";
  const [nearest] = byFalling(cutCounts(), (count) => -Math.abs(count - Number(text)));
  return `Its nearest cut has ${several(nearest, "cluster")}. For another, use fedsom cut and write the page again.`;
}

/** Change the view. A new choice is a step in the browser's history, unless it `replaces` the last one. */
function change(changes, { replaces = false } = {}) {
  const before = view;
  view = { ...view, ...changes };
  const usual = defaultView();
  const fragment = new URLSearchParams(Object.entries(view).filter(([name, value]) => value !== usual[name]));
  const isStep = !replaces && HISTORY_FIELDS.some((name) => view[name] !== before[name]);
  try {
    if (isStep) history.pushState(null, "", `#${fragment}`);
    else history.replaceState(null, "", `#${fragment}`);
  } catch {
    // A notebook's frame has no URL of its own.
  }
  showNotice(null);
  forgetUnanswered();
  draw();
}

const choose = (changes, options) => change({ ...NOTHING_CHOSEN, ...changes }, options);

/** One level up: from a path or a row to its node, then to the isolated label, then to the whole map. */
function goUp() {
  if (view.to !== null || view.from !== null || view.row !== null) choose({ node: view.node });
  else if (view.node !== null || view.cluster !== null) choose({});
  else if (view.only !== null || view.group !== null) change({ only: null, group: null });
  else change({ new: false });
}

/** Go to the cut at a place on the slider. A chosen cluster stays chosen: as the one it joins, or its largest part. */
function cutAt(place) {
  const k = cutCounts()[place] ?? view.k;
  const sizes = new Float64Array(k);
  const nodes = view.cluster === null ? [] : nodesOf(view.cluster);
  for (const node of nodes) sizes[data.cuts[k].clusters[node]] += data.graph.counts[node] + ROUNDING;
  change({ k, cluster: view.cluster === null ? null : sizes.indexOf(largest(sizes)) }, { replaces: true });
}

function showNotice(text) {
  $("notice").hidden = !text;
  setChildren($("notice"), [text]);
}
