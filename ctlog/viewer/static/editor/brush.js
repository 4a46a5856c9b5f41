// Brush strokes on one slice. A slice has `width`, `height`, and the row-major Uint8Arrays
// `labels`, `paintedLabels` and `modelLabels`.

export const LABELS = { background: 0, clear: 1, bark: 2, knot: 3, decay: 4, split: 5, foreign: 6 };
export const UNPAINTED = 255;

// Calls `visit` with the index of each pixel whose centre is within `radiusMm` of a segment, and
// always with the pixels on the segment. Points are [column, row]. Returns the changed rectangle.
export function rasterizeSegment(
  { width, height },
  [columnMm, rowMm],
  start,
  end,
  radiusMm,
  visit,
) {
  // An ellipse of at least half a pixel on each axis, so that a thin stroke has no gaps.
  const radii = [Math.max(radiusMm / columnMm, 0.71), Math.max(radiusMm / rowMm, 0.71)];
  const [[left, right], [top, bottom]] = [width, height].map((size, axis) => [
    Math.max(Math.ceil(Math.min(start[axis], end[axis]) - radii[axis]), 0),
    Math.min(Math.floor(Math.max(start[axis], end[axis]) + radii[axis]) + 1, size),
  ]);
  const [dx, dy] = [(end[0] - start[0]) / radii[0], (end[1] - start[1]) / radii[1]];
  const squaredLength = dx * dx + dy * dy || 1;
  for (let row = top; row < bottom; row++) {
    const y = (row - start[1]) / radii[1];
    for (let column = left; column < right; column++) {
      const x = (column - start[0]) / radii[0];
      const fraction = Math.min(Math.max((x * dx + y * dy) / squaredLength, 0), 1);
      if ((x - fraction * dx) ** 2 + (y - fraction * dy) ** 2 <= 1) visit(row * width + column);
    }
  }
  return { left, top, right, bottom };
}

// Whether wood surrounds a pixel in all four directions, as it does a bark pocket.
function isInsideWood({ width, height, labels }, pixelIndex) {
  const [row, column] = [Math.floor(pixelIndex / width), pixelIndex % width];
  function containsWood(step, count) {
    for (let distance = 1; distance <= count; distance++) {
      const label = labels[pixelIndex + step * distance];
      if (label !== LABELS.background && label !== LABELS.bark && label !== LABELS.foreign)
        return true;
    }
    return false;
  }
  return (
    containsWood(-1, column) &&
    containsWood(1, width - 1 - column) &&
    containsWood(-width, row) &&
    containsWood(width, height - 1 - row)
  );
}

// Erased defects become clear wood. Erased wood, and bark or metal outside the wood, become air.
function getErasedLabel(slice, pixelIndex, label) {
  if (label === LABELS.clear) return LABELS.background;
  if (label !== LABELS.bark && label !== LABELS.foreign) return LABELS.clear;
  return isInsideWood(slice, pixelIndex) ? LABELS.clear : LABELS.background;
}

// Edits a slice in place, and records the pixels for the server.
export class Stroke {
  #previousValues = new Map(); // label and painted label, by pixel index
  #previousPoint = null;

  // `tool` is "paint", "erase" (only pixels of `label`) or "restore" (the model's labels).
  constructor(slice, pixelMm, { tool, label, diameterMm }) {
    Object.assign(this, { slice, pixelMm, tool, label, diameterMm });
  }

  get isEmpty() {
    return this.#previousValues.size === 0;
  }

  // Returns the rectangle that needs to be redrawn.
  extendTo(point) {
    const start = this.#previousPoint ?? point;
    this.#previousPoint = point;
    const visit = (pixelIndex) => this.#paintPixel(pixelIndex);
    return rasterizeSegment(this.slice, this.pixelMm, start, point, this.diameterMm / 2, visit);
  }

  cancel() {
    for (const [pixelIndex, [label, paintedLabel]] of this.#previousValues) {
      this.slice.labels[pixelIndex] = label;
      this.slice.paintedLabels[pixelIndex] = paintedLabel;
    }
    this.#previousValues.clear();
  }

  toArrays() {
    const pixelIndices = Uint32Array.from(this.#previousValues.keys());
    return {
      pixel_indices: pixelIndices,
      labels: Uint8Array.from(pixelIndices, (pixelIndex) => this.slice.paintedLabels[pixelIndex]),
      seen_labels: Uint8Array.from(this.#previousValues.values(), ([label]) => label),
    };
  }

  #paintPixel(pixelIndex) {
    const { labels, paintedLabels, modelLabels } = this.slice;
    if (this.#previousValues.has(pixelIndex)) return;
    let paintedLabel = this.tool === "restore" ? UNPAINTED : this.label;
    if (this.tool === "erase") {
      if (labels[pixelIndex] !== this.label) return;
      paintedLabel = getErasedLabel(this.slice, pixelIndex, this.label);
    }
    if (paintedLabel === paintedLabels[pixelIndex]) return;
    this.#previousValues.set(pixelIndex, [labels[pixelIndex], paintedLabels[pixelIndex]]);
    paintedLabels[pixelIndex] = paintedLabel;
    labels[pixelIndex] = paintedLabel === UNPAINTED ? modelLabels[pixelIndex] : paintedLabel;
  }
}
