// Numbers as text, and CSV files.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHOWN_DIGITS = 4; // as the commands print
const MAX_DIGITS = 10;
const FLOAT32_DIGITS = 7;
const BLOB_LIFETIME_MS = 60_000; // long enough for a download to begin

const whole = (count) => WHOLE.format(count);
const several = (count, noun) => `${whole(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;

/** A table without a header has only numbers for names. */
const columnName = (name) => (/^\d+( |$)/.test(name) ? `column ${name}` : name);

/** Only none is 0%, and only all is 100%. */
function percent(share) {
  if (Number.isNaN(share)) return "none";
  if (share > ROUNDING && share < 0.005) return "<1%";
  return share < 1 - ROUNDING && share >= 0.995 ? ">99%" : `${Math.round(100 * share)}%`;
}

/** A number to so many significant digits. From 1,000 on, it has all its whole digits unless fewer are asked for. */
function number(value, digits = SHOWN_DIGITS) {
  if (Number.isNaN(value)) return "blank";
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1);
  if (size >= 1000 && digits === SHOWN_DIGITS) return whole(value);
  return (value + 0).toLocaleString("en", { maximumSignificantDigits: digits });
}

/** The fewest digits, from `least` up, at which these numbers read differently. */
function digitsToTellApart(first, second, least) {
  for (let digits = least; digits <= MAX_DIGITS; digits++) {
    if (number(first, digits) !== number(second, digits)) return digits;
  }
  return least;
}

/** As in fedsom's own CSV files: a cell that a spreadsheet would run as a formula gets an apostrophe. */
function csvCell(value) {
  if (typeof value === "number") {
    if (Number.isNaN(value)) return "";
    return String(Number.isInteger(value) ? value : Number(value.toPrecision(FLOAT32_DIGITS)));
  }
  const text = value ?? "";
  const isFormula = /^(\s*[=+\-@]|[\t\r])/.test(text) && !/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(text);
  const safe = isFormula ? `'${text}` : text;
  return /[,";\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function csvBlob(lines) {
  const text = lines.map((cells) => `${cells.map(csvCell).join(",")}\n`).join("");
  return new Blob([text], { type: "text/csv" });
}

/** Offer a CSV file. Its name may hold a label, so all but plain letters are replaced. */
function saveCsv(name, blob) {
  const href = URL.createObjectURL(blob);
  html("a", { href, download: `${name.replace(/[^\p{L}\p{N}_-]+/gu, "_")}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), BLOB_LIFETIME_MS);
}
