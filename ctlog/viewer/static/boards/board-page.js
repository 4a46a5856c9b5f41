// The page of photographed boards: the board list, the photo, and its defect and cut tables.

import { PhotoView } from "ctlog/boards/photo-view.js";
import {
  board,
  getDefectName,
  listing,
  selectBoard,
  selectBoardByName,
  startQueries,
  state,
} from "ctlog/boards/store.js";
import { createBarcodeHandler, isReservedKey, isTerminatorKey } from "ctlog/lib/barcode-reader.js";
import { UnitSwitch } from "ctlog/lib/unit-switch.js";
import {
  convertUnitsInText,
  formatPercent,
  formatSize,
  formatSizeValue,
  getSizeUnit,
} from "ctlog/lib/units.js";

const formatOptionalSize = (sizeMm) => (sizeMm === null ? "–" : formatSizeValue(sizeMm));

const formatDefectCount = (count) => (count ? `${count} defect${count > 1 ? "s" : ""}` : "clear");

const InspectionTables = {
  setup: () => ({
    state,
    board,
    getDefectName,
    getSizeUnit,
    formatOptionalSize,
    formatPercent,
    formatSize,
  }),
  template: `<section class="card lists detections" aria-label="Defects"><div>
    <p v-if="!board.defects.length" class="notice">No defects were found.</p>
    <table v-else>
      <thead><tr><th>Defect</th><th>Along, {{ getSizeUnit() }}</th>
        <th>Across, {{ getSizeUnit() }}</th><th>Size, {{ getSizeUnit() }}</th><th>Box, px</th><th>Score</th></tr></thead>
      <tbody><tr v-for="(defect, index) in board.defects" tabindex="0" :aria-selected="state.defectIndex === index"
          @click="state.defectIndex = index" @keydown.enter="state.defectIndex = index">
        <td>{{ index + 1 }} <bdi>{{ getDefectName(defect) }}</bdi></td>
        <td>{{ formatOptionalSize(defect.along_mm) }}</td><td>{{ formatOptionalSize(defect.across_mm) }}</td>
        <td>{{ formatOptionalSize(defect.length_mm) }} × {{ formatOptionalSize(defect.width_mm) }}</td>
        <td>{{ defect.box.map(Math.round).join(", ") }}</td><td>{{ formatPercent(defect.score) }}</td>
      </tr></tbody>
    </table>
  </div></section>
  <section class="card lists cross-cuts" aria-label="Cross-cuts"><div>
    <table>
      <thead><tr><th colspan="2">Cross-cuts</th></tr></thead>
      <tbody><tr v-for="(positionMm, index) in board.cuts_mm">
        <td>{{ index + 1 }}</td><td><b>{{ formatSize(positionMm) }}</b></td></tr></tbody>
    </table>
    <p v-if="!board.cuts_mm.length" class="notice">{{ board.pixel_mm ? "None" : "The photo's scale is not known." }}</p>
  </div></section>`,
};

const BoardList = {
  setup() {
    function submitInput(event) {
      if (!isTerminatorKey(event) || !state.filter.trim()) return;
      event.preventDefault();
      selectBoardByName(state.filter.trim());
      event.target.select(); // the next scan replaces the text
    }
    return { state, listing, selectBoard, submitInput, formatDefectCount };
  },
  template: `<section class="card lists board-list" aria-label="List of boards">
    <input v-model="state.filter" aria-label="Board name" :placeholder="'Find among ' + (listing?.total_count ?? 0)"
      @input="state.pageIndex = 0" @keydown="submitInput">
    <div><table><tbody>
      <tr v-for="{ id, name, defect_count } in listing?.rows" :key="id" tabindex="0" :aria-selected="id === state.boardId"
          @click="selectBoard(id)" @keydown.enter="selectBoard(id)">
        <td :title="name"><bdi>{{ name }}</bdi></td><td class="muted">{{ formatDefectCount(defect_count) }}</td>
      </tr>
    </tbody></table></div>
    <footer v-if="state.pageIndex || listing?.has_next_page">
      <button :disabled="!state.pageIndex" @click="state.pageIndex--">Earlier</button>
      <button :disabled="!listing.has_next_page" @click="state.pageIndex++">Later</button>
    </footer>
  </section>`,
};

function formatMeasurements({ length_mm, width_mm, clear_length_mm, grade }) {
  const sizes = Object.entries({
    Length: length_mm,
    Width: width_mm,
    "Clear length": clear_length_mm,
  })
    .filter(([, sizeMm]) => sizeMm !== null)
    .map(([name, sizeMm]) => [name, formatSize(sizeMm)]);
  return grade ? [...sizes, ["Grade", grade]] : sizes;
}

export const BoardPage = {
  components: { BoardList, InspectionTables, PhotoView, UnitSwitch },
  setup() {
    startQueries();
    const handleBarcodeKey = createBarcodeHandler((name) => selectBoardByName(name.trim()));
    const handleKey = (event) => isReservedKey(event) || handleBarcodeKey(event);
    window.addEventListener("keydown", handleKey, { capture: true });
    const measurements = Vue.computed(() => (board.value ? formatMeasurements(board.value) : []));
    return { state, listing, board, measurements, convertUnitsInText };
  },
  template: `<div class="page">
    <header class="page-header">
      <h1><bdi>{{ board?.name ?? "Boards" }}</bdi></h1>
      <dl><div v-for="[name, value] in measurements"><dt>{{ name }}</dt><dd>{{ value }}</dd></div></dl>
      <unit-switch />
    </header>
    <div class="warnings">
      <p v-if="state.error" class="danger" role="alert">{{ state.error }}</p>
      <p v-if="board?.warnings.length" class="warning" role="alert"><b>⚠</b><span>{{ convertUnitsInText(board.warnings.join(" ")) }}</span></p>
    </div>
    <div class="content"><main class="photos">
      <board-list />
      <template v-if="board"><photo-view :key="board.id" /><inspection-tables /></template>
      <p v-else-if="state.unknownName" class="notice" role="alert"><b>No board is named “<bdi>{{ state.unknownName }}</bdi>”.</b>
        Check the name. A board that is still being inspected opens here when it is done.</p>
      <p v-else-if="listing?.total_count === 0" class="notice">The store contains no boards yet.</p>
    </main></div>
  </div>`,
};
