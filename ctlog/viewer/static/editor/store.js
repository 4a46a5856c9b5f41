// The state of the label editor, and its synchronisation with the server.
//
// A stroke is drawn at once and then queued. Edits are sent one at a time, in order. When the queue
// is empty the slice is reloaded, which also shows rejected edits and the edits of other tabs.

import { LABELS } from "ctlog/editor/brush.js";
import { createView } from "ctlog/editor/viewport.js";
import { decodeArray, decompressBase64, encodeArray } from "ctlog/lib/array-codec.js";
import { callServer } from "ctlog/lib/rpc-client.js";
import { clamp } from "ctlog/lib/vector-math.js";
import { watchLatest } from "ctlog/lib/watch-latest.js";
import { refreshLog, state } from "ctlog/log/store.js";

const { computed, markRaw, reactive, shallowRef, watch } = Vue;

const POLL_INTERVAL_MS = 1500;

// In the order of their number keys. Air has a colour here, so that painted air is visible.
export const PAINT_CLASSES = [
  { name: "Clear wood", key: "clear" },
  { name: "Bark", key: "bark" },
  { name: "Knot", key: "knot" },
  { name: "Decay", key: "decay" },
  { name: "Split", key: "split" },
  { name: "Metal", key: "foreign" },
  { name: "Air", key: "background", colour: "#5a64d8" },
].map((paintClass) => ({ ...paintClass, label: LABELS[paintClass.key] }));

export const getClassColour = ({ key, colour }) => colour ?? state.log.colours[key];

export const editor = reactive({
  grid: null, // null until the editor has opened
  status: null,
  suggestions: [],
  sliceIndex: 0,
  tool: "paint",
  label: LABELS.knot,
  diameterMm: 10,
  level: 0,
  windowWidth: 1,
  showLabels: true,
  view: createView(),
  panel: "defects",
  undoIds: [],
  redoIds: [],
  pendingCount: 0,
  isPainting: false,
  error: "",
  reloadCount: 0, // incrementing it reloads the slice
  loadedCount: -1,
});
export const slice = shallowRef(null);

let queue = Promise.resolve();
let knownRevision = null; // the revision whose changes this tab has shown
let editCount = 0;
let historyLogName = null;

export const isSaving = computed(() => editor.pendingCount > 0 || editor.isPainting);
export const isSliceLoaded = computed(() => slice.value?.index === editor.sliceIndex);
export const isSynchronised = computed(
  () => !isSaving.value && isSliceLoaded.value && editor.loadedCount === editor.reloadCount,
);
export const areDefectsCurrent = computed(
  () => isSynchronised.value && editor.status?.version === state.log?.key[1],
);

const crossesSlice = ({ slice_range: [first, last] }) =>
  first <= editor.sliceIndex && editor.sliceIndex <= last;
export const defectGroups = computed(() =>
  Object.groupBy(state.log?.defects ?? [], (defect) =>
    crossesSlice(defect) ? "current" : "other",
  ),
);

async function reportErrors(action) {
  const { logName } = state;
  try {
    await action();
  } catch (error) {
    if (logName === state.logName) editor.error = error.message;
  }
}

export function setWindow([low, high]) {
  Object.assign(editor, { level: (low + high) / 2, windowWidth: high - low });
}

export async function openEditor() {
  const { logName } = state;
  Object.assign(editor, {
    grid: null,
    status: null,
    suggestions: [],
    error: "",
    view: createView(),
  });
  if (historyLogName !== logName) clearHistory();
  [historyLogName, slice.value] = [logName, null];
  Object.assign(state, { isEditing: true, rotationDeg: null });
  await reportErrors(async () => {
    const grid = await callServer("open_editor", logName);
    if (logName !== state.logName) return;
    const distancesMm = grid.heights_mm.map((heightMm) => Math.abs(heightMm - state.heightMm));
    editor.sliceIndex = distancesMm.indexOf(Math.min(...distancesMm));
    setWindow(grid.windows.full);
    editor.grid = markRaw(grid);
    editor.reloadCount++;
  });
}

export async function closeEditor() {
  const { logName } = state;
  const previousError = editor.error;
  await queue;
  if (editor.error && editor.error !== previousError) return; // show why the last edit failed
  if (editor.grid)
    state.heightMm = clamp(editor.grid.heights_mm[editor.sliceIndex], 0, state.log.length_mm);
  await refreshLog().catch((error) => (state.error = error.message));
  state.isEditing = false;
  callServer("close_editor", logName);
}

export function clearHistory() {
  Object.assign(editor, { undoIds: [], redoIds: [] });
}

export function goToSlice(sliceIndex) {
  if (!editor.isPainting) editor.sliceIndex = clamp(sliceIndex, 0, editor.grid.shape[0] - 1);
}

// A positive `count` moves towards the top of the log.
export const stepSlice = (count) =>
  goToSlice(editor.sliceIndex + (editor.grid.is_reversed ? -count : count));

export function goToNextSuggestion() {
  const { suggestions, sliceIndex } = editor;
  if (suggestions.length) {
    goToSlice(suggestions[(suggestions.indexOf(sliceIndex) + 1) % suggestions.length]);
  }
}

