// The 3D view: its controls, and the gestures that orbit, zoom and pick.

import { toSvgPoint, useElementSize } from "ctlog/lib/dom.js";
import { DefectCard } from "ctlog/log/defect-list.js";
import {
  DEFECT_KINDS,
  displayRotationDeg,
  encodedMeshes,
  LAYER_NAMES,
  logHeader,
  meshes,
  selectDefect,
  selectedDefect,
  state,
} from "ctlog/log/store.js";
import {
  CAMERA_PRESETS,
  camera,
  computeProjection,
  orbitCamera,
  panCamera,
  setCameraPreset,
  zoomCamera,
} from "ctlog/scene/camera.js";
import { MeshLayers } from "ctlog/scene/mesh-layers.js";
import { pickDefect } from "ctlog/scene/picking.js";
import { SceneOverlay } from "ctlog/scene/scene-overlay.js";

const { computed, ref, shallowRef, watch, watchEffect } = Vue;

const MAX_TAP_DISTANCE_PX = 6;

function detectWebGl() {
  const context = document.createElement("canvas").getContext("webgl2");
  context?.getExtension("WEBGL_lose_context")?.loseContext();
  return Boolean(context);
}

function useGestures(svg, svgSize, projection) {
  const pointers = new Map();
  let travelPx = 0;
  const toCentred = ([x, y]) => [x - svgSize.width / 2, y - svgSize.height / 2];

  function handlePointerDown(event) {
    svg.value.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, toSvgPoint(svg.value, event));
    travelPx = pointers.size > 1 || event.button ? Infinity : 0;
  }
  function handlePointerMove(event) {
    const previous = pointers.get(event.pointerId);
    if (!previous || !projection.value) return;
    const current = toSvgPoint(svg.value, event);
    const [dx, dy] = [current[0] - previous[0], current[1] - previous[1]];
    pointers.set(event.pointerId, current);
    travelPx += Math.hypot(dx, dy);
    const other = pointers.values().find((point) => point !== current);
    if (other) {
      const getDistance = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
      const midpoint = [(current[0] + other[0]) / 2, (current[1] + other[1]) / 2];
      zoomCamera(getDistance(current) / getDistance(previous), toCentred(midpoint));
      panCamera(dx / 2, dy / 2);
    } else if (event.shiftKey || event.buttons > 1) panCamera(dx, dy);
    else if (travelPx > MAX_TAP_DISTANCE_PX) orbitCamera(dx, dy);
  }
  function handlePointerEnd(event) {
    if (!pointers.delete(event.pointerId) || event.type !== "pointerup") return;
    if (travelPx > MAX_TAP_DISTANCE_PX || !projection.value || !encodedMeshes.value) return;
    const visibleMeshes = Object.entries(DEFECT_KINDS)
      .filter(([, { layer }]) => state.layerVisibility[layer])
      .flatMap(([kind]) => meshes.value[kind] ?? []);
    selectDefect(pickDefect(toSvgPoint(svg.value, event), visibleMeshes, projection.value));
  }
  function handleWheel(event) {
    event.preventDefault();
    zoomCamera(1.2 ** -Math.sign(event.deltaY), toCentred(toSvgPoint(svg.value, event)));
  }
  return {
    pointerdown: handlePointerDown,
    pointermove: handlePointerMove,
    pointerup: handlePointerEnd,
    pointercancel: handlePointerEnd,
    wheel: handleWheel,
  };
}

export const SceneView = {
  components: { DefectCard, MeshLayers, SceneOverlay },
  setup() {
    const svg = ref();
    const svgSize = useElementSize(svg);
    const hasWebGl = detectWebGl();
    const requestedProjection = computed(() =>
      meshes.value.clear && logHeader.value && !state.isEditing
        ? computeProjection(logHeader.value, svgSize, displayRotationDeg.value)
        : null,
    );
    // The overlay uses the projection of the last frame, so that both stay aligned.
    const renderedProjection = shallowRef(null);
    const isRenderPending = ref(true);
    function clearRenderedProjection(projection) {
      if (!projection) renderedProjection.value = null;
    }
    function handleRendered(projection) {
      [renderedProjection.value, isRenderPending.value] = [projection, false];
    }
    watch(requestedProjection, clearRenderedProjection, { flush: "sync" });
    watchEffect(() => {
      const cannotRender = encodedMeshes.error.value || (logHeader.value && !hasWebGl);
      if (renderedProjection.value || cannotRender) state.hasFirstFrame = true;
    });

    return {
      CAMERA_PRESETS,
      LAYER_NAMES,
      camera,
      setCameraPreset,
      state,
      logHeader,
      selectedDefect,
      svg,
      svgSize,
      hasWebGl,
      requestedProjection,
      renderedProjection,
      isRenderPending,
      handleRendered,
      error: encodedMeshes.error,
      gestures: useGestures(svg, svgSize, renderedProjection),
      hasLayer: (layer) => layer !== "foreign" || meshes.value.foreign,
      isBusy: computed(
        () =>
          hasWebGl &&
          Boolean(logHeader.value) &&
          !state.isEditing &&
          (isRenderPending.value ||
            !encodedMeshes.value ||
            renderedProjection.value !== requestedProjection.value),
      ),
    };
  },
  template: `<section class="card scene" aria-label="3D view" :aria-busy="isBusy">
    <div v-if="hasWebGl" class="canvas" :class="{ stale: !renderedProjection }">
      <vtk-view :interactor-settings="[]">
        <mesh-layers :projection="requestedProjection" @invalidated="isRenderPending = true" @rendered="handleRendered" />
      </vtk-view>
    </div>
    <svg ref="svg" v-on="gestures" @contextmenu.prevent>
      <scene-overlay v-if="renderedProjection" :projection="renderedProjection" :size="svgSize" />
    </svg>
    <p v-if="!hasWebGl" class="notice" role="alert"><b>This browser cannot draw in 3D.</b>
      The 3D view needs WebGL 2. Enable hardware acceleration in the browser's settings, or use
      a current Chrome, Edge or Firefox. The rest of this page works without it.</p>
    <p v-else-if="error" class="notice" role="alert">{{ error }}</p>
    <template v-if="hasWebGl && logHeader">
      <div class="layers" role="group" aria-label="Show">
        <template v-for="(name, layer) in LAYER_NAMES">
          <button v-if="hasLayer(layer)" :aria-pressed="state.layerVisibility[layer]"
              @click="state.layerVisibility[layer] = !state.layerVisibility[layer]">
            <i :style="{ color: logHeader.colours[layer] }"></i>{{ name }}</button>
        </template>
      </div>
      <div class="button-group camera-presets" role="group" aria-label="View">
        <button v-for="({ key }, preset) in CAMERA_PRESETS" :aria-pressed="camera.preset === preset"
          :title="'Key: ' + key.toUpperCase()" :aria-keyshortcuts="key" @click="setCameraPreset(preset)">{{ preset }}</button>
      </div>
    </template>
    <defect-card v-if="selectedDefect" />
  </section>`,
};
