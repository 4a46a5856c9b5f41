// The overlay of the 3D view: ruler, end labels, slice and saw planes, and defect markers.
// It is SVG, so it stays sharp and updates without a WebGL frame.

import { toSvgPoint, trackDrag } from "ctlog/lib/dom.js";
import { computeTicks, formatLength } from "ctlog/lib/units.js";
import { addScaled, clamp, rotateAboutLogAxis, toRadians } from "ctlog/lib/vector-math.js";
import { foreignBodies, logHeader, section, selectedDefect, state } from "ctlog/log/store.js";

const { computed } = Vue;

const MIN_FORESHORTENING = 0.2; // below this, a direction is too short to measure or drag along
const END_LABELS_WIDTH_PX = 130;
const MIN_TICK_SPACING_PX = 70;
const RING_POINT_COUNT = 48;

const getAxisPoint = (heightMm) => [logHeader.value.x_sign * heightMm, 0, 0];
const toTranslation = ([x, y]) => `translate(${x} ${y})`;

// Updates `state[key]` as the pointer moves along `stepPx`, the image of a 1 mm step.
function dragAlongDirection(event, key, stepPx, minMm, maxMm) {
  const svg = event.target.ownerSVGElement;
  const [startX, startY] = toSvgPoint(svg, event);
  const startMm = state[key];
  trackDrag(event, svg, ([x, y]) => {
    const deltaMm =
      ((x - startX) * stepPx[0] + (y - startY) * stepPx[1]) / Math.hypot(...stepPx) ** 2;
    state[key] = clamp(startMm + deltaMm, minMm, maxMm);
  });
}

