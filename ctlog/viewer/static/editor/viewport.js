// The mapping between slice pixels and the screen. The slice is shown from the small end.

import { clamp } from "ctlog/lib/vector-math.js";

const MARGIN_FACTOR = 1.16; // the bounds exclude the bark
const MAX_ZOOM = 40;

export const createView = () => ({ zoom: 1, panPx: [0, 0] });

// Points are [column, row] with pixel centres at integers. Screen positions are [x, y].
export function computeViewport({ spacing_mm, bounds_mm, is_mirrored }, size, { zoom, panPx }) {
  const [[topMm, leftMm], [bottomMm, rightMm]] = bounds_mm;
  const fitPxPerMm = Math.min(size.width / (rightMm - leftMm), size.height / (bottomMm - topMm));
  const pxPerMm = (zoom * fitPxPerMm) / MARGIN_FACTOR;
  const xSign = is_mirrored ? -1 : 1;
  const scale = [xSign * pxPerMm * spacing_mm[2], pxPerMm * spacing_mm[1]];
  const origin = [
    size.width / 2 + panPx[0] - (xSign * pxPerMm * (leftMm + rightMm)) / 2,
    size.height / 2 + panPx[1] - (pxPerMm * (topMm + bottomMm)) / 2,
  ];
  const toScreen = (point) => point.map((value, axis) => origin[axis] + value * scale[axis]);
  return {
    pxPerMm,
    toScreen,
    toSlice: (position) => position.map((value, axis) => (value - origin[axis]) / scale[axis]),
    cssTransform: `matrix(${[scale[0], 0, 0, scale[1], ...toScreen([-0.5, -0.5])]})`,
  };
}

// `anchorPx` is relative to the centre of the screen, and stays fixed.
export function zoomView(view, factor, anchorPx = [0, 0]) {
  const scale = clamp(view.zoom * factor, 0.5, MAX_ZOOM) / view.zoom;
  view.zoom *= scale;
  view.panPx = view.panPx.map((pan, axis) => anchorPx[axis] + scale * (pan - anchorPx[axis]));
}

export function panView(view, dxPx, dyPx) {
  view.panPx = [view.panPx[0] + dxPx, view.panPx[1] + dyPx];
}
