// The CT cross-section, seen from the small end and rotated like the 3D view.

import { openEditor } from "ctlog/editor/store.js";
import { formatLength, formatSize } from "ctlog/lib/units.js";
import { displayRotationDeg, section, selectedDefect, state } from "ctlog/log/store.js";

export const SectionView = {
  setup: () => ({
    state,
    section,
    displayRotationDeg,
    openEditor,
    formatLength,
    formatSize,
    selectedDefect,
    showsDefect: Vue.computed(
      () => Math.abs(section.value?.height_mm - selectedDefect.value?.focus.height_mm) < 0.01,
    ),
    // An export may contain no slice through a small defect.
    missesDefect: Vue.computed(() => {
      if (section.isPending.value || state.heightMm !== selectedDefect.value?.focus.height_mm)
        return false;
      const [minMm, maxMm] = selectedDefect.value.height_range_mm;
      return section.value?.height_mm < minMm - 0.01 || section.value?.height_mm > maxMm + 0.01;
    }),
    error: section.error,
    isPending: section.isPending,
    radius: Vue.computed(() => state.log.image_radius_mm),
  }),
  template: `<section class="card section" aria-label="CT slice" :aria-busy="isPending">
    <header>
      <h2>{{ section && !state.log.is_single_slice ? formatLength(section.height_mm) : "" }}</h2>
      <button :aria-pressed="state.showOverlay" @click="state.showOverlay = !state.showOverlay">Overlay</button>
    </header>
    <p v-if="error" class="notice" role="alert">{{ error }}</p>
    <svg v-else :viewBox="[-radius, -radius, 2 * radius, 2 * radius].join(' ')">
      <g v-if="section" :transform="'rotate(' + displayRotationDeg + ')'">
        <image :href="state.showOverlay ? section.overlay_image : section.scan_image" clip-path="circle(50%)"
          :x="-radius" :y="-radius" :width="2 * radius" :height="2 * radius" />
        <g v-if="state.showOverlay && section.pith_mm"
            :transform="'translate(' + section.pith_mm[0] + ' ' + -section.pith_mm[1] + ')'">
          <path v-if="state.longitudinalTab === 'ct' && !state.log.is_single_slice" class="section-line"
            :d="'M0 ' + -0.97 * radius + 'v' + 0.12 * radius + 'M0 ' + 0.97 * radius + 'v' + -0.12 * radius"
            :transform="'rotate(' + state.sectionAzimuthDeg + ')'" />
          <circle class="pith" :r="radius / 45" />
        </g>
        <circle v-if="showsDefect" class="defect-marker" :r="Math.min(radius / 7 + selectedDefect.diameter_mm / 2, radius / 2)"
          :cx="selectedDefect.focus.point_mm[1]" :cy="-selectedDefect.focus.point_mm[2]" />
      </g>
      <path v-if="state.longitudinalTab === 'saw'" class="saw-line"
        :d="'M' + -radius + ' ' + -state.sawOffsetMm + 'H' + radius" />
    </svg>
    <mark v-if="missesDefect" class="warning image-note">No stored slice shows this defect</mark>
    <small v-if="section?.diameter_mm && !state.log.is_single_slice">Ø {{ formatSize(section.diameter_mm) }}</small>
    <button v-if="state.log.is_editable" class="edit-button" title="Correct the labels. Key: C" @click="openEditor">Correct</button>
    <input v-if="!state.log.is_single_slice" type="range" aria-label="Slice" min="0" :max="state.log.length_mm" step="any"
      v-model.number="state.heightMm">
  </section>`,
};
