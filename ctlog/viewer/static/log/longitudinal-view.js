// The longitudinal images: the CT section through the pith, the virtual saw, and board faces.

import { toSvgPoint, trackDrag, useElementSize } from "ctlog/lib/dom.js";
import {
  computeTicks,
  formatAngle,
  formatPercent,
  formatSize,
  formatSizeValue,
  getSizeUnit,
} from "ctlog/lib/units.js";
import { clamp } from "ctlog/lib/vector-math.js";
import {
  boardFaces,
  hasSawnFaces,
  longitudinalSection,
  plan,
  sawFace,
  selectBoard,
  selectedBoard,
  selectedDefect,
  state,
} from "ctlog/log/store.js";
import { BoardFaces } from "ctlog/plan/board-faces.js";

const { computed, ref } = Vue;

const RULER_HEIGHT_PX = 24;
const MIN_TICK_SPACING_PX = 80;
const MAX_STRETCH = 2.5; // across the log, so that the knots of a long log stay visible

const QUERY_BY_TAB = { ct: longitudinalSection, saw: sawFace, board: boardFaces };

// An image of the whole log above a ruler. Pressing it moves the cross-section to that height.
const LongitudinalImage = {
  props: ["url"],
  setup() {
    const svg = ref();
    const svgSize = useElementSize(svg);
    const aspectRatio = computed(() => state.log.length_mm / (2 * state.log.image_radius_mm));
    const imageRect = computed(() => {
      const maxHeight = svgSize.height - RULER_HEIGHT_PX;
      const width = Math.min(svgSize.width, maxHeight * aspectRatio.value);
      const height = Math.min(maxHeight, (MAX_STRETCH * width) / aspectRatio.value);
      return { x: (svgSize.width - width) / 2, y: (maxHeight - height) / 2, width, height };
    });
    const mmPerPx = computed(() => state.log.length_mm / imageRect.value.width);
    const toPx = (heightMm) => imageRect.value.x + heightMm / mmPerPx.value;
    function setHeight([x]) {
      state.heightMm = clamp((x - imageRect.value.x) * mmPerPx.value, 0, state.log.length_mm);
    }
    function startDrag(event) {
      setHeight(toSvgPoint(svg.value, event));
      trackDrag(event, svg.value, setHeight);
    }
    return {
      state,
      svg,
      svgSize,
      imageRect,
      toPx,
      startDrag,
      ticks: computed(() => computeTicks(state.log.length_mm, MIN_TICK_SPACING_PX * mmPerPx.value)),
      stretch: computed(() => (aspectRatio.value * imageRect.value.height) / imageRect.value.width),
    };
  },
  template: `<svg ref="svg" class="longitudinal-image" @pointerdown="startDrag">
    <image v-if="url" v-bind="imageRect" :href="url" preserveAspectRatio="none" />
    <g class="ruler" :transform="'translate(0 ' + (imageRect.y + imageRect.height) + ')'">
      <template v-for="{ positionMm, text } in ticks">
        <path :d="'M' + toPx(positionMm) + ' 0v6'" />
        <text :x="Math.min(Math.max(toPx(positionMm), 5), svgSize.width - 4.5 * text.length)" y="16">{{ text }}</text>
      </template>
    </g>
    <text v-if="stretch > 1.15" class="stretch-label" :x="imageRect.x + imageRect.width - 4"
      :y="imageRect.y + 10">width × {{ stretch.toFixed(1) }}</text>
    <g class="slice-pointer" :transform="'translate(' + toPx(state.heightMm) + ' ' + imageRect.y + ')'">
      <path d="M0 3l-7 -10h14z" /><path :d="'M0 ' + (imageRect.height - 3) + 'l-7 10h14z'" />
    </g>
  </svg>`,
};

function selectTab(tab) {
  selectBoard(tab === "board" ? state.boardId || 1 : 0);
  state.longitudinalTab = tab;
}

export const LongitudinalView = {
  components: { BoardFaces, LongitudinalImage },
  setup: () => ({
    state,
    selectedBoard,
    sawFace,
    hasSawnFaces,
    longitudinalSection,
    plan,
    selectTab,
    formatAngle,
    formatPercent,
    formatSize,
    formatSizeValue,
    getSizeUnit,
    hitsForeignBody: computed(() =>
      sawFace.value.foreign_offset_ranges_mm.some(
        ([minMm, maxMm]) => minMm <= state.sawOffsetMm && state.sawOffsetMm <= maxMm,
      ),
    ),
    // An export may contain no section through a small defect.
    missesDefect: computed(
      () =>
        !longitudinalSection.isPending.value &&
        state.sectionAzimuthDeg === selectedDefect.value?.focus.azimuth_deg &&
        state.sectionAzimuthDeg !== longitudinalSection.value?.azimuth_deg,
    ),
    error: computed(() => QUERY_BY_TAB[state.longitudinalTab].error.value),
    isPending: computed(() => QUERY_BY_TAB[state.longitudinalTab].isPending.value),
  }),
  template: `<section class="card longitudinal" aria-label="Lengthwise images" :aria-busy="isPending">
    <header role="tablist">
      <button role="tab" :aria-selected="state.longitudinalTab === 'ct'" @click="selectTab('ct')">Lengthwise CT</button>
      <button role="tab" :aria-selected="state.longitudinalTab === 'saw'" @click="selectTab('saw')">Virtual saw</button>
      <button role="tab" :aria-selected="state.longitudinalTab === 'board'" :disabled="!plan?.boards.length"
        @click="selectTab('board')">Board faces</button>
    </header>
    <p v-if="error" class="notice" role="alert">{{ error }}</p>
    <template v-else-if="state.longitudinalTab === 'ct'">
      <longitudinal-image :url="longitudinalSection?.[state.showOverlay ? 'overlay_image' : 'scan_image']" />
      <mark v-if="missesDefect" class="warning image-note">The nearest stored section may miss this defect</mark>
      <footer>
        <span v-if="longitudinalSection">Through the pith, <b>{{ formatAngle(longitudinalSection.azimuth_deg) }}</b> up</span>
        <input type="range" aria-label="Angle of the cut" min="0" max="359" v-model.number="state.sectionAzimuthDeg">
      </footer>
    </template>
    <p v-else-if="!hasSawnFaces" class="notice">An exported page contains sawn faces for the best rotation only.</p>
    <template v-else-if="state.longitudinalTab === 'saw'">
      <longitudinal-image :url="sawFace?.image" />
      <footer>
        <span v-if="sawFace?.clear_fraction === null"><mark v-if="hitsForeignBody" class="danger">Metal</mark> The saw misses the wood.</span>
        <span v-else-if="sawFace" class="wide"><mark v-if="hitsForeignBody" class="danger">Metal</mark>
          <b>{{ formatSize(Math.max(sawFace.depth_mm, 0)) }}</b> deep,
          <b>{{ sawFace.width_range_mm.map(formatSizeValue).join("–") }} {{ getSizeUnit() }}</b> wide,
          <b>{{ formatPercent(sawFace.clear_fraction) }}</b> clear</span>
        <input type="range" aria-label="Depth of the saw" :min="-state.log.radius_mm" :max="state.log.radius_mm"
          step="any" :value="-state.sawOffsetMm" @input="state.sawOffsetMm = -$event.target.valueAsNumber">
      </footer>
    </template>
    <board-faces v-else-if="selectedBoard" />
  </section>`,
};
