// The legend beside the map.

const MAX_IN_LEGEND = 400; // the others are found by search

function legendOf(colors) {
  const showsDiscs = !colors.values && !view.images;
  const key = [
    showsDiscs && `A disc grows with its node's rows${colors.only === null ? "" : " of this kind"}.`,
    showsDiscs && view.edges && "Thicker edges cost less.",
    "Lines part the clusters.",
    view.new && `\u25c6 marks ${markedNewRows().name}.`,
  ];
  return [legendBody(colors), html("p.key.soft.small", key.filter(Boolean).join(" "))];
}

function legendBody(colors) {
  if (colors.values) return rampLegend(colors);
  return colors.mix ? mixLegend(colors) : clusterLegend();
}

function rampLegend({ title, ticks }) {
  const ramp = html("div.ramp", { style: { background: `linear-gradient(to right, ${data.ramp.join()})` } });
  return [html("h3.clip", { title }, title), html("div", ramp, scaleEnds(ticks))];
}

function mixLegend({ mix, only, colorOf }) {
  const place = (level) => (level === BLANK ? mix.levels.length : level);
  const parts = byFalling(mixOn(mix, allNodes()), ({ level }) => -place(level));
  const listed = parts.filter(({ level }) => level < MAX_IN_LEGEND || level === only);
  const entries = listed.map(({ level, count }) => {
    const toggle = () => choose({ only: level === only ? null : onlyText(mix, level) });
    const color = level === only ? colorOf(level) : levelColor(level);
    return legendEntry(color, levelName(mix, level), count, level === only, toggle);
  });
  const nUnlisted = parts.length - listed.length;
  const nCounted = Math.round(sum(mix.totals));
  return [
    html("h3.clip", mix.levels.length > data.colors.length ? `${mix.name} (${whole(mix.levels.length)})` : mix.name),
    html("div.levels", entries, nUnlisted > 0 && html("p.soft", `Search for the other ${whole(nUnlisted)}.`)),
    nCounted < Math.round(rowsIn(allNodes())) && html("p.soft.small", `Among ${several(nCounted, "row")}.`),
  ];
}

function clusterLegend() {
  const listed = clusterMembers().slice(0, MAX_IN_LEGEND);
  const entries = listed.map((nodes, cluster) => {
    const isChosen = cluster === view.cluster;
    const toggle = () => choose({ cluster: isChosen ? null : cluster });
    return legendEntry(clusterColor(cluster), `Cluster ${cluster}`, rowsIn(nodes), isChosen, toggle);
  });
  return [html("h3", "clusters"), html("div.levels", entries)];
}

function legendEntry(color, name, count, isPressed, onclick) {
  const attributes = { title: name, "aria-pressed": isPressed, onclick };
  return html("button.level", attributes, dot(color), html("span.clip", name), html("span.soft.small", tally(count)));
}
