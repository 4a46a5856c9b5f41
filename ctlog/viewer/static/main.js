// Entry point. trame's client mounts a served page with this plugin; an export mounts itself.

import { BoardPage } from "ctlog/boards/board-page.js";
import { isExport } from "ctlog/lib/rpc-client.js";
import { LogPage } from "ctlog/log/log-page.js";

const RECONNECT_INTERVAL_MS = 2000;

const DisconnectedPage = {
  setup() {
    async function reloadIfServerIsUp() {
      const response = await fetch("/").catch(() => null);
      if (response?.ok) location.reload();
    }
    setInterval(reloadIfServerIsUp, RECONNECT_INTERVAL_MS);
  },
  template: `<p class="notice" role="alert"><b>The viewer has stopped.</b>
    Start <code>ctlog view</code> again. On the same port, this page reconnects automatically.</p>`,
};

window.ctlog = {
  install(app) {
    app.use(window.vue_vtk);
    app.component("ctlog-logs", LogPage);
    app.component("ctlog-boards", BoardPage);
    app.component("ctlog-disconnected", DisconnectedPage);
  },
};

if (isExport) {
  Vue.createApp(LogPage).use(window.ctlog).mount("#app");
} else {
  // trame's client reads the websocket URL from the query string, and then clears the query string.
  const sessionUrl = `${location.origin.replace("http", "ws")}/ws`;
  history.replaceState(null, "", `/?sessionURL=${sessionUrl}${location.hash}`);
}
