// Finding a row by the start of its id, a label or a column by part of its name, or a node or cluster by number.

const ASK_THE_MAP = "To look among all rows, use fedsom serve or fedsom neighbors.";
const FINDERS = { label: findLevels, cluster: findCluster, node: findNode, id: findIds, column: findColumns };

/**
 * A promise of {results, caveat}. Each result is {text, kind, take}, and the caveat says which rows were not searched.
 * A prefix such as "id:" keeps to that kind.
 */
async function search(query) {
  const [, prefix, wanted] = /^(?:(id|label|column|node|cluster):)?\s*(.*)$/is.exec(query.trim());
  const finders = prefix ? [FINDERS[prefix.toLowerCase()]] : Object.values(FINDERS);
  const found = wanted ? await Promise.all(finders.map((find) => find(wanted))) : [];
  return { results: found.flat(), caveat: finders.includes(findIds) ? unsearchedRows() : "" };
}

/** A sentence on the rows that the page counts and cannot search, or none. */
function unsearchedRows() {
  const nRows = Math.round(rowsIn(allNodes()));
  const nHeld = sum(data.held_counts);
  const nListed = data.members?.nodes.length ?? nHeld;
  const nNewListed = data.new_rows?.listing.nodes.length;
  const sentences = [
    nHeld === 0 && "This page holds no ids of the map's rows.",
    nHeld > 0 && nHeld < nRows && `The map holds the ids of only ${whole(nHeld)} of its ${whole(nRows)} rows.`,
    nListed < nHeld && `This page lists only ${whole(nListed)} of ${whole(nHeld)} rows. ${ASK_THE_MAP}`,
    nNewListed < data.new_rows?.n_rows &&
      `It lists only ${whole(nNewListed)} of the ${whole(data.new_rows.n_rows)} new rows.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

/** Of items that have a `text`, the first few that hold the wanted one: whole matches, then those that start so. */
function bestMatches(items, wanted) {
  const lower = wanted.toLowerCase();
  const matches = items.filter(({ text }) => text.toLowerCase().includes(lower));
  const equal = matches.filter(({ text }) => text.toLowerCase() === lower);
  const starting = matches.filter(({ text }) => text.toLowerCase().startsWith(lower));
  return [...new Set([...equal, ...starting, ...matches])].slice(0, MAX_FOUND);
}

function findLevels(wanted) {
  const levels = allMixes().flatMap((mix) => {
    return mix.levels.map((text) => ({ text, kind: mix.name, take: () => choose({ color: mixKey(mix), only: text }) }));
  });
  return bestMatches(levels, wanted);
}

function findColumns(wanted) {
  const drawn = colorChoices().Columns.map(([color, text]) => {
    return { text, kind: "column", take: () => change({ color, only: null }) };
  });
  const absent = data.absent_columns.map(([name, why]) => {
    return { text: columnName(name), kind: why, take: () => showNotice(`The column ${name} is ${why}.`) };
  });
  return bestMatches([...drawn, ...absent], wanted);
}

/** Rows of the map and new rows, with whole ids before those that only start so. */
async function findIds(wanted) {
  function resultsOf({ listing, rows }, list) {
    return rows.map((row) => {
      const text = idAt(listing, row);
      const node = listing.nodes[row];
      return { text, kind: `${list ? "new row" : "row"} on node ${node}`, take: () => chooseRow(text, node, list) };
    });
  }
  const listing = data.new_rows?.listing;
  const ofMap = holdsRows() ? resultsOf(await source().find(wanted), null) : [];
  const ofNew = listing ? resultsOf({ listing, rows: firstWithId(listing, wanted) }, "new") : [];
  return byFalling([...ofMap, ...ofNew], ({ text }) => Number(text.length === wanted.length));
}

function findNode(wanted) {
  return findNumbered("node", wanted, data.graph.counts.length);
}

function findCluster(wanted) {
  return findNumbered("cluster", wanted, view.k);
}

/** For "3" or "cluster 3". */
function findNumbered(kind, wanted, count) {
  const digits = new RegExp(`^(?:${kind}\\s*)?(\\d+)$`, "i").exec(wanted)?.[1];
  if (digits === undefined || Number(digits) >= count) return [];
  return [{ text: `${kind} ${Number(digits)}`, kind, take: () => choose({ [kind]: Number(digits) }) }];
}

function setUpSearch() {
  const box = $("search");
  let found = { results: [], caveat: "" };
  let current = 0;
  let latest = Promise.resolve();

  function show(isOpen) {
    const options = found.results.map(({ text, kind }, i) => {
      const attributes = { id: `found-${i}`, role: "option", "aria-selected": i === current, onclick: () => take(i) };
      return html("div", attributes, html("span.clip", text), html("span.soft.clip", { title: kind }, kind));
    });
    const none = found.caveat ? "No match in what this page lists." : "Nothing found.";
    const words = [options.length === 0 && none, found.caveat].filter(Boolean).join(" ");
    $("found").hidden = !isOpen;
    box.setAttribute("aria-expanded", isOpen);
    box.setAttribute("aria-activedescendant", isOpen && options.length > 0 ? `found-${current}` : "");
    setChildren($("found"), [options, words && html("div.soft", words)]);
    if (isOpen) options[current]?.scrollIntoView({ block: "nearest" });
  }
  function take(i) {
    box.value = "";
    $("map").focus({ preventScroll: true });
    found.results[i].take();
  }
  function update() {
    const query = box.value;
    latest = whileBusy(async () => {
      const answer = await search(query);
      if (query !== box.value) return; // a later search has overtaken this one
      found = answer;
      current = 0;
      show(query.trim() !== "" && document.activeElement === box);
    });
  }
  async function takeCurrent() {
    await latest;
    if (found.results.length > 0 && box.value !== "") take(current);
  }
  box.addEventListener("input", update);
  box.addEventListener("focus", update);
  box.addEventListener("blur", () => show(false));
  $("found").addEventListener("mousedown", (event) => event.preventDefault()); // or the list closes before the click
  box.addEventListener("keydown", (event) => {
    if (event.key === "Escape") box.blur();
    if (event.key === "Enter") takeCurrent();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || found.results.length === 0) return;
    event.preventDefault();
    current = (current + step + found.results.length) % found.results.length;
    show(true);
  });
}
