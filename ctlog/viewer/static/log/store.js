// The state of one browser tab. The server stores no view state, so tabs are independent.

import { decodeArray } from "ctlog/lib/array-codec.js";
import { callServer, isExport } from "ctlog/lib/rpc-client.js";
import { rotateAboutLogAxis, wrapDegrees } from "ctlog/lib/vector-math.js";
import { watchLatest } from "ctlog/lib/watch-latest.js";

const { computed, markRaw, reactive, shallowRef, watch } = Vue;

const FIRST_FRAME_TIMEOUT_MS = 10_000;

export const DEFECT_KINDS = {
  knot: { name: "Knot", shortName: "Knot", layer: "knot" },
  decay: { name: "Decay", shortName: "Decay", layer: "decay" },
  split: { name: "Split", shortName: "Split", layer: "split" },
  bark_pocket: { name: "Bark pocket", shortName: "Bark", layer: "bark" },
  foreign: { name: "Metal or stone", shortName: "Metal", layer: "foreign" },
};
export const LAYER_NAMES = {
  knot: "Knots",
  decay: "Decay",
  split: "Splits",
  foreign: "Metal",
  pith: "Pith",
  bark: "Bark",
  clear: "Wood",
  boards: "Boards",
};

export const state = reactive({
  logName: null,
  log: null, // null until the log named `logName` has loaded
  preview: null, // header and cached meshes, which load before `log`
  error: "",
  hasFirstFrame: false,
  isEditing: false,
  followsChanges: false, // after an edit in this tab, changes on disk are loaded without asking
  layerVisibility: Object.fromEntries(Object.keys(LAYER_NAMES).map((layer) => [layer, true])),
  showOverlay: true,
  listTab: "cuts",
  defectFilter: "", // a key of DEFECT_KINDS, or "" for all kinds
  longitudinalTab: "ct",
  heightMm: 0,
  sectionAzimuthDeg: 0,
  sawOffsetMm: 0, // height of the horizontal virtual saw above the log's centre
  rotationDeg: null, // null selects the best rotation
  defectId: 0,
  boardId: 0,
  cutId: 0,
});

const queries = [];

// Returns a ref with the latest result of `method` for the current log. The value is null before
// the first result, and while `getArgs` returns null.
function useQuery(method, getArgs = () => []) {
  const result = shallowRef(null);
  const error = shallowRef("");
  const resolvedArgs = shallowRef(null);
  // The editor hides these results, and needs the CPU.
  const getRequest = () => [state.log, state.log && !state.isEditing ? getArgs() : null];

  function reset() {
    [result.value, error.value, resolvedArgs.value] = [null, "", null];
  }
  async function sendRequest([log, args]) {
    let [response, message] = [null, ""];
    try {
      if (args) response = await callServer(method, log.key, ...args);
    } catch (exception) {
      message = exception.message;
    }
    if (log === state.log) {
      [result.value, error.value, resolvedArgs.value] = [response, message, args];
    }
  }

  watch(() => state.log, reset, { flush: "sync" });
  queries.push(() => watchLatest(getRequest, sendRequest));
  const isPending = computed(
    () => JSON.stringify(getRequest()[1]) !== JSON.stringify(resolvedArgs.value),
  );
  return Object.assign(result, { error, isPending });
}

export const logHeader = computed(() => state.log ?? state.preview);
export const foreignBodies = computed(() =>
  logHeader.value.defects.filter(({ kind }) => kind === "foreign"),
);
export const selectedDefect = computed(() => state.log?.defects[state.defectId - 1]);
export const encodedMeshes = useQuery("get_meshes");
export const section = useQuery("get_section", () => [state.heightMm]);
export const longitudinalSection = useQuery("get_longitudinal_section", () => [
  state.sectionAzimuthDeg,
]);

export const sawing = useQuery("get_sawing_overview", () =>
  state.hasFirstFrame && !state.log.is_single_slice ? [] : null,
);
const rotatedPlan = useQuery("get_plan", () =>
  state.rotationDeg === null ? null : [state.rotationDeg],
);
export const plan = computed(() => rotatedPlan.value ?? sawing.value?.best ?? null);
export const isRotating = computed(() => state.rotationDeg !== null && rotatedPlan.isPending.value);
export const isPlanPending = computed(() => !plan.value || rotatedPlan.isPending.value);
export const planError = computed(() => sawing.error.value || rotatedPlan.error.value);
export const planRotationDeg = computed(() => plan.value?.rotation_deg ?? 0);
// The opening face is drawn on top, so the log is displayed with the inverse rotation.
export const displayRotationDeg = computed(() => -planRotationDeg.value);
// An export contains sawn faces for the best plan only.
export const hasSawnFaces = computed(
  () => !isExport || plan.value === (sawing.value?.best ?? null),
);
export const sawFace = useQuery("get_saw_face", () =>
  state.longitudinalTab === "saw" && hasSawnFaces.value
    ? [planRotationDeg.value, state.sawOffsetMm]
    : null,
);
export const selectedBoard = computed(() => plan.value?.boards[state.boardId - 1]);
export const boardFaces = useQuery("get_board_faces", () =>
  selectedBoard.value && hasSawnFaces.value
    ? [rotatedPlan.value?.rotation_deg ?? null, state.boardId]
    : null,
);

