"""Stops and restarts a device after a fault. `cardless.debug.inject_device_fault` causes one."""

import warnings

import torch

from cardless import _C
from cardless._api import devices, faults, process_groups


def _error(reason: str, code: int) -> str:
    return f"NPU function error: {reason}, error code is {code}"


_UNSAFE = (
    "There is unsafe data in the input tensor. It is from before the device was restarted: copy "
    "new values into it, or make it anew."
)
# These are the results of `check_uce_in_memory`.
_NO_ERROR, _OUTSIDE_TENSORS, _IN_FREED_MEMORY, _IN_LIVE_TENSOR = range(4)
_checks_tensors = False

faults.errors.update(
    {
        "uce": _error("UCE ERROR", 507053),
        "hbm-ecc": _error("HBM MULTI BIT ECC ERROR", 507054),
        "suspect-memory": _error("SUSPECT MEM ERROR", 507055),
        "link": _error("HCCS LINK ERROR", 507056),
    }
)


def stop_device(device_id: int) -> int:
    """Makes all work on the device raise FORCE STOP, and ends the collectives that wait."""
    error = _error("FORCE STOP", 107022)
    _C.halt_device(devices.checked_index(device_id), f"{error}\n`stop_device` has stopped it.")
    for group in process_groups.open_groups:
        group._core.leave(f"was stopped, and needs reinit_process_group. {error}")
    return 0


def restart_device(
    device_id: int, rebuild_all_resources: bool = False, disable_tensor_unsafe_check: bool = False
) -> None:
    """Lets the device run again. `rebuild_all_resources` also marks its tensors as unsafe."""
    device = devices.checked_index(device_id)
    _C.restart_device(device)
    faults.pending.pop(device, None)
    if rebuild_all_resources and not disable_tensor_unsafe_check:
        mark_all_npu_tensor_unsafe(device)
        set_npu_tensor_unsafe_check_flag(True)


def check_uce_in_memory(device_id: int) -> int:
    """Returns 0 if there is no memory error, 3 if it is in a live tensor, 2 if it is in one that
    was freed, and 1 if it is outside the tensors.
    """
    fault = faults.pending.get(devices.checked_index(device_id))
    if fault is None or fault.name not in ("uce", "hbm-ecc"):
        return _NO_ERROR
    if fault.name == "hbm-ecc":
        return _IN_LIVE_TENSOR
    if fault.storage is None:
        return _OUTSIDE_TENSORS
    return _IN_FREED_MEMORY if fault.storage() is None else _IN_LIVE_TENSOR


def stress_detect(detect_type: str = "aic") -> int:
    """Returns 0 for a sound device, 2 for one with a fault, and 1 if the test cannot run."""
    if detect_type not in ("aic", "hccs"):
        warnings.warn(
            f"`detect_type` is {detect_type!r}, but may be 'aic' or 'hccs'.", stacklevel=2
        )
        return 1
    if detect_type == "hccs" and not torch.distributed.is_initialized():
        warnings.warn("The test of the links needs init_process_group first.", stacklevel=2)
        return 1
    fault = faults.pending.get(devices.current_device())
    return 2 if fault and (fault.name == "link") == (detect_type == "hccs") else 0


def _storage(storage: object) -> torch.UntypedStorage | torch.TypedStorage:
    if not isinstance(storage, torch.UntypedStorage | torch.TypedStorage):
        raise RuntimeError(f"Expected a storage, but got {type(storage).__name__}.")
    return storage


def _storage_of(tensor: object) -> torch.UntypedStorage:
    if not isinstance(tensor, torch.Tensor):
        raise RuntimeError(f"Expected a tensor, but got {type(tensor).__name__}.")
    return tensor.untyped_storage()


def mark_all_npu_tensor_unsafe(device: int) -> None:
    _C.mark_all_suspect(devices.checked_index(device))


def check_npu_storage_is_safe(storage_obj: torch.UntypedStorage | torch.TypedStorage) -> bool:
    return not _C.is_suspect(_storage(storage_obj))


def check_npu_tensor_is_safe(tensor_obj: torch.Tensor) -> bool:
    return check_npu_storage_is_safe(_storage_of(tensor_obj))


def update_npu_storage_to_safe(storage_obj: torch.UntypedStorage | torch.TypedStorage) -> None:
    _C.clear_suspect(_storage(storage_obj))


def update_npu_tensor_to_safe(tensor_obj: torch.Tensor) -> None:
    update_npu_storage_to_safe(_storage_of(tensor_obj))


def set_npu_tensor_unsafe_check_flag(flag: bool) -> None:
    """Sets whether an operator raises for a tensor that is marked as unsafe."""
    global _checks_tensors
    _checks_tensors = flag
    _C.refuse_suspects(_UNSAFE if flag else "")


def get_npu_tensor_unsafe_check_flag() -> bool:
    return _checks_tensors
