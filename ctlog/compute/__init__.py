"""Compilation, threading and SIMD primitives for the numerical code of all packages."""
