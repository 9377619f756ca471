"""The vendor's function behind `nn.SyncBatchNorm`. PyTorch's own runs on the simulated card."""

from torch.nn.modules._functions import SyncBatchNorm

__all__ = ["SyncBatchNorm"]
