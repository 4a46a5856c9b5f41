// The state of the page of photographed boards.

import { callServer } from "ctlog/lib/rpc-client.js";
import { watchLatest } from "ctlog/lib/watch-latest.js";

const POLL_INTERVAL_MS = 3000;

export const state = Vue.reactive({
  filter: "",
  pageIndex: 0,
  pollCount: 0,
  boardId: null,
  defectIndex: null,
  error: "",
  unknownName: "", // a scanned or typed name that matches no board
});
export const listing = Vue.shallowRef(null);
export const board = Vue.shallowRef(null);

export const getDefectName = ({ label }) => label.replaceAll("_", " ");

async function loadListing([filter, pageIndex]) {
  try {
    listing.value = await callServer("list_boards", filter, pageIndex);
    if (state.unknownName) await selectBoardByName(state.unknownName);
    else state.boardId ??= listing.value.rows[0]?.id ?? null;
  } catch (error) {
    state.error = error.message;
  }
}

// Polls too, because inspecting a photo again replaces its board.
async function loadBoard([boardId]) {
  try {
    const update = boardId && (await callServer("get_board", boardId, board.value?.digest ?? null));
    state.error = "";
    if (update || boardId === null) [board.value, state.defectIndex] = [update, null];
  } catch (error) {
    [board.value, state.error] = [null, error.message];
  }
}

export function selectBoard(boardId) {
  Object.assign(state, { boardId, unknownName: "" });
}

let lookupCount = 0;

// Without a match the previous board is cleared, or it could be taken for the scanned one.
export async function selectBoardByName(name) {
  const lookupIndex = ++lookupCount;
  const boardId = await callServer("find_board", name);
  if (lookupIndex !== lookupCount) return;
  Object.assign(state, { boardId, unknownName: boardId === null ? name : "" });
}

export function startQueries() {
  setInterval(() => state.pollCount++, POLL_INTERVAL_MS);
  watchLatest(() => [state.filter.trim(), state.pageIndex, state.pollCount], loadListing);
  watchLatest(() => [state.boardId, state.pollCount], loadBoard);
}
