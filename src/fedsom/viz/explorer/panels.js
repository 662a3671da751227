// The right-hand side: what is known of whatever is chosen.

const STABILITY = "how much of the cluster random trials find again. From 0.85 it is firm; under 0.6, arbitrary.";
const KEYS = [
  ["\u2190\u2191\u2193\u2192", "move"],
  ["c", "cluster"],
  ["p", "path"],
  ["[ ]", "cut"],
  ["/", "search"],
  ["Esc", "close"],
];

/** `path` is the source's answer if one is chosen, as `chosenPath` gives it. */
function panelOf(colors, path) {
  if (view.to !== null) return pathPanel(path, colors);
  if (view.node !== null) return nodePanel(view.node, colors);
  if (view.cluster !== null) return clusterPanel(view.cluster, colors);
  if (colors.only !== null) return levelPanel(colors);
  return view.new ? newRowsPanel() : overviewPanel(colors);
}

function clusterLine(cluster, count, ...description) {
  return html(
    "button.line.cluster",
    { onclick: () => choose({ cluster }), "aria-label": `Cluster ${cluster}` },
    html("span.level", view.color === "cluster" && dot(clusterColor(cluster)), html("b", String(cluster))),
    html("span.right", tally(count)),
    html("span", description),
    html("span.right.soft.small", stabilityText(cluster)),
  );
}

function clusterHead(lastTitle) {
  const stability = html("span.right", { title: `Stability: ${STABILITY}` }, cut().stabilities && "stability");
  const heads = [html("span", "cluster"), html("span.right", "rows"), html("span.clip", lastTitle), stability];
  return html("div.line.cluster.head", heads);
}

/** A cluster's stability as text; null if that is not known. */
function stabilityText(cluster) {
  const stability = cut().stabilities?.[cluster];
  return Number.isFinite(stability) ? stability.toFixed(2) : null;
}

function stabilityRemark(cluster) {
  const text = stabilityText(cluster);
  return text && remark("Stability ", html("b", text), `: ${STABILITY}`);
}

function overviewPanel(colors) {
  const mix = colors.mix ?? data.labels;
  const members = clusterMembers();
  const sizes = members.map(rowsIn);
  const small = (text) => html("span.clip.soft.small", text);
  function description(cluster) {
    if (mix) {
      const parts = mixOn(mix, members[cluster]);
      return [mixBar(parts), small(mixWords(mix, parts))];
    }
    const found = source().differences({ cluster, nodes: members[cluster] })?.found ?? [];
    return found
      .slice(0, 2)
      .map(({ name, inside, outside }) => small(`${columnName(name)}: ${inside} against ${outside}`));
  }
  const line = (cluster) => clusterLine(cluster, sizes[cluster], description(cluster));
  const largestFirst = byFalling(range(view.k), (cluster) => sizes[cluster]);
  const pathHint = holdsRows() ? " Shift-click a second node for the path between them." : "";
  const keys = KEYS.map(([key, action]) => html("span", html("kbd", key), ` ${action}`));
  return [
    data.new_rows && newRowsBanner(),
    heading(several(view.k, "cluster"), `Click a node or a cluster.${pathHint}`, false),
    countError(allNodes()),
    data.count_note && remark(data.count_note.replaceAll("`", "")),
    html("div.spaced", clusterHead(mix?.name ?? "what sets it apart")),
    paged(largestFirst, line, 12),
    data.sharing && [html("h3", "How it was shared"), bullets(data.sharing.terms)],
    data.trust.length > 0 && [html("h3", "How far to trust it"), bullets(data.trust)],
    html("h3", "About this page"),
    bullets([data.badge.meaning, ...data.notes], { id: "notes" }),
    html("h3", "Keys"),
    html("p.keys.soft", keys),
  ];
}

/** How far the count of some nodes' rows may be off, if the map was made from shared means. */
function countError(nodes) {
  if (!data.sharing) return null;
  const variances = data.sharing.count_variances;
  const error = variances ? Math.ceil(Math.sqrt(sumOn(variances, nodes))) : 0;
  const count = nodes.length === allNodes().length ? "the total" : "this count";
  const lumps = "All rows behind a shared mean count on the mean's one node, so a small area's count can be far off.";
  return remark(error > 0 && `Noise or rounding puts ${count} off by about ${whole(error)}. `, lumps);
}

