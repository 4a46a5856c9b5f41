"""A `CudaRuntime` that compiles the CUDA source with g++, and runs it on the host."""

import ctypes
import re
import subprocess
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import numpy as np

from ctlog.inference.cuda.runtime import CudaRuntime

ENTRY_POINT = """
extern "C" bool host_{0}(long long thread_count, void** args, char* type_codes) {{
  return launch_kernel({0}, thread_count, args, type_codes);
}}"""


class HostRuntime(CudaRuntime):
    def __init__(self, build_directory):
        self._build_directory, self._get_library = build_directory, cache(self._build_library)

    def _build_library(self, source):
        kernel_names = re.findall(r"^(?:ROW_)?KERNEL\((\w+)", source, re.MULTILINE)
        header = Path(__file__).with_name("host_cuda.hpp").read_text()
        text = header + source + "".join(map(ENTRY_POINT.format, kernel_names))
        library_path = self._build_directory / f"{abs(hash(source))}.so"
        flags = "-x c++ -std=gnu++17 -O2 -ffp-contract=off -shared -fPIC - -o"
        subprocess.run(["g++", *flags.split(), library_path], input=text.encode(), check=True)
        return ctypes.CDLL(str(library_path))

    def use_thread_stream(self):
        return nullcontext()

    def zeros(self, shape, dtype):
        return np.zeros(shape, dtype)

    def empty(self, shape, dtype):
        return np.full(shape, 77, dtype)

    def get_address(self, array):
        return array.ctypes.data

    def upload(self, array):
        return self.upload_stacked([array])

    def upload_stacked(self, arrays):
        return np.array([np.frombuffer(array.tobytes(), np.uint8) for array in arrays])

    def download(self, array):
        return array.copy()

    def launch(self, source, name, thread_count, *args):
        type_codes = "".join("p" if isinstance(arg, np.ndarray) else "i" for arg in args)
        c_args = [
            ctypes.c_void_p(arg.ctypes.data) if type_code == "p" else ctypes.c_int(arg)
            for type_code, arg in zip(type_codes, args, strict=True)
        ]
        entry_point = getattr(self._get_library(source), f"host_{name}")
        entry_point.restype = ctypes.c_bool
        addresses = (ctypes.c_void_p * len(c_args))(*map(ctypes.addressof, c_args))
        is_valid = entry_point(ctypes.c_longlong(thread_count), addresses, type_codes.encode())
        assert is_valid, f"{name}: the argument types {type_codes} do not match its signature"
