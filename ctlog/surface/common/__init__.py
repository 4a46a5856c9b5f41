"""Image input, model files and network components that all photo models use."""
