"""An emulation of the file locks of Windows."""

import errno
import math
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from ctlog.utils import file_access


@contextmanager
def lock_file(path, denial_count=math.inf):
    """Deny replacing or deleting `path`, and renaming its directory, `denial_count` times."""
    denials = []

    def deny_if_locked(function):
        def call(*arguments, **options):
            if {path, path.parent} & set(map(Path, arguments)) and len(denials) < denial_count:
                denials.append(arguments)
                raise PermissionError(errno.EACCES, "Permission denied", str(arguments[0]))
            return function(*arguments, **options)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file_access, "_RETRY_DELAYS_S", (0,) * len(file_access._RETRY_DELAYS_S))
        for name in ("rename", "replace", "unlink"):
            patch.setattr(os, name, deny_if_locked(getattr(os, name)))
        yield
    assert denials
