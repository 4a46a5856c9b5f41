// The editor's side panel: the defects, the suggested slices, and fine-tuning.

import {
  areDefectsCurrent,
  defectGroups,
  editor,
  goToSlice,
  relabelDefect,
  restoreLabels,
} from "ctlog/editor/store.js";
import { TrainingPanel } from "ctlog/editor/training-panel.js";
import { scrollToSelectedRow } from "ctlog/lib/dom.js";
import { formatLength, formatSize } from "ctlog/lib/units.js";
import { getDefectColour, getDefectName } from "ctlog/log/defect-list.js";
import { DEFECT_KINDS, state } from "ctlog/log/store.js";

const { computed, ref, watch } = Vue;

const PAGE_SIZE = 100;

const DefectReview = {
  setup() {
    const list = ref();
    const otherLimit = ref(PAGE_SIZE);

    function showDefect({ id, focus }) {
      state.defectId = id;
      goToSlice(focus.voxel[0]);
    }
    watch([() => state.defectId, () => editor.sliceIndex], () => scrollToSelectedRow(list));
    return {
      DEFECT_KINDS,
      PAGE_SIZE,
      state,
      list,
      groups: defectGroups,
      otherLimit,
      areDefectsCurrent,
      showDefect,
      relabelDefect,
      getDefectColour,
      getDefectName,
      formatLength,
      formatSize,
    };
  },
  template: `<div ref="list" class="defect-review" :aria-busy="!areDefectsCurrent">
    <h3>In this slice</h3>
    <p v-if="!groups.current" class="muted">No listed defect.</p>
    <article v-for="(defect, index) in groups.current" :key="defect.id" :aria-selected="defect.id === state.defectId">
      <button class="defect-row" @click="showDefect(defect)">
        <b><i :style="{ color: getDefectColour(defect) }"></i>{{ index + 1 }} {{ getDefectName(defect) }}</b>
        <span>Ø {{ formatSize(defect.diameter_mm) }}</span></button>
      <div class="defect-actions" role="group" :aria-label="'Correct this ' + getDefectName(defect)">
        <button class="reject" title="It is clear wood" :disabled="!areDefectsCurrent"
          @click="relabelDefect(defect.id, null)">Reject</button>
        <template v-for="({ name, shortName }, kind) in DEFECT_KINDS">
          <button v-if="kind !== defect.kind" :aria-label="'Change to ' + name.toLowerCase()" :disabled="!areDefectsCurrent"
            :style="{ borderColor: getDefectColour({ kind }) }" @click="relabelDefect(defect.id, kind)">{{ shortName }}</button>
        </template>
      </div>
    </article>
    <h3 v-if="groups.other">In other slices</h3>
    <button v-for="defect in groups.other?.slice(0, otherLimit)" :key="defect.id" class="defect-row" @click="showDefect(defect)">
      <span><i :style="{ color: getDefectColour(defect) }"></i>{{ getDefectName(defect) }}</span>
      <span>Ø {{ formatSize(defect.diameter_mm) }}, {{ formatLength(defect.height_mm) }}</span></button>
    <button v-if="groups.other?.length > otherLimit" class="defect-row" @click="otherLimit += PAGE_SIZE">Show more</button>
  </div>`,
};

const SliceReview = {
  setup() {
    const isConfirming = ref(false);
    function restoreAllSlices() {
      restoreLabels(null);
      isConfirming.value = false;
    }
    return {
      editor,
      isConfirming,
      goToSlice,
      restoreLabels,
      restoreAllSlices,
      formatLength,
      changedSlices: computed(
        () => new Set([...editor.status.painted_slices, ...editor.status.approved_slices]),
      ),
    };
  },
  template: `<div class="slice-review">
    <h3>Least certain first</h3>
    <p v-if="!editor.suggestions.length" class="muted">There are no more suggestions for this log.</p>
    <div class="suggestions">
      <button v-for="sliceIndex in editor.suggestions" :aria-pressed="sliceIndex === editor.sliceIndex"
        @click="goToSlice(sliceIndex)">{{ formatLength(editor.grid.heights_mm[sliceIndex]) }}</button>
    </div>
    <h3>Corrections</h3>
    <dl>
      <div><dt>Painted slices</dt><dd>{{ editor.status.painted_slices.length }}</dd></div>
      <div><dt>Approved slices</dt><dd>{{ editor.status.approved_slices.length }}</dd></div>
      <div v-if="editor.status.external_slices.length"><dt>Edited or approved elsewhere</dt>
        <dd>{{ editor.status.external_slices.length }}</dd></div>
    </dl>
    <h3>Restore the model's labels</h3>
    <div v-if="isConfirming" class="actions">
      <button class="danger" @click="restoreAllSlices">Restore all {{ changedSlices.size }}</button>
      <button @click="isConfirming = false">Cancel</button>
    </div>
    <div v-else class="actions">
      <button :disabled="!changedSlices.has(editor.sliceIndex)" @click="restoreLabels(editor.sliceIndex)">This slice</button>
      <button :disabled="!changedSlices.size" @click="isConfirming = true">Whole log</button>
    </div>
  </div>`,
};

export const ReviewPanel = {
  components: { DefectReview, SliceReview, TrainingPanel },
  setup: () => ({ editor, state }),
  template: `<section class="card lists review-panel" aria-label="Review">
    <header role="tablist">
      <button role="tab" :aria-selected="editor.panel === 'defects'" @click="editor.panel = 'defects'">
        Defects <small>{{ state.log.defects.length }}</small></button>
      <button role="tab" :aria-selected="editor.panel === 'slices'" @click="editor.panel = 'slices'">Slices</button>
      <button role="tab" :aria-selected="editor.panel === 'training'" @click="editor.panel = 'training'">Fine-tune</button>
    </header>
    <div :key="editor.panel" class="scrollable">
      <defect-review v-if="editor.panel === 'defects'" />
      <training-panel v-else-if="editor.panel === 'training'" />
      <slice-review v-else-if="editor.status" />
    </div>
  </section>`,
};
