"""The functions that rebuild what another process has sent."""

from cardless._api.shared_events import rebuild_event as rebuild_npu_event
from cardless._api.sharing import rebuild_tensor as rebuild_npu_tensor

__all__ = ["rebuild_npu_event", "rebuild_npu_tensor"]

# Pickles name the functions as the vendor's do, since a receiver may allow only known modules.
for _name in __all__:
    globals()[_name].__module__, globals()[_name].__qualname__ = __name__, _name
