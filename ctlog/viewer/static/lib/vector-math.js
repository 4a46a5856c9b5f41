// Scene coordinates: x along the log, z up, and y to the right as seen from the small end.

export const toRadians = (angleDeg) => (angleDeg * Math.PI) / 180;
export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
export const wrapDegrees = (angleDeg) => ((angleDeg % 360) + 360) % 360;
export const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
export const addScaled = (point, direction, scale) =>
  point.map((coordinate, axis) => coordinate + scale * direction[axis]);

// Rotates clockwise as seen from the small end.
export function rotateAboutLogAxis([x, y, z], angleDeg) {
  const [sin, cos] = [Math.sin(toRadians(angleDeg)), Math.cos(toRadians(angleDeg))];
  return [x, y * cos + z * sin, z * cos - y * sin];
}
