"""`python -m torch_npu.utils.collect_env` prints the versions, for a bug report."""

import collections
import os
from pathlib import Path
from typing import Any

from torch.utils import collect_env

import torch_npu
from torch_npu.npu.utils import get_cann_version
from torch_npu.utils._path_manager import PathManager

__all__ = [
    "SystemEnv",
    "check_directory_path_readable",
    "check_path_owner_consistent",
    "get_cann_version",
    "get_env_info",
    "get_pretty_env_info",
    "get_torch_npu_install_path",
    "get_torch_npu_version",
    "main",
    "pretty_str",
]

_PYTORCH: Any = collect_env
# It has the fields of PyTorch's report, and then the card's versions.
SystemEnv: Any = collections.namedtuple(  # type: ignore[misc]
    "SystemEnv", [*collect_env.SystemEnv._fields, "torch_npu_version", "cann_version"]
)
check_directory_path_readable = PathManager.check_directory_path_readable


def check_path_owner_consistent(path: str) -> None:
    """Only checks that the path exists, as the vendor's function now does."""
    if not os.path.exists(path):
        raise RuntimeError(f"The path does not exist: {path}")


def get_torch_npu_install_path() -> str:
    """Returns the folder that holds the package."""
    return str(Path(torch_npu.__file__).parents[1])


def get_torch_npu_version() -> str:
    return torch_npu.__version__


def get_env_info() -> Any:
    return SystemEnv._make([*_PYTORCH.get_env_info(), get_torch_npu_version(), get_cann_version()])


def pretty_str(envinfo: Any) -> str:
    return (
        f"{_PYTORCH.pretty_str(_PYTORCH.SystemEnv(*envinfo[:-2]))}\n\n"
        f"Torch-npu version: {envinfo.torch_npu_version} (simulated by cardless)\n"
        f"CANN version: {envinfo.cann_version}"
    )


def get_pretty_env_info() -> str:
    return pretty_str(get_env_info())


def main() -> None:
    print(get_pretty_env_info())


if __name__ == "__main__":
    main()
