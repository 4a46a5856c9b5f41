// The page of one log: header, warnings and panels.

import { EditorPage } from "ctlog/editor/editor-page.js";
import { startEditorQueries } from "ctlog/editor/store.js";
import { UnitSwitch } from "ctlog/lib/unit-switch.js";
import { formatArea, formatLength, formatSize, formatVolume, units } from "ctlog/lib/units.js";
import { DefectTable } from "ctlog/log/defect-list.js";
import { registerKeyboardHandler } from "ctlog/log/keyboard.js";
import { LogGallery, LogNavigation, logList, startLogListPolling } from "ctlog/log/log-list.js";
import { LongitudinalView } from "ctlog/log/longitudinal-view.js";
import { SectionView } from "ctlog/log/section-view.js";
import { logHeader, plan, planError, startQueries, state } from "ctlog/log/store.js";
import { WarningBars } from "ctlog/log/warning-bars.js";
import { PlanPanel } from "ctlog/plan/plan-panel.js";
import { BoardTable, CutTable } from "ctlog/plan/plan-tables.js";
import { SceneView } from "ctlog/scene/scene-view.js";

const { computed, watchEffect } = Vue;

const MAX_SHORT_LOG_MM = 600;

const ListPanel = {
  components: { BoardTable, CutTable, DefectTable },
  setup: () => ({
    state,
    plan,
    planError,
    activeTab: computed(() => (state.log.is_single_slice ? "defects" : state.listTab)),
    tabs: computed(() => ({
      ...(!state.log.is_single_slice && {
        cuts: { title: "Cut list" },
        boards: { title: "Boards", count: plan.value?.boards.length },
      }),
      defects: { title: "Defects", count: state.log.defects.length },
    })),
  }),
  template: `<section class="card lists" aria-label="Lists">
    <header role="tablist">
      <button v-for="({ title, count }, tab) in tabs" role="tab" :aria-selected="activeTab === tab"
        @click="state.listTab = tab">{{ title }} <small>{{ count }}</small></button>
    </header>
    <div :key="state.listTab" class="scrollable">
      <defect-table v-if="activeTab === 'defects'" />
      <p v-else-if="plan && !plan.boards.length" class="notice">There are no boards.</p>
      <cut-table v-else-if="plan && state.listTab === 'cuts'" />
      <board-table v-else-if="plan" />
      <p v-else-if="planError" class="notice">There is no plan.</p>
    </div>
  </section>`,
};

function formatMeasurements(log) {
  if (log.is_single_slice) {
    const area = ["Area", formatArea((1e9 * log.volume_m3) / log.length_mm)];
    return log.mid_diameter_mm === null ? [area] : [["Ø", formatSize(log.mid_diameter_mm)], area];
  }
  const diametersMm = log.butt
    ? { "Top Ø": log.top_diameter_mm, "Butt Ø": log.butt_diameter_mm }
    : { Ø: log.mid_diameter_mm };
  const sizes = Object.entries({ ...diametersMm, Sweep: log.sweep_mm })
    .filter(([, sizeMm]) => sizeMm !== null)
    .map(([name, sizeMm]) => [name, formatSize(sizeMm)]);
  return [
    ["Length", formatLength(log.length_mm)],
    ...sizes,
    ["Volume", formatVolume(log.volume_m3)],
  ];
}

export const LogPage = {
  components: {
    EditorPage,
    ListPanel,
    LogGallery,
    LogNavigation,
    LongitudinalView,
    PlanPanel,
    SceneView,
    SectionView,
    UnitSwitch,
    WarningBars,
  },
  setup() {
    startQueries();
    startLogListPolling();
    startEditorQueries();
    registerKeyboardHandler();
    watchEffect(() => (units.isShortLog = logHeader.value?.length_mm < MAX_SHORT_LOG_MM));
    watchEffect(() => (document.title = state.logName ? `${state.logName} · ctlog` : "ctlog"));
    const measurements = computed(() =>
      logHeader.value ? formatMeasurements(logHeader.value) : [],
    );
    const content = Vue.ref();
    Vue.watch(
      () => state.logName,
      () => content.value.scrollTo(0, 0),
    );
    return { state, logHeader, logList, measurements, content };
  },
  // The panels stay mounted under the editor, so the WebGL context is created only once.
  template: `<editor-page v-if="state.isEditing" />
  <div v-show="!state.isEditing" class="page">
    <header class="page-header">
      <h1 :title="state.logName"><bdi>{{ state.logName ?? "ctlog" }}</bdi></h1>
      <dl><div v-for="[name, value] in measurements"><dt>{{ name }}</dt><dd>{{ value }}</dd></div></dl>
      <log-navigation v-if="logList.isBatch" />
      <unit-switch v-if="!state.isEditing" />
    </header>
    <warning-bars v-if="logHeader && !state.isEditing && !logList.isGalleryOpen" />
    <div ref="content" class="content">
      <main v-show="!logList.isGalleryOpen" class="log" :class="{ 'single-slice': logHeader?.is_single_slice }" :inert="!logHeader">
        <scene-view v-if="!logHeader?.is_single_slice" />
        <template v-if="state.isEditing" />
        <template v-else-if="state.log?.is_single_slice"><section-view /><list-panel /></template>
        <template v-else-if="state.log"><plan-panel /><section-view /><longitudinal-view /><list-panel /></template>
        <section v-else class="card plan" :aria-busy="state.logName !== null && !state.error"><p class="notice">Reading the log…</p></section>
      </main>
      <log-gallery v-if="logList.isGalleryOpen" />
      <p v-else-if="logList.unknownId" class="notice full-page" role="alert">
        <b>No log is named “<bdi>{{ logList.unknownId }}</bdi>”.</b>
        Check the id. A log that is still being scanned opens here when it is done, and one that
        failed is listed in summary.csv.</p>
      <p v-else-if="state.error" class="notice full-page" role="alert"><b>This result cannot be shown.</b> {{ state.error }}</p>
      <p v-else-if="!logHeader" class="notice full-page">
        {{ state.logName === null && logList.isLoaded ? "Waiting for the first result…" : "Opening…" }}</p>
    </div>
  </div>`,
};
