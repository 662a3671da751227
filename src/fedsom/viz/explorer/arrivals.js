// The layer of new rows.

const N_FIRST_GROUPS = 5;

/** The new rows that are marked on the map: a group or a verdict, by default the unfamiliar ones. */
function pickedArrivals() {
  const { groups, verdicts, listing } = data.arrivals;
  const isGroup = groups.levels.includes(view.group);
  const [mix, level] = isGroup ? [groups, view.group] : [verdicts, view.verdict];
  return {
    name: isGroup ? `the new rows of group ${level}` : `the ${level} new rows`,
    counts: levelByNode(mix, mix.levels.indexOf(level)),
    holds: (row) => textAt(listing, mix.name, row) === level,
  };
}

function arrivalRows(title, rows, total, fileName) {
  const { listing, pictures, novelty } = data.arrivals;
  const extras = { novelty: (row) => novelty[row].toFixed(1) };
  const shown = ["verdict", "label", "nearest_id"];
  return rowSection({ title, listing, pictures, rows: foundFirst(listing, rows), total, fileName, shown, extras });
}

/** The new rows on a node or in a cluster. */
function arrivalSection(nodes, place) {
  const { listing, verdicts } = data.arrivals;
  const within = new Set(nodes);
  const rows = range(listing.nodes.length).filter((row) => within.has(listing.nodes[row]));
  return arrivalRows("New rows", rows, sum(nodes.map((node) => verdicts.totals[node])), `new-in-${place}`);
}

function arrivalsNotice() {
  const { n_rows, verdicts } = data.arrivals.triage;
  const words = html("span", html("b", counted(n_rows, "new row")), `, ${whole(verdicts.unfamiliar)} unfamiliar`);
  return html("button.notice.between", { onclick: () => change({ new: true }) }, words, html("span", "Show \u2192"));
}

function arrivalsPanel() {
  const { triage, summary, verdicts, listing } = data.arrivals;
  const picked = pickedArrivals();
  const pickedRows = () => {
    const rows = range(listing.nodes.length).filter(picked.holds);
    return arrivalRows(`T${picked.name.slice(1)}`, rows, sum(picked.counts), `new-${view.group ?? view.verdict}`);
  };
  const verdictButton = (verdict) => {
    const onclick = () => change({ verdict, group: null });
    const spec = view.group === null && verdict === view.verdict ? "button.primary" : "button";
    return html(spec, { onclick }, html("b", whole(triage.verdicts[verdict])), verdict);
  };
  const showsGroups = view.verdict === "unfamiliar" && triage.groups.length > 0;
  const lone = `${counted(triage.n_groups, "group")}, ${counted(triage.n_lone, "lone row")}`;
  const close = view.group === null ? () => change({ new: false }) : back;
  const chosen = triage.groups.filter((group) => String(group.number) === view.group);
  return [
    heading(counted(triage.n_rows, "new row"), summary.join(" "), close),
    html("div.verdicts", verdicts.levels.map(verdictButton)),
    showsGroups && html("h3", "Unfamiliar groups", html("span.soft", lone)),
    showsGroups && paged(chosen.length ? chosen : triage.groups, groupLine, N_FIRST_GROUPS),
    pickedRows(),
  ];
}

function groupLine({ number: group, n_rows, nearest_labels, shifts }) {
  const [closest] = byFalling(Object.entries(nearest_labels), ([, share]) => share);
  const isChosen = view.group === String(group);
  const value = (typical) => (typeof typical === "string" ? typical : number(typical));
  const shift = ({ column, before, after }) => {
    return html(
      "span.between.small.soft",
      html("span.clip", columnName(column)),
      html("span.clip", `${value(before)} \u2192 ${value(after)}`),
    );
  };
  return html(
    "button.line.group",
    { "aria-pressed": isChosen, onclick: () => change({ group: isChosen ? null : String(group) }) },
    html(
      "span.between",
      html("span", html("b", `Group ${group}`), ` \u00b7 ${counted(n_rows, "row")}`),
      html("span.clip", closest && `closest to ${closest[0]} ${percent(closest[1])}`),
    ),
    !data.pictures && shifts.slice(0, isChosen ? 5 : 3).map(shift),
  );
}
