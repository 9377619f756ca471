"""`torch.npu`."""

import importlib as _importlib
import types as _types
from typing import Any as _Any

from cardless._api import legacy_types as _legacy_types
from cardless._api import private_names as _private_names
from cardless._api.devices import (
    can_device_access_peer,
    device_count,
    get_device_name,
    init,
    is_available,
    is_initialized,
    utilization,
)
from torch_npu.npu import (
    _backends,
    _start,
    aclnn,
    amp,
    backends,
    graphs,
    memory,
    random,
    streams,
    utils,
)
from torch_npu.npu._chip import get_device_capability, get_device_properties
from torch_npu.npu._host_functions import _launch_host_func, _subscribe_report, _unsubscribe_report
from torch_npu.npu._recovery import restart_device, stop_device
from torch_npu.npu._runtime import npurt
from torch_npu.npu._unavailable import UNAVAILABLE as _UNAVAILABLE
from torch_npu.npu.autocast_utils import *
from torch_npu.npu.backends import *
from torch_npu.npu.deterministic import *
from torch_npu.npu.graphs import *
from torch_npu.npu.memory import *
from torch_npu.npu.mstx import mstx
from torch_npu.npu.npu_config import *
from torch_npu.npu.random import *
from torch_npu.npu.streams import Event, ExternalEvent, ExternalStream, Stream, SyncLaunchStream
from torch_npu.npu.utils import *

vars().update(_legacy_types.make_types("npu"), **_UNAVAILABLE, **_private_names.NAMES)
_start.check_at_start()


__all__ = [
    name
    for name, value in vars().items()
    if name[0] != "_" and not isinstance(value, _types.ModuleType)
]


def __getattr__(name: str) -> _Any:
    if name == "npugraph_ex":  # It imports Dynamo, which takes seconds.
        return _importlib.import_module(name)
    return _private_names.late_name(__name__, name)
