// The label editor, which replaces the panels of the log page.

import { ReviewPanel } from "ctlog/editor/review-panel.js";
import { SliceCanvas } from "ctlog/editor/slice-canvas.js";
import {
  closeEditor,
  editor,
  goToNextSuggestion,
  goToSlice,
  isSaving,
  isSynchronised,
  PAINT_CLASSES,
  redoEdit,
  stepSlice,
  toggleApproval,
  undoEdit,
} from "ctlog/editor/store.js";
import { selectClass, setBrushDiameter, TOOLS, ToolPanel } from "ctlog/editor/tool-panel.js";
import { createView, zoomView } from "ctlog/editor/viewport.js";
import { UnitSwitch } from "ctlog/lib/unit-switch.js";
import { formatLength } from "ctlog/lib/units.js";
import { state } from "ctlog/log/store.js";

const { computed } = Vue;

const ZOOM_STEP = 1.5;
const BRUSH_STEP = 1.25;

const resetView = () => (editor.view = createView());

const SHORTCUTS = {
  ...Object.fromEntries(
    PAINT_CLASSES.map(({ label }, index) => [index + 1, () => selectClass(label)]),
  ),
  ...Object.fromEntries(
    Object.entries(TOOLS).map(([tool, { key }]) => [key, () => (editor.tool = tool)]),
  ),
  arrowright: () => stepSlice(1),
  arrowup: () => stepSlice(1),
  arrowleft: () => stepSlice(-1),
  arrowdown: () => stepSlice(-1),
  pageup: () => stepSlice(10),
  pagedown: () => stepSlice(-10),
  "[": () => setBrushDiameter(editor.diameterMm / BRUSH_STEP),
  "]": () => setBrushDiameter(editor.diameterMm * BRUSH_STEP),
  "+": () => zoomView(editor.view, ZOOM_STEP),
  "-": () => zoomView(editor.view, 1 / ZOOM_STEP),
  f: resetView,
  l: () => (editor.showLabels = !editor.showLabels),
  a: toggleApproval,
  u: goToNextSuggestion,
};

function handleKey(event) {
  const key = event.key.toLowerCase();
  let action = editor.status && !editor.isPainting && SHORTCUTS[key];
  // AltGr, which types brackets on many keyboards, is reported as Ctrl and Alt.
  if ((event.ctrlKey && !event.altKey) || event.metaKey) {
    action = { z: event.shiftKey ? redoEdit : undoEdit, y: redoEdit }[key];
  } else if (key === "escape") action = closeEditor;
  if (!action) return;
  event.preventDefault();
  action();
}

const SliceNavigation = {
  setup() {
    const lastIndex = editor.grid.shape[0] - 1;
    // The slider runs from the butt to the top. The function is its own inverse.
    const toPosition = (sliceIndex) =>
      editor.grid.is_reversed ? lastIndex - sliceIndex : sliceIndex;
    const isListed = (key) => editor.status?.[key].includes(editor.sliceIndex);
    return {
      editor,
      lastIndex,
      toPosition,
      goToNextSuggestion,
      goToSlice,
      stepSlice,
      toggleApproval,
      isExternal: computed(() => isListed("external_slices")),
      isApproved: computed(() =>
        Boolean(isListed("approved_slices") || isListed("external_slices")),
      ),
      markers: computed(() => ({
        suggested: editor.suggestions,
        painted: editor.status?.painted_slices,
        approved: editor.status?.approved_slices.concat(editor.status.external_slices),
      })),
    };
  },
  template: `<footer class="slice-navigation">
    <template v-if="lastIndex > 0">
      <button class="step" aria-label="Previous slice" @click="stepSlice(-1)">‹</button>
      <div class="slice-track">
        <div aria-hidden="true"><template v-for="(indices, type) in markers">
          <span v-for="sliceIndex in indices" :class="type" :style="{ left: 100 * toPosition(sliceIndex) / lastIndex + '%' }"></span>
        </template></div>
        <input type="range" aria-label="Slice" min="0" :max="lastIndex" :value="toPosition(editor.sliceIndex)"
          @input="goToSlice(toPosition($event.target.valueAsNumber))">
      </div>
      <button class="step" aria-label="Next slice" @click="stepSlice(1)">›</button>
      <button class="suggest" :disabled="!editor.suggestions.length"
        title="Go to a slice where the model is least certain. Key: U" @click="goToNextSuggestion">Next uncertain</button>
    </template>
    <button class="approve" :aria-pressed="isApproved" :disabled="!editor.status || isExternal" @click="toggleApproval"
      :title="isExternal ? 'Edited or approved outside the viewer' : 'Every label in this slice is right. Key: A'">
      {{ isApproved ? "✓ Approved" : "Approve slice" }}</button>
  </footer>`,
};

export const EditorPage = {
  components: { ReviewPanel, SliceCanvas, SliceNavigation, ToolPanel, UnitSwitch },
  setup() {
    window.addEventListener("keydown", handleKey);
    Vue.onBeforeUnmount(() => window.removeEventListener("keydown", handleKey));
    return {
      ZOOM_STEP,
      editor,
      state,
      isSaving,
      isSynchronised,
      closeEditor,
      redoEdit,
      undoEdit,
      resetView,
      zoomView,
      formatLength,
      warning: computed(() => editor.status?.update_error || editor.grid?.scan_warning),
    };
  },
  template: `<div class="page editor" :aria-busy="!isSynchronised && !editor.error">
    <header class="page-header">
      <h1 :title="state.logName"><bdi>{{ state.logName }}</bdi></h1>
      <dl><template v-if="editor.grid?.shape[0] > 1">
        <div><dt>Slice</dt><dd aria-label="Slice number">{{ editor.sliceIndex }}</dd></div>
        <div><dt>From the {{ state.log.butt ? "butt" : "first slice" }}</dt>
          <dd>{{ formatLength(Math.max(editor.grid.heights_mm[editor.sliceIndex], 0)) }}</dd></div>
      </template></dl>
      <span v-if="editor.status && !editor.error" class="save-status" :class="{ muted: isSaving }" role="status">
        {{ isSaving ? "Saving…" : "✓ Saved" }}</span>
      <div class="history">
        <button title="Ctrl+Z" :disabled="!editor.undoIds.length && !editor.pendingCount" @click="undoEdit">Undo</button>
        <button title="Ctrl+Y" :disabled="!editor.redoIds.length" @click="redoEdit">Redo</button>
      </div>
      <unit-switch />
      <button class="primary" @click="closeEditor">Done</button>
    </header>
    <div class="warnings"><p v-if="warning" class="warning" role="alert"><span>{{ warning }}</span></p></div>
    <main v-if="editor.grid" class="editor-layout">
      <tool-panel />
      <section class="card editor-slice">
        <slice-canvas />
        <div class="view-controls">
          <button :aria-pressed="editor.showLabels" title="Key: L" @click="editor.showLabels = !editor.showLabels">Labels</button>
          <button aria-label="Zoom in" @click="zoomView(editor.view, ZOOM_STEP)">+</button>
          <button aria-label="Zoom out" @click="zoomView(editor.view, 1 / ZOOM_STEP)">−</button>
          <button title="Key: F" @click="resetView">Fit</button>
        </div>
        <p v-if="editor.error" class="edit-error danger" role="alert">{{ editor.error }}
          <button aria-label="Close" @click="editor.error = ''">×</button></p>
        <slice-navigation />
      </section>
      <review-panel />
    </main>
    <p v-else-if="editor.error" class="notice" role="alert"><b>This log cannot be edited.</b> {{ editor.error }}</p>
    <p v-else class="notice">Opening the scan…</p>
  </div>`,
};
