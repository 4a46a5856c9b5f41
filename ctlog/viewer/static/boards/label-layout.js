// Placement of text labels so that none overlaps another.

export const LINE_HEIGHT_PX = 20;
const CHARACTER_WIDTH_PX = 10; // an upper bound for 16 px bold text

export const estimateTextWidth = (text) => CHARACTER_WIDTH_PX * text.length + 6;

// Each label has alternative `texts` and `positions` (left edge, vertical centre), both in order of
// preference. Returns the first `{ text, x, y }` of each that is free, or null if there is none.
export function placeLabels(labels) {
  const placed = [];
  const isFree = (candidate) =>
    placed.every(
      (other) =>
        Math.abs(other.y - candidate.y) >= LINE_HEIGHT_PX ||
        other.x >= candidate.x + estimateTextWidth(candidate.text) ||
        candidate.x >= other.x + estimateTextWidth(other.text),
    );
  return labels.map(({ texts, positions }) => {
    const label = texts.flatMap((text) => positions.map(([x, y]) => ({ text, x, y }))).find(isFree);
    if (label) placed.push(label);
    return label ?? null;
  });
}
