"""The vendor's name for `cardless.debug`."""

from cardless.debug import *  # noqa: F403
from cardless.debug import __all__ as __all__
