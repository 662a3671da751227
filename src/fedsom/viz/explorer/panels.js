// The right-hand side: what is known of whatever is chosen.

const SHIFTS_PER_HOP = 3;
const N_RIDGES = 3;

function panelOf(colors, route) {
  if (route) return pathPanel(route, colors);
  if (view.node !== null) return nodePanel(view.node, colors);
  if (view.cluster !== null) return clusterPanel(view.cluster, colors);
  if (colors.only >= 0) return levelPanel(colors);
  return view.new ? arrivalsPanel() : overviewPanel(colors);
}

function clusterLine(cluster, count, ...description) {
  return html(
    "button.line.cluster",
    { onclick: () => choose({ cluster }), "aria-label": `Cluster ${cluster}` },
    html("span.level", view.color === "cluster" && dot(clusterColor(cluster)), html("b", String(cluster))),
    html("span.right", whole(count)),
    html("span", description),
  );
}

const clusterHead = (last) =>
  html("div.line.cluster.head", html("span", "cluster"), html("span.right", "rows"), html("span", last));

function overviewPanel(colors) {
  const mix = colors.mix ?? data.labels;
  const members = clusterMembers();
  function line(cluster) {
    const nodes = members[cluster];
    if (mix) {
      const parts = mixOn(mix, nodes);
      return clusterLine(cluster, rowsIn(nodes), mixBar(parts), html("span.clip.soft.small", mixWords(mix, parts)));
    }
    const words = ({ column, name, typical }) =>
      `${columnName(name)}: ${typical[0]}${column.levels ? "" : ` against ${typical[1]}`}`;
    return clusterLine(
      cluster,
      rowsIn(nodes),
      differences(nodes, 2).map((d) => html("span.clip.soft.small", words(d))),
    );
  }
  const keys = [
    ["\u2190\u2191\u2193\u2192", "move"],
    ["c", "cluster"],
    ["p", "path"],
    ["[ ]", "cut"],
    ["/", "search"],
    ["Esc", "back"],
  ];
  const pathHint = data.routes ? " Shift-click a second node for the path between them." : "";
  return [
    data.arrivals && arrivalsNotice(),
    heading(counted(view.k, "cluster"), `Click a node or a cluster.${pathHint}`),
    html("div", { style: { marginTop: "12px" } }, clusterHead(mix?.name ?? "what sets it apart")),
    paged(range(view.k), line, 12),
    data.trust.length > 0 && [
      html("h3", "How far to trust it"),
      html(
        "ul.soft",
        data.trust.map((text) => html("li", text)),
      ),
    ],
    html("h3", "About this page"),
    html(
      "ul.soft",
      { id: "notes" },
      data.notes.map((text) => html("li", text)),
    ),
    html("h3", "Keys"),
    html(
      "p.keys.soft",
      keys.map(([key, action]) => html("span", html("kbd", key), ` ${action}`)),
    ),
  ];
}

/** Images, or a row that was searched for, say more than the columns do. */
function detailSections(nodes, fileName, colors) {
  const sections = [differenceSection(nodes), memberSection(nodes, fileName, colors)];
  return data.pictures || view.row !== null ? sections.reverse() : sections;
}

function nodePanel(node, colors) {
  const cluster = cut().clusters[node];
  const canStart = data.routes?.nodes.includes(node);
  const toggle = () => change({ from: view.from === null ? node : null });
  return [
    heading(
      `Node ${node}`,
      `${counted(data.ground.counts[node], "row")} \u00b7 at ${coordinatesOf(node).join(",")}`,
      back,
    ),
    html(
      "div.actions",
      html("button", { onclick: () => choose({ cluster }) }, `Cluster ${cluster}`),
      view.from === null && canStart && html("button", { onclick: toggle }, "Path from here"),
      view.from !== null && html("button.primary", { onclick: toggle }, `From node ${view.from}: click the other end`),
    ),
    view.to !== null &&
      html("p", `This page has no path from here to node ${view.to}: it lists no row of one of them.`),
    view.new && arrivalSection([node], `node-${node}`),
    mixSections([node]),
    detailSections([node], `node-${node}`, colors),
    data.columns.sizes[node] > 0 && commandLine(`explain MAP node:${node}`),
  ];
}

function clusterPanel(cluster, colors) {
  const nodes = nodesOf(cluster);
  const nOccupied = nodes.filter((node) => data.ground.counts[node]).length;
  const size = `${counted(rowsIn(nodes), "row")} (${percent(rowsIn(nodes) / rowsIn(allNodes()))})`;
  return [
    heading(`Cluster ${cluster}`, `${size} on ${counted(nOccupied, "node")} \u00b7 one of ${whole(view.k)}`, back),
    view.new && arrivalSection(nodes, `cluster-${cluster}`),
    mixSections(nodes),
    detailSections(nodes, `cluster-${cluster}`, colors),
    view.k === data.n_clusters && view.k > 1 && commandLine(`explain MAP cluster:${cluster}`),
  ];
}

