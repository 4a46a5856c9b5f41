// The bars under the page header: foreign bodies, other warnings, and a changed result.

import { convertUnitsInText, formatAngle, formatLength, formatSize } from "ctlog/lib/units.js";
import { isLogOutdated } from "ctlog/log/log-list.js";
import {
  foreignBodies,
  loadLog,
  logHeader,
  sawing,
  selectDefect,
  showDefectsOfKind,
  state,
} from "ctlog/log/store.js";

const { computed } = Vue;

const MAX_LISTED_FOREIGN_BODIES = 3;

const isForeignBodyWarning = (warning) => warning.startsWith("Metal or stone was found");

async function showForeignBodies() {
  showDefectsOfKind("foreign");
  await Vue.nextTick();
  document.querySelector(".lists").scrollIntoView({ block: "nearest" });
}

export const WarningBars = {
  setup() {
    const warnings = computed(() => [
      ...new Set([...logHeader.value.warnings, ...(sawing.value?.warnings ?? [])]),
    ]);
    return {
      state,
      isLogOutdated,
      loadLog,
      selectDefect,
      showForeignBodies,
      convertUnitsInText,
      formatAngle,
      formatLength,
      formatSize,
      hasForeignBodies: computed(
        () => foreignBodies.value.length > 0 || warnings.value.some(isForeignBodyWarning),
      ),
      listedBodies: computed(() => foreignBodies.value.slice(0, MAX_LISTED_FOREIGN_BODIES)),
      unlistedCount: computed(() => foreignBodies.value.length - MAX_LISTED_FOREIGN_BODIES),
      otherWarnings: computed(() => warnings.value.filter((text) => !isForeignBodyWarning(text))),
    };
  },
  template: `<div class="warnings">
    <p v-if="hasForeignBodies" class="danger" role="alert"><b>⚠ Metal or stone</b>
      <button v-for="defect in listedBodies" @click="selectDefect(defect.id)">
        {{ formatLength(defect.height_mm) }}, at {{ formatAngle(defect.azimuth_deg) }},
        {{ formatSize(defect.depth_mm) }} deep</button>
      <button v-if="unlistedCount > 0" @click="showForeignBodies">and {{ unlistedCount }} more</button></p>
    <p v-if="otherWarnings.length" class="warning" role="alert"><b>⚠</b><span>{{ convertUnitsInText(otherWarnings.join(" ")) }}</span></p>
    <p v-if="isLogOutdated" class="warning" role="alert"><span>This result has changed since it was opened.</span>
      <button @click="loadLog(state.logName)">Show the new one</button></p>
  </div>`,
};
