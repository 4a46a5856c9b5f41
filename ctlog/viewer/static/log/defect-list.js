// The defect table, and the card that describes the selected defect.

import { scrollToSelectedRow } from "ctlog/lib/dom.js";
import {
  formatAngle,
  formatLength,
  formatSawnSize,
  formatSize,
  formatSizeValue,
  getSizeUnit,
} from "ctlog/lib/units.js";
import { DEFECT_KINDS, selectDefect, selectedDefect, state } from "ctlog/log/store.js";

const { computed, reactive, ref, watch } = Vue;

const COLUMN_TITLES = {
  kind: "Defect",
  height_mm: "At",
  azimuth_deg: "Angle",
  diameter_mm: "Ø",
  length_mm: "Long",
  depth_mm: "Depth",
};
const DESCENDING_COLUMNS = ["diameter_mm", "length_mm"];
const SIZE_COLUMNS = [...DESCENDING_COLUMNS, "depth_mm"];
const PAGE_SIZE = 200;

const sortOrder = reactive({ column: "diameter_mm", sign: -1 });

export const getDefectColour = ({ kind }) => state.log.colours[DEFECT_KINDS[kind].layer];

export function getDefectName(defect) {
  const qualifier = defect.form ?? (defect.state === "unknown" ? null : defect.state);
  const name = qualifier ? `${qualifier} ${defect.kind}` : DEFECT_KINDS[defect.kind].name;
  return name[0].toUpperCase() + name.slice(1);
}

export function sortDefects(defects, { column, sign }) {
  const getKey = (defect) =>
    column === "kind" ? defect.kind + getDefectName(defect) : defect[column];
  return defects.toSorted((a, b) => sign * ((getKey(a) > getKey(b)) - (getKey(a) < getKey(b))));
}

function setSortColumn(column) {
  if (column === sortOrder.column) sortOrder.sign *= -1;
  else Object.assign(sortOrder, { column, sign: DESCENDING_COLUMNS.includes(column) ? -1 : 1 });
}

export const DefectTable = {
  setup() {
    const table = ref();
    const rowLimit = ref(PAGE_SIZE);
    const matchesFilter = ({ kind }) => !state.defectFilter || kind === state.defectFilter;
    const defects = computed(() => sortDefects(state.log.defects.filter(matchesFilter), sortOrder));
    const defectsByKind = computed(() => Object.groupBy(state.log.defects, ({ kind }) => kind));
    function showSelectedRow() {
      rowLimit.value = Math.max(rowLimit.value, defects.value.indexOf(selectedDefect.value) + 1);
      scrollToSelectedRow(table);
    }
    watch([selectedDefect, defects], showSelectedRow, { immediate: true });
    return {
      COLUMN_TITLES,
      DEFECT_KINDS,
      defectsByKind,
      PAGE_SIZE,
      SIZE_COLUMNS,
      state,
      table,
      sortOrder,
      rowLimit,
      defects,
      setSortColumn,
      selectDefect,
      getDefectName,
      getDefectColour,
      formatAngle,
      formatLength,
      formatSizeValue,
      getSizeUnit,
    };
  },
  template: `<p v-if="!state.log.defects.length" class="notice">No defects were found.</p>
  <table v-else ref="table" class="defects">
    <caption><div class="kind-filter" role="group" aria-label="Kind of defect">
      <button :aria-pressed="!state.defectFilter" @click="state.defectFilter = ''">All</button>
      <template v-for="({ shortName }, kind) in DEFECT_KINDS">
        <button v-if="defectsByKind[kind]" :aria-pressed="state.defectFilter === kind" @click="state.defectFilter = kind">
          {{ shortName }} <small>{{ defectsByKind[kind].length }}</small></button>
      </template>
    </div></caption>
    <thead><tr>
      <th v-for="(title, column) in COLUMN_TITLES"
          :aria-sort="sortOrder.column === column ? (sortOrder.sign > 0 ? 'ascending' : 'descending') : null">
        <button @click="setSortColumn(column)"><span>{{ title }}</span><small v-if="SIZE_COLUMNS.includes(column)">{{ getSizeUnit() }}</small></button>
      </th>
    </tr></thead>
    <tbody>
      <tr v-for="defect in defects.slice(0, rowLimit)" :key="defect.id" tabindex="0" :data-id="defect.id"
          :aria-selected="defect.id === state.defectId"
          @click="selectDefect(defect.id)" @keydown.enter="selectDefect(defect.id)">
        <td><i :style="{ color: getDefectColour(defect) }"></i>{{ getDefectName(defect) }}</td>
        <td>{{ formatLength(defect.height_mm) }}</td>
        <td>{{ formatAngle(defect.azimuth_deg) }}</td>
        <td v-for="column in SIZE_COLUMNS">{{ formatSizeValue(defect[column]) }}</td>
      </tr>
      <tr v-if="rowLimit < defects.length"><td colspan="6">
        <button @click="rowLimit += PAGE_SIZE">Show more</button></td></tr>
    </tbody>
  </table>`,
};

export const DefectCard = {
  setup: () => ({
    state,
    defect: selectedDefect,
    selectDefect,
    getDefectName,
    getDefectColour,
    formatAngle,
    formatLength,
    formatSawnSize,
    formatSize,
  }),
  template: `<aside class="defect-card" aria-label="Selected defect">
    <span><b><i :style="{ color: getDefectColour(defect) }"></i>{{ getDefectName(defect) }}</b>
      {{ defect.width_mm ? formatSawnSize(defect.width_mm) + " wide" : "Ø " + formatSize(defect.diameter_mm) }},
      {{ formatSize(defect.length_mm) }} long</span>
    <span>{{ formatLength(defect.height_mm) }} from the {{ state.log.butt ? "butt" : "first slice" }},
      at {{ formatAngle(defect.azimuth_deg) }},
      {{ defect.depth_mm < 0.5 ? "on the surface" : formatSize(defect.depth_mm) + " deep" }}</span>
    <button aria-label="Close" @click="selectDefect(0)">×</button>
  </aside>`,
};
