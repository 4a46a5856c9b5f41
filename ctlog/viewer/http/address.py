"""The address that the viewer listens on."""

import errno
import socket

from ctlog.errors import CtlogError


def check_address(host: str, port: int) -> None:
    """Raise `CtlogError` if a server cannot listen on `host` and `port`."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno in (errno.EADDRINUSE, errno.EACCES):
            raise CtlogError(
                f"Expected port {port} to be free, found it in use or reserved. Close the program "
                "that uses it, or choose another with --port."
            ) from error
        raise CtlogError(
            f"Expected --host to be an address of this machine, got {host!r}. Use 0.0.0.0 to "
            "listen on all addresses."
        ) from error


def format_url(host: str, port: int, token: str) -> str:
    """Return the URL that opens the viewer."""
    hostname = socket.gethostname() if host in ("0.0.0.0", "::") else host
    url = f"http://[{hostname}]:{port}/" if ":" in hostname else f"http://{hostname}:{port}/"
    return f"{url}?token={token}"
