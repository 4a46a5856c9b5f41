"""Request validation, security headers and the content security policy."""

import hashlib
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
_COOKIE_MAX_AGE_S = 400 * 24 * 3600  # the longest that browsers allow; each page load renews it
_IS_AUTHENTICATED = web.RequestKey("is_authenticated", bool)
_SECURITY_HEADERS = {
    "Cache-Control": "no-cache",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def build_content_security_policy(script_source: str, connect_source: str) -> str:
    """Return a policy that allows only inline content and the given sources."""
    directives = {
        "default-src": "'none'",
        "base-uri": "'none'",
        "form-action": "'none'",
        "img-src": "data:",
        "style-src": "'unsafe-inline'",
        "script-src": f"{script_source} 'unsafe-eval'",  # Vue compiles templates with eval
        "connect-src": connect_source,
    }
    return "; ".join(f"{name} {value}" for name, value in directives.items())


class RequestValidator:
    """Middleware that rejects cross-site requests and requests without the access token.

    Attributes
    ----------
    launch_token
        Accepted once, in place of the token. It is passed to the browser on its command line,
        which other accounts can read.
    """

    def __init__(self, host: str, token: str) -> None:
        self.launch_token: str | None = secrets.token_urlsafe(24)
        self._token, self._is_loopback = token, host in _LOOPBACK_HOSTS
        # Cookies are shared between ports, so each token needs its own cookie name.
        self._cookie_name = f"ctlog-{hashlib.sha256(token.encode()).hexdigest()[:8]}"

    def install(self, app: web.Application) -> None:
        """Add the validation and the security headers to every route of `app`."""

        @web.middleware
        async def validate_and_handle(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._validate_origin(request)
            self._authenticate_request(request)
            # trame's client reads settings, such as its websocket URL, from the query string.
            if request.query.keys() - {"token"}:
                raise web.HTTPFound("/")
            return await handler(request)

        app.middlewares.insert(0, validate_and_handle)
        app.on_response_prepare.append(self._add_headers)

    def _validate_origin(self, request: web.Request) -> None:
        headers = request.headers
        host = headers.get("Host", "").lower()
        # A DNS rebinding attack sends the attacker's host name.
        hostname = host if host.endswith("]") else host.rsplit(":", 1)[0]
        if self._is_loopback and hostname.strip("[]") not in _LOOPBACK_HOSTS:
            raise _make_forbidden_error("expected a loopback address, got another host name")
        allowed_origins = (f"http://{host}", f"https://{host}")
        has_allowed_origin = headers.get("Origin", allowed_origins[0]).lower() in allowed_origins
        is_cross_site = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        is_navigation = (request.path, headers.get("Sec-Fetch-Dest")) == ("/", "document")
        if not has_allowed_origin or (is_cross_site and not is_navigation):
            raise _make_forbidden_error("expected a same-origin request, got a cross-site request")

    def _authenticate_request(self, request: web.Request) -> None:
        query_token, cookie_token = (
            request.query.get("token"),
            request.cookies.get(self._cookie_name),
        )
        if self.launch_token and _are_tokens_equal(query_token, self.launch_token):
            self.launch_token = None
        elif not any(
            _are_tokens_equal(token, self._token) for token in (query_token, cookie_token)
        ):
            raise _make_forbidden_error("expected the access token, found none or another")
        request[_IS_AUTHENTICATED] = True

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_SECURITY_HEADERS)
        if request.path == "/" and request.get(_IS_AUTHENTICATED):
            attributes = f"Path=/; Max-Age={_COOKIE_MAX_AGE_S}; HttpOnly; SameSite=Lax"
            response.headers.add("Set-Cookie", f"{self._cookie_name}={self._token}; {attributes}")


def _are_tokens_equal(actual: str | None, expected: str) -> bool:
    return secrets.compare_digest(ascii(actual), ascii(expected))


def _make_forbidden_error(reason: str) -> web.HTTPForbidden:
    return web.HTTPForbidden(
        text=f"ctlog: {reason}. Open the complete URL that ctlog view printed."
    )
