"""The vendor's process-wide options. Most steer its compiler, and are only checked here."""

import enum
import os
import warnings
from collections.abc import Container
from typing import Any

import torch

from cardless import _C, set_compile_mode
from cardless._api import devices
from torch_npu.npu._dumps import finalize_dump, init_dump, set_dump

__all__ = [
    "CubeMathType",
    "are_compatible_impl_enabled",
    "config",
    "conv",
    "finalize_dump",
    "get_device_limit",
    "get_mm_bmm_format_nd",
    "get_stream_limit",
    "init_dump",
    "is_jit_compile_false",
    "matmul",
    "reset_stream_limit",
    "set_aoe",
    "set_compile_mode",
    "set_deterministic_level",
    "set_device_limit",
    "set_dump",
    "set_mm_bmm_format_nd",
    "set_op_timeout_ms",
    "set_option",
    "set_stream_limit",
    "use_compatible_impl",
]

_SWITCH = ("enable", "disable")
# This maps each option to the values that it accepts. None accepts any text.
_CHOICES: dict[str, Container[str] | None] = {
    "ACL_AICORE_NUM": [str(count) for count in range(1, 33)],
    "ACL_DEBUG_DIR": None,
    "ACL_OPTYPELIST_FOR_IMPLMODE": None,
    "ACL_OP_COMPILER_CACHE_DIR": None,
    "ACL_OP_COMPILER_CACHE_MODE": (*_SWITCH, "force"),
    "ACL_OP_DEBUG_LEVEL": tuple("01234"),
    "ACL_OP_DEBUG_OPTION": None,
    "ACL_OP_SELECT_IMPL_MODE": ("high_performance", "high_precision"),
    "ACL_PRECISION_MODE": ("allow_fp32_to_fp16", "must_keep_origin_dtype"),
    "ALLOW_CONV_HF32": _SWITCH,
    "ALLOW_INTERNAL_FORMAT": _SWITCH,
    "ALLOW_MATMUL_HF32": _SWITCH,
    "CUBE_MATH_TYPE": tuple("01234"),
    "FORCE_ACLNN_OP_LIST": None,
    "MM_BMM_ND_ENABLE": _SWITCH,
    "NPU_FUZZY_COMPILE_BLACKLIST": None,
    "OP_HOOK_ENABLE": _SWITCH,
    "STRONG_CONSISTENCY": _SWITCH,
    "jitCompile": _SWITCH,
}
_DEPRECATED = ("ACL_OP_SELECT_IMPL_MODE", "ACL_OPTYPELIST_FOR_IMPLMODE")

_options = {"ALLOW_CONV_HF32": "enable", "MM_BMM_ND_ENABLE": "enable"}
if os.environ.get("TORCH_NPU_USE_COMPATIBLE_IMPL", "").strip() == "1":
    _options["COMPATIBLE_IMPL"] = "enable"
_core_limits: dict[int | torch.Stream, dict[str, int]] = {}


def set_option(option: dict[str, Any]) -> None:
    """Checks and stores options. As with the vendor, the values in `option` become strings."""
    if not isinstance(option, dict):
        raise TypeError("npu option must be a dict.")
    for name, value in option.items():
        if name not in _CHOICES:
            raise RuntimeError(f"invalid npu option name:{name}")
        choices = _CHOICES[name]
        if choices is not None and str(value) not in choices:
            raise ValueError(f"value of {name} should be in {choices} but got {value}")
        if name in _DEPRECATED:
            warnings.warn(f"{name} will be deprecated in a future version.", stacklevel=2)
        option[name] = str(value)
    _options.update(option)
    _C.forget_verdicts()
    if "jitCompile" in option:
        set_compile_mode(option["jitCompile"] == "enable")


def _stored_option(name: str) -> str | None:
    return _options.get(name)


def _switch(name: str, enabled: object) -> None:
    _options[name] = "enable" if enabled else "disable"
    _C.forget_verdicts()  # Some rules read the options.


def is_jit_compile_false() -> bool:
    """Returns whether calls use precompiled kernels."""
    return not _C.is_jit()


def _allows_internal_formats() -> bool:
    """Returns `config.allow_internal_format`, which users can set but not read."""
    family = _C.settings().chip.family
    default = "enable" if family.internal_formats_by_default else "disable"
    # The chip that has no JIT has no internal formats either.
    return family.has_jit and _options.get("ALLOW_INTERNAL_FORMAT", default) == "enable"


def set_mm_bmm_format_nd(is_nd: bool = True) -> None:
    _switch("MM_BMM_ND_ENABLE", is_nd)


