// The layer of new rows, and placing a file that is dropped on a served page.

const UNFAMILIAR = "unfamiliar";
const LONE = "lone"; // as `view.group`: the unfamiliar rows that are in no group
const N_FIRST_GROUPS = 5;
const NEW_ROW_COLUMNS = ["verdict", "label", "nearest_id"];

const verdictCount = (verdict) => sum(verdictByNode(verdict));
const verdictByNode = (verdict) => levelByNode(data.new_rows.verdicts, data.new_rows.verdicts.levels.indexOf(verdict));

/** The chosen verdict, or else the most urgent one that any row has. */
function shownVerdict() {
  if (view.group !== null) return UNFAMILIAR;
  return view.verdict ?? data.new_rows.verdicts.levels.find((verdict) => verdictCount(verdict) > 0);
}

function loneByNode() {
  const ungrouped = levelByNode(data.new_rows.groups, BLANK);
  const { totals } = data.new_rows.verdicts;
  return verdictByNode(UNFAMILIAR).map((count, node) => count - (totals[node] - ungrouped[node]));
}

/** The new rows that are marked on the map, as {name, key, counts by node, listed()}. */
function markedNewRows() {
  const { groups, listing } = data.new_rows;
  const having = (cell, text, rows = allRows(listing)) => rowsWith(listing, rows, cell, text);
  const verdict = shownVerdict();
  if (view.group === null) {
    const listed = () => having("verdict", verdict);
    return { name: `the ${verdict} new rows`, key: verdict, counts: verdictByNode(verdict), listed };
  }
  if (view.group === LONE) {
    const listed = () => having("group", "", having("verdict", UNFAMILIAR));
    return { name: "the lone unfamiliar rows", key: LONE, counts: loneByNode(), listed };
  }
  const counts = levelByNode(groups, groups.levels.indexOf(view.group));
  const listed = () => having("group", view.group);
  return { name: `the new rows of group ${view.group}`, key: `group-${view.group}`, counts, listed };
}

function newRowSection(title, rows, total, fileName) {
  const { listing } = data.new_rows;
  const makeCsv = () => csvBlob(linesOf(listing, rows));
  const lists = { listing, list: "new", rows, nAvailable: rows.length, total, shown: NEW_ROW_COLUMNS };
  return rowSection({ title, ...lists, fileName, makeCsv });
}

/** The new rows on a node or in a cluster. */
function newRowsOn(nodes, place) {
  const { listing, verdicts } = data.new_rows;
  const total = sumOn(verdicts.totals, nodes);
  if (total === 0) return remark("No new row lands here.");
  const isOnShow = total === 1 && view.list === "new";
  return !isOnShow && newRowSection("New rows", rowsOn(listing, nodes), total, `new-in-${place}`);
}

/** Show the layer itself. Whatever would hide it is closed. */
function showNewRows() {
  const node = view.to === null ? view.node : null;
  choose({ new: true, only: null, node, cluster: view.cluster });
}

function newRowsBanner() {
  const count = html("b", several(data.new_rows.n_rows, "new row"));
  const words = html("span", count, `, ${whole(verdictCount(UNFAMILIAR))} unfamiliar`);
  return html("button.banner.between", { onclick: showNewRows }, words, html("span", "Show \u2192"));
}

function newRowsPanel() {
  const { n_rows, findings, verdicts } = data.new_rows;
  const marked = markedNewRows();
  function verdictButton(verdict) {
    const spec = view.group === null && verdict === shownVerdict() ? "button.primary" : "button";
    const onclick = () => change({ verdict, group: null });
    return html(spec, { onclick }, html("b", whole(verdictCount(verdict))), verdict);
  }
  const title = marked.name[0].toUpperCase() + marked.name.slice(1);
  return [
    heading(several(n_rows, "new row"), ""),
    html("div.verdicts", verdicts.levels.map(verdictButton)),
    view.group === null && bullets(findings),
    shownVerdict() === UNFAMILIAR && groupSection(),
    newRowSection(title, marked.listed(), sum(marked.counts), `new-${marked.key}`),
  ];
}

