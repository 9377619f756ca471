"""The vendor's memory formats. Here a format is a tag on the storage, and moves no data.

_rules/formats.py passes the tags to results, and _rules/paths.py refuses them where the card does.
"""

from collections.abc import Sequence
from typing import Any

import torch
from _cardless_ascend import releases

from cardless import _C
from cardless._api import graphs
from cardless._checks import rules
from torch_npu.npu import npu_config
from torch_npu.npu._format import Format as Format

# The core keeps the internal formats. This attribute of a storage holds a plain one.
_TAG = "_npu_format"
# The precompiled kernel that changes formats takes these.
_ACLNN_DTYPES = (
    *(torch.int8, torch.uint8, torch.int32, torch.uint32),
    *(torch.float16, torch.bfloat16, torch.float32),
)


def base_of(layout: Format) -> Format:
    """Returns the plain format of which an internal format is a tiling."""
    if _is_nz(layout):
        return Format.ND
    if layout in (Format.NC1HWC0, Format.NC1HWC0_C04, Format.FRACTAL_Z):
        return Format.NCHW
    return Format.NCDHW if layout in (Format.NDC1HWC0, Format.FRACTAL_Z_3D) else layout


def _is_nz(layout: Format) -> bool:
    return layout.name.startswith("FRACTAL_NZ")


def converts_by_aclnn(name: str, rank: int) -> bool:
    """Returns whether a precompiled kernel converts a whole tensor to or from this format."""
    family = _C.settings().chip.family.name
    if family != "A2" or releases.imitated().cann.startswith("9.0."):
        return family == "950"
    return rank == {Format.NCHW: 4, Format.NCDHW: 5}.get(base_of(Format[name]), rank)


def _is_whole(tensor: torch.Tensor) -> bool:
    """Returns whether the tensor is all of its storage, in the shape that the storage was given."""
    _, sizes = _C.internal_format(tensor) or ("", list(tensor.shape))
    fills = tensor.is_meta or tensor.nbytes == tensor.untyped_storage().nbytes()
    return fills and tensor.is_contiguous() and sizes == list(tensor.shape)


def is_available(layout: Format, tensor: torch.Tensor) -> bool:
    """Returns whether a cast of `tensor` to this internal format gives it.

    Only the aclop path heeds `allow_internal_format`.
    """
    if _C.settings().chip.family.name == "950":
        return _is_nz(layout)
    if npu_config._allows_internal_formats():
        return True
    has_kernel = tensor.dtype in _ACLNN_DTYPES and converts_by_aclnn(layout.name, tensor.dim())
    return has_kernel and _is_whole(tensor)


def _fitted(op: str, acl_format: int, rank: int) -> Format:
    if acl_format not in list(Format) or acl_format == Format.UNDEFINED:
        raise RuntimeError(f"Unknown format {acl_format}: see torch_npu.Format.")
    layout = Format(acl_format)
    if rank < 2 and layout == Format.FRACTAL_NZ:
        rules.report("format-rank", op)
    return Format.ND if rank < 2 and base_of(layout) == Format.ND else layout


def _granted(acl_format: int, tensor: torch.Tensor) -> Format:
    """Returns the format that the card gives when it is asked to cast to `acl_format`."""
    layout = _fitted("npu_format_cast", acl_format, tensor.dim())
    if layout == Format.ND and tensor.dim() == 4 and get_npu_format(tensor) == Format.NC1HWC0:
        return Format.NCHW  # The aclop path takes a plain tensor of rank 4 for an image.
    if layout == base_of(layout):
        return layout
    is_950 = _C.settings().chip.family.name == "950"
    if not is_available(layout, tensor):
        rule = "format-not-on-950" if is_950 else "internal-format"
        rules.report(rule, "npu_format_cast", f"`acl_format` is {layout}.")
        return base_of(layout)
    # The 950 chooses the width of the tiles itself, and names it for dtypes of four bytes.
    if is_950:
        return Format.FRACTAL_NZ_C0_16 if tensor.itemsize >= 4 else Format.FRACTAL_NZ
    return layout


def _check_capture(tensor: torch.Tensor, *layouts: Format) -> None:
    """Refuses to capture a conversion between `layouts` that takes the card's aclop path."""
    internal = [layout for layout in set(layouts) if layout != base_of(layout)]
    if len(set(layouts)) == 1 or tensor.is_meta or not graphs.is_current_stream_capturing():
        return
    is_whole = _is_whole(tensor)
    if not all(is_whole and converts_by_aclnn(each.name, tensor.dim()) for each in internal):
        from torch_npu._rules import wording

        detail = f"No precompiled kernel converts `self` from {layouts[0]} to {layouts[1]}."
        phrase = wording.aclop_in_capture("npu_format_cast")
        rules.report("aclop-in-capture", "npu_format_cast", detail, phrase)


def tagged(tensor: torch.Tensor, layout: Format) -> torch.Tensor:
    is_internal = layout != base_of(layout)
    setattr(tensor.untyped_storage(), _TAG, base_of(layout))
    _C.set_internal_format(tensor, (layout.name, list(tensor.shape)) if is_internal else None)
    return tensor


def plain_tag(tensor: torch.Tensor) -> Format | None:
    """Returns the plain format that the storage was given, if it was given one."""
    return getattr(tensor.untyped_storage(), _TAG, None)


def get_npu_format(self: torch.Tensor) -> Format:
    """Returns the storage's format, which by default is the plain one for the tensor's rank."""
    if self.device.type not in ("npu", "meta"):
        raise RuntimeError(f"Expected an NPU tensor, but it is on {self.device}.")
    if internal := _C.internal_format(self):
        return Format[internal[0]]
    if (tag := plain_tag(self)) is not None:
        return tag
    return {4: Format.NCHW, 5: Format.NCDHW}.get(self.dim(), Format.ND)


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
    current, wanted = get_npu_format(self), _granted(acl_format, self)
    if current == wanted:
        return self
    if all(layout == base_of(layout) for layout in (current, wanted)):
        return tagged(self, wanted)
    _check_capture(self, current, wanted)
    with rules.lifted():
        return tagged(self.clone(), wanted)


def npu_format_cast_(
    self: torch.Tensor,
    acl_format: int | torch.Tensor,
    customize_dtype: torch.dtype | int | None = None,
    input_dtype: torch.dtype | int | None = None,
) -> torch.Tensor:
    """Changes the format in place. Given a tensor, it copies that into `self`'s format."""
    _refuse_other_dtypes(self, customize_dtype=customize_dtype, input_dtype=input_dtype)
    current = get_npu_format(self)
    if isinstance(acl_format, torch.Tensor):
        _check_capture(self, get_npu_format(acl_format), current)
        with rules.lifted():
            return self.copy_(acl_format)
    wanted = _granted(acl_format, self)
    _check_capture(self, current, wanted)
    return self if current == wanted else tagged(self, wanted)


def empty_with_format(size: Sequence[int], *, acl_format: int = 2, **options: Any) -> torch.Tensor:
    """Works as `torch.empty`, and gives a format whatever `allow_internal_format` says."""
    tensor = torch.empty(size, **{"device": "npu", **options})
    get_npu_format(tensor)
    return tagged(tensor, _fitted("empty_with_format", acl_format, tensor.dim()))
