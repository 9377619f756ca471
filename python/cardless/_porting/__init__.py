"""Tools that port CUDA source to MUSA. They only rewrite text, so none imports PyTorch."""
