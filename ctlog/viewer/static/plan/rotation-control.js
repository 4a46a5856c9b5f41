// The rotation dial: the log and its boards seen from the small end, with the opening face on top.

import { toSvgPoint, trackDrag } from "ctlog/lib/dom.js";
import { isExport } from "ctlog/lib/rpc-client.js";
import { rotateAboutLogAxis, wrapDegrees } from "ctlog/lib/vector-math.js";
import {
  foreignBodies,
  plan,
  planRotationDeg,
  selectBoard,
  setRotation,
  state,
} from "ctlog/log/store.js";
import { getGradeColour, getGradeTextColour } from "ctlog/plan/grade-badge.js";

const { computed, ref } = Vue;

const LOG_RADIUS = 121; // in SVG units; the view box is 300 wide
const CHARACTER_SIZE = { width: 7.4, height: 12 };
const KEY_STEPS_DEG = {
  ArrowRight: 1,
  ArrowUp: 1,
  ArrowLeft: -1,
  ArrowDown: -1,
  PageUp: 15,
  PageDown: -15,
};

function toDialPoint([y, z], rotationDeg) {
  const [, rightMm, upMm] = rotateAboutLogAxis([0, y, z], -rotationDeg);
  return [rightMm, -upMm].map((lengthMm) => (lengthMm * LOG_RADIUS) / state.log.radius_mm);
}

const toDialPolygon = (pointsMm, rotationDeg) =>
  pointsMm.map((point) => toDialPoint(point, rotationDeg)).join(" ");

// Returns the SVG transform that centres `text` in a board, or null if the text does not fit.
export function computeLabelTransform(corners, text) {
  const [[left, right], [top, bottom]] = [0, 1].map((axis) => {
    const coordinates = corners.map((corner) => corner[axis]);
    return [Math.min(...coordinates), Math.max(...coordinates)];
  });
  const [width, height] = [right - left, bottom - top];
  const textWidth = CHARACTER_SIZE.width * text.length;
  if (Math.min(width, height) <= CHARACTER_SIZE.height || Math.max(width, height) <= textWidth) {
    return null;
  }
  return `translate(${(left + right) / 2} ${(top + bottom) / 2}) rotate(${width < textWidth ? -90 : 0})`;
}

const getPointAngleDeg = ([x, y]) => (Math.atan2(x, -y) * 180) / Math.PI;

export const RotationControl = {
  setup() {
    const svg = ref();
    const requestedDeg = computed(() => state.rotationDeg ?? planRotationDeg.value);
    // An export has plans at fixed rotations, so its dial snaps to them.
    const dialDeg = isExport ? planRotationDeg : requestedDeg;
    const boards = computed(() =>
      (plan.value?.boards ?? []).map(({ id, grade, end_view_mm }) => {
        const corners = end_view_mm.map((point) => toDialPoint(point, planRotationDeg.value));
        return { id, grade, corners, labelTransform: computeLabelTransform(corners, grade) };
      }),
    );

    function startDrag(event) {
      const offsetDeg = dialDeg.value + getPointAngleDeg(toSvgPoint(svg.value, event));
      const boardId = Number(event.target.dataset.board ?? 0);
      function selectBoardOnTap(isDrag) {
        if (isDrag || !boardId) return;
        selectBoard(boardId);
        state.listTab = "boards";
      }
      const rotateToPoint = (point) => setRotation(offsetDeg - getPointAngleDeg(point));
      trackDrag(event, svg.value, rotateToPoint, selectBoardOnTap);
    }
    function handleKey(event) {
      if (!KEY_STEPS_DEG[event.key]) return;
      event.preventDefault();
      setRotation(requestedDeg.value + KEY_STEPS_DEG[event.key]);
    }

    return {
      state,
      svg,
      dialDeg,
      planRotationDeg,
      boards,
      foreignBodies,
      toDialPoint,
      toDialPolygon,
      startDrag,
      handleKey,
      getGradeColour,
      getGradeTextColour,
      wrapDegrees,
      selectedCut: computed(() => plan.value?.cuts[state.cutId - 1]),
    };
  },
  template: `<svg ref="svg" class="dial" viewBox="-150 -150 300 300" role="slider" tabindex="0" aria-label="Rotation"
      aria-valuemin="0" aria-valuemax="359" :aria-valuenow="wrapDegrees(Math.round(dialDeg))"
      @pointerdown="startDrag" @keydown="handleKey">
    <circle r="137" class="bezel" />
    <g v-for="step in 36" :transform="'rotate(' + (10 * step - dialDeg) + ')'" class="scale">
      <text v-if="step % 3 === 0" v-show="wrapDegrees(10 * step - dialDeg + 9) > 18" y="-137">{{ (10 * step) % 360 }}</text>
      <path v-else d="M0 -133v-8" />
    </g>
    <polygon class="butt-outline" :points="toDialPolygon(state.log.butt_outline_mm, dialDeg)" />
    <polygon class="top-outline" :points="toDialPolygon(state.log.top_outline_mm, dialDeg)" />
    <g v-for="{ id, grade, corners, labelTransform } in boards" class="board">
      <polygon :data-board="id" :points="corners.join(' ')" :fill="getGradeColour(grade)" />
      <text v-if="labelTransform" :transform="labelTransform" :fill="getGradeTextColour(grade)">{{ grade }}</text>
    </g>
    <polygon v-if="boards[state.boardId - 1]" class="selected-board" :points="boards[state.boardId - 1].corners.join(' ')" />
    <polygon v-if="selectedCut" class="saw-line" :points="toDialPolygon(selectedCut.end_view_mm, planRotationDeg)" />
    <g v-for="{ centre_mm } in foreignBodies" class="metal"
        :transform="'translate(' + toDialPoint(centre_mm.slice(1), dialDeg) + ')'">
      <circle r="6" /><circle r="6" />
    </g>
    <path v-if="state.longitudinalTab === 'saw'" class="saw-line"
      :d="'M-125 ' + toDialPoint([0, state.sawOffsetMm], 0)[1] + 'h250'" />
    <path class="pointer" d="M0 -122l-11 -28h22z" />
  </svg>`,
};
