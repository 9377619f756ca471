"""`python -m torch_npu.utils.collect_env` prints the versions, for a bug report."""

from torch.utils import collect_env

import torch_npu
from torch_npu.npu.utils import get_cann_version

__all__ = ["get_cann_version", "get_pretty_env_info", "get_torch_npu_version", "main"]


def get_torch_npu_version() -> str:
    return torch_npu.__version__


def get_pretty_env_info() -> str:
    """Returns PyTorch's report, followed by the card's versions."""
    return (
        f"{collect_env.get_pretty_env_info()}\n\n"
        f"Torch-npu version: {get_torch_npu_version()} (simulated by cardless)\n"
        f"CANN version: {get_cann_version()}"
    )


def main() -> None:
    print(get_pretty_env_info())


if __name__ == "__main__":
    main()
