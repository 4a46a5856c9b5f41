// Conversion of scan values and labels to RGBA pixels.

import { LABELS, UNPAINTED } from "ctlog/editor/brush.js";

// The model's regions are faint, so the scan stays readable. Painted pixels are more opaque.
const ALPHA = { region: 56, painted: 130, edge: 235 };

export function renderScan(rgba, { codes, offset, scale }, level, windowWidth) {
  const gain = (255 * scale) / windowWidth;
  const bias = (255 * (offset - level)) / windowWidth + 127.5;
  for (let index = 0; index < codes.length; index++) {
    rgba[4 * index] = rgba[4 * index + 1] = rgba[4 * index + 2] = codes[index] * gain + bias;
    rgba[4 * index + 3] = 255;
  }
}

// `palette` has an RGB triple for each label. Only `rectangle` is rendered.
export function renderLabels(rgba, { width, height, labels, paintedLabels }, palette, rectangle) {
  for (let row = rectangle.top; row < rectangle.bottom; row++) {
    for (let column = rectangle.left; column < rectangle.right; column++) {
      const index = row * width + column;
      const label = labels[index];
      let alpha = paintedLabels[index] === UNPAINTED ? 0 : ALPHA.painted;
      if (label !== LABELS.background) {
        const left = column > 0 ? labels[index - 1] : label;
        const right = column < width - 1 ? labels[index + 1] : label;
        const above = row > 0 ? labels[index - width] : label;
        const below = row < height - 1 ? labels[index + width] : label;
        // Clear wood is outlined only against air, because each defect has its own outline.
        const isEdge =
          label === LABELS.clear
            ? !(left && right && above && below)
            : left !== label || right !== label || above !== label || below !== label;
        if (isEdge) alpha = ALPHA.edge;
        else if (label !== LABELS.clear) alpha ||= ALPHA.region;
      }
      const colour = palette[label];
      rgba[4 * index] = colour[0];
      rgba[4 * index + 1] = colour[1];
      rgba[4 * index + 2] = colour[2];
      rgba[4 * index + 3] = alpha;
    }
  }
}
