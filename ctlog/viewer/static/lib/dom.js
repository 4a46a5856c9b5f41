// Element sizes, pointer tracking, scrolling and colours.

const DRAG_THRESHOLD_PX = 5;

// Returns the reactive content size of the element in `elementRef`.
export function useElementSize(elementRef) {
  const size = Vue.reactive({ width: 300, height: 150 });
  const observer = new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width && contentRect.height) {
      Object.assign(size, { width: contentRect.width, height: contentRect.height });
    }
  });
  Vue.onMounted(() => observer.observe(elementRef.value));
  Vue.onBeforeUnmount(() => observer.disconnect());
  return size;
}

// Tracks the pointer of `downEvent` until it is released. `onMove` receives SVG coordinates, and
// `onEnd` receives whether the pointer moved far enough to count as a drag.
export function trackDrag(downEvent, svg, onMove, onEnd = () => {}) {
  const controller = new AbortController();
  function addListener(type, listener) {
    const filterByPointer = (event) => event.pointerId === downEvent.pointerId && listener(event);
    window.addEventListener(type, filterByPointer, { signal: controller.signal });
  }
  let isDrag = false;
  addListener("pointermove", (event) => {
    const offsetPx = [event.clientX - downEvent.clientX, event.clientY - downEvent.clientY];
    isDrag ||= Math.hypot(...offsetPx) > DRAG_THRESHOLD_PX;
    if (isDrag) onMove(toSvgPoint(svg, event));
  });
  addListener("pointercancel", () => controller.abort());
  addListener("pointerup", () => {
    controller.abort();
    onEnd(isDrag);
  });
}

export function toSvgPoint(svg, event) {
  const clientPoint = new DOMPoint(event.clientX, event.clientY);
  const { x, y } = clientPoint.matrixTransform(svg.getScreenCTM().inverse());
  return [x, y];
}

// Scrolls only the enclosing list. scrollIntoView would also scroll the page.
export async function scrollToSelectedRow(tableRef, selector = "[aria-selected=true]") {
  await Vue.nextTick();
  const row = tableRef.value?.querySelector(selector);
  if (!row) return;
  const list = row.closest(".scrollable");
  const [rowRect, listRect] = [row.getBoundingClientRect(), list.getBoundingClientRect()];
  const top = listRect.top + (list.querySelector("thead")?.offsetHeight ?? 0);
  list.scrollTop += Math.min(rowRect.top - top, Math.max(rowRect.bottom - listRect.bottom, 0));
}

export const parseHexColour = (colour) =>
  [1, 3, 5].map((start) => Number.parseInt(colour.slice(start, start + 2), 16));
