// Grade colours, and the badge that shows a grade.

import { sawing } from "ctlog/log/store.js";

// Lightness decreases with the grade, so the order is readable without colour vision.
const GRADE_COLOURS = ["#fff3c4", "#f3d27a", "#c9b26b", "#8fa37f", "#5f8c94", "#566f94", "#525a78"];
const FIRST_DARK_INDEX = 5;

function getColourIndex(grade) {
  const { grades } = sawing.value;
  const rank = grades.includes(grade) ? grades.indexOf(grade) : grades.length - 1;
  return Math.round((rank / Math.max(grades.length - 1, 1)) * (GRADE_COLOURS.length - 1));
}

export const getGradeColour = (grade) => GRADE_COLOURS[getColourIndex(grade)];
export const getGradeTextColour = (grade) =>
  getColourIndex(grade) >= FIRST_DARK_INDEX ? "#fff" : "#14161a";

export const GradeBadge = {
  props: ["grade"],
  setup: () => ({ getGradeColour, getGradeTextColour }),
  template: `<span class="grade"
    :style="{ background: getGradeColour(grade), color: getGradeTextColour(grade) }">{{ grade }}</span>`,
};
