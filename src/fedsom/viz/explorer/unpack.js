// Reads what `pack` in page.py wrote.

const ARRAY_TYPES = {
  uint8: Uint8Array,
  int8: Int8Array,
  uint16: Uint16Array,
  int16: Int16Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};

/** Arrays come back flat, with their `shape` attached. */
async function unpack(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  const inflated = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(inflated).arrayBuffer();
  const headLength = new DataView(buffer).getUint32(0, true);

  function revived(value) {
    if (value === null || typeof value !== "object") return value;
    if (Array.isArray(value)) return typeof value[0] === "object" ? value.map(revived) : value;
    if (!Array.isArray(value.$array)) return Object.fromEntries(Object.entries(value).map(([k, v]) => [k, revived(v)]));
    const [type, offset, shape] = value.$array;
    const array = new ARRAY_TYPES[type](
      buffer,
      8 + headLength + offset,
      shape.reduce((a, b) => a * b, 1),
    );
    return Object.assign(array, { shape });
  }
  return revived(JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 8, headLength))));
}

/** One line of a two-dimensional array. */
function lineOf(matrix, at) {
  return matrix.subarray(at * matrix.shape[1], (at + 1) * matrix.shape[1]);
}
