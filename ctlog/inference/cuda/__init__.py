"""The CUDA backend. Its results are bit-identical to those of the CPU backend."""
