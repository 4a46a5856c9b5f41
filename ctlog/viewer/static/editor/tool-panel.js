// The classes, tools and display settings of the editor.

import { editor, getClassColour, PAINT_CLASSES, setWindow } from "ctlog/editor/store.js";
import { formatSize } from "ctlog/lib/units.js";
import { clamp } from "ctlog/lib/vector-math.js";

const { computed } = Vue;

const MAX_DIAMETER_MM = 100;

export const TOOLS = {
  paint: { name: "Paint", key: "b", description: "Paint the selected class" },
  erase: {
    name: "Erase",
    key: "e",
    description: "Remove the selected class, and leave the others",
  },
  restore: { name: "Revert", key: "r", description: "Bring back the model's labels" },
  pan: { name: "Move", key: "m", description: "Move the slice" },
};

export function selectClass(label) {
  Object.assign(editor, { label, tool: editor.tool === "erase" ? "erase" : "paint" });
}

export function setBrushDiameter(diameterMm) {
  editor.diameterMm = clamp(diameterMm, 1, MAX_DIAMETER_MM);
}

export const ToolPanel = {
  setup() {
    const [low, high] = editor.grid.windows.full;
    const span = high - low;
    return {
      MAX_DIAMETER_MM,
      PAINT_CLASSES,
      TOOLS,
      editor,
      low,
      span,
      getClassColour,
      selectClass,
      setBrushDiameter,
      setWindow,
      formatSize,
      formatValue: (value) => `${value.toFixed(span < 20 ? 2 : 0)} ${editor.grid.value_unit}`,
      activeWindow: computed(() =>
        Object.keys(editor.grid.windows).find((name) => {
          const [min, max] = editor.grid.windows[name];
          return editor.level === (min + max) / 2 && editor.windowWidth === max - min;
        }),
      ),
    };
  },
  template: `<section class="card tool-panel" aria-label="Tools">
    <div class="classes" role="group" aria-label="Class">
      <button v-for="(paintClass, index) in PAINT_CLASSES" :aria-pressed="editor.label === paintClass.label"
          :aria-keyshortcuts="index + 1" :title="'Key: ' + (index + 1)" @click="selectClass(paintClass.label)">
        <i :style="{ color: getClassColour(paintClass) }"></i>{{ paintClass.name }}</button>
    </div>
    <div class="button-group tools" role="group" aria-label="Tool">
      <button v-for="({ name, key, description }, tool) in TOOLS" :aria-pressed="editor.tool === tool"
        :title="description + '. Key: ' + key.toUpperCase()" @click="editor.tool = tool">{{ name }}</button>
    </div>
    <label><span>Brush <b>{{ formatSize(editor.diameterMm) }}</b></span>
      <input type="range" aria-label="Brush size" min="0" :max="Math.log(MAX_DIAMETER_MM)" step="any"
        :value="Math.log(editor.diameterMm)" @input="setBrushDiameter(Math.exp($event.target.valueAsNumber))"></label>
    <div class="button-group contrast" role="group" aria-label="Contrast">
      <button :aria-pressed="activeWindow === 'full'" title="From air to dense wood"
        @click="setWindow(editor.grid.windows.full)">Full range</button>
      <button :aria-pressed="activeWindow === 'wood'" title="More contrast within the wood"
        @click="setWindow(editor.grid.windows.wood)">Wood</button>
    </div>
    <label><span>Level <b>{{ formatValue(editor.level) }}</b></span>
      <input type="range" aria-label="Level" :min="low" :max="low + 2 * span" step="any" v-model.number="editor.level"></label>
    <label><span>Window <b>{{ formatValue(editor.windowWidth) }}</b></span>
      <input type="range" aria-label="Window" :min="span / 50" :max="3 * span" step="any"
        v-model.number="editor.windowWidth"></label>
  </section>`,
};
