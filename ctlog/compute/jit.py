"""The decorators through which ctlog compiles functions with Numba."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event


def jit_kernel(function: Callable[..., Any], **extra_options: Any) -> Callable[..., Any]:
    """Compile `function` on first use. It releases the GIL and starts no threads.

    A kernel that receives a literal is compiled again for that value; pass `np.int64(0)` instead.
    """
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **extra_options}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no writable cache directory: https://github.com/numba/numba/issues/5566
        return numba.njit(**options)(function)


def jit_no_alloc(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a kernel that allocates no arrays, without atomic reference counting."""
    return jit_kernel(function, _nrt=False)


def jit_inline_ir(function: Callable[..., Any]) -> Callable[..., Any]:
    """Inline `function` into its only caller's Numba IR, so that LLVM optimises it only once."""
    return jit_kernel(function, inline="always")


def jit_inline_llvm(function: Callable[..., Any]) -> Callable[..., Any]:
    """Force LLVM to inline `function`, so that its vector arguments stay in registers."""
    return jit_kernel(function, _nrt=False, forceinline=True)


class _CompilationListener(event.Listener):
    """Logs one notice when compilation starts. Loading from the cache raises no event."""

    has_logged = False

    def on_start(self, compile_event: event.Event) -> None:
        module_name = compile_event.data["dispatcher"].py_func.__module__
        if not self.has_logged and module_name.startswith("ctlog."):
            self.has_logged = True
            logging.getLogger("ctlog").warning(
                "ctlog: compiling kernels for this processor; later runs start at once"
            )

    def on_end(self, compile_event: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationListener())
