// Meshes of planned boards. A board's `corners_mm` has four points around each cross-section, from
// the butt to the top. A straight board has two cross-sections, and a curved one has more.

import { parseHexColour } from "ctlog/lib/dom.js";

const CORNERS = [0, 1, 2, 3];

const getSectionStarts = (count) => Array.from({ length: count }, (_, index) => 4 * index);
const getEnds = (count) =>
  [0, 4 * (count - 1)].map((start) => CORNERS.map((corner) => start + corner));
const getEdges = (count) =>
  CORNERS.map((corner) => getSectionStarts(count).map((start) => start + corner));
const getSides = (count) =>
  getSectionStarts(count - 1).flatMap((start) =>
    CORNERS.map((corner) => {
      const [first, second] = [start + corner, start + ((corner + 1) % 4)];
      return [first, second, second + 4, first + 4];
    }),
  );

// The VTK cell type of each part, and its cells for a number of cross-sections.
const PARTS = {
  ends: ["polys", getEnds],
  edges: ["lines", getEdges],
  surface: ["polys", (count) => [...getEnds(count), ...getSides(count)]],
  outline: [
    "lines",
    (count) => [...getEnds(count).map((end) => [...end, end[0]]), ...getEdges(count)],
  ],
};

export function buildBoardMesh(boards, part, getColour) {
  if (!boards?.length) return null;
  const [cellType, getCells] = PARTS[part];
  const [points, cells, colours] = [[], [], []];
  for (const board of boards) {
    const offset = points.length / 3;
    for (const cell of getCells(board.corners_mm.length / 4)) {
      cells.push(cell.length, ...cell.map((index) => offset + index));
    }
    points.push(...board.corners_mm.flat());
    colours.push(...board.corners_mm.flatMap(() => parseHexColour(getColour(board))));
  }
  return {
    points: Float32Array.from(points),
    [cellType]: Uint32Array.from(cells),
    colours: Uint8Array.from(colours),
  };
}
