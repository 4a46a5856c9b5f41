"""The access token, which is the same at every start so that a fixed screen stays logged in."""

import base64
import hmac
import logging
import secrets
from pathlib import Path

import platformdirs
from filelock import FileLock

from ctlog.utils.atomic_write import atomic_write

_KEY_BYTES = 32


def get_key_path() -> Path:
    """Return the file, readable by this account only, from which tokens are derived."""
    return platformdirs.user_config_path("ctlog", appauthor=False) / "viewer.key"


def load_access_token(read_only: bool) -> str:
    """Return this account's token. A read-only viewer's token does not open a writable viewer."""
    path = get_key_path()
    try:
        key = _load_or_create_key(path)
    except OSError as error:
        logging.getLogger("ctlog").warning(
            "ctlog: cannot store the viewer's key in %s (%s), so the URL changes at each start.",
            *(path, error.strerror),
        )
        key = secrets.token_bytes(_KEY_BYTES)
    digest = hmac.digest(key, b"read-only" if read_only else b"read-write", "sha256")
    return base64.urlsafe_b64encode(digest[:24]).decode()


def _load_or_create_key(path: Path) -> bytes:
    if len(key := path.read_bytes() if path.exists() else b"") == _KEY_BYTES:
        return key
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):  # viewers that start together must agree on one key
        if not path.exists() or path.stat().st_size != _KEY_BYTES:
            with atomic_write(path) as temporary_path:
                temporary_path.touch(0o600)
                temporary_path.write_bytes(secrets.token_bytes(_KEY_BYTES))
        return path.read_bytes()
