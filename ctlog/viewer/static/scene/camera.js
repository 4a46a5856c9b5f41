// A turntable camera. Its projection is parallel, so one scale applies to the whole image.

import { addScaled, clamp, dot, rotateAboutLogAxis, toRadians } from "ctlog/lib/vector-math.js";

// A yaw of 0° looks from the side with the butt on the left; 90° looks from the top end.
export const CAMERA_PRESETS = {
  "3D": { key: "d", yawDeg: 46, pitchDeg: 11 },
  End: { key: "e", yawDeg: 90, pitchDeg: 0 },
  Side: { key: "s", yawDeg: 0, pitchDeg: 0 },
  Top: { key: "t", yawDeg: 0, pitchDeg: 90 },
};
const MARGIN_PX = { horizontal: 130, top: 70, bottom: 50 }; // for the buttons, labels and ruler
const ORBIT_DEG_PER_PX = 0.3;

export const camera = Vue.reactive({});
setCameraPreset("3D");

export function setCameraPreset(preset) {
  Object.assign(camera, CAMERA_PRESETS[preset], { preset, zoom: 1, panPx: [0, 0] });
}

export function orbitCamera(dxPx, dyPx) {
  camera.preset = null;
  camera.yawDeg -= ORBIT_DEG_PER_PX * dxPx;
  camera.pitchDeg = clamp(camera.pitchDeg + ORBIT_DEG_PER_PX * dyPx, -90, 90);
}

export function panCamera(dxPx, dyPx) {
  camera.panPx = [camera.panPx[0] + dxPx, camera.panPx[1] + dyPx];
}

// `anchorPx` is relative to the centre of the image, and stays fixed.
export function zoomCamera(factor, anchorPx) {
  const scale = clamp(camera.zoom * factor, 0.5, 40) / camera.zoom;
  camera.zoom *= scale;
  camera.panPx = camera.panPx.map((pan, axis) => anchorPx[axis] + scale * (pan - anchorPx[axis]));
}

// Returns the mapping from scene coordinates to pixels, with the log rotated by `rotationDeg`.
export function computeProjection(log, { width, height }, rotationDeg) {
  const [yaw, pitch] = [toRadians(camera.yawDeg), toRadians(camera.pitchDeg)];
  const [sin, cos] = [Math.sin(yaw), Math.cos(yaw)];
  const [right, up, toCamera] = [
    [cos, sin, 0],
    [-sin * Math.sin(pitch), cos * Math.sin(pitch), Math.cos(pitch)],
    [sin * Math.cos(pitch), -cos * Math.cos(pitch), Math.sin(pitch)],
  ].map(([x, y, z]) => rotateAboutLogAxis([log.x_sign * x, log.x_sign * y, z], -rotationDeg));

  const computeExtentMm = ([x]) =>
    log.length_mm * Math.abs(x) + 2 * log.radius_mm * Math.sqrt(1 - x * x);
  const fitPxPerMm = Math.min(
    (width - MARGIN_PX.horizontal) / computeExtentMm(right),
    Math.max(height - MARGIN_PX.top - MARGIN_PX.bottom, 40) / computeExtentMm(up),
  );
  const pxPerMm = camera.zoom * fitPxPerMm;
  const logCentre = [(log.x_sign * log.length_mm) / 2, 0, 0];
  const offsetYPx = camera.panPx[1] + (MARGIN_PX.top - MARGIN_PX.bottom) / 2;
  const pannedCentre = addScaled(logCentre, right, -camera.panPx[0] / pxPerMm);
  const focalPoint = addScaled(pannedCentre, up, offsetYPx / pxPerMm);
  const originXPx = width / 2 - pxPerMm * dot(focalPoint, right);
  const originYPx = height / 2 + pxPerMm * dot(focalPoint, up);
  return {
    pxPerMm,
    toCamera,
    rotationDeg,
    projectPoint: (point) => [
      originXPx + pxPerMm * dot(point, right),
      originYPx - pxPerMm * dot(point, up),
    ],
    projectVector: (vector) => [pxPerMm * dot(vector, right), -pxPerMm * dot(vector, up)],
    vtkCamera: {
      position: addScaled(focalPoint, toCamera, 2 * (log.length_mm + log.radius_mm)),
      focalPoint,
      viewUp: up,
      parallelProjection: true,
      parallelScale: height / 2 / pxPerMm,
    },
  };
}