export const SceneOverlay = {
  props: ["projection", "size"],
  setup(props) {
    const projectPoint = (point) => props.projection.projectPoint(point);
    const millToScene = (vector) => rotateAboutLogAxis(vector, -props.projection.rotationDeg);
    const axisStepPx = computed(() => props.projection.projectVector(getAxisPoint(1)));
    const axisPxPerMm = computed(() => Math.hypot(...axisStepPx.value));
    const isSideView = computed(
      () => axisPxPerMm.value > MIN_FORESHORTENING * props.projection.pxPerMm,
    );
    const hasRuler = computed(
      () => isSideView.value && axisPxPerMm.value * logHeader.value.length_mm > END_LABELS_WIDTH_PX,
    );

    // Returns the pixel `gapPx` outside the log at a height; `side` is 1 below and -1 above.
    function offsetFromLog(heightMm, side, gapPx) {
      const [dx, dy] = axisStepPx.value;
      const scale = (dx < 0 ? -1 : 1) / axisPxPerMm.value;
      const distancePx = logHeader.value.radius_mm * props.projection.pxPerMm + gapPx;
      const axisPx = projectPoint(getAxisPoint(heightMm));
      return addScaled(axisPx, [-dy * scale, dx * scale], side * distancePx);
    }

    const ticks = computed(() =>
      computeTicks(logHeader.value.length_mm, MIN_TICK_SPACING_PX / axisPxPerMm.value).map(
        ({ positionMm, text }) => ({
          text,
          points: [offsetFromLog(positionMm, 1, 8), offsetFromLog(positionMm, 1, 16)].join(" "),
          labelPx: offsetFromLog(positionMm, 1, 30),
        }),
      ),
    );
    const scaleBar = computed(() => {
      const { pxPerMm } = props.projection;
      const { positionMm, text } = computeTicks(1e4, MIN_TICK_SPACING_PX / pxPerMm)[1];
      return { text, widthPx: positionMm * pxPerMm };
    });
    const endLabels = computed(() => {
      const { butt, length_mm, x_sign } = logHeader.value;
      const names = butt ? ["Butt", "Top"] : ["First slice", "Last slice"];
      if (hasRuler.value) {
        return names.map((text, end) => ({
          text,
          labelPx: offsetFromLog(end * length_mm, -1, 16),
        }));
      }
      const nearEnd = names[Number(x_sign * props.projection.toCamera[0] > 0)].toLowerCase();
      return [{ text: `From the ${nearEnd}${butt ? " end" : ""}`, labelPx: [110, 80] }];
    });

    const sliceRing = computed(() =>
      Array.from({ length: RING_POINT_COUNT }, (_, index) => {
        const angle = toRadians((360 * index) / RING_POINT_COUNT);
        const radiusMm = 1.08 * logHeader.value.radius_mm;
        const [x] = getAxisPoint(state.heightMm);
        return projectPoint([x, radiusMm * Math.sin(angle), radiusMm * Math.cos(angle)]);
      }).join(" "),
    );
    const sawPlane = computed(() => {
      const { length_mm, radius_mm, x_sign } = logHeader.value;
      const projectCorner = (lengthFraction, side) =>
        projectPoint(
          millToScene([
            x_sign * lengthFraction * length_mm,
            x_sign * side * 1.15 * radius_mm,
            state.sawOffsetMm,
          ]),
        );
      return {
        points: [
          projectCorner(0, 1),
          projectCorner(1, 1),
          projectCorner(1, -1),
          projectCorner(0, -1),
        ].join(" "),
        handlePx: addScaled(projectCorner(0.35, isSideView.value ? 1 : -1), [0, -1], 16),
      };
    });

    function startSliceDrag(event) {
      dragAlongDirection(event, "heightMm", axisStepPx.value, 0, logHeader.value.length_mm);
    }
    function startSawDrag(event) {
      const { projectVector, pxPerMm } = props.projection;
      const upStepPx = projectVector(millToScene([0, 0, 1]));
      const stepPx =
        Math.hypot(...upStepPx) > MIN_FORESHORTENING * pxPerMm ? upStepPx : [0, -pxPerMm];
      const { radius_mm } = logHeader.value;
      dragAlongDirection(event, "sawOffsetMm", stepPx, -radius_mm, radius_mm);
    }

    return {
      state,
      logHeader,
      selectedDefect,
      foreignBodies,
      section,
      isSideView,
      hasRuler,
      ticks,
      scaleBar,
      endLabels,
      sliceRing,
      sawPlane,
      formatLength,
      offsetFromLog,
      projectPoint,
      startSawDrag,
      startSliceDrag,
      toTranslation,
    };
  },
  template: `
    <g v-if="hasRuler" class="ruler">
      <polyline :points="[offsetFromLog(0, 1, 8), offsetFromLog(logHeader.length_mm, 1, 8)].join(' ')" />
      <template v-for="{ text, points, labelPx } in ticks">
        <polyline :points="points" /><text :transform="toTranslation(labelPx)">{{ text }}</text>
      </template>
    </g>
    <g v-else class="ruler" :transform="toTranslation([size.width - scaleBar.widthPx - 24, size.height - 18])">
      <path :d="'M0 -7v7h' + scaleBar.widthPx + 'v-7'" />
      <text :x="scaleBar.widthPx / 2" y="-16">{{ scaleBar.text }}</text>
    </g>
    <text v-for="{ text, labelPx } in endLabels" class="end-label" :transform="toTranslation(labelPx)">{{ text }}</text>

    <g v-if="state.log && state.longitudinalTab === 'saw'" class="saw-plane">
      <polygon :points="sawPlane.points" />
      <g class="handle" :transform="toTranslation(sawPlane.handlePx)" @pointerdown.stop="startSawDrag">
        <rect x="-44" y="-24" width="88" height="48" class="hit-area" />
        <rect x="-40" y="-15" width="80" height="30" rx="15" /><text>Saw ↕</text>
      </g>
    </g>
    <g v-if="state.log && isSideView" class="slice-plane">
      <polygon :points="sliceRing" />
      <g class="handle" :transform="toTranslation(offsetFromLog(state.heightMm, 1, 26))" @pointerdown.stop="startSliceDrag">
        <rect x="-52" y="-24" width="104" height="48" class="hit-area" />
        <rect x="-50" y="-15" width="100" height="30" rx="15" />
        <text>‹ {{ formatLength(section?.height_mm ?? state.heightMm) }} ›</text>
      </g>
    </g>
    <g v-for="{ centre_mm } in foreignBodies" class="metal" :transform="toTranslation(projectPoint(centre_mm))">
      <circle r="15" /><circle r="15" />
    </g>
    <circle v-if="selectedDefect" class="selected" r="24"
      :transform="toTranslation(projectPoint(selectedDefect.centre_mm))" />`,
};
