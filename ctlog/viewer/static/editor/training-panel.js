// Fine-tuning on the corrections of all logs, and segmenting this log again with the result.

import {
  clearHistory,
  editor,
  enqueue,
  getClassColour,
  isSaving,
  PAINT_CLASSES,
} from "ctlog/editor/store.js";
import { callServer } from "ctlog/lib/rpc-client.js";
import { state } from "ctlog/log/store.js";

const { computed, ref, shallowRef } = Vue;

const POLL_INTERVAL_MS = 700;

// Returns the percentage of wrong voxels before and after, overall and for each verified class.
export function compareErrors({ before, after }) {
  const sum = (counts) => counts.reduce((total, count) => total + count, 0);
  const getClassError = ({ confusion }, label) =>
    1 - confusion[label][label] / sum(confusion[label]);
  const classRows = PAINT_CLASSES.filter(({ label }) => sum(before.confusion[label]) > 0).map(
    (paintClass) => ({
      paintClass,
      errors: [before, after].map((metrics) => getClassError(metrics, paintClass.label)),
    }),
  );
  return [{ errors: [1 - before.accuracy, 1 - after.accuracy] }, ...classRows].map((row) => {
    const [beforeText, afterText] = row.errors.map((error) => (100 * error).toFixed(1));
    const change = ["better", "", "worse"][1 + Math.sign(afterText - beforeText)];
    return { paintClass: row.paintClass, beforeText, afterText, change };
  });
}

function formatStage(stage) {
  if (!stage) return "Reading the corrections…";
  if (stage.step >= stage.step_count) return "Working…";
  if (stage.name === "simulating") return "Simulating logs to rehearse…";
  return stage.number > 2 ? "Training on all logs…" : "Training…";
}

export const TrainingPanel = {
  setup() {
    const status = shallowRef(null);
    const requestError = ref("");
    const isSegmenting = ref(false);
    let requestCount = 0;

    async function requestStatus(method) {
      const requestIndex = ++requestCount;
      try {
        const result = await callServer(method);
        if (requestIndex === requestCount) status.value = result;
      } catch (error) {
        requestError.value = error.message;
      }
    }
    function startTraining() {
      requestError.value = "";
      requestStatus("start_training");
    }
    async function segmentAgain() {
      isSegmenting.value = true;
      await enqueue(async (callEditMethod) => {
        await callEditMethod("segment_again");
        clearHistory();
      });
      isSegmenting.value = false;
    }

    let pollTimer = null;
    async function pollStatus() {
      await requestStatus("get_training_status");
      if (pollTimer !== undefined) pollTimer = setTimeout(pollStatus, POLL_INTERVAL_MS);
    }
    pollStatus();
    Vue.onBeforeUnmount(() => (pollTimer = clearTimeout(pollTimer)));

    return {
      editor,
      state,
      status,
      isSaving,
      isSegmenting,
      requestStatus,
      segmentAgain,
      startTraining,
      compareErrors,
      formatStage,
      getClassColour,
      error: computed(() => requestError.value || status.value?.error),
      result: computed(() => status.value?.result),
      formatCount: (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`,
    };
  },
  template: `<div v-if="status" class="training">
    <template v-if="status.is_running">
      <h3 role="status">{{ formatStage(status.stage) }}</h3>
      <p><progress v-if="status.stage" :value="status.stage.step" :max="status.stage.step_count" /><progress v-else /></p>
      <p class="muted">You can keep working. New corrections are used the next time.</p>
      <div class="actions"><button @click="requestStatus('cancel_training')">Cancel</button></div>
    </template>
    <template v-else>
      <p v-if="!result" class="muted">Trains a model on the strokes and approved slices of all logs here.
        Untouched labels are not assumed to be right.</p>
      <div class="actions">
        <button :class="{ primary: !result }" :disabled="isSaving" @click="startTraining">{{ result ? "Fine-tune again" : "Fine-tune" }}</button>
      </div>
      <p v-if="error" class="danger" role="alert">{{ error }}</p>
      <template v-if="result">
        <template v-if="result.before">
          <h3>Wrong voxels among the corrections of <bdi>{{ result.held_out_names.join(", ") }}</bdi>,
            which a trial run did not train on</h3>
          <table aria-label="Errors before and after">
            <thead><tr><th></th><th>Before</th><th>After</th></tr></thead>
            <tbody><tr v-for="{ paintClass, beforeText, afterText, change } in compareErrors(result)">
              <td v-if="paintClass"><i :style="{ color: getClassColour(paintClass) }"></i>{{ paintClass.name }}</td>
              <td v-else><b>All</b></td>
              <td>{{ beforeText }}%</td><td :class="change">{{ afterText }}%</td>
            </tr></tbody>
          </table>
        </template>
        <p v-else><mark class="warning">Not validated</mark> Correct a second log to compare before and after.</p>
        <p class="muted">Trained on {{ formatCount(result.slice_count, "slice") }} of
          {{ formatCount(result.log_count, "log") }}. Saved as <bdi>{{ result.model_path }}</bdi></p>
      </template>
      <template v-if="state.log.model_digest && state.log.model_digest !== status.model.digest">
        <div class="actions"><button :class="{ primary: result }" :disabled="isSaving" @click="segmentAgain">
          {{ isSegmenting ? "Segmenting…" : "Segment this log again" }}</button></div>
        <p class="muted">Uses <bdi>{{ status.model.name }}</bdi>, and keeps your corrections.</p>
      </template>
      <p v-else-if="result && state.log.model_digest" class="better">✓ This log is segmented with <bdi>{{ status.model.name }}</bdi>.</p>
    </template>
  </div>`,
};
