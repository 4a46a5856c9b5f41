// The slice with its labels, and the pointer input that paints, pans and zooms.
//
// Both canvases have one pixel per voxel and are positioned by a CSS transform, so that zooming
// redraws nothing and a stroke redraws only the rectangle under it.

import { Stroke } from "ctlog/editor/brush.js";
import { renderLabels, renderScan } from "ctlog/editor/slice-images.js";
import {
  commitStroke,
  defectGroups,
  editor,
  getClassColour,
  isSliceLoaded,
  PAINT_CLASSES,
  slice,
} from "ctlog/editor/store.js";
import { computeViewport, panView, zoomView } from "ctlog/editor/viewport.js";
import { parseHexColour, useElementSize } from "ctlog/lib/dom.js";
import { computeTicks } from "ctlog/lib/units.js";
import { state } from "ctlog/log/store.js";

const { computed, ref, watch } = Vue;

const PEN_ERASER_BUTTONS = 32;
const MAX_PINCH_DELAY_MS = 400; // a later second finger is a resting hand, not a pinch

function useCanvases() {
  const [scanCanvas, labelCanvas] = [ref(), ref()];
  const [, height, width] = editor.grid.shape;
  const [scanImage, labelImage] = [new ImageData(width, height), new ImageData(width, height)];
  const palette = PAINT_CLASSES.toSorted((a, b) => a.label - b.label).map((paintClass) =>
    parseHexColour(getClassColour(paintClass)),
  );

  function drawScan() {
    if (!slice.value) return;
    renderScan(scanImage.data, slice.value.scan, editor.level, editor.windowWidth);
    scanCanvas.value.getContext("2d").putImageData(scanImage, 0, 0);
  }
  function drawLabels(changed = { left: 0, top: 0, right: width, bottom: height }) {
    if (!slice.value) return;
    // A changed label also changes the outlines of its neighbours.
    const [left, top] = [Math.max(changed.left - 1, 0), Math.max(changed.top - 1, 0)];
    const [right, bottom] = [
      Math.min(changed.right + 1, width),
      Math.min(changed.bottom + 1, height),
    ];
    renderLabels(labelImage.data, slice.value, palette, { left, top, right, bottom });
    const context = labelCanvas.value.getContext("2d");
    context.putImageData(labelImage, 0, 0, left, top, right - left, bottom - top);
  }

  Vue.onMounted(() => {
    const scanSources = [() => slice.value?.scan, () => editor.level, () => editor.windowWidth];
    watch(scanSources, drawScan, { immediate: true });
    watch(slice, () => drawLabels(), { immediate: true });
  });
  return { scanCanvas, labelCanvas, drawLabels, width, height };
}

