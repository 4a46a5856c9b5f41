import assert from "node:assert/strict";
import { test } from "node:test";
import { LABELS, rasterizeSegment, Stroke, UNPAINTED } from "ctlog/editor/brush.js";
import { renderScan } from "ctlog/editor/slice-images.js";
import { compareErrors } from "ctlog/editor/training-panel.js";
import { computeViewport, createView, zoomView } from "ctlog/editor/viewport.js";
import { decodeArray, encodeArray } from "ctlog/lib/array-codec.js";

function createSlice(rows) {
  const labels = Uint8Array.from(rows.join(""), Number);
  const paintedLabels = labels.map(() => UNPAINTED);
  return {
    width: rows[0].length,
    height: rows.length,
    labels,
    paintedLabels,
    modelLabels: labels.slice(),
  };
}

function drawEverywhere(slice, tool, label) {
  const stroke = new Stroke(slice, [1, 1], { tool, label, diameterMm: 100 });
  stroke.extendTo([0, 0]);
  return stroke;
}

test("rasterizeSegment covers the area of a capsule on non-square pixels", () => {
  const pixels = new Set();
  const size = { width: 200, height: 100 };
  rasterizeSegment(size, [0.5, 1], [50, 30], [110, 70], 10, (index) => pixels.add(index));
  const expectedMm2 = Math.PI * 10 ** 2 + 20 * 50;
  assert.ok(Math.abs(pixels.size * 0.5 - expectedMm2) < 0.01 * expectedMm2);
});

test("rasterizeSegment with a thin brush has no gaps and stays in the slice", () => {
  const pixels = [];
  const size = { width: 10, height: 10 };
  rasterizeSegment(size, [3, 3], [-5, 2.5], [20, 2.5], 0.1, (index) => pixels.push(index));
  assert.deepEqual(
    pixels,
    Array.from({ length: 20 }, (_, index) => 20 + index),
  );
});

test("erasing bark gives clear wood in a pocket and air outside", () => {
  const slice = createSlice(["21112", "21232", "21112"]);
  drawEverywhere(slice, "erase", LABELS.bark);
  assert.equal(slice.labels.join(""), "011100113001110");
});

test("a stroke records unchanged labels as painted, and cancel reverts it", () => {
  const slice = createSlice(["13"]);
  const stroke = drawEverywhere(slice, "paint", LABELS.knot);
  const arrays = Object.values(stroke.toArrays()).map((array) => array.join());
  assert.deepEqual(arrays, ["0,1", "3,3", "1,3"]);
  stroke.cancel();
  assert.deepEqual(slice, createSlice(["13"]));
});

test("renderScan maps the window to black and white", () => {
  const rgba = new Uint8ClampedArray(12);
  renderScan(rgba, { codes: [0, 125, 400], offset: 100, scale: 2 }, 400, 250);
  assert.deepEqual([rgba[0], rgba[4], rgba[8]], [0, 76, 255]);
});

test("zoomView keeps the pixel under the anchor on a mirrored slice", () => {
  const grid = {
    spacing_mm: [10, 2, 1],
    bounds_mm: [
      [0, 0],
      [100, 100],
    ],
    is_mirrored: true,
  };
  const view = createView();
  const getPixel = () =>
    computeViewport(grid, { width: 400, height: 400 }, view).toSlice([300, 250]);
  const expected = getPixel();
  zoomView(view, 3, [100, 50]);
  assert.ok(expected[0] < 50);
  assert.ok(getPixel().every((value, axis) => Math.abs(value - expected[axis]) < 1e-9));
});

test("encodeArray round-trips a large array", () => {
  const expected = Uint32Array.from({ length: 100_000 }, (_, index) => index * 997);
  assert.deepEqual(decodeArray({ dtype: "uint32", ...encodeArray(expected) }), expected);
});

test("compareErrors lists only the verified classes", () => {
  function createMetrics(correctCount) {
    const confusion = Array.from({ length: 7 }, () => Array(7).fill(0));
    confusion[LABELS.knot].splice(0, 4, 0, 10 - correctCount, 0, correctCount);
    return { accuracy: correctCount / 10, confusion };
  }
  const rows = compareErrors({ before: createMetrics(8), after: createMetrics(5) });
  assert.deepEqual(
    rows.map(({ paintClass, afterText, change }) => [paintClass?.name, afterText, change]),
    [
      [undefined, "50.0", "worse"],
      ["Knot", "50.0", "worse"],
    ],
  );
});
