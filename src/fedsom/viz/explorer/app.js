// The view is one small object, kept in the URL's fragment. Every action changes it, and all is drawn again from it.

const NOTHING_CHOSEN = { node: null, to: null, from: null, cluster: null, row: null, list: null };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const darkness = matchMedia("(prefers-color-scheme: dark)");

const cutCounts = () => Object.keys(data.cuts).map(Number);
const hasLayer = (name) => Boolean({ edges: true, images: data.pictures, new: data.arrivals }[name]);
let colors;
let zoom = 1;

function defaultView() {
  const layers = { edges: true, images: hasLayer("images"), new: false };
  const color = data.labels ? "label" : "cluster";
  return {
    color,
    k: data.n_clusters,
    only: null,
    ...layers,
    verdict: "unfamiliar",
    group: null,
    theme: null,
    ...NOTHING_CHOSEN,
  };
}

/** Whatever in the fragment does not fit this map is ignored. */
function viewFromUrl() {
  const given = new URLSearchParams(location.hash.slice(1));
  const usual = defaultView();
  const oneOf = (name, choices) => choices.find((choice) => String(choice) === given.get(name)) ?? usual[name];
  const below = (name, limit) =>
    /^\d+$/.test(given.get(name)) && given.get(name) < limit ? Number(given.get(name)) : null;
  const layer = (name) => hasLayer(name) && oneOf(name, [true, false]);
  const [k, list] = [oneOf("k", cutCounts()), oneOf("list", ["new"])];
  const [node, to, from] = ["node", "to", "from"].map((name) => below(name, data.ground.counts.length));
  return {
    color: oneOf(
      "color",
      Object.values(colorChoices())
        .flat()
        .map(([key]) => key),
    ),
    only: given.get("only"),
    edges: layer("edges"),
    images: layer("images"),
    new: layer("new"),
    verdict: oneOf("verdict", data.arrivals?.verdicts.levels ?? []),
    group: oneOf("group", data.arrivals?.groups.levels ?? []),
    theme: oneOf("theme", ["light", "dark"]),
    k,
    list,
    node,
    to,
    from,
    cluster: below("cluster", k),
    row: below("row", listingOf(list)?.nodes.length ?? 0),
  };
}

function change(changes) {
  view = { ...view, ...changes };
  view.only ??= null;
  const usual = defaultView();
  const fragment = new URLSearchParams(Object.entries(view).filter(([name, value]) => value !== usual[name]));
  try {
    history.replaceState(null, "", `#${fragment}`);
  } catch {
    // A notebook's frame has no URL of its own.
  }
  draw();
}

const choose = (changes) => change({ ...NOTHING_CHOSEN, ...changes });

/** One step back: from a path to its start, then to the isolated label, then to the whole map. */
function back() {
  if (view.to !== null || view.from !== null) change({ to: null, from: null });
  else if (view.node !== null || view.cluster !== null) choose({});
  else change({ only: null, group: null });
}

/** A chosen cluster stays chosen: as the one that it joins, or as its largest part. */
function cutAt(place) {
  const k = cutCounts()[place] ?? view.k;
  const successors = view.cluster === null ? [] : nodesOf(view.cluster).map((node) => data.cuts[k].clusters[node]);
  change({ k, cluster: successors.length ? successors.reduce((a, b) => Math.min(a, b)) : null });
}

const currentRoute = () => (view.to === null ? null : routeBetween(view.node, view.to));
const redrawMap = () => drawMap(colors, currentRoute());

function draw() {
  const before = $("panel").querySelector("h2")?.textContent;
  colors = coloring();
  document.documentElement.dataset.theme = view.theme ?? (darkness.matches ? "dark" : "light");
  $("color").value = view.color;
  $("cut").value = cutCounts().indexOf(view.k);
  $("cut").setAttribute("aria-valuetext", ($("count").value = view.k));
  for (const layer of ["edges", "images", "new"]) $(layer).checked = view[layer];
  $("edges").disabled = view.images || Boolean(colors.values);
  $("map").classList.toggle("picking", view.from !== null);
  redrawMap();
  refill($("legend"), legendOf(colors));
  refill($("panel"), panelOf(colors, currentRoute()));
  const title = $("panel").querySelector("h2").textContent;
  if (title !== before) [$("panel").scrollTop, $("spoken").textContent] = [0, title];
}

