"""The trame server. It dispatches remote procedure calls, and stores no view state."""

import asyncio
import logging
import threading
import webbrowser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from aiohttp import web
from trame.app import get_server

from ctlog.errors import CtlogError
from ctlog.viewer.api.serialization import Handlers, escape_surrogates
from ctlog.viewer.http.access_token import load_access_token
from ctlog.viewer.http.address import format_url
from ctlog.viewer.http.html import SCRIPT_PATHS, render_served_page
from ctlog.viewer.http.security import RequestValidator

_THREAD_COUNT = 8


@dataclass(frozen=True)
class ServerOptions:
    """The settings of a server."""

    host: str = "127.0.0.1"
    port: int = 0  # 0 selects a free port
    read_only: bool = False
    open_browser: bool = False


def run_server(
    page_name: Literal["logs", "boards"],
    handlers: Handlers,
    options: ServerOptions,
    on_ready: Callable[[str], None],
) -> None:
    """Serve a page until the process is interrupted.

    Parameters
    ----------
    page_name
        The root component of the page.
    handlers
        The procedures that the page may call, by name.
    options
        The listening address and the access mode.
    on_ready
        Called on a worker thread with the URL. An exception stops the server and propagates.
    """
    host, token = options.host, load_access_token(options.read_only)
    validator = RequestValidator(host, token)
    server = get_server(client_type="vue3")
    # trame would otherwise parse ctlog's command line.
    server.cli.parse_known_args = partial(server.cli.parse_known_args, [])
    server.cli.set_defaults(nowscompress=True, nosignalhandlers=True)
    server.state.update(
        {
            "trame__title": "ctlog",
            "trame__vue_use": ["ctlog"],
            "trame__template_main": f"<ctlog-{page_name} />",
            "trame__template_error": "<ctlog-disconnected />",
        }
    )
    executor = ThreadPoolExecutor(_THREAD_COUNT, "ctlog-viewer")
    for name, handler in handlers.items():
        server.trigger(name)(partial(_dispatch_call, executor, handler))

    def add_routes(web_server: Any) -> None:
        validator.install(web_server.app)
        web_server.app.router.add_get("/{name:.*}", _send_file)  # shadows trame's static routes

    async def serve_forever() -> None:
        task = server.start(
            options.port, host=host, timeout=0, exec_mode="task", open_browser=False
        )
        await asyncio.wait([task, server.ready], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            if options.open_browser:  # on a thread, because some browsers block until they exit
                launch_url = format_url(host, server.port, validator.launch_token or token)
                threading.Thread(target=webbrowser.open, args=[launch_url], daemon=True).start()
            url = format_url(host, server.port, token)
            await asyncio.get_running_loop().run_in_executor(executor, on_ready, url)
        await task

    server.controller.on_server_bind.add(add_routes)
    try:
        asyncio.run(serve_forever())
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


async def _send_file(request: web.Request) -> web.StreamResponse:
    name = request.match_info["name"]
    if not name:
        return web.Response(text=render_served_page(), content_type="text/html")
    if name not in SCRIPT_PATHS:
        raise web.HTTPNotFound
    # The registry of some Windows machines maps .js to text/plain.
    return web.FileResponse(SCRIPT_PATHS[name], headers={"Content-Type": "text/javascript"})


async def _dispatch_call(
    executor: ThreadPoolExecutor, handler: Callable[..., Any], *args: Any
) -> dict[str, Any]:
    """Run `handler` on a worker thread, so that a slow call blocks no other tab."""
    return await asyncio.get_running_loop().run_in_executor(executor, _call_handler, handler, args)


def _call_handler(handler: Callable[..., Any], args: tuple[Any, ...]) -> dict[str, Any]:
    try:
        return {"result": handler(*args)}
    except (CtlogError, OSError) as error:
        return {"error": escape_surrogates(str(error))}
    except Exception as error:
        logging.getLogger("ctlog").exception("ctlog: a viewer request failed")
        return {"error": f"Internal error ({type(error).__name__}). See the console of ctlog view."}
