// Remote procedure calls. An exported page resolves them from its embedded responses.

import { decompressBase64 } from "ctlog/lib/array-codec.js";

const embeddedElement = globalThis.document?.getElementById("responses");
let embeddedResponses;

export const isExport = Boolean(embeddedElement);

export async function callServer(method, ...args) {
  if (isExport) {
    embeddedResponses ??= decompressBase64(embeddedElement.textContent).json();
    const response = findNearestResponse((await embeddedResponses)[method], args);
    if (response?.error) throw new Error(response.error);
    return response;
  }
  const { result, error } = await window.trame.trigger(method, args);
  if (error) throw new Error(error);
  return result;
}

// `entries` are [numeric arguments, response] pairs. A response includes the position that it
// shows, so captions stay correct when it is not an exact match.
export function findNearestResponse(entries, args) {
  const numbers = args.filter(Number.isFinite);
  const computeDistance = ([entryNumbers]) =>
    entryNumbers.reduce((sum, value, index) => sum + Math.abs(value - numbers[index]), 0);
  return entries.reduce((nearest, entry) =>
    computeDistance(entry) < computeDistance(nearest) ? entry : nearest,
  )[1];
}
