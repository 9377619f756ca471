"""Re-exports `cardless.debug` under the vendor's name."""

from cardless.debug import *  # noqa: F403
from cardless.debug import __all__ as __all__
