// Formatting of measurements in the selected unit system.

const MM_PER_INCH = 25.4;
const CUBIC_FEET_PER_M3 = 35.3147;
const TICK_STEPS_IN = [0.25, 0.5, 1, 2, 3, 6, 12, 24, 48, 120, 240, 1200];
const TICK_STEPS_MM = [5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 20000];

export const units = Vue.reactive({
  useInches: false,
  isShortLog: false, // metres and feet are too coarse for a disc or a billet
});

export const getSizeUnit = () => (units.useInches ? "in" : "mm");

export const formatSizeValue = (sizeMm) =>
  units.useInches ? (sizeMm / MM_PER_INCH).toFixed(sizeMm < 254 ? 2 : 1) : sizeMm.toFixed(0);

export const formatSize = (sizeMm) => `${formatSizeValue(sizeMm)} ${getSizeUnit()}`;

// Formats a sawn size or a saw setting to 0.1 mm or to 1/32 in.
export function formatSawnSizeValue(exactSizeMm) {
  // Equal settings differ by floating-point error, which must not decide a tie such as 31.75.
  const sizeMm = Math.round(exactSizeMm * 1000) / 1000;
  if (!units.useInches) return String(Math.round(sizeMm * 10) / 10);
  const thirtySeconds = Math.round((Math.abs(sizeMm) / MM_PER_INCH) * 32);
  let [numerator, denominator] = [thirtySeconds % 32, 32];
  while (numerator && numerator % 2 === 0) {
    [numerator, denominator] = [numerator / 2, denominator / 2];
  }
  const fraction = numerator ? `${numerator}/${denominator}` : "";
  const text = `${Math.floor(thirtySeconds / 32) || ""} ${fraction}`.trim();
  return (sizeMm < 0 && text ? "−" : "") + (text || "0");
}

export const formatSawnSize = (sizeMm) => `${formatSawnSizeValue(sizeMm)} ${getSizeUnit()}`;

// Formats in metres, or in feet and inches.
export function formatLongLength(lengthMm) {
  if (!units.useInches) return `${(lengthMm / 1000).toFixed(2)} m`;
  const inches = Math.round(lengthMm / MM_PER_INCH);
  return `${Math.floor(inches / 12)}′ ${inches % 12}″`;
}

// Formats a length or a position along the current log.
export const formatLength = (lengthMm) =>
  units.isShortLog ? formatSize(lengthMm) : formatLongLength(lengthMm);

const formatSignificant = (value) => String(Number(value.toPrecision(3)));

export function formatVolume(volumeM3) {
  const isSmall = volumeM3 < 0.01;
  if (!units.useInches) {
    return isSmall ? `${formatSignificant(volumeM3 * 1e6)} cm³` : `${volumeM3.toPrecision(3)} m³`;
  }
  const volumeFt3 = volumeM3 * CUBIC_FEET_PER_M3;
  return isSmall ? `${formatSignificant(volumeFt3 * 1728)} in³` : `${volumeFt3.toPrecision(3)} ft³`;
}

export const formatArea = (areaMm2) =>
  units.useInches
    ? `${formatSignificant(areaMm2 / MM_PER_INCH ** 2)} in²`
    : `${formatSignificant(areaMm2 / 100)} cm²`;

// Converts the lengths and areas in a message from the server, such as the reason for a grade.
export function convertUnitsInText(text) {
  if (!units.useInches) return text;
  const number = String.raw`\d+(?:,\d{3})*(?:\.\d+)?`;
  const quantity = new RegExp(`((?:${number}(?: × |–| to ))*${number}) mm(²?)(?![\\w³])`, "g");
  const convertAll = (decimalCount) =>
    text.replace(quantity, (_, values, square) => {
      const divisor = square ? MM_PER_INCH ** 2 : MM_PER_INCH;
      const convertValue = (value) => (value.replaceAll(",", "") / divisor).toFixed(decimalCount);
      return `${values.replace(new RegExp(number, "g"), convertValue)} in${square}`;
    });
  // A measurement that just exceeds its limit must not be rounded to that limit.
  const countValues = (string) => new Set(string.match(new RegExp(number, "g"))).size;
  return countValues(convertAll(2)) < countValues(text) ? convertAll(3) : convertAll(2);
}

export const formatAngle = (angleDeg) => `${Math.round(angleDeg) % 360}°`;
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
export const formatMoney = (value, currency) => `${value.toFixed(2)} ${currency}`;

// Returns ruler ticks from 0 to `lengthMm`, at the smallest round step of at least `minStepMm`.
export function computeTicks(lengthMm, minStepMm) {
  const [unitMm, steps] = units.useInches ? [MM_PER_INCH, TICK_STEPS_IN] : [1, TICK_STEPS_MM];
  const step = steps.find((candidate) => candidate * unitMm >= minStepMm) ?? steps.at(-1);
  function formatTick(value) {
    if (units.useInches) return step < 12 ? `${value} in` : `${value / 12} ft`;
    return step < 500 ? `${value} mm` : `${value / 1000} m`;
  }
  const tickCount = 1 + Math.floor(lengthMm / unitMm / step + 1e-6);
  return Array.from({ length: tickCount }, (_, index) => ({
    positionMm: index * step * unitMm,
    text: index ? formatTick(index * step) : "0",
  }));
}
