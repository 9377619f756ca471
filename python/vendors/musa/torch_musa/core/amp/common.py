import torch

from cardless._api.amp import amp_definitely_not_available

__all__ = ["amp_definitely_not_available", "get_amp_supported_dtype"]


def get_amp_supported_dtype() -> list[torch.dtype]:
    """Returns fp16 and bf16. As on the card, that holds even for a chip without bf16."""
    return [torch.float16, torch.bfloat16]
