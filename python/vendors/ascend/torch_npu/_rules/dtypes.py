"""Rules about the dtypes that the card's kernels for PyTorch's operators accept."""

import csv
import functools
from collections.abc import Iterator

import torch

from cardless._checks import tables
from cardless._checks.call_facts import CallFacts, parse_dtypes, plain
from cardless._checks.judge import Breach, Rule, is_named
from torch_npu._rules import wording
from torch_npu._rules.wording import BEFORE_A2

# For these kernels torch_npu checks the dtype itself, and raises a message of its own.
_OWN_PHRASES = {
    "aclnnSort": "Input data type should not be float64",
    "aclnnUpsampleBilinear2d": "upsample_binlinear_2d not support torch.fp64 dtypes",
    "aclnnSvd": "svd_npu only supported Float, but get",
}


@functools.cache
def _table() -> list[dict[str, str]]:
    return list(csv.DictReader(tables.lines(__file__, "dtypes.tsv"), delimiter="\t"))


@functools.cache
def _rows(op: str, overload: str) -> list[dict[str, str]]:
    return [row for row in _table() if is_named(op, overload, row["operators"].split())]


def _dtypes(call: CallFacts, argument: str) -> Iterator[torch.dtype]:
    """Yields the dtypes that the column `argument` of dtypes.tsv refers to."""
    if argument not in ("promoted", "result"):
        yield from (operand.dtype for _, operand in call.operands(argument))
    elif call.op == "cumsum" and (call["dtype"] or call.promoted) == torch.bool:
        yield torch.int64
    elif dtype := call.get("dtype") or call.promoted:
        yield dtype
    else:
        yield from (operand.dtype for _, operand in call.operands("out"))


def _unaccepted(call: CallFacts, confirmed: bool) -> Breach | None:
    """Finds an unlisted dtype whose refusal is confirmed, or one whose refusal is not."""
    for row in _rows(call.op, call.overload):
        accepted = parse_dtypes(row["accepted"]) + (
            parse_dtypes(row["on_950"]) if call.chip == "950" else []
        )
        argument = "self" if row["argument"] in ("promoted", "result") else row["argument"]
        for dtype in _dtypes(call, row["argument"]):
            if dtype in accepted or (dtype in parse_dtypes(row["confirmed"])) != confirmed:
                continue
            detail = f"It takes {', '.join(map(plain, accepted))}, but not {plain(dtype)}."
            if confirmed and row["kernel"] in _OWN_PHRASES:
                return Breach(detail, _OWN_PHRASES[row["kernel"]], "ERR01002")
            reason = wording.unlisted(argument, dtype, accepted)
            return wording.refusal(row["kernel"], reason, detail)
    return None


def runs_a_kernel(call: CallFacts) -> bool:
    """Returns whether the card launches a kernel for the call.

    It launches none to allocate, to copy contiguous memory to or from the host, or for a
    `contiguous` or `reshape` that has nothing to copy.
    """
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


def cast_of(call: CallFacts) -> set[torch.dtype]:
    """Returns the two dtypes of a copy that converts on the device, and else an empty set."""
    if call.op not in ("_to_copy", "copy_") or not runs_a_kernel(call):
        return set()
    dtypes = {operand.dtype for _, operand in call.operands()}
    dtypes.add(call.get("dtype") or call["self"].dtype)
    return dtypes if len(dtypes) > 1 else set()


def _bfloat16(call: CallFacts) -> Breach | None:
    dtypes = {operand.dtype for _, operand in call.operands()} | {call.get("dtype")}
    if torch.bfloat16 not in dtypes or not runs_a_kernel(call):
        return None
    kernel = "aclnnCast" if cast_of(call) else wording.kernel_of(call.op)
    return wording.refusal(
        kernel, wording.unlisted("self", torch.bfloat16, parse_dtypes("f16 f32"))
    )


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
        when=lambda call: not cast_of(call).isdisjoint(parse_dtypes("f8")),
        phrase="call aclnnInplaceCopy failed, error code is 561103",
        code="ERR00100",
        cause="This chip can hold float8, but cannot convert it.",
        fix="Cast on the CPU, and move the result.",
        source="Ascend/pytorch#100",
    ),
]