/** Every group, or the chosen one, and the way to the lone rows. */
function groupSection() {
  const { groups } = data.new_rows;
  if (groups.levels.length === 0) return null;
  const sizes = new Map(mixOn(groups, allNodes()).map(({ level, count }) => [groups.levels[level], count]));
  const nLone = sum(loneByNode());
  const loneLink = html("button.link", { onclick: () => change({ group: LONE }) }, several(nLone, "lone row"));
  const allLink = html(
    "button.link",
    { onclick: () => change({ group: null }) },
    several(groups.levels.length, "group"),
  );
  const shown = groups.levels.filter((group) => view.group === null || group === view.group);
  return [
    html("h3", "Unfamiliar groups", html("span.soft", allLink, nLone > 0 && [" \u00b7 ", loneLink])),
    paged(shown, (group) => groupLine(group, sizes.get(group)), N_FIRST_GROUPS),
  ];
}

function groupLine(group, size) {
  const isChosen = view.group === group;
  const { closest, shifts } = data.new_rows.group_details[Number(group)] ?? { closest: null, shifts: [] };
  const name = html("span", html("b", `Group ${group}`), ` \u00b7 ${several(size, "row")}`);
  const shown = data.node_pictures ? [] : shifts.slice(0, isChosen ? 5 : 3);
  return html(
    "button.line.group",
    { "aria-pressed": isChosen, onclick: () => change({ group: isChosen ? null : group }) },
    html("span.between", name, html("span.clip", closest && `closest to ${closest}`)),
    shown.map((shift) => shiftLine(shift, false)),
  );
}

/** Why a listed new row has its verdict: the known rows nearest to it, and how it differs from the nearest. */
function reasonSection(row) {
  const reason = data.new_rows.reasons[row];
  if (!reason) return remark("The page gives reasons for the first rows of each list. For this one: fedsom neighbors.");
  const { neighbors, shifts } = reason;
  function line({ id, node, label, distance }) {
    const open = () => chooseRow(id, node);
    return html("div.line.member", idLink(id, open), html("span.clip", label), html("span.right", number(distance, 3)));
  }
  const head = html("div.line.member.head", html("span", "id"), html("span", "label"), html("span.right", "distance"));
  const nearest = neighbors.length > 0 ? "the nearest" : "the nearest shared mean";
  const showsShifts = shifts.length > 0 && !data.node_pictures;
  return [
    neighbors.length > 0 && [html("h3", "The nearest known rows"), head, neighbors.map(line)],
    showsShifts && [html("h3", `From ${nearest} to it`), shifts.map((shift) => shiftLine(shift))],
  ];
}

/** Send a file to the service, and show where its rows land. */
function placeFile(file) {
  showNotice(`Placing ${file.name}\u2026`);
  whileBusy(async () => {
    data.new_rows = await ask("new", {}, file);
    const { listing, n_rows } = data.new_rows;
    const oneRow = n_rows === 1 && { node: listing.nodes[0], row: idAt(listing, 0), list: "new" };
    choose({ new: true, only: null, verdict: null, group: null, ...oneRow });
  });
}

function setUpDropping() {
  $("upload").hidden = !isServed();
  $("upload").onclick = () => $("file").click();
  $("file").onchange = () => {
    if ($("file").files.length > 0) placeFile($("file").files[0]);
    $("file").value = "";
  };
  // A browser would open a dropped file, which may be malware, so every page takes the drop itself.
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    const { files } = event.dataTransfer;
    if (files.length === 0) return;
    event.preventDefault();
    if (!isServed()) showNotice("This page stands alone, and cannot place a file. Use fedsom serve, or report --new.");
    else if (files.length > 1) showNotice("Drop one file at a time. To place many, use fedsom report --new.");
    else placeFile(files[0]);
  });
}
