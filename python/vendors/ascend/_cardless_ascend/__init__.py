"""Ascend's commands, which have to start under any CARDLESS_VENDOR, and its table of releases.

They are outside `torch_npu`, because importing that package registers the device with PyTorch.
"""
