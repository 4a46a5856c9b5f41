"""The subset of CuPy that the CUDA backend uses. Tests substitute a host build for this class."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ctlog.errors import CtlogError

_BLOCK_THREADS = 256
_TRANSFER_BYTES = 4 * 2**20  # one chunk is transferred while the next is staged


class CudaRuntime:
    """Memory and kernel launches on the first GPU.

    Raises
    ------
    CtlogError
        If CuPy is not installed, or finds no GPU.
    """

    def __init__(self) -> None:
        try:
            import cupy
            import cupyx

            cupy.cuda.runtime.getDeviceProperties(0)
        except ImportError as error:
            raise CtlogError(
                "Expected CuPy for the GPU, but it is not installed. In ctlog's directory, run "
                'pip install ".[cuda]"; or use the device "cpu".'
            ) from error
        except RuntimeError as error:
            raise CtlogError(
                f"Expected an NVIDIA GPU, found none that CuPy can use ({error}). Use the device "
                '"cpu".'
            ) from error
        self._cupy, self._allocate_pinned = cupy, cupyx.empty_pinned
        get_module = cache(lambda source: cupy.RawModule(code=source, options=("-std=c++17",)))
        self._get_kernel = cache(lambda source, name: get_module(source).get_function(name))

    @contextmanager
    def use_thread_stream(self) -> Iterator[None]:
        """Use this thread's own stream, so that its copies overlap other threads' kernels."""
        with self._cupy.cuda.Stream.ptds as stream:
            yield
            stream.synchronize()

    def synchronize(self) -> None:
        """Wait for all streams, including those of the caller's own code."""
        self._cupy.cuda.runtime.deviceSynchronize()

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Any:
        """Allocate a zero-initialised device array."""
        return self._cupy.zeros(shape, dtype)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Any:
        """Allocate an uninitialised device array."""
        return self._cupy.empty(shape, dtype)

    def get_address(self, array: Any) -> int:
        """Return the device address of `array`."""
        return int(array.data.ptr)

    def upload_stacked(self, arrays: Sequence[NDArray[Any]] | NDArray[Any]) -> Any:
        """Copy host arrays of equal size to the rows of one byte array, through pinned memory."""
        staging = self._allocate_pinned((len(arrays), arrays[0].nbytes), np.uint8)
        device_array = self.empty(staging.shape, np.uint8)
        chunk_length = -(-_TRANSFER_BYTES // arrays[0].nbytes)
        for start in range(0, len(arrays), chunk_length):
            chunk = slice(start, start + chunk_length)
            np.concatenate(list(map(_to_bytes, arrays[chunk])), out=staging[chunk].reshape(-1))
            device_array[chunk].set(staging[chunk])
        self._cupy.cuda.get_current_stream().synchronize()  # before `staging` is reused
        return device_array

    def upload(self, array: NDArray[Any]) -> Any:
        """Copy the bytes of a small array to the device."""
        return self._cupy.asarray(_to_bytes(array))

    def download(self, array: Any) -> NDArray[Any]:
        """Copy a device array to pinned host memory."""
        host_array: NDArray[Any] = self._allocate_pinned(array.shape, array.dtype)
        self._cupy.ascontiguousarray(array).get(out=host_array)
        return host_array

    def launch(self, source: str, name: str, thread_count: int, *args: Any) -> None:
        """Launch the kernel `name`. Integers are passed as `int`, and arrays as pointers."""
        typed_args = (np.int32(arg) if isinstance(arg, int | np.integer) else arg for arg in args)
        block_count = -(-thread_count // _BLOCK_THREADS)
        kernel = self._get_kernel(source, name)
        kernel((block_count,), (_BLOCK_THREADS,), (np.int64(thread_count), *typed_args))


def _to_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
