// Picking on the CPU takes milliseconds, whereas WebGL picking would render the scene again.

import { dot } from "ctlog/lib/vector-math.js";

const PICK_TOLERANCE_PX = 16;

const cross = (a, b) => a[0] * b[1] - a[1] * b[0];

// Returns the id of the frontmost defect at a pixel, else of the nearest within tolerance, else 0.
export function pickDefect([x, y], meshes, projection) {
  let frontmost = { id: 0, depth: -Infinity };
  let nearest = { id: 0, distance: PICK_TOLERANCE_PX };
  for (const { points, polys, defect_ids } of meshes) {
    const projected = Array.from(defect_ids, (id, index) => {
      const point = points.subarray(3 * index, 3 * index + 3);
      const [pointX, pointY] = projection.projectPoint(point);
      const distance = Math.hypot(pointX - x, pointY - y);
      if (id && distance < nearest.distance) nearest = { id, distance };
      return [pointX - x, pointY - y, dot(point, projection.toCamera)];
    });
    for (let offset = 0; offset < polys.length; offset += 4) {
      const a = projected[polys[offset + 1]];
      const b = projected[polys[offset + 2]];
      const c = projected[polys[offset + 3]];
      const sign = Math.sign(cross(a, b));
      const containsPixel = sign && sign * cross(b, c) >= 0 && sign * cross(c, a) >= 0;
      const id = defect_ids[polys[offset + 1]];
      if (containsPixel && id && a[2] > frontmost.depth) frontmost = { id, depth: a[2] };
    }
  }
  return frontmost.id || nearest.id;
}

// Returns a mesh with only the triangles of `defectId`, or null if it has none.
export function extractDefectMesh({ points, normals, polys, defect_ids }, defectId) {
  const cells = [];
  for (let offset = 0; offset < polys.length; offset += 4) {
    if (defect_ids[polys[offset + 1]] === defectId)
      cells.push(...polys.subarray(offset, offset + 4));
  }
  return cells.length ? { points, normals, polys: Uint32Array.from(cells) } : null;
}
