"""Ascend's commands that have to start under any CARDLESS_VENDOR.

They are outside `torch_npu`, because importing that package registers the device with PyTorch.
"""
