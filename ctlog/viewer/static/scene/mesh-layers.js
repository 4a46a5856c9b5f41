// The WebGL layers of the 3D view, rendered through trame-vtk.

import { parseHexColour } from "ctlog/lib/dom.js";
import {
  DEFECT_KINDS,
  isRotating,
  logHeader,
  meshes,
  plan,
  selectedBoard,
  selectedDefect,
  state,
} from "ctlog/log/store.js";
import { getGradeColour } from "ctlog/plan/grade-badge.js";
import { buildBoardMesh } from "ctlog/scene/board-meshes.js";
import { MATERIALS } from "ctlog/scene/materials.js";
import { extractDefectMesh } from "ctlog/scene/picking.js";

const { computed, inject, watch } = Vue;

const SLOW_FRAME_MS = 80;
const ROTATION_DEBOUNCE_MS = 350;
const RENDER_DEBOUNCE_MS = 8; // vtk.js receives the arrays of a mesh one at a time
const SELECTED_BOARD_COLOUR = "#6cc4ff";

const MeshLayer = {
  props: {
    mesh: Object,
    material: Object,
    colour: { default: "#ffffff" },
    visible: { default: true },
    cullBackFaces: Boolean,
  },
  setup: (props) => ({
    // A hidden actor keeps its buffers and its position in the drawing order.
    actor: computed(() => ({ visibility: Boolean(props.mesh && props.visible) })),
    property: computed(() => ({
      diffuseColor: parseHexColour(props.colour).map((channel) => channel / 255),
      backfaceCulling: props.cullBackFaces,
    })),
  }),
  template: `<vtk-geometry-representation :actor="actor" :mapper="material" :property="property">
    <vtk-polydata v-if="mesh" :points="mesh.points" :polys="mesh.polys" :lines="mesh.lines">
      <vtk-point-data>
        <vtk-data-array v-if="mesh.normals" name="Normals" registration="setNormals"
          :values="mesh.normals" :number-of-components="3" />
        <vtk-data-array v-if="mesh.colours" name="Colours" registration="setScalars"
          type="Uint8Array" :values="mesh.colours" :number-of-components="3" />
      </vtk-point-data>
    </vtk-polydata>
  </vtk-geometry-representation>`,
};

function useRenderScheduler(props, emit) {
  const view = inject("view");
  let renderTimer = null;
  let frameDurationMs = 0;
  let rotationTimeMs = -Infinity;

  function renderFrame() {
    const { projection } = props;
    if (!projection) return;
    const startTimeMs = performance.now();
    view.renderer.getActiveCamera().set(projection.vtkCamera);
    view.renderer.resetCameraClippingRange();
    view.renderWindow.render();
    emit("rendered", projection);
    requestAnimationFrame(() =>
      requestAnimationFrame(() => (frameDurationMs = performance.now() - startTimeMs)),
    );
  }
  // Without a GPU, rendering blocks the page, so it is deferred until the dial stops moving.
  const shouldDefer = () =>
    frameDurationMs > SLOW_FRAME_MS &&
    (isRotating.value || performance.now() < rotationTimeMs + ROTATION_DEBOUNCE_MS);
  function scheduleRender() {
    emit("invalidated");
    clearTimeout(renderTimer);
    renderTimer = setTimeout(
      () => (shouldDefer() ? scheduleRender() : renderFrame()),
      RENDER_DEBOUNCE_MS,
    );
  }

  watch(isRotating, () => (rotationTimeMs = performance.now()), { flush: "sync" });
  watch(() => props.projection, scheduleRender);
  view.renderer.setBackground(0, 0, 0, 0);
  view.render = Object.assign(scheduleRender, { cancel: () => clearTimeout(renderTimer) });
  view.resetCamera = () => {}; // camera.js controls the camera
}

export const MeshLayers = {
  components: { MeshLayer },
  props: ["projection"],
  emits: ["invalidated", "rendered"],
  setup(props, { emit }) {
    useRenderScheduler(props, emit);
    const getBoardColour = ({ grade }) => getGradeColour(grade);
    const buildSelectedBoardMesh = (part) =>
      selectedBoard.value &&
      buildBoardMesh([selectedBoard.value], part, () => SELECTED_BOARD_COLOUR);
    return {
      DEFECT_KINDS,
      MATERIALS,
      meshes,
      visibility: state.layerVisibility,
      colours: computed(() => logHeader.value?.colours ?? {}),
      selectedDefectMesh: computed(() => {
        const mesh = meshes.value[selectedDefect.value?.kind];
        return mesh?.defect_ids && extractDefectMesh(mesh, selectedDefect.value.id);
      }),
      boardEdges: computed(() => buildBoardMesh(plan.value?.boards, "edges", getBoardColour)),
      boardEnds: computed(() => buildBoardMesh(plan.value?.boards, "ends", getBoardColour)),
      selectedBoardMesh: computed(() => buildSelectedBoardMesh("surface")),
      selectedBoardOutline: computed(() => buildSelectedBoardMesh("outline")),
    };
  },
  template: `
    <mesh-layer v-for="({ layer }, kind) in DEFECT_KINDS" :mesh="meshes[kind]" :material="MATERIALS.opaque"
      :colour="colours[layer]" :visible="visibility[layer]" cull-back-faces />
    <mesh-layer :mesh="meshes.pith" :material="MATERIALS.opaque" :colour="colours.pith" :visible="visibility.pith" />
    <mesh-layer :mesh="boardEdges" :material="MATERIALS.boardEdges" :visible="visibility.boards" />
    <mesh-layer :mesh="boardEnds" :material="MATERIALS.boardEnds" :visible="visibility.boards" />
    <mesh-layer :mesh="selectedBoardMesh" :material="MATERIALS.selectedBoard" />
    <mesh-layer :mesh="meshes.clear" :material="MATERIALS.wood" :colour="colours.clear"
      :visible="visibility.clear" cull-back-faces />
    <mesh-layer :mesh="meshes.bark" :material="MATERIALS.bark" :colour="colours.bark"
      :visible="visibility.bark" cull-back-faces />
    <mesh-layer :mesh="selectedBoardOutline" :material="MATERIALS.selectedBoardOutline" />
    <mesh-layer :mesh="selectedDefectMesh" :material="MATERIALS.selectedDefect" cull-back-faces />`,
};
