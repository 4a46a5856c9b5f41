// Keyboard shortcuts and barcode input of the log page.

import { openEditor } from "ctlog/editor/store.js";
import { createBarcodeHandler, isReservedKey } from "ctlog/lib/barcode-reader.js";
import { logList, selectAdjacentLog, submitLogId } from "ctlog/log/log-list.js";
import { selectBoard, selectDefect, state } from "ctlog/log/store.js";
import { CAMERA_PRESETS, setCameraPreset } from "ctlog/scene/camera.js";

function clearSelection() {
  selectDefect(0);
  selectBoard(0);
  logList.isGalleryOpen = false;
}

const SHORTCUTS = {
  ...Object.fromEntries(
    Object.entries(CAMERA_PRESETS).map(([name, { key }]) => [key, () => setCameraPreset(name)]),
  ),
  n: () => selectAdjacentLog(1),
  p: () => selectAdjacentLog(-1),
  c: () => state.log?.is_editable && openEditor(),
  b: () => (state.rotationDeg = null),
  escape: clearSelection,
};

const runShortcut = (event) => SHORTCUTS[event.key.toLowerCase()]?.();

export function registerKeyboardHandler() {
  const handleBarcodeKey = createBarcodeHandler(submitLogId, runShortcut);
  function handleKey(event) {
    if (state.isEditing || isReservedKey(event)) return;
    if (logList.isBatch && event.key !== "Escape") handleBarcodeKey(event);
    else runShortcut(event);
  }
  window.addEventListener("keydown", handleKey, { capture: true });
}
