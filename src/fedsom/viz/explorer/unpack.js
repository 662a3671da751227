// Reads what `pack` in packing.py wrote.

const ARRAY_TYPES = {
  uint8: Uint8Array,
  int8: Int8Array,
  uint16: Uint16Array,
  int16: Int16Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};
const HEAD_START = 8; // after the head's length

/** The value. Its arrays come back flat, with their `shape` attached. */
async function unpack(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const inflated = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(inflated).arrayBuffer();
  const headLength = new DataView(buffer).getUint32(0, true);
  const head = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, HEAD_START, headLength)));
  return withArrays(head, buffer, HEAD_START + headLength);
}

/** The value, with each pointer into the buffer replaced by the array that it points at. */
function withArrays(value, buffer, start) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map((item) => withArrays(item, buffer, start));
  if (!Array.isArray(value.$array)) {
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, withArrays(item, buffer, start)]));
  }
  const [type, offset, shape] = value.$array;
  return Object.assign(new ARRAY_TYPES[type](buffer, start + offset, product(shape)), { shape });
}

/** One line of a two-dimensional array. */
function lineOf(matrix, at) {
  return matrix.subarray(at * matrix.shape[1], (at + 1) * matrix.shape[1]);
}
