// A board photo with its defects, cross-cuts and clear pieces. The board always runs left to right.

import { estimateTextWidth, LINE_HEIGHT_PX, placeLabels } from "ctlog/boards/label-layout.js";
import { board, getDefectName, state } from "ctlog/boards/store.js";
import { useElementSize } from "ctlog/lib/dom.js";
import { formatSize } from "ctlog/lib/units.js";
import { clamp } from "ctlog/lib/vector-math.js";

const { computed, ref, watch } = Vue;

const MARGIN_PX = 46; // above and below the photo, for the labels of cuts and pieces

// Returns the mapping from photo pixels to a display that is `height` pixels high.
export function computePhotoLayout({ along, size_px, image_size_px }, height) {
  const isVertical = along === "y";
  const lengthAxis = Number(isVertical);
  const scale = height / image_size_px[1 - lengthAxis];
  const scaleCoordinate = (value, axis) => (value * scale * image_size_px[axis]) / size_px[axis];
  const toDisplayPoint = ([x, y]) =>
    isVertical
      ? [scaleCoordinate(y, 1), height - scaleCoordinate(x, 0)]
      : [scaleCoordinate(x, 0), scaleCoordinate(y, 1)];
  function toDisplayRect([x0, y0, x1, y1]) {
    const [a, b] = [toDisplayPoint([x0, y0]), toDisplayPoint([x1, y1])];
    return { x: a[0], y: Math.min(a[1], b[1]), width: b[0] - a[0], height: Math.abs(b[1] - a[1]) };
  }
  return {
    width: image_size_px[lengthAxis] * scale,
    height,
    toDisplayX: (position) => scaleCoordinate(position, lengthAxis),
    toDisplayPoint,
    toDisplayRect,
    imageTransform: `${isVertical ? `translate(0 ${height}) rotate(-90)` : ""} scale(${scale})`,
  };
}

// The tables list every value, so a label is shortened or omitted where there is no space.
function computeLabels({ defects, cuts_px, cuts_mm, pieces_px, pieces }, layout) {
  const cutLabels = cuts_px.map((position, index) => {
    const text = formatSize(cuts_mm[index]);
    const x = layout.toDisplayX(position) - estimateTextWidth(text) / 2;
    return { texts: [text], positions: [-14, -14 - LINE_HEIGHT_PX].map((y) => [x, y]) };
  });
  const defectLabels = defects.map((defect, index) => {
    const { x, y, height } = layout.toDisplayRect(defect.box);
    const rows = [
      y - 12,
      y + height + 12,
      y - 12 - LINE_HEIGHT_PX,
      y + height + 12 + LINE_HEIGHT_PX,
      y + 12,
    ];
    return {
      texts: [`${index + 1} ${getDefectName(defect)}`, String(index + 1)],
      positions: rows.map((row) => [x, clamp(row, 12, layout.height - 12)]),
    };
  });
  const pieceTexts = pieces_px.map(([start, end], index) => {
    const size = formatSize(pieces[index].end_mm - pieces[index].start_mm);
    const fitsPiece = (text) => estimateTextWidth(text) <= layout.toDisplayX(end - start);
    return [`${size} clear`, size].find(fitsPiece);
  });
  return { cuts: placeLabels(cutLabels), defects: placeLabels(defectLabels), pieces: pieceTexts };
}

export const PhotoView = {
  setup() {
    const container = ref();
    const containerSize = useElementSize(container);
    const layout = computed(() =>
      computePhotoLayout(board.value, Math.max(containerSize.height - 2 * MARGIN_PX, 60)),
    );
    function showSelectedDefect() {
      const element = container.value.querySelector(".selected");
      element?.scrollIntoView({ block: "nearest", inline: "nearest" });
    }
    watch(() => state.defectIndex, showSelectedDefect, { flush: "post" });
    const labels = computed(() => computeLabels(board.value, layout.value));
    return { MARGIN_PX, state, board, container, layout, labels };
  },
  template: `<section ref="container" class="card photo" aria-label="Photo">
    <svg :width="layout.width" :height="layout.height + 2 * MARGIN_PX"><g :transform="'translate(0 ' + MARGIN_PX + ')'">
      <image :href="board.image" :width="board.image_size_px[0]" :height="board.image_size_px[1]"
        :transform="layout.imageTransform" />
      <g v-for="([start, end], index) in board.pieces_px" class="piece">
        <rect :x="layout.toDisplayX(start)" :y="layout.height + 4" :width="layout.toDisplayX(end - start)" height="24" rx="4" />
        <text :x="layout.toDisplayX((start + end) / 2)" :y="layout.height + 16">{{ labels.pieces[index] }}</text>
      </g>
      <g v-for="(label, index) in labels.cuts" class="cross-cut">
        <path :d="'M' + layout.toDisplayX(board.cuts_px[index]) + ' -4V' + layout.height" />
        <text v-if="label" :x="label.x + 6" :y="label.y">{{ label.text }}</text>
      </g>
      <g v-for="(defect, index) in board.defects" class="detection" :class="{ selected: state.defectIndex === index }"
          @click="state.defectIndex = index">
        <polygon :points="defect.outline.map(layout.toDisplayPoint).join(' ')" />
        <rect v-bind="layout.toDisplayRect(defect.box)" />
        </g>
      <text v-for="{ text, x, y } in labels.defects.filter(Boolean)" class="detection-label" :x="x" :y="y">{{ text }}</text>
    </g></svg>
  </section>`,
};
