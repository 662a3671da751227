// Drawing all from the view, and the controls that change it.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const MAX_MENU_LETTERS = 80;
const darkness = matchMedia("(prefers-color-scheme: dark)");
const narrowness = matchMedia("(max-width: 760px)"); // as in style.css: the panel then lies below the map

/** What was last drawn: the colouring, the path, and the words for what is chosen. */
let drawn = { colors: null, path: null, subject: null };

function draw() {
  const colors = coloring();
  const path = chosenPath();
  const subjectBefore = drawn.subject;
  drawn = { colors, path: path?.steps ? path : null };
  drawControls(colors);
  redrawMap();
  refill($("legend"), legendOf(colors));
  refill($("panel"), panelOf(colors, path));
  drawn.subject = [$("panel").querySelector("h2").textContent, view.row].filter(Boolean).join(", row ");
  if (drawn.subject !== subjectBefore) announce(subjectBefore === null);
}

const redrawMap = () => drawMap(drawn.colors, drawn.path);

function drawControls(colors) {
  document.documentElement.dataset.theme = view.theme ?? (darkness.matches ? "dark" : "light");
  $("color").value = view.color;
  $("cut").value = cutCounts().indexOf(view.k);
  $("cut").setAttribute("aria-valuetext", view.k);
  $("count").value = view.k;
  for (const layer of LAYERS) {
    $(layer).parentElement.hidden = !hasLayer(layer);
    $(layer).checked = view[layer];
  }
  $("edges").disabled = view.images || Boolean(colors.values);
  $("map").classList.toggle("picking", view.from !== null);
}

/** Bring a new choice into sight, on the map and in the panel, and tell a screen reader of it. */
function announce(isFirstDraw) {
  const isChosen = view.node !== null || view.cluster !== null || view.only !== null || view.new;
  const node = view.to ?? view.node ?? fullestNodeOf(view.cluster);
  if (node !== null) revealNode(node);
  $("panel").scrollTop = 0;
  $("spoken").textContent = drawn.subject;
  const scrolls = narrowness.matches && (isChosen || !isFirstDraw) && document.activeElement !== $("cut");
  if (scrolls) $("panel").querySelector(".top").scrollIntoView({ block: "nearest" });
}

/** Null for no cluster, or for one that has lost all its nodes. */
const fullestNodeOf = (cluster) => byFalling(nodesOf(cluster), (node) => data.graph.counts[node])[0] ?? null;

/** Choose a node, or none. If a path is being picked, or `isPathEnd`, it becomes the path's other end. */
function pick(node, isPathEnd = false) {
  const start = view.from ?? (isPathEnd ? view.node : null);
  if (node === null) choose({});
  else if (start === null || start === node) choose({ node });
  else choose({ node: start, to: node });
}

function zoomAndRedraw(factor) {
  zoomBy(factor);
  redrawMap();
  if (view.node !== null) revealNode(view.to ?? view.node);
}

/** Each step of a walk replaces the last in the history, so that Back does not retrace it. */
function walk(here, direction) {
  if (here !== null) choose({ node: nodeBeyond(here, ...direction), from: view.from }, { replaces: true });
  else choose({ node: fullestNodeOf(view.cluster) ?? 0 });
}

/** What each key does now, when it is pressed on this element. */
function keyActions(target) {
  const here = view.to ?? view.node;
  const place = cutCounts().indexOf(view.k);
  const actions = {
    "/": () => $("search").focus(),
    "[": () => cutAt(place - 1),
    "]": () => cutAt(place + 1),
    "+": () => zoomAndRedraw(2),
    "-": () => zoomAndRedraw(0.5),
    Escape: goUp,
  };
  if (here !== null) actions.c = () => choose({ cluster: cut().clusters[here] });
  if (here !== null && holdsRows()) {
    actions.p = () => (view.from === null ? choose({ node: here, from: here }) : pick(here));
  }
  const isOnMap = target === $("map") || (target === document.body && here !== null); // or the arrows scroll the page
  if (isOnMap && view.from !== null) actions.Enter = () => pick(here);
  for (const [key, direction] of isOnMap ? Object.entries(ARROWS) : []) actions[key] = () => walk(here, direction);
  return actions;
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("#search, select")) return;
  const actions = keyActions(event.target);
  if (!Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key]();
}

function setUpControls() {
  const option = ([value, name]) => html("option", { value }, name.slice(0, MAX_MENU_LETTERS));
  const group = ([label, choices]) => html("optgroup", { label }, choices.map(option));
  setChildren($("color"), Object.entries(colorChoices()).map(group));
  $("color").onchange = () => change({ color: $("color").value, only: null });
  $("cut").max = cutCounts().length - 1;
  $("cut").oninput = () => cutAt($("cut").value);
  $("edges").onchange = () => change({ edges: $("edges").checked });
  $("images").onchange = () => change({ images: $("images").checked });
  $("new").onchange = () => ($("new").checked ? showNewRows() : change({ new: false, row: null, list: null }));
  $("larger").onclick = () => zoomAndRedraw(2);
  $("smaller").onclick = () => zoomAndRedraw(0.5);
  $("theme").onclick = () => change({ theme: document.documentElement.dataset.theme === "dark" ? "light" : "dark" });
  darkness.onchange = draw;
  addEventListener("resize", redrawMap);
  addEventListener("keydown", onKey);
  addEventListener("hashchange", followUrl);
}

function setUpMap() {
  const map = $("map");
  const [, , width, height] = data.graph.layout.box;
  const choiceAt = (event) => event.target.closest("[data-choice]")?.dataset.choice;
  map.setAttribute("viewBox", data.graph.layout.box.join(" "));
  $("frame").style.setProperty("--aspect", width / height);
  map.addEventListener("pointermove", (event) => showTip(event, choiceAt(event) ? null : nodeAt(event), drawn.colors));
  map.addEventListener("pointerleave", (event) => showTip(event, null));
  map.addEventListener("click", (event) => {
    const isPathEnd = event.shiftKey && holdsRows();
    if (choiceAt(event) && !isPathEnd && view.from === null) choose(JSON.parse(choiceAt(event)));
    else pick(nodeAt(event), isPathEnd);
  });
}

async function start() {
  data = await unpack($("data").textContent);
  $("data").remove();
  $("badge").title = data.badge.meaning;
  $("badge").classList.toggle("shareable", data.badge.is_shareable);
  setUpControls();
  setUpMap();
  setUpSearch();
  setUpDropping();
  followUrl();
}

start().catch((error) => {
  $("summary").textContent = `This page cannot be shown. It needs a browser from 2024 or later. (${error})`;
  throw error;
});
