"""`ctlog view` as a process: access control, served files, and rejected input."""

import asyncio
import http.client
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from aiohttp import DummyCookieJar, web
from aiohttp.test_utils import TestClient, TestServer

from ctlog.cli import main
from ctlog.viewer.http.access_token import get_key_path, load_access_token
from ctlog.viewer.http.security import RequestValidator
from tests.helpers.log_phantom import make_asymmetric_phantom

WEBSOCKET_HEADERS = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


def send_request(url, path="/", headers=None):
    """Send a request as a browser that has opened `url` would."""
    cookie = send_anonymous_request(url, f"/?{urlsplit(url).query}").getheader("Set-Cookie")
    return send_anonymous_request(url, path, {"Cookie": cookie.split(";")[0], **(headers or {})})


def send_anonymous_request(url, path="/", headers=None):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=20)) as connection:
        connection.request("GET", path, headers=headers or {})
        return connection.getresponse()


def get_view_error(capsys, *args):
    assert main(["view", *map(str, args), "--no-browser"]) == 2
    return capsys.readouterr().err


def test_request_same_origin_on_loopback_is_accepted(batch_url):
    assert urlsplit(batch_url).hostname == "127.0.0.1"
    assert send_request(batch_url).status == 200
    assert send_request(batch_url, headers={"Host": "localhost:9000"}).status == 200  # a tunnel
    origin = {"Origin": f"http://{urlsplit(batch_url).netloc}"}
    assert send_request(batch_url, "/ws", WEBSOCKET_HEADERS | origin).status == 101
    assert send_request(batch_url).getheader("X-Frame-Options") == "DENY"


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "other.example:80", "Origin": "http://other.example:80"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_request_cross_site_is_rejected(batch_url, headers):
    assert send_request(batch_url, "/", headers).status == 403
    assert send_request(batch_url, "/ctlog/main.js", headers).status == 403
    assert send_request(batch_url, "/ws", WEBSOCKET_HEADERS | headers).status == 403


def test_request_cross_site_navigation_is_accepted_without_query(batch_url):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert send_request(batch_url, "/", headers).status == 200
    for query in ("sessionURL=ws://other.example", "wsChannel", "ui=other"):
        response = send_request(batch_url, f"/?{query}", headers)
        assert (response.status, response.getheader("Location")) == (302, "/")


@pytest.mark.parametrize(
    "path",
    ["/log9/log.json", "/index.html", "/ctlog/../app.py", "/ctlog/%2e%2e/app.py", "/ctlog/"],
)
def test_request_other_than_script_is_not_found(batch_url, path):
    assert send_request(batch_url, path).status == 404


def test_request_without_valid_token_is_rejected(batch_url):
    query = urlsplit(batch_url).query
    assert len(query) > len("token=") + 30
    for path in ("/", "/vue.js", "/?token=", "/?token=%C3%A9", f"/?{query[:-1]}"):
        response = send_anonymous_request(batch_url, path)
        assert (response.status, response.getheader("Set-Cookie")) == (403, None)
    assert send_anonymous_request(batch_url, "/ws", WEBSOCKET_HEADERS).status == 403


def test_launch_token_is_accepted_once():
    async def send_twice():
        validator, app = RequestValidator("127.0.0.1", "token"), web.Application()
        validator.install(app)
        path = f"/?token={validator.launch_token}"
        async with TestClient(TestServer(app), cookie_jar=DummyCookieJar()) as client:
            return [await client.get(path) for _ in range(2)]

    with ThreadPoolExecutor(1) as executor:  # Playwright may own this thread's event loop
        first, second = executor.submit(asyncio.run, send_twice()).result()
    assert "=token;" in first.headers["Set-Cookie"] and second.status == 403


@pytest.mark.skipif(sys.platform != "linux", reason="uses XDG_CONFIG_HOME and POSIX permissions")
def test_load_access_token_is_persistent_private_and_specific_to_mode(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    token = load_access_token(read_only=False)
    assert load_access_token(read_only=True) != token == load_access_token(read_only=False)
    assert get_key_path().stat().st_mode & 0o077 == 0
    get_key_path().write_bytes(b"")
    assert token != load_access_token(read_only=False) == load_access_token(read_only=False)

    monkeypatch.setenv("XDG_CONFIG_HOME", str(get_key_path()))  # a file, so nothing can be stored
    assert load_access_token(read_only=False) != load_access_token(read_only=False)


def test_view_port_in_use_reports_port(batch_directory, capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"port {port} to be free" in get_view_error(capsys, batch_directory, "--port", port)


@pytest.mark.parametrize("name", ["log.json", "labels.seg.nrrd", "evidence.npz"])
def test_view_corrupt_or_missing_file_reports_name(batch_directory, tmp_path, capsys, name):
    directory = shutil.copytree(batch_directory / "log10", tmp_path / "log")
    (directory / name).write_bytes((directory / name).read_bytes()[:100])
    assert name in get_view_error(capsys, directory)
    (directory / name).unlink()
    assert name in get_view_error(capsys, directory)


def test_view_error_after_startup_exits_with_status_2(tmp_path):
    phantom = make_asymmetric_phantom()
    phantom.to_log(reduced=phantom.labels.astype("i2")).save(tmp_path / "log")
    (tmp_path / "log" / "scan.nrrd").unlink()
    command = [sys.executable, "-m", "ctlog", "view", tmp_path / "log", "--no-browser"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert process.returncode == 2
    assert "scan.nrrd" in process.stderr and "Traceback" not in process.stderr


def test_view_missing_input_or_mill_reports_path(batch_directory, tmp_path, capsys):
    assert "missing" in get_view_error(capsys, tmp_path / "missing")
    assert "mill.toml" in get_view_error(capsys, batch_directory, "--mill", tmp_path / "mill.toml")


def test_view_export_to_unrelated_file_is_rejected(batch_directory, tmp_path, capsys):
    for name in ("notes.html", "scan.nrrd"):
        (tmp_path / name).write_text("user data")
        assert name in get_view_error(
            capsys, batch_directory / "log10", "--export", tmp_path / name
        )
        assert (tmp_path / name).read_text() == "user data"
    assert "one log" in get_view_error(capsys, batch_directory, "--export", tmp_path / "all.html")
