// The plan panel: rotation and value, the rotation control, and the value chart.

import { convertUnitsInText, formatAngle, formatPercent } from "ctlog/lib/units.js";
import { isPlanPending, isRotating, plan, planError, sawing, state } from "ctlog/log/store.js";
import { RotationControl } from "ctlog/plan/rotation-control.js";
import { ValueChart } from "ctlog/plan/value-chart.js";

// Shows the search's estimate until the boards at the new rotation have been graded.
function formatPlanValue() {
  const { curve } = sawing.value;
  const nearestRow = curve[Math.round((state.rotationDeg * curve.length) / 360) % curve.length];
  if (isRotating.value && nearestRow) return `≈${nearestRow[1].toFixed(0)}`;
  return plan.value.value.toFixed(plan.value.value < 1000 ? 2 : 0);
}

function formatChangeFromBest() {
  const bestValue = sawing.value.best.value;
  const fraction = (plan.value.value - bestValue) / (bestValue || 1);
  return `${fraction < 0 ? "−" : "+"}${Math.abs(100 * fraction).toFixed(1)}%`;
}

export const PlanPanel = {
  components: { RotationControl, ValueChart },
  setup: () => ({
    state,
    plan,
    sawing,
    planError,
    isPlanPending,
    isRotating,
    convertUnitsInText,
    formatAngle,
    formatChangeFromBest,
    formatPercent,
    formatPlanValue,
  }),
  template: `<section class="card plan" aria-label="Sawing plan" :aria-busy="isPlanPending && !planError">
    <p v-if="planError" class="notice" role="alert"><b>There is no plan.</b> {{ planError }}</p>
    <p v-else-if="!plan" class="notice">Finding the best way to saw…</p>
    <p v-else-if="!sawing.best.boards.length" class="notice"><b>No boards can be sawn.</b> {{ convertUnitsInText(sawing.reason) }}</p>
    <template v-else>
      <rotation-control />
      <dl>
        <div><dt>Opening face</dt>
          <dd aria-label="Rotation of the plan" class="large rotation">{{ formatAngle(isRotating ? state.rotationDeg : plan.rotation_deg) }}</dd></div>
        <div><dt>Value, {{ sawing.currency }}</dt>
          <dd aria-label="Value of the plan" class="large" :class="{ muted: isRotating }">{{ formatPlanValue() }}</dd>
          <dd v-if="!isRotating" class="muted" title="The mean over the mill's positioning errors">
            <span>Expect {{ plan.expected_value.toFixed(plan.value < 1000 ? 2 : 0) }}</span></dd>
          <dd v-if="sawing.example_prices"><mark class="warning">Example prices</mark></dd></div>
        <dd class="muted"><span>Mill: <bdi>{{ sawing.mill }}</bdi></span>
          <span v-if="plan.pattern">{{ plan.pattern }} sawn, {{ formatPercent(plan.recovery) }} yield</span></dd>
        <dd v-if="plan === sawing.best" class="plan-status">✓ {{ sawing.is_saved ? "Saved plan" : "Best rotation" }}</dd>
        <dd v-else><button aria-label="Back to the best rotation" title="Key: B" @click="state.rotationDeg = null">
          <b>{{ formatChangeFromBest() }}</b> · to best</button></dd>
      </dl>
      <value-chart v-if="sawing.curve.length" />
    </template>
  </section>`,
};