/** New content, with the keyboard's focus and a list's scrolling kept where they were. */
function refill(holder, content) {
  const buttons = () => [...holder.querySelectorAll("button")];
  const focused = buttons().find((button) => button === document.activeElement)?.textContent;
  const scrolled = holder.querySelector(".levels")?.scrollTop;
  setChildren(holder, content);
  holder.querySelector(".levels")?.scrollTo(0, scrolled);
  if (focused) (buttons().find((button) => button.textContent === focused) ?? $("map")).focus({ preventScroll: true });
}

function pick(node, isPathEnd) {
  const start = view.from ?? (isPathEnd ? view.node : null);
  if (node === null) choose({});
  else choose(start === null || start === node ? { node } : { node: start, to: node });
}

function zoomBy(factor) {
  const frame = $("frame");
  const ratio = Math.max(1, Math.min(16, zoom * factor)) / zoom;
  const middle = (scrolled, size) => (scrolled + size / 2) * ratio - size / 2;
  const place = [middle(frame.scrollLeft, frame.clientWidth), middle(frame.scrollTop, frame.clientHeight)];
  $("map").style.setProperty("--zoom", (zoom *= ratio));
  frame.scrollTo(...place);
  redrawMap();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("#search, select")) return;
  const here = view.to ?? view.node;
  const place = cutCounts().indexOf(view.k);
  const actions = {
    "/": () => $("search").focus(),
    "[": () => cutAt(place - 1),
    "]": () => cutAt(place + 1),
    "+": () => zoomBy(2),
    "-": () => zoomBy(0.5),
    Escape: back,
    c: () => here !== null && choose({ cluster: cut().clusters[here] }),
    p: () => data.routes && (view.from === null ? choose({ node: here, from: here }) : pick(here)),
  };
  if (event.target.matches("#map, body")) {
    actions.Enter = () => view.from !== null && pick(here);
    for (const [key, direction] of Object.entries(ARROWS)) {
      const start = () => (view.cluster === null ? 0 : nodesOf(view.cluster)[0]);
      if (here === null && event.target !== $("map")) break; // the arrows still scroll the page
      actions[key] = () => choose({ node: here === null ? start() : nodeBeyond(here, ...direction), from: view.from });
    }
  }
  if (!Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key]();
}

function setUpControls() {
  const groups = Object.entries(colorChoices()).map(([label, choices]) => {
    return html(
      "optgroup",
      { label },
      choices.map(([value, name]) => html("option", { value }, name.slice(0, 80))),
    );
  });
  setChildren($("color"), groups).onchange = () => change({ color: $("color").value, only: null });
  $("cut").max = cutCounts().length - 1;
  $("cut").oninput = () => cutAt($("cut").value);
  for (const layer of ["edges", "images", "new"]) {
    $(layer).parentElement.hidden = !hasLayer(layer);
    $(layer).onchange = () => change({ [layer]: $(layer).checked });
  }
  $("larger").onclick = () => zoomBy(2);
  $("smaller").onclick = () => zoomBy(0.5);
  $("theme").onclick = () => change({ theme: document.documentElement.dataset.theme === "dark" ? "light" : "dark" });
  darkness.onchange = draw;
  addEventListener("resize", redrawMap);
  addEventListener("keydown", onKey);
  addEventListener("hashchange", () => change(viewFromUrl()));
}

function setUpMap() {
  const [map, box] = [$("map"), data.ground.layout.box];
  const choiceAt = (event) => event.target.closest("[data-choice]")?.dataset.choice;
  map.setAttribute("viewBox", box.join(" "));
  $("frame").style.setProperty("--aspect", box[2] / box[3]);
  map.addEventListener("pointermove", (event) => showTip(event, choiceAt(event) ? null : nodeAt(event), colors));
  map.addEventListener("pointerleave", (event) => showTip(event, null));
  map.addEventListener("click", (event) => {
    const isPathEnd = event.shiftKey && data.routes !== null;
    if (choiceAt(event) && !isPathEnd && view.from === null) choose(JSON.parse(choiceAt(event)));
    else pick(nodeAt(event), isPathEnd);
  });
}

async function start() {
  data = await unpack($("data").textContent);
  view = viewFromUrl();
  $("privacy").title = data.notes[0];
  $("privacy").classList.toggle("shareable", data.is_shareable);
  setUpControls();
  setUpMap();
  setUpSearch();
  draw();
}

start().catch((error) => {
  $("summary").textContent = `This page cannot be shown. It needs a browser from 2023 or later. (${error})`;
  throw error;
});
