"""Ascend's own operators, each timed against a formula in eager PyTorch on the CPU."""