const mapValues = (object, transform) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, transform(value)]));

function decodeMesh(encodedArrays) {
  const mesh = mapValues(encodedArrays, decodeArray);
  return markRaw({ ...mesh, normals: Float32Array.from(mesh.normals) });
}

const availableMeshes = computed(() => encodedMeshes.value ?? state.preview?.meshes ?? {});
export const meshes = computed(() => mapValues(availableMeshes.value, decodeMesh));

export function startQueries() {
  watchLatest(() => state.logName, loadLog);
  for (const startQuery of queries) startQuery();
  function clearPlanSelection() {
    selectBoard(0);
    state.cutId = 0;
  }
  watch(plan, clearPlanSelection, { flush: "sync" });
}

export function openLog(logName) {
  if (logName !== state.logName) {
    Object.assign(state, { logName, log: null, preview: null, error: "" });
  } else if (state.error) {
    loadLog(logName);
  }
}

// Reading labels and planning use every core, so they start after the first frame is drawn.
function waitForFirstFrame(logName) {
  const isCurrent = () => state.logName === logName;
  // A faulty graphics driver may never draw a frame.
  setTimeout(() => (state.hasFirstFrame ||= isCurrent()), FIRST_FRAME_TIMEOUT_MS);
  return new Promise((resolve) =>
    watch(() => state.hasFirstFrame || !isCurrent(), resolve, { once: true }),
  );
}

function findMostSevereDefect(defects) {
  const getSeverity = ({ kind, volume_mm3 }) => (kind === "foreign" ? Infinity : volume_mm3);
  return defects.reduce((a, b) => (getSeverity(b) > getSeverity(a) ? b : a), defects[0]);
}

export async function loadLog(logName) {
  Object.assign(state, { log: null, preview: null, error: "", hasFirstFrame: false });
  state.followsChanges = false;
  if (logName === null) return;
  const isSuperseded = () => logName !== state.logName;
  try {
    const preview = await callServer("get_preview", logName);
    if (isSuperseded()) return;
    state.preview = preview && markRaw(preview);
    if (preview && !preview.is_single_slice && !state.hasFirstFrame)
      await waitForFirstFrame(logName);
    if (isSuperseded()) return;
    const log = markRaw(await callServer("get_log", logName));
    if (isSuperseded()) return;
    const defect = findMostSevereDefect(log.defects);
    Object.assign(state, {
      log,
      rotationDeg: null,
      defectId: 0,
      sawOffsetMm: 0.6 * log.radius_mm,
      heightMm: defect?.focus.height_mm ?? log.length_mm / 2,
      sectionAzimuthDeg: defect?.focus.azimuth_deg ?? 0,
      defectFilter: "",
    });
  } catch (error) {
    if (!isSuperseded()) Object.assign(state, { preview: null, error: error.message });
  }
}

// Loads the current version of the displayed log, and keeps the view.
export async function refreshLog() {
  const { logName } = state;
  const log = markRaw(await callServer("get_log", logName));
  if (logName !== state.logName || log.key[1] === state.log?.key[1]) return;
  Object.assign(state, { log, preview: null, rotationDeg: null, defectId: 0, defectFilter: "" });
  state.followsChanges = true;
}

export function selectDefect(defectId) {
  state.defectId = defectId;
  if (!defectId) return;
  const { kind, focus } = selectedDefect.value;
  Object.assign(state, {
    listTab: "defects",
    heightMm: focus.height_mm,
    sectionAzimuthDeg: focus.azimuth_deg,
    sawOffsetMm: rotateAboutLogAxis(focus.point_mm, displayRotationDeg.value)[2],
  });
  if (state.defectFilter !== kind) state.defectFilter = "";
  if (state.longitudinalTab === "board") state.longitudinalTab = "ct";
}

export function showDefectsOfKind(kind) {
  Object.assign(state, { listTab: "defects", defectFilter: kind });
}

export function selectBoard(boardId) {
  state.boardId = boardId;
  if (boardId) state.longitudinalTab = "board";
  else if (state.longitudinalTab === "board") state.longitudinalTab = "ct";
}

export function setRotation(rotationDeg) {
  if (!sawing.value) return;
  const roundedDeg = wrapDegrees(Math.round(rotationDeg));
  const bestDeg = wrapDegrees(Math.round(sawing.value.best.rotation_deg));
  state.rotationDeg = roundedDeg === bestDeg ? null : roundedDeg;
}
