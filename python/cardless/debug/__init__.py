"""Finds the operator at which a program goes wrong, on either vendor's device."""

from cardless._api.faults import inject_device_fault
from cardless.debug._faults import InjectFault
from cardless.debug._modes import CompareWithCPU, NanInfTracker
from cardless.debug._modules import ModuleInfo, open_module_tracker
from cardless.debug._replay import compare_for_single_op, nan_inf_track_for_single_op

__all__ = [
    "CompareWithCPU",
    "InjectFault",
    "ModuleInfo",
    "NanInfTracker",
    "compare_for_single_op",
    "inject_device_fault",
    "nan_inf_track_for_single_op",
    "open_module_tracker",
]
