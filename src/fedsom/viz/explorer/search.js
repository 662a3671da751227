// Finding a row by the start of its id, a label or a column by part of its name, or a node or cluster by number.

const MOST_FOUND = 8; // of each kind

/** Each result is {text, kind, changes}. A prefix such as "id:" keeps to that kind. */
function search(query) {
  const [, prefix, rest] = /^(?:(id|label|column|node|cluster):)?\s*(.*)$/is.exec(query.trim());
  const wanted = rest.toLowerCase();
  const finders = { label: findLevels, cluster: findCluster, node: findNode, id: findIds, column: findColumns };
  const chosen = prefix ? [finders[prefix.toLowerCase()]] : Object.values(finders);
  return wanted ? chosen.flatMap((find) => find(wanted)) : [];
}

/** Whole matches, then those that start so, then the rest. */
function matching(names, wanted) {
  const closeness = (name) => (name.toLowerCase() === wanted) + name.toLowerCase().startsWith(wanted);
  return byFalling(
    names.filter((name) => name.toLowerCase().includes(wanted)),
    closeness,
  ).slice(0, MOST_FOUND);
}

function findLevels(wanted) {
  const found = allMixes().flatMap((mix) => {
    return matching(mix.levels, wanted).map((only) => {
      return { text: only, kind: mix.name, changes: { ...NOTHING_CHOSEN, color: mixKey(mix), only } };
    });
  });
  return byFalling(found, ({ text }) => text.toLowerCase() === wanted).slice(0, MOST_FOUND);
}

function findColumns(wanted) {
  const keys = new Map(colorChoices().Columns.map(([key, name]) => [name, key]));
  return matching([...keys.keys()], wanted).map((text) => {
    return { text, kind: "column", changes: { color: keys.get(text), only: null } };
  });
}

function findIds(wanted) {
  return [null, "new"].flatMap((list) => {
    const listing = listingOf(list);
    const rows = [];
    listing?.ids.forEach((value, row) => {
      const id = String(value).toLowerCase();
      if (id === wanted) rows.unshift(row);
      else if (rows.length < MOST_FOUND && id.startsWith(wanted)) rows.push(row);
    });
    return rows.slice(0, MOST_FOUND).map((row) => ({
      text: String(listing.ids[row]),
      kind: `${list ? "new row" : "row"} on node ${listing.nodes[row]}`,
      changes: { ...NOTHING_CHOSEN, only: null, node: listing.nodes[row], row, list, new: list !== null },
    }));
  });
}

const findNode = (wanted) => findNumbered("node", wanted, data.ground.counts.length);
const findCluster = (wanted) => findNumbered("cluster", wanted, view.k);

function findNumbered(kind, wanted, count) {
  if (!/^\d+$/.test(wanted) || Number(wanted) >= count) return [];
  return [{ text: `${kind} ${Number(wanted)}`, kind, changes: { ...NOTHING_CHOSEN, [kind]: Number(wanted) } }];
}

function setUpSearch() {
  const box = $("search");
  let results = [];
  let current = 0;

  function show(isOpen) {
    $("found").hidden = !isOpen;
    box.setAttribute("aria-expanded", isOpen);
    box.setAttribute("aria-activedescendant", isOpen && results.length ? `found-${current}` : "");
    const options = results.map(({ text, kind }, i) => {
      const attributes = { id: `found-${i}`, role: "option", "aria-selected": i === current, onclick: () => take(i) };
      return html("div", attributes, html("span.clip", text), html("span.soft.clip", kind));
    });
    const isPartial = data.members && data.members.nodes.length < rowsIn(allNodes());
    const none = `Nothing found${isPartial ? `. This page lists ${whole(data.members.nodes.length)} of the rows` : ""}.`;
    setChildren($("found"), options.length ? options : [html("div.soft", none)]);
    options[current]?.scrollIntoView({ block: "nearest" });
  }
  function take(i) {
    box.value = "";
    change(results[i].changes);
    $("map").focus({ preventScroll: true });
  }
  function update() {
    [results, current] = [search(box.value), 0];
    show(box.value.trim() !== "");
  }
  box.addEventListener("input", update);
  box.addEventListener("focus", update);
  box.addEventListener("blur", () => show(false));
  $("found").addEventListener("mousedown", (event) => event.preventDefault()); // or the list closes before the click
  box.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") box.blur();
    if (event.key === "Enter" && results.length) take(current);
    if (!step || !results.length) return;
    event.preventDefault();
    current = (current + step + results.length) % results.length;
    show(true);
  });
}
