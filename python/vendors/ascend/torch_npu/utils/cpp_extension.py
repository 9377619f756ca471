"""`torch_npu.utils.cpp_extension`."""

import os
from typing import Any

from cardless._api.extensions import Toolkit

PYTORCH_NPU_INSTALL_PATH = os.path.dirname(os.path.dirname(__file__))

_INCLUDE = os.path.join(PYTORCH_NPU_INSTALL_PATH, "include")
_TOOLKIT = Toolkit(
    include_dirs=[_INCLUDE, os.path.join(_INCLUDE, "third_party/acl/inc")],
    libraries=["ascendcl", "torch_npu"],
)


def NpuExtension(name: str, sources: list[str], *args: Any, **kwargs: Any) -> Any:  # noqa: N802
    """Returns a `setuptools.Extension` of host C++, for PyTorch's `BuildExtension`."""
    return _TOOLKIT.extension(name, sources, *args, **kwargs)
