"""Runs when Python starts, by cardless.pth, so it imports nothing that is slow."""

import os
import sys


def show_vendor() -> None:
    """Makes the chosen vendor's package importable, behind any real one."""
    # A bad value counts as the default, and is reported when the device starts.
    if os.environ.get("CARDLESS_VENDOR", "").strip().lower() != "none":
        sys.path.append(os.path.join(os.path.dirname(__file__), "_cardless_vendors", "ascend"))


def autoload_ascend() -> None:
    """PyTorch calls this at the end of `import torch`, which torch_npu may be inside."""
    __import__("torch_npu")
