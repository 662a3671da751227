// Rows by name: their lists and downloads, and all that is known of one.

const N_FIRST_ROWS = 24;
const N_FIRST_BELOW_IMAGES = 4;
const N_FIRST_IMAGES = 16;
const MAX_LIST_COLUMNS = 3;

/** Show a row of the map, or with `list: "new"` a new one. */
function chooseRow(id, node, list = null) {
  choose({ node, row: id, list, only: null, new: list !== null });
}

/** Show the row of the map that has this id. */
function goToId(id) {
  whileBusy(async () => {
    const { listing, rows } = await source().find(id);
    const row = rows.find((each) => idAt(listing, each) === id);
    if (row === undefined) showNotice(`This page does not list ${id}. ${ASK_THE_MAP}`);
    else chooseRow(id, listing.nodes[row]);
  });
}

const idLink = (id, onclick, spec = ".clip") => html(`button.link.id${spec}`, { onclick, title: id }, id);

function cellElement(listing, name, row, spec = ".clip") {
  const text = cellText(listing, name, row);
  if (name === "nearest_id" && text && listing === data.new_rows?.listing)
    return idLink(text, () => goToId(text), spec);
  return html(`span${spec}`, { title: text }, text);
}

/**
 * Some rows of a listing: their images, a table, and a download, which has `nAvailable` of the `total` that there are.
 * If that is not all, both the button and the file's name say so.
 */
function rowSection({ title, listing, list = null, rows, nAvailable, total, shown, fileName, makeCsv }) {
  const isPartial = nAvailable < Math.round(total);
  const part = `${whole(nAvailable)} of ${tally(total)}`;
  const name = isPartial ? `${fileName}-partial-${nAvailable}-of-${Math.round(total)}` : fileName;
  const download = () => whileBusy(async () => saveCsv(name, await makeCsv()));
  const button = html("button.link", { onclick: download }, isPartial ? `Download CSV of these only` : "Download CSV");
  const count = isPartial ? `${part} listed` : several(nAvailable, "row");
  const columns = shown.filter((each) => cellsNamed(listing, each)).slice(0, MAX_LIST_COLUMNS);
  const heads = ["id", ...columns].map((each) => html("span.clip", each));

  function line(row) {
    const id = idAt(listing, row);
    const isMarked = list === view.list && id === view.row;
    const cells = columns.map((each) => cellElement(listing, each, row));
    const open = () => chooseRow(id, listing.nodes[row], list);
    return html(isMarked ? "div.line.member.marked" : "div.line.member", idLink(id, open), cells);
  }
  return [
    html("h3", title, html("span.soft", count, nAvailable > 0 && [" \u00b7 ", button])),
    isPartial && remark(whyPartial(list)),
    listing.pictures && thumbnails(listing, rows, list),
    rows.length > 0 && html("div.line.member.head", heads),
    paged(rows, line, listing.pictures ? N_FIRST_BELOW_IMAGES : N_FIRST_ROWS),
    rows.length < nAvailable && remark(`The list here ends after ${whole(rows.length)}. The download has them all.`),
  ];
}

function whyPartial(list) {
  if (list === "new") return "The page has no room for the others. fedsom place writes them all.";
  if (sum(data.held_counts) < Math.round(rowsIn(allNodes())))
    return "The map counts the others, but does not hold them.";
  return "The page has no room for the others. fedsom serve and fedsom export have them all.";
}

function thumbnails(listing, rows, list) {
  function picture(row) {
    const label = cellText(listing, "label", row);
    const caption = label && list === "new" ? `near ${label}` : label;
    return thumbnail(listing.pictures, row, caption, idAt(listing, row));
  }
  const hasPicture = new Set(listing.pictures.owners);
  const pictured = rows.filter((row) => hasPicture.has(row));
  return [
    paged(pictured, picture, N_FIRST_IMAGES, html("div.thumbs")),
    pictured.length < rows.length && remark(`The page has images of ${whole(pictured.length)} of these rows.`),
  ];
}

/** Whether lists of members can keep to the level that is isolated. */
function canIsolateMembers({ mix, only }) {
  if (only === null || mix.cell === null) return false;
  return (
    isServed() || ["label", "site"].includes(mix.cell) || Boolean(data.members && cellsNamed(data.members, mix.cell))
  );
}

/** The members of a choice; only those of the isolated level, if there is one. `place` names the file. */
function memberSection(choice, place, colors) {
  if (!holdsRows()) return meanImages(choice.nodes);
  let narrowed = choice;
  let section = { title: "Members", fileName: place, total: rowsIn(choice.nodes) };
  let explanation = null;
  if (canIsolateMembers(colors)) {
    const name = levelName(colors.mix, colors.only);
    const total = sumOn(levelByNode(colors.mix, colors.only), choice.nodes);
    narrowed = { ...choice, cell: colors.mix.cell, value: view.only };
    section = { title: `Members: only ${name}`, fileName: `${place}-only-${view.only || "blank"}`, total };
    explanation = (view.node !== null || view.cluster !== null) && isolationRemark(name, total, choice.nodes);
  }
  if (section.total === 0) return [explanation && html("h3", section.title), explanation];
  const answer = source().members(narrowed);
  if (!answer) return waiting();
  const makeCsv = () => source().download(narrowed);
  const [head, ...rest] = rowSection({ ...section, ...answer, shown: cellNames(answer.listing), makeCsv });
  return [head, explanation, rest];
}

function isolationRemark(name, count, nodes) {
  const showAll = html("button.link", { onclick: () => change({ only: null }) }, `Show all ${rowsText(rowsIn(nodes))}`);
  return remark(count === 0 ? `No row here is ${name}, which is isolated. ` : `${name} is isolated. `, showAll);
}

function meanImages(nodes) {
  const pictured = nodes.filter((node) => data.node_pictures?.owners.includes(node));
  const picture = (node) => thumbnail(data.node_pictures, node, `${node}`, `The mean of node ${node}`);
  return (
    pictured.length > 0 && [html("h3", "Mean images"), paged(pictured, picture, N_FIRST_IMAGES, html("div.thumbs"))]
  );
}

/** The chosen row as {listing, row}; null while the service is being asked. */
function chosenRow() {
  if (view.list === "new") {
    const { listing } = data.new_rows;
    return { listing, row: rowNamed(listing, view.row, view.node) };
  }
  return holdsRows() ? source().member(view.row, view.node) : {};
}

/** All that is known of the chosen row. */
function rowCard() {
  const chosen = chosenRow();
  if (!chosen) return waiting();
  const { listing, row } = chosen;
  if (row === undefined) return remark(`This page does not list ${view.row} on this node.`);
  const filled = cellNames(listing).filter((name) => cellText(listing, name, row) !== "");
  const facts = filled.map((name) => [html("dt.soft", name), html("dd", cellElement(listing, name, row, ".full"))]);
  const picture = thumbnail(listing.pictures, row, "", view.row);
  return html(
    "section.card",
    html("h3", view.list === "new" ? "New row" : "Row"),
    html("p.id.full", view.row),
    data.node_pictures && (picture ?? remark("The page has no room for this row's image.")),
    html("dl", facts),
    view.list === "new" && reasonSection(row),
  );
}
