"""Random numbers."""

import functools

import torch

from cardless._api import random
from cardless._api.random import *  # noqa: F403

__all__ = [*random.__all__, "fork_rng"]

# Before PyTorch 2.13 the default is CUDA.
fork_rng = functools.partial(torch.random.fork_rng, device_type="musa")
