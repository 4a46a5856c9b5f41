// The logs of a batch directory: polling, navigation, lookup by id, and the gallery of previews.

import { isTerminatorKey, matchId } from "ctlog/lib/barcode-reader.js";
import { callServer, isExport } from "ctlog/lib/rpc-client.js";
import { formatLongLength, formatSize } from "ctlog/lib/units.js";
import { openLog, refreshLog, state } from "ctlog/log/store.js";

const { computed, reactive, ref, shallowRef } = Vue;

const POLL_INTERVAL_MS = 1500;
const GALLERY_PAGE_SIZE = 8;
const MAX_SUGGESTIONS = 8;

const listing = shallowRef({ names: [], versions: [], digest: null });
export const logList = reactive({
  isBatch: false,
  isLoaded: false,
  isGalleryOpen: false,
  newNames: new Set(),
  unknownId: "",
  lastName: null, // of the last log shown, from which navigation resumes after an unknown id
});
const names = computed(() => listing.value.names);
const currentIndex = computed(() => names.value.indexOf(state.logName));

// Whether the displayed result has changed on disk since it was loaded.
const hasLogChanged = computed(
  () =>
    state.log &&
    currentIndex.value >= 0 &&
    listing.value.versions[currentIndex.value] !== state.log.key[1],
);

export const isLogOutdated = computed(() => hasLogChanged.value && !state.followsChanges);

async function refreshLogList() {
  const update = await callServer("list_logs", listing.value.digest);
  if (!update) return;
  if (logList.isLoaded) {
    for (const name of new Set(update.names).difference(new Set(names.value))) {
      logList.newNames.add(name);
    }
  }
  listing.value = update;
  Object.assign(logList, { isBatch: update.is_batch, isLoaded: true });
  if (state.logName !== null) return;
  if (logList.unknownId) selectLogById(logList.unknownId);
  else selectLogFromUrl();
}

export function startLogListPolling() {
  async function pollLogList() {
    try {
      await refreshLogList();
      if (hasLogChanged.value && state.followsChanges && !state.isEditing) await refreshLog();
    } catch {
      // The next poll retries.
    }
    if (!isExport) setTimeout(pollLogList, POLL_INTERVAL_MS);
  }
  pollLogList();
  window.addEventListener("hashchange", selectLogFromUrl);
}

function selectLog(name) {
  Object.assign(logList, { isGalleryOpen: false, unknownId: "", lastName: name });
  logList.newNames.delete(name);
  if (logList.isBatch) history.replaceState(null, "", `#${new URLSearchParams({ log: name })}`);
  openLog(name);
}

function selectLogFromUrl() {
  const id = new URLSearchParams(location.hash.slice(1)).get("log");
  if (id && logList.isBatch) selectLogById(id);
  else if (names.value.length) selectLog(names.value[0]);
}

function selectLogById(id) {
  const name = matchId(id, names.value);
  if (name !== undefined) return selectLog(name);
  Object.assign(logList, { isGalleryOpen: false, unknownId: id });
  openLog(null);
}

// After an unknown id, the previous log is the last one shown, and the next one follows that.
function getAdjacentName(offset) {
  const index = names.value.indexOf(logList.lastName);
  return names.value[state.logName === null && offset < 0 ? index : index + offset];
}

export function selectAdjacentLog(offset) {
  const name = getAdjacentName(offset);
  if (name !== undefined) selectLog(name);
}

export async function submitLogId(text) {
  if (!text.trim()) return;
  await refreshLogList();
  selectLogById(text.trim());
}

export const LogNavigation = {
  setup() {
    const idText = ref("");
    const suggestions = computed(() =>
      names.value
        .filter((name) => idText.value && name.includes(idText.value))
        .slice(0, MAX_SUGGESTIONS),
    );
    function submitInput(event) {
      if (!isTerminatorKey(event) || !idText.value) return;
      event.preventDefault();
      submitLogId(idText.value);
      idText.value = "";
      event.target.blur();
    }
    return {
      logList,
      names,
      currentIndex,
      getAdjacentName,
      selectAdjacentLog,
      idText,
      suggestions,
      submitInput,
    };
  },
  template: `<nav aria-label="Logs">
    <input v-model="idText" aria-label="Log id" placeholder="Log id" list="ids" enterkeyhint="go"
      autocomplete="off" spellcheck="false" @keydown="submitInput">
    <datalist id="ids"><option v-for="name in suggestions" :value="name" /></datalist>
    <button class="step" aria-label="Previous log" :disabled="!getAdjacentName(-1)" @click="selectAdjacentLog(-1)">‹</button>
    <button aria-label="All logs" :aria-pressed="logList.isGalleryOpen"
        @click="logList.isGalleryOpen = !logList.isGalleryOpen">
      {{ currentIndex < 0 ? "–" : currentIndex + 1 }} of {{ names.length }}
      <mark v-if="logList.newNames.size">{{ logList.newNames.size }} new</mark></button>
    <button class="step" aria-label="Next log" :disabled="!getAdjacentName(1)"
      @click="selectAdjacentLog(1)">›</button>
  </nav>`,
};

const LogCard = {
  props: ["name"],
  setup(props) {
    const item = shallowRef(null);
    callServer("get_list_item", props.name).then(
      (result) => (item.value = result),
      (error) => (item.value = { error: error.message }),
    );
    return { item, logList, state, selectLog, formatLongLength, formatSize };
  },
  template: `<button class="log-card" :aria-current="name === state.logName" :aria-busy="!item" @click="selectLog(name)">
    <img v-if="item?.thumbnail" :src="item.thumbnail" alt="">
    <span v-else class="placeholder">{{ item?.error && "This result cannot be read." }}</span>
    <b><bdi>{{ name }}</bdi> <mark v-if="logList.newNames.has(name)">new</mark>
      <mark v-if="item?.has_foreign_body" class="danger">Metal</mark>
      <mark v-else-if="item?.has_warnings" class="warning">Warning</mark></b>
    <span v-if="item?.length_mm">{{ formatLongLength(item.length_mm) }}<template v-if="item.top_diameter_mm">,
      top Ø {{ formatSize(item.top_diameter_mm) }}</template>, {{ item.defect_count }} defects</span>
  </button>`,
};

export const LogGallery = {
  components: { LogCard },
  setup() {
    const pageIndex = ref(Math.floor(Math.max(currentIndex.value, 0) / GALLERY_PAGE_SIZE));
    const pageCount = computed(() =>
      Math.max(Math.ceil(names.value.length / GALLERY_PAGE_SIZE), 1),
    );
    const pageNames = computed(() =>
      names.value.slice(pageIndex.value * GALLERY_PAGE_SIZE).slice(0, GALLERY_PAGE_SIZE),
    );
    return { pageIndex, pageCount, pageNames };
  },
  template: `<section class="gallery" aria-label="List of logs">
    <div><log-card v-for="name in pageNames" :key="name" :name="name" /></div>
    <footer v-if="pageCount > 1">
      <button :disabled="pageIndex === 0" @click="pageIndex--">Earlier</button>
      <input type="range" aria-label="Page" min="0" :max="pageCount - 1" :value="pageIndex"
        @change="pageIndex = $event.target.valueAsNumber">
      <button :disabled="pageIndex >= pageCount - 1" @click="pageIndex++">Later</button>
    </footer>
  </section>`,
};
