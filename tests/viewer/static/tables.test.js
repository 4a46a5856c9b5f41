import assert from "node:assert/strict";
import { test } from "node:test";
import { computePhotoLayout } from "ctlog/boards/photo-view.js";
import { getDefectName, sortDefects } from "ctlog/log/defect-list.js";
import { formatCutHeading } from "ctlog/plan/plan-tables.js";

test("sortDefects by kind groups the states of knots", () => {
  const defects = [
    { kind: "knot", state: "sound" },
    { kind: "split", form: "heart" },
    { kind: "knot", state: "dead" },
    { kind: "bark_pocket" },
  ];
  const actual = sortDefects(defects, { column: "kind", sign: 1 }).map(getDefectName);
  assert.deepEqual(actual, ["Bark pocket", "Dead knot", "Sound knot", "Heart split"]);
});

test("formatCutHeading reports only changes of saw or face", () => {
  const cuts = [
    { saw: "headrig", face_deg: 30, turn_deg: 0 },
    { saw: "headrig", face_deg: 30, turn_deg: 0 },
    { saw: "resaw", face_deg: 120, turn_deg: 90 },
  ];
  const actual = cuts.map((_, index) => formatCutHeading(cuts, index));
  assert.deepEqual(actual, ["Opening face at 30°", "", "To the resaw. Turn 90° ↺, to 120°"]);
});

test("computePhotoLayout rotates a vertical board with non-square pixels", () => {
  const board = { along: "y", size_px: [400, 600], image_size_px: [200, 600] };
  const actual = computePhotoLayout(board, 100).toDisplayRect([40, 100, 120, 140]);
  assert.deepEqual(actual, { x: 50, y: 70, width: 20, height: 20 });
});
