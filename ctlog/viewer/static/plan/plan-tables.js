// The tables of the plan: cuts in sawing order, and boards.

import { scrollToSelectedRow } from "ctlog/lib/dom.js";
import {
  formatAngle,
  formatLength,
  formatMoney,
  formatSawnSize,
  formatSawnSizeValue,
  getSizeUnit,
} from "ctlog/lib/units.js";
import { plan, sawing, selectBoard, state } from "ctlog/log/store.js";
import { GradeBadge } from "ctlog/plan/grade-badge.js";

export const formatBoardSize = ({ nominal_mm: [thicknessMm, widthMm, lengthMm] }) =>
  `${formatSawnSizeValue(thicknessMm)} × ${formatSawnSize(widthMm)}, ${formatLength(lengthMm)}`;

// Returns the instruction that precedes `cuts[index]`, or "" if the saw and the face are unchanged.
export function formatCutHeading(cuts, index) {
  const { saw, turn_deg, face_deg } = cuts[index];
  if (index === 0) return `Opening face at ${formatAngle(face_deg)}`;
  const sawChange = saw !== cuts[index - 1].saw && `To the ${saw}`;
  const turn = turn_deg && `Turn ${formatAngle(turn_deg)} ↺, to ${formatAngle(face_deg)}`;
  return [sawChange, turn].filter(Boolean).join(". ");
}

function selectCut(index, boardId = plan.value.cuts[index].boards[0] ?? 0) {
  state.cutId = index + 1;
  selectBoard(boardId);
}

export const CutTable = {
  components: { GradeBadge },
  setup: () => ({ state, plan, formatCutHeading, formatSawnSize, getSizeUnit, selectCut }),
  template: `<table class="cuts"><tbody>
    <template v-for="(cut, index) in plan.cuts">
      <tr v-if="formatCutHeading(plan.cuts, index)" class="cut-heading">
        <th colspan="3">{{ formatCutHeading(plan.cuts, index) }}</th></tr>
      <tr tabindex="0" :aria-selected="state.cutId === index + 1" @click="selectCut(index)" @keydown.enter="selectCut(index)">
        <td>{{ index + 1 }}</td>
        <td v-if="cut.set_mm === null">Open <b>{{ formatSawnSize(cut.offset_mm) }}</b> from centre</td>
        <td v-else>Set <b>{{ formatSawnSize(cut.set_mm) }}</b></td>
        <td><mark v-if="cut.has_foreign_body" class="danger">Metal</mark>
          <button v-for="boardId in cut.boards" class="board-chip" :aria-label="'Board ' + boardId"
              :aria-pressed="boardId === state.boardId" @click.stop="selectCut(index, boardId)" @keydown.enter.stop>
            <grade-badge :grade="plan.boards[boardId - 1].grade" /></button>
          <span v-if="!cut.boards.length" class="muted">{{ cut.set_mm === null ? "slab" : "waste" }}</span></td>
      </tr>
    </template>
    <tr v-if="plan.has_foreign_remainder"><td></td><td>Remaining piece</td><td><mark class="danger">Metal</mark></td></tr>
    <tr class="cut-heading"><th colspan="3">Machine settings</th></tr>
    <tr v-for="line in plan.machine_settings[getSizeUnit()]"><td colspan="3" class="machine-setting">{{ line }}</td></tr>
  </tbody></table>`,
};

export const BoardTable = {
  components: { GradeBadge },
  setup() {
    const table = Vue.ref();
    const showSelectedRow = () => scrollToSelectedRow(table);
    Vue.watch(() => state.boardId, showSelectedRow, { immediate: true });
    return { state, table, plan, sawing, selectBoard, formatBoardSize, formatMoney };
  },
  template: `<table ref="table" class="boards"><tbody>
    <tr v-for="board in plan.boards" tabindex="0" :aria-selected="board.id === state.boardId"
        @click="selectBoard(board.id)" @keydown.enter="selectBoard(board.id)">
      <td>{{ board.id }}</td><td>{{ formatBoardSize(board) }}</td>
      <td><grade-badge :grade="board.grade" /></td><td>{{ formatMoney(board.value, sawing.currency) }}</td>
    </tr>
  </tbody></table>`,
};
