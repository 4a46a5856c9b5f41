import assert from "node:assert/strict";
import { test } from "node:test";
import { createBarcodeHandler, matchId } from "ctlog/lib/barcode-reader.js";

function typeKeys(context, keys, intervalMs) {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  const [ids, shortcuts] = [[], []];
  const handleKey = createBarcodeHandler(
    (id) => ids.push(id),
    ({ key }) => shortcuts.push(key),
  );
  for (const [index, key] of keys.entries()) {
    handleKey({
      key,
      timeStamp: 1000 + index * intervalMs,
      preventDefault() {},
      stopPropagation() {},
    });
    context.mock.timers.tick(intervalMs);
  }
  context.mock.timers.tick(1000);
  return { ids, shortcuts };
}

for (const terminator of ["Enter", "Tab"]) {
  test(`fast keys and ${terminator} are an id and run no shortcut`, (context) =>
    assert.deepEqual(typeKeys(context, [..."np7", terminator], 10), {
      ids: ["np7"],
      shortcuts: [],
    }));
}

test("slow keys are shortcuts", (context) =>
  assert.deepEqual(typeKeys(context, ["n", "p"], 200), { ids: [], shortcuts: ["n", "p"] }));

test("matchId prefers the exact case, and never matches a prefix", () => {
  const ids = ["LOG1", "log1", "log10", "ka\u0308fer"];
  const actual = ["log1", "Log10", "KÄFER", "log"].map((id) => matchId(id, ids));
  assert.deepEqual(actual, ["log1", "log10", "ka\u0308fer", undefined]);
});
