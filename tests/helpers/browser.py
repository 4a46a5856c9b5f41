"""A real `ctlog view` process, a real Chromium, and measurements on screenshots."""

import io
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
from PIL import Image

CHROMIUM_PATH = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None
)
CHROMIUM_FLAGS = [
    *("--disable-gpu", "--enable-unsafe-swiftshader", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
DESKTOP_VIEWPORT = {"width": 1366, "height": 768}
TIMEOUT_MS = 120_000  # the first plan on a machine compiles its kernels

# Software WebGL is slow, so tests that do not need the 3D view disable it.
DISABLE_WEBGL_SCRIPT = """const getContext = HTMLCanvasElement.prototype.getContext;
HTMLCanvasElement.prototype.getContext = function (type, ...options) {
  return type.includes("webgl") ? null : getContext.call(this, type, ...options);
};"""

# Resolves once no component is busy for two consecutive frames and every image is decoded.
_WAIT_UNTIL_IDLE_SCRIPT = """async () => {
  const isIdle = () =>
    document.querySelector(".page") && !document.querySelector("[aria-busy=true]");
  for (let idleFrameCount = 0; idleFrameCount < 2; ) {
    const images = [...document.querySelectorAll("img, image")];
    await Promise.allSettled(images.map((image) => image.decode()));
    await new Promise(requestAnimationFrame);
    idleFrameCount = isIdle() ? idleFrameCount + 1 : 0;
  }
  return true;
}"""


@contextmanager
def run_viewer(*args):
    """Yield a `ctlog view` process, with its printed URL as the attribute `url`."""
    command = [sys.executable, "-m", "ctlog", "view", *map(str, args), "--no-browser", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.url = json.loads("".join(process.stdout.readline() for _ in range(3)))["url"]
            yield process
        finally:
            process.terminate()


@contextmanager
def open_page(browser, url, webgl=True, viewport=DESKTOP_VIEWPORT, **context_options):
    """Yield a page, and then assert that it logged no error and made no external request."""
    allowed_prefixes = (url.split("#")[0].split("?")[0], "data:")
    errors = []

    def check_request(request):
        if not request.url.startswith(allowed_prefixes):
            errors.append(request.url)

    with browser.new_context(viewport=viewport, has_touch=True, **context_options) as context:
        context.set_default_timeout(TIMEOUT_MS)
        if not webgl:
            context.add_init_script(DISABLE_WEBGL_SCRIPT)
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", check_request)
        page.goto(url)
        yield page
    assert not errors, errors


def wait_until_idle(page):
    """Wait until the page has no pending request or render, and has painted the results."""
    page.wait_for_function(_WAIT_UNTIL_IDLE_SCRIPT)


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def select_tab(page, name):
    page.get_by_role("tab", name=name).tap()


def capture_pixels(locator):
    """Return the RGB pixels of an element, once the page is idle."""
    wait_until_idle(locator.page)
    png = locator.page.screenshot(clip=locator.bounding_box())
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), int)


def mask_by_hue(image, rgb):
    """Return the mask of the pixels that have the hue of `rgb`, at any lightness."""
    chroma = image - image.mean(axis=-1, keepdims=True)
    expected_chroma = np.subtract(rgb, np.mean(rgb))
    magnitude, expected_magnitude = np.linalg.norm(chroma, axis=-1), np.linalg.norm(expected_chroma)
    projection = chroma @ expected_chroma / expected_magnitude
    return (projection > 0.985 * magnitude) & (magnitude > 0.42 * expected_magnitude)


def get_centroid(mask):
    """Return the (x, y) centroid of a mask."""
    assert mask.any()
    return np.argwhere(mask).mean(axis=0)[::-1]


def get_centroid_azimuth_deg(mask):
    """Return the angle of a mask's centroid about the image centre, clockwise from the top."""
    dx, dy = get_centroid(mask) - np.divide(mask.shape[::-1], 2)
    return np.degrees(np.arctan2(dx, -dy)) % 360


def get_element_origin(locator):
    box = locator.bounding_box()
    return np.array([box["x"], box["y"]])


def get_element_centre(locator):
    box = locator.bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def drag_touch_points(page, *paths):
    """Move one touch point along each list of (x, y) positions, simultaneously."""
    session = page.context.new_cdp_session(page)
    for step, positions in enumerate(zip(*paths, strict=True)):
        points = [
            {"id": index, "x": float(x), "y": float(y)} for index, (x, y) in enumerate(positions)
        ]
        event_type = "touchMove" if step else "touchStart"
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def scan_barcode(page, text, terminator="Enter"):
    """Send the key events of a barcode reader, with timestamps that do not depend on CPU load."""
    page.evaluate(
        """(keys) => {
          const options = { bubbles: true, cancelable: true };
          const events = keys.map((key) => new KeyboardEvent("keydown", { key, ...options }));
          for (const event of events) {
            Object.defineProperty(event, "timeStamp", { value: events[0].timeStamp });
            document.body.dispatchEvent(event);
          }
        }""",
        [*text, terminator],
    )


def get_editor_position(page, row, column):
    """Return the page coordinates at which the editor draws the centre of a slice pixel."""
    return page.locator(".label-layer").evaluate(
        """(canvas, [x, y]) => {
          const { left, top } = canvas.parentElement.getBoundingClientRect();
          const point = new DOMMatrix(canvas.style.transform).transformPoint({ x, y });
          return [left + point.x, top + point.y];
        }""",
        [column + 0.5, row + 0.5],
    )


def draw_mouse_stroke(page, pixels):
    """Drag the mouse through a list of (row, column) pixels of the editor's slice."""
    for index, (row, column) in enumerate(pixels):
        page.mouse.move(*get_editor_position(page, float(row), float(column)))
        if index == 0:
            page.mouse.down()
    page.mouse.up()


def set_slider(page, name, value):
    """Set a range input to a value that need not be a multiple of its step."""
    page.get_by_role("slider", name=name, exact=True).evaluate(
        "(input, value) => { input.value = value; input.dispatchEvent(new Event('input')); }", value
    )
