"""Per-voxel inference: the backend protocols, the NumPy reference, and the CPU and CUDA kernels."""
