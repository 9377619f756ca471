"""The vendor's entry point of FSDP2. Its changes to PyTorch's only save memory and time."""

from torch.distributed.fsdp import fully_shard

__all__ = ["fully_shard"]
