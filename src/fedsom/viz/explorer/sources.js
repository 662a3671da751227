// Where lists, values and paths come from: the page's own data, or the service. Both sources have these methods:
//
//   members(choice)      {listing, rows, nAvailable}: some of the rows, and how many a download would have
//   download(choice)     a promise of all those as a CSV blob
//   member(id, node)     {listing, row}, where the row is undefined if the source lacks it
//   find(text)           a promise of {listing, rows}: the first rows whose id starts so
//   differences(choice)  {found, isExact}
//   path(from, to)       {listing, steps, direct, isExact}, or {refusal}
//
// A choice is {nodes}, with `node` or `cluster` if that is what they are, and `cell` and `value` to narrow its rows.
// A method that gives no promise gives null while the answer is on its way. The page is drawn again when it arrives.

const MAX_FOUND = 8; // of each kind, in a search
const FETCHED_MEMBERS = 400;
const MAX_REMEMBERED = 200; // answers of the service

const isServed = () => data.served_version !== null;
const source = () => (isServed() ? SERVICE : OWN_DATA);

const OWN_DATA = {
  members(choice) {
    const rows = listedMembers(choice);
    return { listing: data.members, rows: takingTurns(data.members, rows), nAvailable: rows.length };
  },
  download: async (choice) => csvBlob(linesOf(data.members, listedMembers(choice))),
  member: (id, node) => ({ listing: data.members, row: rowNamed(data.members, id, node) }),
  find: async (text) => ({ listing: data.members, rows: firstWithId(data.members, text) }),
  differences: (choice) => storedDifferences(choice) ?? { found: estimateDifferences(choice.nodes), isExact: false },
  path: pathFromOwnData,
};

const SERVICE = {
  members(choice) {
    const answer = remembered("members", { ...parametersOf(choice), limit: FETCHED_MEMBERS });
    if (!answer) return null;
    const { listing, total } = answer;
    return { listing, rows: takingTurns(listing, allRows(listing)), nAvailable: total };
  },
  download: async (choice) => (await request("members.csv", parametersOf(choice))).blob(),
  member(id, node) {
    const listing = remembered("find", { text: id, node })?.listing;
    return listing ? { listing, row: rowNamed(listing, id, node) } : null;
  },
  async find(text) {
    const { listing } = await ask("find", { text });
    return { listing, rows: allRows(listing) };
  },
  differences(choice) {
    const found = storedDifferences(choice)?.found ?? remembered("differences", parametersOf(choice));
    return found && { found, isExact: true };
  },
  path(start, end) {
    const path = remembered("path", { start, end });
    return path && { ...path, isExact: true };
  },
};

const firstWithId = (listing, start) => textsStartingWith(listing.ids, start).slice(0, MAX_FOUND);

function listedMembers({ nodes, cell, value }) {
  const rows = rowsOn(data.members, nodes);
  return cell ? rowsWith(data.members, rows, cell, value) : rows;
}

/** Those that `explain` gave when the page was written, under Python's `cluster_key`. */
function storedDifferences({ nodes }) {
  const found = data.explanations[`${nodes[0]}+${nodes.length}`];
  return found && { found, isExact: true };
}

/** The distributions that describe the rows of a path. */
const pathColumns = () => data.routes?.columns ?? data.columns;

function pathFromOwnData(from, to) {
  if (!data.routes) return { refusal: "This map is too large for the page to find paths. Use fedsom serve." };
  const { nodes, ends, stops } = data.routes;
  const route = cheapestRoute(nodes.indexOf(from), nodes.indexOf(to));
  const steps = route.map(({ point, distance }, i) => ({
    node: nodes[point],
    row: i === 0 || i === route.length - 1 ? ends[point] : stops[point],
    distance,
    shifts: i === 0 ? [] : estimateShifts(nodes[route[i - 1].point], nodes[point], pathColumns()),
  }));
  return { listing: data.members, steps, direct: null, isExact: false };
}

// Asking the service

const answers = new Map();
let nPending = 0;

function parametersOf({ node, cluster, cell, value }) {
  const given = Object.entries({ k: view.k, node, cluster, cell, value });
  return Object.fromEntries(given.filter(([, each]) => each !== undefined));
}

/** The response, or an error with the service's own words. The token is the one in the page's address. */
async function request(name, parameters, body) {
  const query = new URLSearchParams({ ...parameters, version: data.served_version });
  const headers = { Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}` };
  if (body) headers["Content-Type"] = "application/octet-stream";
  const response = await fetch(`page/${name}?${query}`, { method: body ? "POST" : "GET", headers, body }).catch(() => {
    throw new Error("The service does not answer. Is fedsom serve still running?");
  });
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

const ask = async (name, parameters, body) => unpack(await (await request(name, parameters, body)).text());

/** Run something that waits. Meanwhile the panel is marked as busy, and a failure becomes the page's notice. */
async function whileBusy(work) {
  nPending++;
  $("panel").setAttribute("aria-busy", true);
  try {
    await work();
  } catch (error) {
    showNotice(error.message);
  }
  nPending--;
  $("panel").setAttribute("aria-busy", nPending > 0);
}

/** The service's answer if it has come. If it has not been asked for, it is now. */
function remembered(name, parameters) {
  const key = JSON.stringify([name, parameters]);
  if (answers.has(key)) return answers.get(key);
  if (answers.size >= MAX_REMEMBERED) answers.delete(answers.keys().next().value);
  answers.set(key, null);
  whileBusy(async () => {
    answers.set(key, await ask(name, parameters));
    draw();
  });
  return null;
}

/** So that what failed is asked for again. */
function forgetUnanswered() {
  if (nPending > 0) return;
  for (const [key, answer] of answers) if (answer === null) answers.delete(key);
}