function usePointerInput(container, size, viewport, drawLabels) {
  const cursorPx = ref(null);
  const panPointers = new Map(); // last position, by pointer id
  let active = null; // the stroke in progress and its pointer
  let hasUsedPen = false; // after that, touch only pans, so a palm cannot paint

  function getPosition(event) {
    const { left, top } = container.value.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }
  const toCentred = ([x, y]) => [x - size.width / 2, y - size.height / 2];

  function extendStroke(event) {
    active.position = getPosition(event);
    drawLabels(active.stroke.extendTo(viewport.value.toSlice(active.position)));
  }
  function endStroke(shouldCommit) {
    if (shouldCommit) commitStroke(active.stroke);
    else {
      active.stroke.cancel();
      drawLabels();
    }
    [active, editor.isPainting] = [null, false];
  }

  function handlePointerDown(event) {
    container.value.setPointerCapture(event.pointerId);
    hasUsedPen ||= event.pointerType === "pen";
    const isTouch = event.pointerType === "touch";
    if (active?.isTouch && (!isTouch || event.timeStamp - active.startMs < MAX_PINCH_DELAY_MS)) {
      if (isTouch) panPointers.set(active.pointerId, active.position);
      endStroke(false);
    }
    if (active) return;
    const isEraser = event.buttons === PEN_ERASER_BUTTONS;
    const isPan = isTouch ? hasUsedPen || panPointers.size > 0 : event.button !== 0 && !isEraser;
    if (isPan || editor.tool === "pan" || event.shiftKey) {
      panPointers.set(event.pointerId, getPosition(event));
    } else if (isSliceLoaded.value) {
      const [, rowMm, columnMm] = editor.grid.spacing_mm;
      const brush = { ...editor, tool: isEraser ? "erase" : editor.tool };
      const stroke = new Stroke(slice.value, [columnMm, rowMm], brush);
      active = { stroke, isTouch, pointerId: event.pointerId, startMs: event.timeStamp };
      Object.assign(editor, { isPainting: true, showLabels: true });
      extendStroke(event);
    }
  }
  function handlePointerMove(event) {
    const current = getPosition(event);
    cursorPx.value = event.pointerType === "touch" ? null : current;
    if (event.pointerId === active?.pointerId) {
      for (const sample of [...(event.getCoalescedEvents?.() ?? []), event]) extendStroke(sample);
    }
    const previous = panPointers.get(event.pointerId);
    if (!previous) return;
    panPointers.set(event.pointerId, current);
    if (active) return;
    const other = panPointers.values().find((position) => position !== current);
    const weight = other ? 0.5 : 1;
    if (other) {
      const getDistance = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
      const midpoint = [(previous[0] + other[0]) / 2, (previous[1] + other[1]) / 2];
      zoomView(editor.view, getDistance(current) / getDistance(previous), toCentred(midpoint));
    }
    panView(editor.view, weight * (current[0] - previous[0]), weight * (current[1] - previous[1]));
  }
  function handlePointerEnd(event) {
    panPointers.delete(event.pointerId);
    if (event.pointerId === active?.pointerId) endStroke(event.type === "pointerup");
  }
  function handleWheel(event) {
    event.preventDefault();
    if (!active)
      zoomView(editor.view, 1.2 ** -Math.sign(event.deltaY), toCentred(getPosition(event)));
  }

  Vue.onBeforeUnmount(() => active && endStroke(true));
  const listeners = {
    pointerdown: handlePointerDown,
    pointermove: handlePointerMove,
    pointerup: handlePointerEnd,
    pointercancel: handlePointerEnd,
    pointerleave: () => (cursorPx.value = null),
    wheel: handleWheel,
  };
  return { cursorPx, listeners };
}

export const SliceCanvas = {
  setup() {
    const container = ref();
    const size = useElementSize(container);
    const viewport = computed(() => computeViewport(editor.grid, size, editor.view));
    const { drawLabels, ...canvases } = useCanvases();
    return {
      ...canvases,
      ...usePointerInput(container, size, viewport, drawLabels),
      editor,
      container,
      size,
      viewport,
      scaleBar: computed(() => computeTicks(1e4, 70 / viewport.value.pxPerMm)[1]),
      // The numbers of the rows in the defect list.
      markers: computed(() =>
        (defectGroups.value.current ?? []).map(({ id, focus: { voxel } }) => ({
          isSelected: id === state.defectId,
          position: viewport.value.toScreen([voxel[2], voxel[1]]),
        })),
      ),
    };
  },
  template: `<div ref="container" class="slice-canvas" :class="{ panning: editor.tool === 'pan' }"
      aria-label="Slice to correct" v-on="listeners" @contextmenu.prevent>
    <canvas ref="scanCanvas" :width="width" :height="height" :style="{ transform: viewport.cssTransform }" />
    <canvas ref="labelCanvas" v-show="editor.showLabels" class="label-layer" :width="width" :height="height"
      :style="{ transform: viewport.cssTransform }" />
    <svg>
      <g v-for="({ isSelected, position }, index) in markers" v-show="editor.showLabels && editor.panel === 'defects' && !editor.isPainting"
          class="defect-number" :class="{ selected: isSelected }" :transform="'translate(' + position + ')'">
        <path d="M4 -4L14 -14" /><circle cx="21" cy="-21" r="10" /><text x="21" y="-21">{{ index + 1 }}</text>
      </g>
      <circle v-if="cursorPx && editor.tool !== 'pan'" class="brush-cursor" :cx="cursorPx[0]" :cy="cursorPx[1]"
        :r="editor.diameterMm * viewport.pxPerMm / 2" />
      <g class="ruler" :transform="'translate(16 ' + (size.height - 14) + ')'">
        <path :d="'M0 -7v7h' + scaleBar.positionMm * viewport.pxPerMm + 'v-7'" />
        <text :x="scaleBar.positionMm * viewport.pxPerMm / 2" y="-16">{{ scaleBar.text }}</text>
      </g>
    </svg>
  </div>`,
};