// `sendEdit` is called when all earlier edits have finished.
export function enqueue(sendEdit) {
  const { logName } = state;
  editCount++;
  editor.pendingCount++;
  if (editor.pendingCount === 1) editor.error = "";
  async function callEditMethod(method, ...args) {
    const result = await callServer(method, logName, ...args);
    if (result?.previous_revision === knownRevision) knownRevision = result.revision;
    return result;
  }
  queue = queue.then(async () => {
    await reportErrors(() => sendEdit(callEditMethod));
    editor.pendingCount--;
    editor.reloadCount++;
  });
  return queue;
}

function enqueueUndoable(method, getArgs) {
  enqueue(async (callEditMethod) => {
    const { edit_id } = await callEditMethod(method, ...getArgs());
    editor.undoIds.push(edit_id);
    editor.redoIds = [];
  });
}

export function commitStroke(stroke) {
  if (stroke.isEmpty) return;
  const arrays = Object.entries(stroke.toArrays()).map(([key, array]) => [key, encodeArray(array)]);
  enqueueUndoable("paint_stroke", () => [stroke.slice.index, Object.fromEntries(arrays)]);
}

// A `kind` of null rejects the defect.
export function relabelDefect(defectId, kind) {
  const version = state.log.key[1];
  enqueueUndoable("relabel_defect", () => [version, defectId, kind]);
}

export function toggleApproval() {
  const { sliceIndex, status } = editor;
  if (!isSliceLoaded.value || status.external_slices.includes(sliceIndex)) return;
  const isApproved = !status.approved_slices.includes(sliceIndex);
  enqueueUndoable("set_approval", () => [sliceIndex, isApproved]);
}

// A `sliceIndex` of null restores all slices.
export const restoreLabels = (sliceIndex) =>
  enqueueUndoable("restore_labels", () => [sliceIndex, knownRevision]);

function revertLastEdit(sourceKey, targetKey) {
  if (editor.isPainting) return;
  enqueue(async (callEditMethod) => {
    if (!editor[sourceKey].length) return;
    const { edit_id, slice_indices } = await callEditMethod("revert_edit", editor[sourceKey].pop());
    editor[targetKey].push(edit_id);
    // Show a slice that changed.
    if (slice_indices.length && !slice_indices.includes(editor.sliceIndex)) {
      goToSlice(slice_indices[Math.floor(slice_indices.length / 2)]);
    }
  });
}

export const undoEdit = () => revertLastEdit("undoIds", "redoIds");
export const redoEdit = () => revertLastEdit("redoIds", "undoIds");

async function loadSlice(sliceIndex, reloadCount) {
  const [{ logName }, { grid }, initialEditCount] = [state, editor, editCount];
  const [labelResult, scan, status] = await Promise.all([
    callServer("get_slice_labels", logName, sliceIndex),
    slice.value?.index === sliceIndex
      ? slice.value.scan
      : callServer("get_slice_scan", logName, sliceIndex).then((result) => ({
          ...result,
          codes: decodeArray(result.codes),
        })),
    callServer("get_editor_status", logName),
  ]);
  const planes = await decompressBase64(labelResult.planes.base64).bytes();
  // The response does not contain edits that were made after the request.
  if (grid !== editor.grid || isSaving.value || editCount !== initialEditCount) return;
  const [, height, width] = grid.shape;
  const getPlane = (index) => planes.subarray(index * width * height, (index + 1) * width * height);
  const [labels, paintedLabels, modelLabels] = [0, 1, 2].map(getPlane);
  slice.value = { index: sliceIndex, width, height, scan, labels, paintedLabels, modelLabels };
  knownRevision = labelResult.revision;
  Object.assign(editor, { status, loadedCount: reloadCount });
}

async function pollStatus() {
  if (!state.isEditing || !editor.status || !isSynchronised.value) return;
  const status = await callServer("get_editor_status", state.logName);
  const hasChanged = JSON.stringify(status) !== JSON.stringify(editor.status);
  if (hasChanged || status.revision !== knownRevision) editor.reloadCount++;
}

async function updateMeasurements() {
  const { logName } = state;
  const { version, painted_slices, approved_slices, external_slices } = editor.status;
  if (version !== state.log.key[1]) await refreshLog();
  const reviewedSlices = [...painted_slices, ...approved_slices, ...external_slices];
  const suggestions = await callServer("get_suggestions", logName, reviewedSlices);
  if (logName === state.logName) editor.suggestions = suggestions;
}

export function startEditorQueries() {
  const isOpen = () => state.isEditing && editor.grid !== null;
  watchLatest(
    () => [isOpen() && !isSaving.value, editor.sliceIndex, editor.reloadCount],
    ([canLoad, sliceIndex, reloadCount]) =>
      canLoad && reportErrors(() => loadSlice(sliceIndex, reloadCount)),
  );
  watchLatest(
    () => JSON.stringify(isOpen() && editor.status),
    () => isOpen() && editor.status && reportErrors(updateMeasurements),
  );
  watch(
    () => state.logName,
    () => (state.isEditing = false),
    { flush: "sync" },
  );
  setInterval(() => reportErrors(pollStatus), POLL_INTERVAL_MS);
  window.addEventListener("beforeunload", (event) => isSaving.value && event.preventDefault());
}
