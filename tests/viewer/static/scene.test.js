import assert from "node:assert/strict";
import { test } from "node:test";
import { rotateAboutLogAxis } from "ctlog/lib/vector-math.js";
import { buildBoardMesh } from "ctlog/scene/board-meshes.js";
import { computeProjection, setCameraPreset, zoomCamera } from "ctlog/scene/camera.js";
import { extractDefectMesh, pickDefect } from "ctlog/scene/picking.js";

const SIZE = { width: 800, height: 400 };
const LOG = { x_sign: 1, length_mm: 3000, radius_mm: 150 };
// Two overlapping triangles. Defect 2 is nearer to a camera on the -y side.
const MESH = {
  points: Float32Array.from([50, -50].flatMap((y) => [1000, y, 0, 1400, y, 0, 1000, y, 140])),
  polys: Uint32Array.from([3, 0, 1, 2, 3, 3, 4, 5]),
  defect_ids: Uint32Array.from([1, 1, 1, 2, 2, 2]),
};

function assertClose(actual, expected) {
  const isClose = actual.every((value, index) => Math.abs(value - expected[index]) < 1e-6);
  assert.ok(isClose, `expected ${expected}, got ${actual}`);
}

test("rotateAboutLogAxis moves up to the right for 90°", () =>
  assertClose(rotateAboutLogAxis([5, 0, 1], 90), [5, 1, 0]));

test("computeProjection puts the butt on the left for either x direction", () => {
  setCameraPreset("Side");
  for (const x_sign of [1, -1]) {
    const { projectPoint } = computeProjection({ ...LOG, x_sign }, SIZE, 0);
    assertClose([projectPoint([0, 0, 0])[0], projectPoint([x_sign * 3000, 0, 0])[0]], [65, 735]);
  }
});

test("zoomCamera keeps the anchor fixed", () => {
  setCameraPreset("Side");
  const projectX = () => computeProjection(LOG, SIZE, 0).projectPoint([700, 0, 0])[0];
  const expectedX = projectX();
  zoomCamera(3, [expectedX - SIZE.width / 2, 0]);
  assertClose([projectX()], [expectedX]);
});

test("pickDefect returns the frontmost defect, or 0 beyond the tolerance", () => {
  setCameraPreset("Side");
  function pickAt(point, rotationDeg) {
    const projection = computeProjection(LOG, SIZE, rotationDeg);
    return pickDefect(projection.projectPoint(point), [MESH], projection);
  }
  assert.deepEqual([pickAt([1150, 0, 40], 0), pickAt([1150, 0, 40], 180)], [2, 1]);
  assert.equal(pickAt([2500, 0, 0], 0), 0);
});

test("extractDefectMesh keeps the triangles of one defect", () => {
  assert.deepEqual([...extractDefectMesh(MESH, 2).polys], [3, 3, 4, 5]);
  assert.equal(extractDefectMesh(MESH, 3), null);
});

test("buildBoardMesh follows the sections of straight and curved boards", () => {
  const boards = [2, 3].map((count) => ({ corners_mm: Array(4 * count).fill([0, 0, 0]) }));
  const build = (part) => buildBoardMesh(boards, part, () => "#ff0000");
  assert.deepEqual([...build("edges").lines.subarray(9, 16)], [2, 3, 7, 3, 8, 12, 16]);
  assert.deepEqual([...build("ends").polys.subarray(15)], [4, 16, 17, 18, 19]);
  assert.equal(build("surface").polys.length, 5 * (6 + 10));
});
