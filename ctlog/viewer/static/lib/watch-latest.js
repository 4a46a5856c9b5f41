// Calls the async `callback` with the latest value of `source`, one call at a time. Values that
// are superseded during a call are skipped, so dragging a control never queues requests.
export function watchLatest(source, callback) {
  let isRunning = false;
  let pending = null;
  async function schedule(value) {
    pending = { value };
    if (isRunning) return;
    isRunning = true;
    try {
      while (pending) {
        const latest = pending.value;
        pending = null;
        await callback(latest);
      }
    } finally {
      isRunning = false;
    }
  }
  Vue.watch(source, schedule, { immediate: true });
}
