// Reading a `Listing`: rows by name. Its texts are packed bytes, so that 500,000 ids need no string each.

const DECODER = new TextDecoder("utf-8", { ignoreBOM: true });
const ENCODER = new TextEncoder();
const LOWER_CASE = Uint8Array.from(range(256), (byte) => (byte >= 65 && byte <= 90 ? byte + 32 : byte));

/** Where each of some `Utf8Texts` starts. */
function startsOf(texts) {
  if (!texts.starts) {
    texts.starts = new Uint32Array(texts.lengths.length + 1);
    texts.lengths.forEach((length, at) => (texts.starts[at + 1] = texts.starts[at] + length));
  }
  return texts.starts;
}

function textAt(texts, at) {
  const starts = startsOf(texts);
  return DECODER.decode(texts.data.subarray(starts[at], starts[at + 1]));
}

/** The positions of the texts that start so, in upper or lower case. Those that are no longer come first. */
function textsStartingWith(texts, start) {
  const wanted = ENCODER.encode(start).map((byte) => LOWER_CASE[byte]);
  const starts = startsOf(texts);
  const equal = [];
  const longer = [];
  for (let at = 0; at < texts.lengths.length; at++) {
    if (texts.lengths[at] < wanted.length) continue;
    let nSame = 0;
    while (nSame < wanted.length && LOWER_CASE[texts.data[starts[at] + nSame]] === wanted[nSame]) nSame++;
    if (nSame === wanted.length) (texts.lengths[at] === nSame ? equal : longer).push(at);
  }
  return equal.concat(longer);
}

const idAt = (listing, row) => textAt(listing.ids, row);
const cellNames = (listing) => listing.cells.map(([name]) => name);
const cellsNamed = (listing, name) => listing.cells.find(([each]) => each === name)?.[1];

/** A string or a number; null for a blank text, or if the listing has no such column. */
function cellAt(listing, name, row) {
  const cells = cellsNamed(listing, name);
  if (!cells?.levels) return cells?.[row] ?? null;
  return cells.codes[row] === BLANK ? null : textAt(cells.levels, cells.codes[row]);
}

function cellText(listing, name, row) {
  const value = cellAt(listing, name, row);
  return typeof value === "number" && !Number.isNaN(value) ? number(value) : value || "";
}

/** Those of the rows that have this text in a column. The empty text stands for a blank. */
function rowsWith(listing, rows, name, text) {
  const cells = cellsNamed(listing, name);
  if (!cells) return text === "" ? rows : [];
  if (text === "") return rows.filter((row) => cells.codes[row] === BLANK);
  const code = textsStartingWith(cells.levels, text).find((at) => textAt(cells.levels, at) === text);
  return rows.filter((row) => cells.codes[row] === code);
}

const allRows = (listing) => range(listing.nodes.length);

/** The listed rows on some nodes, in the listing's order. */
function rowsOn(listing, nodes) {
  const isWanted = new Uint8Array(data.graph.counts.length);
  for (const node of nodes) isWanted[node] = 1;
  const rows = [];
  listing.nodes.forEach((node, row) => isWanted[node] && rows.push(row));
  return rows;
}

/** The same rows with their nodes taking turns, so that the first few show the whole range. */
function takingTurns(listing, rows) {
  const nTaken = new Uint32Array(data.graph.counts.length);
  const turns = [];
  for (const row of rows) {
    const turn = nTaken[listing.nodes[row]]++;
    turns[turn] ??= [];
    turns[turn].push(row);
  }
  return turns.flat();
}

/** The row with this id on this node, or undefined. */
function rowNamed(listing, id, node) {
  return textsStartingWith(listing.ids, id).find((row) => listing.nodes[row] === node && idAt(listing, row) === id);
}

/** A header and a line for each row, for a CSV file. */
function linesOf(listing, rows) {
  const names = cellNames(listing);
  function line(row) {
    const node = listing.nodes[row];
    return [idAt(listing, row), node, cut().clusters[node], ...names.map((name) => cellAt(listing, name, row))];
  }
  return [["id", "node", "cluster", ...names], ...rows.map(line)];
}
