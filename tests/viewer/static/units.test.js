import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import * as format from "ctlog/lib/units.js";

beforeEach(() => Object.assign(format.units, { useInches: false, isShortLog: false }));

test("formatSawnSize reduces fractions of an inch", () => {
  format.units.useInches = true;
  const actual = [25.4, 28.575, 12.7, 0.79375, -38.1, 0].map(format.formatSawnSize);
  assert.deepEqual(actual, ["1 in", "1 1/8 in", "1/2 in", "1/32 in", "−1 1/2 in", "0 in"]);
});

test("formatLength carries 12 inches into feet", () => {
  format.units.useInches = true;
  assert.equal(format.formatLength(3040), "10′ 0″");
});

test("formatLength uses mm for a short log", () => {
  assert.equal(format.formatLength(124), "0.12 m");
  format.units.isShortLog = true;
  assert.equal(format.formatLength(124), "124 mm");
});

test("formatAngle wraps 360° to 0°", () => assert.equal(format.formatAngle(359.7), "0°"));

test("computeTicks includes a tick at the exact length", () => {
  const getTexts = (...args) => format.computeTicks(...args).map(({ text }) => text);
  assert.deepEqual(getTexts(2000, 600), ["0", "1 m", "2 m"]);
  format.units.useInches = true;
  assert.deepEqual(getTexts(1219.2, 400), ["0", "2 ft", "4 ft"]);
});

test("formatSawnSize rounds equal settings equally", () => {
  const settingsMm = [31.75 - 1e-9, 31.75, 31.75 + 1e-9];
  assert.deepEqual(new Set(settingsMm.map(format.formatSawnSize)), new Set(["31.8 mm"]));
});

test("formatVolume uses a smaller unit for a disc", () =>
  assert.deepEqual([0.000017, 0.436].map(format.formatVolume), ["17 cm³", "0.436 m³"]));

test("convertUnitsInText converts lengths, areas and ranges", () => {
  format.units.useInches = true;
  const expectedByText = {
    "a knot of 50.8 mm, over 25.4 mm": "a knot of 2.00 in, over 1.00 in",
    "1,290 mm² of decay (3.1%)": "2.00 in² of decay (3.1%)",
    "boards of 25.4 × 254 mm": "boards of 1.00 × 10.00 in",
    "wane 10.1 mm wide, over 10.05 mm": "wane 0.398 in wide, over 0.396 in",
    "3 mmol in 12 slices": "3 mmol in 12 slices",
  };
  for (const [text, expected] of Object.entries(expectedByText)) {
    assert.equal(format.convertUnitsInText(text), expected);
  }
});
