// The mm/inch switch, and the storage of its setting.

import { isExport } from "ctlog/lib/rpc-client.js";
import { getSizeUnit, units } from "ctlog/lib/units.js";

const STORAGE_KEY = "ctlog-units";

// A served page uses a cookie, because local storage is separate for each port. A file has no
// cookies, so an export uses local storage.
function loadUnit() {
  if (isExport) return localStorage.getItem(STORAGE_KEY);
  return document.cookie.match(`${STORAGE_KEY}=(\\w+)`)?.[1];
}

function saveUnit(unit) {
  if (isExport) localStorage.setItem(STORAGE_KEY, unit);
  // biome-ignore lint/suspicious/noDocumentCookie: cookieStore needs HTTPS on other hosts
  else document.cookie = `${STORAGE_KEY}=${unit}; Max-Age=31536000; SameSite=Lax`;
}

export const UnitSwitch = {
  setup() {
    try {
      units.useInches = loadUnit() === "in";
      Vue.watch(getSizeUnit, saveUnit);
    } catch {
      // The browser blocks storage, as in the preview of an e-mail attachment.
    }
    return { units };
  },
  template: `<div class="button-group" role="group" aria-label="Units">
    <button :aria-pressed="!units.useInches" @click="units.useInches = false">mm</button>
    <button :aria-pressed="units.useInches" @click="units.useInches = true">in</button>
  </div>`,
};
