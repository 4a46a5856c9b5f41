"""The HTML of the page, with its scripts served separately or embedded."""

import json
import secrets
from pathlib import Path
from string import Template

from trame_client.module import vue3
from trame_vtk.modules import common as vtk

from ctlog.viewer.api.serialization import encode_data_url
from ctlog.viewer.http.security import build_content_security_policy

GENERATOR_TAG = '<meta name="generator" content="ctlog view">'  # must match index.html

_STATIC_DIRECTORY = Path(__file__).parents[1] / "static"
# In cascade order.
_STYLESHEETS = (
    *(
        "base",
        "page",
        "scene",
        "plan",
        "sections",
        "tables",
        "gallery",
        "boards",
        "editor",
        "responsive",
    ),
)
_MODULES = {
    f"ctlog/{path.relative_to(_STATIC_DIRECTORY).as_posix()}": path
    for path in sorted(_STATIC_DIRECTORY.rglob("*.js"))
}
_LIBRARIES = {
    "vue.js": Path(vue3.www, "vue.global.js"),
    "vtk.js": Path(vtk.serve_path, "trame-vtk.js"),
}
_TRAME_CLIENT = {f"assets/{path.name}": path for path in Path(vue3.www).glob("assets/index-*.js")}

SCRIPT_PATHS = _LIBRARIES | _MODULES | _TRAME_CLIENT  # the only files served, keyed by URL path


def render_served_page() -> str:
    """Return the page that loads its scripts and data from the server."""
    return _render_page({name: f"/{name}" for name in SCRIPT_PATHS}, "'self'", "'self'")


def render_exported_page(responses_base64: str) -> str:
    """Return a self-contained page with the given gzip-compressed JSON responses."""
    script_urls = {
        name: encode_data_url(path.read_bytes(), "text/javascript")
        for name, path in (_LIBRARIES | _MODULES).items()
    }
    data_element = f'<script id="responses" type="text/plain">{responses_base64}</script>'
    return _render_page(script_urls, "data:", "'none'", data_element)


def _render_page(
    script_urls: dict[str, str], script_source: str, connect_source: str, data_element: str = ""
) -> str:
    """Fill in index.html. Text from a result is never interpolated: the page loads it as data."""
    nonce = secrets.token_hex(12)
    entry_modules = ["ctlog/main.js", *(name for name in script_urls if name in _TRAME_CLIENT)]
    script_elements = [
        data_element,
        *(f'<script src="{script_urls[name]}"></script>' for name in _LIBRARIES),
        *(f'<script type="module" src="{script_urls[name]}"></script>' for name in entry_modules),
    ]
    return Template(_read_static_file("index.html")).substitute(
        policy=build_content_security_policy(f"{script_source} 'nonce-{nonce}'", connect_source),
        nonce=nonce,
        style="".join(_read_static_file(f"styles/{name}.css") for name in _STYLESHEETS),
        imports=json.dumps({"imports": {name: script_urls[name] for name in _MODULES}}),
        scripts="\n".join(script_elements),
    )


def _read_static_file(name: str) -> str:
    return (_STATIC_DIRECTORY / name).read_text(encoding="utf-8")
