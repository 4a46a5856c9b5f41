// Typed arrays in JSON messages. The server's counterpart is api/serialization.py.

const ARRAY_TYPES = {
  int8: Int8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  float32: Float32Array,
};

export function decodeBase64(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

export function encodeArray(array) {
  const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
  let text = "";
  // In chunks, because the number of arguments is limited.
  for (let start = 0; start < bytes.length; start += 8192) {
    text += String.fromCharCode(...bytes.subarray(start, start + 8192));
  }
  return { base64: btoa(text) };
}

export const decodeArray = ({ dtype, base64 }) =>
  new ARRAY_TYPES[dtype](decodeBase64(base64).buffer);

export function decompressBase64(base64) {
  const compressed = new Blob([decodeBase64(base64)]).stream();
  return new Response(compressed.pipeThrough(new DecompressionStream("gzip")));
}