/** Where one label, site or level lies. */
function levelPanel(colors) {
  const counts = levelByNode(colors.mix, colors.only);
  const nodes = byFalling(
    allNodes().filter((node) => counts[node]),
    (node) => counts[node],
  );
  const homes = clusterMembers().map((members, cluster) => {
    const [count, total] = [counts, colors.mix.totals].map((byNode) => sum(members.map((node) => byNode[node])));
    return { cluster, count, total };
  });
  const line = ({ cluster, count, total }) => {
    const words = `${percent(count / sum(counts))} of them; ${percent(count / total)} of the cluster`;
    return clusterLine(cluster, count, html("span.soft", words));
  };
  const companions = mixOn(colors.mix, nodes).filter(({ level }) => level !== colors.only);
  const isListed = colors.mix === data.labels || data.members?.texts[colors.mix.name];
  return [
    heading(
      view.only,
      `${colors.mix.name} \u00b7 ${counted(sum(counts), "row")} on ${counted(nodes.length, "node")}`,
      back,
    ),
    html("div.actions", html("button", { onclick: () => choose({ node: nodes[0] }) }, `Its fullest node: ${nodes[0]}`)),
    html("h3", "Where it lies"),
    clusterHead(""),
    paged(
      byFalling(
        homes.filter(({ count }) => count),
        ({ count }) => count,
      ),
      line,
      6,
    ),
    companions.length > 0 && html("h3", "It shares its nodes with"),
    paged(
      companions,
      (part) => {
        return levelLine(
          "button",
          { onclick: () => change({ only: colors.mix.levels[part.level] }) },
          colors.mix,
          part,
        );
      },
      5,
    ),
    isListed && memberSection(nodes, "members", colors),
  ];
}

function pathPanel({ steps, direct }, colors) {
  const hops = steps.map(({ node }, i) => (i ? shiftsBetween(steps[i - 1].node, node) : []));
  const largest = Math.max(...steps.map(({ distance }) => distance));
  const lengths = `The largest is ${largest.toFixed(2)}; going straight is ${direct.toFixed(2)}.`;
  const labelAt = (row) => textAt(data.members, "label", row);
  const picture = ({ row }, i) => thumbnail(data.pictures, row, labelAt(row) ?? `${i}`, String(data.members.ids[row]));

  function line({ node, row, distance }, i) {
    const id = String(data.members.ids[row]);
    const name = html(
      "span.level",
      labelAt(row) && [
        dot(levelColor(data.labels?.levels.indexOf(labelAt(row)) ?? -1)),
        html("b.clip", { style: { flex: "0 1 auto" } }, labelAt(row)),
      ],
      html("span.id.soft.clip", { title: id }, /^\d+$/.test(id) ? `row ${id}` : id),
    );
    const where = html(
      "span.soft.small",
      i > 0 && `hop ${distance.toFixed(2)} \u00b7 `,
      html("button.link", { onclick: () => choose({ node }) }, `node ${node}`),
    );
    const shifts = hops[i].slice(0, data.pictures ? 0 : SHIFTS_PER_HOP).map(({ column, values }) => {
      return html("div.between.small.shift", columnLink(column), html("span.clip", values.join(" \u2192 ")));
    });
    return html("div.line.step", html("span.number", String(i)), html("div", html("div.between", name, where), shifts));
  }
  return [
    heading(
      `Node ${view.node} \u2192 node ${view.to}`,
      `${counted(steps.length - 1, "hop")} through real rows. ${lengths}`,
      back,
    ),
    data.pictures && [html("h3", "The images on the way"), html("div.thumbs", steps.map(picture))],
    !data.pictures && ridgeSection(steps, colors),
    html("h3", data.pictures ? "Steps" : "What shifts at each hop"),
    steps.map(line),
    commandLine(`path MAP node:${view.node} node:${view.to}`),
  ];
}

/** The distribution at each step, for the columns that differ most between the two ends. */
function ridgeSection(steps, colors) {
  const overall = steps.length > 1 ? shiftsBetween(steps[0].node, steps.at(-1).node) : [];
  const places = new Set();
  const columns = overall
    .map(({ column }) => column)
    .filter((column) => {
      const at = data.columns.columns.indexOf(column);
      return !data.columns.alike[at].some((other) => places.has(other)) && places.size < N_RIDGES && places.add(at);
    });
  const ends = (column) => (column.levels ? [] : [...column.ends].map(number));
  const colorAt = (i) => (colors.values || colors.only >= 0 ? "var(--accent)" : stepColor(steps[i], colors));
  const cells = [
    [html("span"), columns.map((column) => columnLink(column))],
    steps.map(({ node }, i) => [
      html("span.soft", String(i)),
      columns.map((column) => spark(steps.length > 12 ? 11 : 16, [barsOn(column, [node]), colorAt(i)])),
    ]),
    [
      html("span"),
      columns.map((column) =>
        html(
          "div.ends",
          ends(column).map((text) => html("span", text)),
        ),
      ),
    ],
  ];
  const style = { gridTemplateColumns: `auto repeat(${columns.length}, minmax(0, 1fr))` };
  return columns.length > 0 && [html("h3", "From end to end"), html("div.ridges", { style }, cells)];
}