/** Images say more than the columns do, so they go first. */
function detailSections(choice, place, colors) {
  const sections = [rowsIn(choice.nodes) > 0 && differenceSection(choice), memberSection(choice, place, colors)];
  return data.node_pictures ? sections.reverse() : sections;
}

function nodePanel(node, colors) {
  const cluster = cut().clusters[node];
  const togglePicking = () => change({ from: view.from === null ? node : null });
  const canStart = view.from === null && data.held_counts[node] > 0;
  const picking = `From node ${view.from}: choose the other end`;
  return [
    heading(`Node ${node}`, `${rowsText(data.graph.counts[node])} \u00b7 at ${coordinatesOf(node).join(",")}`),
    nodeValue(node, colors),
    countError([node]),
    html(
      "div.actions",
      html("button", { onclick: () => choose({ cluster }) }, `Cluster ${cluster}`),
      canStart && html("button", { onclick: togglePicking }, "Path from here"),
      view.from !== null && html("button.primary", { onclick: togglePicking }, picking),
    ),
    view.row !== null && rowCard(),
    view.new && newRowsOn([node], `node-${node}`),
    mixSections([node]),
    detailSections({ node, nodes: [node] }, `node-${node}`, colors),
    data.graph.counts[node] > 0 && commandLine(`explain MAP node:${node}`),
  ];
}

function clusterPanel(cluster, colors) {
  const nodes = nodesOf(cluster);
  const nOccupied = nodes.filter((node) => data.graph.counts[node] > 0).length;
  const size = `${rowsText(rowsIn(nodes))} (${percent(rowsIn(nodes) / rowsIn(allNodes()))})`;
  const isOwnCut = view.k === data.n_clusters;
  const place = isOwnCut ? `cluster-${cluster}` : `cluster-${cluster}-of-${view.k}`;
  return [
    heading(`Cluster ${cluster}`, `${size} on ${several(nOccupied, "node")} \u00b7 one of ${whole(view.k)}`),
    stabilityRemark(cluster),
    countError(nodes),
    view.new && newRowsOn(nodes, place),
    mixSections(nodes),
    detailSections({ cluster, nodes }, place, colors),
    isOwnCut && view.k > 1 && nOccupied > 0 && commandLine(`explain MAP cluster:${cluster}`),
  ];
}

/** Where one label, site or level lies. */
function levelPanel(colors) {
  const { mix, only } = colors;
  const counts = levelByNode(mix, only);
  const nodes = allNodes().filter((node) => counts[node] > 0);
  const fullest = counts.indexOf(largest(counts));
  const companions = mixOn(mix, nodes).filter(({ level }) => level !== only);
  const isolate = (level) => change({ only: onlyText(mix, level) });
  const companionLine = (part) => levelLine("button", { onclick: () => isolate(part.level) }, mix, part);
  const toFullest = html("button", { onclick: () => choose({ node: fullest }) }, `Its fullest node: ${fullest}`);
  return [
    heading(levelName(mix, only), `${mix.name} \u00b7 ${rowsText(sum(counts))} on ${several(nodes.length, "node")}`),
    data.sharing && remark("Rare labels were withheld, and so were small counts of the others. It may lie elsewhere too."),
    nodes.length > 0 && [html("div.actions", toFullest), homeSection(mix, counts)],
    companions.length > 0 && [html("h3", "It shares its nodes with"), paged(companions, companionLine, 5)],
    canIsolateMembers(colors) && memberSection({ nodes }, "members", colors),
  ];
}

/** The clusters that hold a level, given its count on each node. */
function homeSection(mix, counts) {
  const members = clusterMembers();
  const countIn = members.map((nodes) => sumOn(counts, nodes));
  function line(cluster) {
    const ofLevel = percent(countIn[cluster] / sum(counts));
    const ofCluster = percent(countIn[cluster] / sumOn(mix.totals, members[cluster]));
    return clusterLine(cluster, countIn[cluster], html("span.soft", `${ofLevel} of them; ${ofCluster} of the cluster`));
  }
  const homes = range(view.k).filter((cluster) => countIn[cluster] > 0);
  const fullestFirst = byFalling(homes, (cluster) => countIn[cluster]);
  return [html("h3", "Where it lies"), clusterHead(""), paged(fullestFirst, line, 6)];
}