def get_mm_bmm_format_nd() -> bool:
    return _options["MM_BMM_ND_ENABLE"] == "enable"


def use_compatible_impl(is_enable: bool) -> None:
    _switch("COMPATIBLE_IMPL", is_enable)


def are_compatible_impl_enabled() -> bool:
    return _options.get("COMPATIBLE_IMPL") == "enable"


def set_deterministic_level(level: int) -> None:
    """Only checks the level, since every kernel is deterministic."""
    if level not in (0, 1, 2):
        raise ValueError(f"level must be 0, 1 or 2, not {level!r}")


def set_aoe(dump_path: str) -> None:
    """Only makes the folder, since there is no compiler whose graphs could be tuned."""
    os.makedirs(dump_path, exist_ok=True)
    warnings.warn(f"cardless writes no graphs for AOE to {dump_path}.", stacklevel=2)


def set_op_timeout_ms(timeout: int) -> None:
    """Only checks the timeout, since the host's time says nothing about the card's."""
    if not isinstance(timeout, int):
        raise TypeError(f"timeout must be a whole number of milliseconds, not {timeout!r}")
    if timeout < 0:
        raise OverflowError(f"can't convert negative value to unsigned int: timeout is {timeout}")
    if timeout >= 2**32:
        raise RuntimeError(f"Overflow when unpacking timeout: {timeout} needs over 32 bits")


def _limited(cores: dict[str, int], cube_num: int, vector_num: int) -> dict[str, int]:
    chip = _C.settings().chip
    if not (-1 <= cube_num <= chip.matrix_cores and -1 <= vector_num <= chip.vector_cores):
        raise ValueError(
            f"{chip.name} has {chip.matrix_cores} cube and {chip.vector_cores} vector cores"
        )
    asked = {"cube_core_num": cube_num, "vector_core_num": vector_num}
    return cores | {name: count for name, count in asked.items() if count != -1}


def get_device_limit(device: int) -> dict[str, int]:
    if type(device) is not int:
        raise TypeError(f"device must be an int, but got {type(device).__name__}")
    chip = _C.settings().chip
    whole = {"cube_core_num": chip.matrix_cores, "vector_core_num": chip.vector_cores}
    return _core_limits.get(devices.existing_index(device), whole)


def set_device_limit(device: int, cube_num: int = -1, vector_num: int = -1) -> None:
    _core_limits[devices.existing_index(device)] = _limited(
        get_device_limit(device), cube_num, vector_num
    )


def get_stream_limit(stream: torch.Stream) -> dict[str, int]:
    return _core_limits.get(stream, get_device_limit(stream.device_index))


def set_stream_limit(stream: torch.Stream, cube_num: int = -1, vector_num: int = -1) -> None:
    _core_limits[stream] = _limited(get_stream_limit(stream), cube_num, vector_num)


def reset_stream_limit(stream: torch.Stream) -> None:
    _core_limits.pop(stream, None)


class CubeMathType(enum.IntEnum):
    KEEP_DTYPE = 0
    ALLOW_FP32_DOWN_PRECISION = 1
    USE_FP16 = 2
    USE_HF32 = 3
    FORCE_GRP_ACC_FOR_FP32 = 4
    USE_FP32_ADD = 4


class _Config:
    __slots__ = ()
    allow_internal_format = property(fset=lambda _, value: _switch("ALLOW_INTERNAL_FORMAT", value))


class _Hf32:
    __slots__ = ("_option",)

    def __init__(self, option: str) -> None:
        self._option = option

    @property
    def allow_hf32(self) -> bool:
        return _options.get(self._option) == "enable"

    @allow_hf32.setter
    def allow_hf32(self, value: bool) -> None:
        if not isinstance(value, bool):
            raise TypeError(f"allow_hf32 must be a bool, but got {type(value).__name__}")
        _switch(self._option, value)


class _Matmul(_Hf32):
    __slots__ = ()

    @property
    def cube_math_type(self) -> CubeMathType | None:
        return (
            CubeMathType(int(_options["CUBE_MATH_TYPE"])) if "CUBE_MATH_TYPE" in _options else None
        )

    @cube_math_type.setter
    def cube_math_type(self, value: CubeMathType) -> None:
        if not isinstance(value, CubeMathType):
            raise TypeError(
                f"cube_math_type must be a CubeMathType, but got {type(value).__name__}"
            )
        set_option({"CUBE_MATH_TYPE": value.value})


config = _Config()
conv = _Hf32("ALLOW_CONV_HF32")
matmul = _Matmul("ALLOW_MATMUL_HF32")
