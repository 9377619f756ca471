"""Random numbers."""

from torch.random import fork_rng

from cardless._api import random
from cardless._api.random import *  # noqa: F403

__all__ = [*random.__all__, "fork_rng"]
