import torch

from cardless._api.amp import amp_definitely_not_available

__all__ = ["amp_definitely_not_available", "get_amp_supported_dtype"]


def get_amp_supported_dtype() -> list[torch.dtype]:
    """As on the card, it names bfloat16 even where the chip cannot compute in it."""
    return [torch.float16, torch.bfloat16]
