"""`torch.npu.random`."""

from cardless._api import random
from cardless._api.random import *  # noqa: F403

__all__ = random.__all__
