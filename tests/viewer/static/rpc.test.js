import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as flushTasks } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { decodeArray, decompressBase64 } from "ctlog/lib/array-codec.js";
import { findNearestResponse } from "ctlog/lib/rpc-client.js";
import { watchLatest } from "ctlog/lib/watch-latest.js";

test("decodeArray reads little-endian values", () => {
  const base64 = Buffer.from([1, 0, 0, 1]).toString("base64");
  assert.deepEqual(decodeArray({ dtype: "uint16", base64 }), Uint16Array.from([1, 256]));
});

test("decompressBase64 reads gzip data", async () =>
  assert.deepEqual(await decompressBase64(gzipSync("[1]").toString("base64")).json(), [1]));

test("findNearestResponse ignores arguments that are not numbers", () => {
  const entries = [0, 15, 30].map((angle) => [[angle], `plan ${angle}`]);
  assert.equal(findNearestResponse(entries, [["log", "version"], null, 20]), "plan 15");
});

test("watchLatest skips values that are superseded during a call", async () => {
  const [source, values, firstCall] = [Vue.ref(0), [], Promise.withResolvers()];
  watchLatest(source, async (value) => {
    values.push(value);
    await firstCall.promise;
  });
  for (const value of [1, 2, 3]) {
    source.value = value;
    await flushTasks();
  }
  firstCall.resolve();
  await flushTasks();
  assert.deepEqual(values, [0, 3]);
});
