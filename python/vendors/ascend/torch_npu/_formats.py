"""The vendor's memory formats. Here a format is only a tag on the storage, and moves no data."""

import enum
from collections.abc import Sequence
from typing import Any

import torch

from cardless import _C
from cardless._checks import rules
from torch_npu.npu import npu_config


class Format(enum.IntEnum):
    """The formats, with the numbers that the toolkit gives them."""

    UNDEFINED = -1
    NCHW = 0
    NHWC = 1
    ND = 2
    NC1HWC0 = 3
    FRACTAL_Z = 4
    NC1HWC0_C04 = 12
    HWCN = 16
    NDHWC = 27
    FRACTAL_NZ = 29
    NCDHW = 30
    NDC1HWC0 = 32
    FRACTAL_Z_3D = 33
    NC = 35
    NCL = 47
    FRACTAL_NZ_C0_16 = 50
    FRACTAL_NZ_C0_32 = 51
    FRACTAL_NZ_C0_2 = 52
    FRACTAL_NZ_C0_4 = 53
    FRACTAL_NZ_C0_8 = 54

    def __str__(self) -> str:
        return self.name


_TAG = "_npu_format"


def _base_of(layout: Format) -> Format:
    """Returns the plain format of which an internal format is a tiling."""
    if layout.name.startswith("FRACTAL_NZ"):
        return Format.ND
    if layout in (Format.NC1HWC0, Format.NC1HWC0_C04, Format.FRACTAL_Z):
        return Format.NCHW
    return Format.NCDHW if layout in (Format.NDC1HWC0, Format.FRACTAL_Z_3D) else layout


def _granted(acl_format: int, rank: int) -> Format:
    """Returns the format that the card gives when it is asked for `acl_format`."""
    if acl_format not in list(Format) or acl_format == Format.UNDEFINED:
        raise RuntimeError(f"Unknown format {acl_format}: see torch_npu.Format.")
    layout = Format(acl_format)
    if layout != _base_of(layout) and not npu_config._allows_internal_formats():
        rules.report("internal-format", "npu_format_cast", f"It asks for {layout}.")
        return _base_of(layout)
    return Format.ND if rank < 2 and _base_of(layout) == Format.ND else layout


def tagged(tensor: torch.Tensor, layout: Format) -> torch.Tensor:
    setattr(tensor.untyped_storage(), _TAG, layout)
    _C.set_tiled(tensor, layout != _base_of(layout))
    return tensor


def get_npu_format(self: torch.Tensor) -> Format:
    """Returns the storage's format, which by default is the plain one for the tensor's rank."""
    if self.device.type not in ("npu", "meta"):
        raise RuntimeError(f"Expected an NPU tensor, but it is on {self.device}.")
    plain = {4: Format.NCHW, 5: Format.NCDHW}.get(self.dim(), Format.ND)
    return getattr(self.untyped_storage(), _TAG, plain)


def _refuse_other_dtypes(tensor: torch.Tensor, **dtypes: object) -> None:
    for name, dtype in dtypes.items():
        if dtype not in (None, tensor.dtype):
            raise NotImplementedError(
                f"cardless tiles a tensor only by its own dtype, {tensor.dtype}, but `{name}` is "
                f"{dtype}."
            )


def npu_format_cast(
    self: torch.Tensor,
    acl_format: int | torch.Tensor,
    customize_dtype: torch.dtype | int | None = None,
    input_dtype: torch.dtype | int | None = None,
) -> torch.Tensor:
    """Returns `self` in the given format, or in that of another tensor.

    Between plain formats it only changes the tag of `self`, and otherwise it copies.
    """
    _refuse_other_dtypes(self, customize_dtype=customize_dtype, input_dtype=input_dtype)
    if isinstance(acl_format, torch.Tensor):
        acl_format = get_npu_format(acl_format)
    current, wanted = get_npu_format(self), _granted(acl_format, self.dim())
    relabels = current == wanted or all(f == _base_of(f) for f in (current, wanted))
    return tagged(self if relabels else self.clone(), wanted)


def npu_format_cast_(
    self: torch.Tensor,
    acl_format: int | torch.Tensor,
    customize_dtype: torch.dtype | int | None = None,
    input_dtype: torch.dtype | int | None = None,
) -> torch.Tensor:
    """Changes the format in place. Given a tensor, it copies that into `self`'s format."""
    _refuse_other_dtypes(self, customize_dtype=customize_dtype, input_dtype=input_dtype)
    get_npu_format(self)
    if isinstance(acl_format, torch.Tensor):
        return self.copy_(acl_format)
    return tagged(self, _granted(acl_format, self.dim()))


def empty_with_format(size: Sequence[int], *, acl_format: int = 2, **options: Any) -> torch.Tensor:
    """Works as `torch.empty`, and tags the result with a format."""
    return npu_format_cast_(torch.empty(size, **{"device": "npu", **options}), acl_format)
