"""The dtypes that each kernel takes."""

import csv
import functools
from collections.abc import Iterator

import torch

from cardless._checks import tables
from cardless._checks.rules import Breach, Call, Rule, is_named, plain
from torch_npu._rules import wording
from torch_npu._rules.wording import BEFORE_A2

FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
_NAMES = {
    "bool": [torch.bool],
    **{f"u{bits}": [getattr(torch, f"uint{bits}")] for bits in (8, 16, 32, 64)},
    **{f"i{bits}": [getattr(torch, f"int{bits}")] for bits in (8, 16, 32, 64)},
    **{f"f{bits}": [getattr(torch, f"float{bits}")] for bits in (16, 32, 64)},
    **{f"c{bits}": [getattr(torch, f"complex{bits}")] for bits in (32, 64, 128)},
    "bf16": [torch.bfloat16],
    "f8": list(FLOAT8),
}
# These refuse before they call a kernel.
_OWN_PHRASES = {
    "aclnnSort": "Input data type should not be float64",
    "aclnnUpsampleBilinear2d": "upsample_binlinear_2d not support torch.fp64 dtypes",
    "aclnnSvd": "svd_npu only supported Float, but get",
}


def parse(names: str) -> list[torch.dtype]:
    return [dtype for name in names.split() for dtype in _NAMES[name]]


@functools.cache
def _table() -> list[dict[str, str]]:
    return list(csv.DictReader(tables.lines(__file__, "dtypes.tsv"), delimiter="\t"))


@functools.cache
def _rows(op: str, overload: str) -> list[dict[str, str]]:
    return [row for row in _table() if is_named(op, overload, row["operators"].split())]


def _dtypes(call: Call, argument: str) -> Iterator[torch.dtype]:
    if argument not in ("promoted", "result"):
        yield from (operand.dtype for _, operand in call.operands(argument))
    elif call.op == "cumsum" and (call["dtype"] or call.promoted) == torch.bool:
        yield torch.int64
    elif dtype := call.arguments.get("dtype") or call.promoted:
        yield dtype
    else:
        yield from (operand.dtype for _, operand in call.operands("out"))


def _unaccepted(call: Call, confirmed: bool) -> Breach | None:
    for row in _rows(call.op, call.overload):
        accepted = parse(row["accepted"]) + (parse(row["on_950"]) if call.chip == "950" else [])
        argument = "self" if row["argument"] in ("promoted", "result") else row["argument"]
        for dtype in _dtypes(call, row["argument"]):
            if dtype in accepted or (dtype in parse(row["confirmed"])) != confirmed:
                continue
            detail = f"It takes {', '.join(map(plain, accepted))}, but not {plain(dtype)}."
            if confirmed and row["kernel"] in _OWN_PHRASES:
                return Breach(detail, _OWN_PHRASES[row["kernel"]], "ERR01002")
            reason = wording.unlisted(argument, dtype, accepted)
            return wording.refusal(row["kernel"], reason, detail)
    return None


def runs_a_kernel(call: Call) -> bool:
    """An allocation does not, nor a plain copy to or from the host, nor one of nothing."""
    if call.name.startswith(("card::", "aten::empty", "aten::new_empty", "aten::_local_scalar")):
        return False
    operands = [operand for _, operand in call.operands()]
    if call.op in ("contiguous", "reshape"):
        return not all(operand.is_contiguous for operand in operands)
    if call.op == "_to_copy":
        crosses = call["device"] is not None and (call["device"].type == "cpu" or not operands)
    else:
        crosses = call.op in ("copy_", "_copy_from") and len(operands) < 2
    return not (crosses and all(operand.is_contiguous for operand in operands))


def cast_of(call: Call) -> set[torch.dtype]:
    """The two dtypes of a copy that converts on the device."""
    if call.op not in ("_to_copy", "copy_") or not runs_a_kernel(call):
        return set()
    dtypes = {operand.dtype for _, operand in call.operands()}
    dtypes.add(call.arguments.get("dtype") or call["self"].dtype)
    return dtypes if len(dtypes) > 1 else set()


def _bfloat16(call: Call) -> Breach | None:
    dtypes = {operand.dtype for _, operand in call.operands()} | {call.arguments.get("dtype")}
    if torch.bfloat16 not in dtypes or not runs_a_kernel(call):
        return None
    kernel = "aclnnCast" if cast_of(call) else wording.kernel_of(call.op)
    return wording.refusal(kernel, wording.unlisted("self", torch.bfloat16, parse("f16 f32")))


_CAST = "Cast the tensor to a dtype that the op takes, such as float32, and the result back."

RULES = [
    Rule(
        name="float64-cast",
        severity="warning",
        ops="_to_copy",
        when=lambda call: (
            call["dtype"] == torch.float64 != call["self"].dtype
            and call["device"] is None
            and call["layout"] is None
        ),
        instead={"dtype": torch.float32},
        phrase="Device do not support double dtype now, dtype cast replace with float.",
        cause="A cast to float64 on the card gives float32.",
        fix="Ask for float32, or move the tensor to the CPU before the cast. In place of "
        "`torch.amp.GradScaler`, which makes this cast, use `torch.npu.amp.GradScaler`.",
        source="Ascend/pytorch: ToKernelNpu.cpp",
    ),
    Rule(
        name="dtype",
        severity="error",
        when=lambda call: _unaccepted(call, confirmed=True),
        cause="The card's kernel refuses this dtype.",
        fix=_CAST,
        source="each row of dtypes.tsv",
    ),
    Rule(
        name="documented-dtype",
        severity="warning",
        when=lambda call: _unaccepted(call, confirmed=False),
        cause="The vendor does not list this dtype for the op, so the card may refuse it.",
        fix=_CAST,
        source="each row of dtypes.tsv",
    ),
    Rule(
        name="bfloat16",
        severity="error",
        chips=BEFORE_A2,
        when=_bfloat16,
        cause="This chip has no bfloat16.",
        fix="Use float16 unless `torch.npu.is_bf16_supported()`.",
        source="hiyouga/LlamaFactory#4165, #4339",
    ),
    Rule(
        name="float8-cast",
        severity="error",
        ops="_to_copy copy_",
        chips=wording.BEFORE_950,
        when=lambda call: not cast_of(call).isdisjoint(FLOAT8),
        phrase="call aclnnInplaceCopy failed, error code is 561103",
        code="ERR00100",
        cause="This chip can hold float8, but cannot convert it.",
        fix="Cast on the CPU, and move the result.",
        source="Ascend/pytorch#100",
    ),
]
