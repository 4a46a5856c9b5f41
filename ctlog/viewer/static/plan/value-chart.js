// The chart of plan value against rotation. Pressing it sets the rotation.

import { toSvgPoint, trackDrag, useElementSize } from "ctlog/lib/dom.js";
import { clamp } from "ctlog/lib/vector-math.js";
import { plan, sawing, setRotation } from "ctlog/log/store.js";

const { computed, ref } = Vue;

const MARGIN_PX = { left: 44, right: 18, top: 8, bottom: 22 };

export const ValueChart = {
  setup() {
    const svg = ref();
    const svgSize = useElementSize(svg);
    const valueRange = computed(() => {
      const values = [...sawing.value.curve.map(([, value]) => value), sawing.value.best.value];
      const [min, max] = [Math.floor(Math.min(...values)), Math.ceil(Math.max(...values))];
      return [min, Math.max(max, min + 1)];
    });
    const plotWidthPx = computed(() => svgSize.width - MARGIN_PX.left - MARGIN_PX.right);
    const baselinePx = computed(() => svgSize.height - MARGIN_PX.bottom);
    function toPx([rotationDeg, value]) {
      const [min, max] = valueRange.value;
      const fraction = clamp((value - min) / (max - min), 0, 1);
      return [
        MARGIN_PX.left + (plotWidthPx.value * rotationDeg) / 360,
        baselinePx.value - fraction * (baselinePx.value - MARGIN_PX.top),
      ];
    }
    // Column 1 is the value at each rotation; column 2 is its mean over the log turner's error.
    function buildPolyline(column) {
      const points = sawing.value.curve.map((row) => [row[0], row[column]]);
      return [...points, [360, points[0][1]]].map(toPx).join(" ");
    }
    function rotateToPoint([x]) {
      setRotation(clamp((360 * (x - MARGIN_PX.left)) / plotWidthPx.value, 0, 359));
    }
    function startDrag(event) {
      rotateToPoint(toSvgPoint(svg.value, event));
      trackDrag(event, svg.value, rotateToPoint);
    }
    return {
      MARGIN_PX,
      sawing,
      svg,
      valueRange,
      baselinePx,
      buildPolyline,
      toPx,
      startDrag,
      bestPx: computed(() => toPx([sawing.value.best.rotation_deg, sawing.value.best.value])),
      currentPx: computed(() => toPx([plan.value.rotation_deg, plan.value.value])),
    };
  },
  template: `<svg ref="svg" class="curve" role="img" aria-label="Value against rotation" @pointerdown="startDrag">
    <title>Value against rotation. The line allows for the log turner's error, and its peak is the best.</title>
    <polygon :points="[toPx([0, 0]), buildPolyline(1), toPx([360, 0])].join(' ')" />
    <polyline :points="buildPolyline(2)" />
    <text v-for="angle in [0, 90, 180, 270, 360]" :x="toPx([angle, 0])[0]" :y="baselinePx + 13">{{ angle }}°</text>
    <text v-for="value in valueRange" class="value" :x="MARGIN_PX.left - 8"
      :y="Math.min(toPx([0, value])[1], baselinePx - 5)">{{ value }}</text>
    <text class="value" :x="MARGIN_PX.left - 8" :y="(MARGIN_PX.top + baselinePx - 5) / 2">{{ sawing.currency }}</text>
    <circle class="best" r="4" :cx="bestPx[0]" :cy="bestPx[1]" />
    <path :d="'M' + currentPx[0] + ' ' + MARGIN_PX.top + 'V' + baselinePx" />
    <circle r="6" :cx="currentPx[0]" :cy="currentPx[1]" />
  </svg>`,
};
