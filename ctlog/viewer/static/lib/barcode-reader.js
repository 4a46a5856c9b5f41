// Distinguishes a barcode reader, which types an id and a terminator, from keyboard shortcuts.

const MAX_KEY_INTERVAL_MS = 60;
const SHORTCUT_DELAY_MS = MAX_KEY_INTERVAL_MS + 20;

export const isTerminatorKey = (event) => event.key === "Enter" || event.key === "Tab";

// Whether a key event is a modifier, or belongs to the browser or to a text field.
export const isReservedKey = (event) =>
  event.ctrlKey ||
  event.metaKey ||
  event.key === "Shift" ||
  event.target.matches("input:not([type=range]), select");

// Returns a keydown handler. `onScan` receives each scanned id. `onShortcut` receives the event of
// a single key press, after a delay that shows that the key did not start an id.
export function createBarcodeHandler(onScan, onShortcut = () => {}) {
  let scannedText = "";
  let previousKeyTimeMs = 0;
  let shortcutTimer = null;
  return (event) => {
    if (event.timeStamp - previousKeyTimeMs > MAX_KEY_INTERVAL_MS) scannedText = "";
    else clearTimeout(shortcutTimer);
    previousKeyTimeMs = event.timeStamp;
    if (scannedText && isTerminatorKey(event)) {
      event.preventDefault();
      event.stopPropagation();
      onScan(scannedText);
      scannedText = "";
      return;
    }
    if (!scannedText) shortcutTimer = setTimeout(() => onShortcut(event), SHORTCUT_DELAY_MS);
    if (event.key.length === 1 && !event.repeat) scannedText += event.key;
  };
}

// Only complete ids match: a partial match could show a different log from the one on the deck.
export function matchId(id, candidates) {
  const normalize = (text) => text.normalize().toLowerCase();
  if (candidates.includes(id)) return id;
  return candidates.find((candidate) => normalize(candidate) === normalize(id));
}
