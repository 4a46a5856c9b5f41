// Both faces of the selected board, with its clear cuttings and the reason for its grade.

import { convertUnitsInText, formatLength, formatMoney, formatSize } from "ctlog/lib/units.js";
import { boardFaces, sawing, selectedBoard } from "ctlog/log/store.js";
import { GradeBadge } from "ctlog/plan/grade-badge.js";
import { formatBoardSize } from "ctlog/plan/plan-tables.js";

const getExtent = ([start, end]) => end - start;

export const BoardFaces = {
  components: { GradeBadge },
  setup() {
    const faces = Vue.computed(() =>
      boardFaces.value?.id === selectedBoard.value.id ? boardFaces.value : null,
    );
    const toPercent = (lengthMm, axis) => `${(100 * lengthMm) / faces.value.size_mm[axis]}%`;
    const getCuttingStyle = ({ along_mm, across_mm }) => ({
      left: toPercent(along_mm[0], 0),
      width: toPercent(getExtent(along_mm), 0),
      top: toPercent(across_mm[0], 1),
      height: toPercent(getExtent(across_mm), 1),
    });
    return {
      board: selectedBoard,
      sawing,
      faces,
      getExtent,
      getCuttingStyle,
      convertUnitsInText,
      formatBoardSize,
      formatLength,
      formatMoney,
      formatSize,
    };
  },
  template: `<div class="board-faces">
    <p><b>No. {{ board.id }}</b> <grade-badge :grade="board.grade" /> <b>{{ formatBoardSize(board) }}</b>
      <b>{{ formatMoney(board.value, sawing.currency) }}</b></p>
    <figure v-for="side in ['front', 'back']" :aria-label="side + ' face'">
      <figcaption>{{ side }}<small v-if="faces?.poor_face === side">poor face</small></figcaption>
      <div v-if="faces">
        <img :src="faces.images[side]" alt="">
        <span v-for="cutting in faces.cuttings.filter((cutting) => cutting.side === side)" class="cutting"
            :style="getCuttingStyle(cutting)">
          <span>{{ formatSize(getExtent(cutting.across_mm)) }}</span>{{ " " }}<span>× {{ formatLength(getExtent(cutting.along_mm)) }}</span>
        </span>
      </div>
    </figure>
    <small :title="convertUnitsInText(board.reason)">{{ convertUnitsInText(board.reason) }}</small>
  </div>`,
};
