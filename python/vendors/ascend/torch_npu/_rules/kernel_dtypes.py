"""Rules about the dtypes that the card's kernels check for, which dtypes.tsv lists."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import torch

from cardless._checks import tables
from cardless._checks.call_facts import CallFacts, parse_dtypes, plain
from cardless._checks.judge import Breach, Rule, is_named
from torch_npu._rules import kernels, paths, wording
from torch_npu._rules.dtypes import runs_on_host

_MEAN = 1  # This is a loss's `reduction`.
# For these kernels torch_npu checks the dtype itself, and raises a message of its own.
_OWN_PHRASES = {
    "sort.stable": "Input data type should not be float64",
    "sort.values_stable": "Input data type should not be float64",
    "upsample_bilinear2d": "upsample_binlinear_2d not support torch.fp64 dtypes",
    "_linalg_svd": "svd_npu only supported Float, but get",
}
# The card has its own backward passes for `renorm`, `stft` and `fftshift`. PyTorch's have these
# nodes, in that order, whose calls the card therefore never makes.
_OWN_BACKWARD_PASSES = ("RenormBackward", "AsStridedBackward", "RollBackward")
# The vendor's operators whose names start so only move or convert values, and do take float64.
_TAKE_FLOAT64 = (
    *("npu_broadcast", "npu_confusion_transpose", "npu_dtype_cast", "npu_gather_", "npu_indexing"),
    *("npu_index_add", "npu_pad", "npu_scatter_nd", "npu_slice", "npu_transpose", "scatter_update"),
)


class Row(NamedTuple):
    """One line of dtypes.tsv, whose header describes the columns."""

    operators: str
    kernels: str
    arguments: str
    on_a2: str
    on_910a: str
    on_310p: str
    on_950: str
    same: str
    skips_empty: str
    source: str

    def changes_on(self, chip: str) -> str:
        return {"910A": self.on_910a, "310P": self.on_310p, "950": self.on_950}.get(chip, "")

    def accepted_on(self, chip: str) -> list[torch.dtype]:
        """Returns the chip's list, or A2's if the source does not give it."""
        if (changes := self.changes_on(chip)) == "none":
            return []
        added, removed = (
            parse_dtypes(" ".join(each[1:] for each in changes.split() if each[0] == sign))
            for sign in "+-"
        )
        if chip in wording.BEFORE_A2:
            removed.append(torch.bfloat16)
        return [dtype for dtype in parse_dtypes(self.on_a2) + added if dtype not in removed]

    def kernel_for(self, op: str) -> str:
        return self.kernels.split()[-1 if op.endswith("_") else 0]


@functools.cache
def table() -> dict[str, list[Row]]:
    """Returns the rows by operator, under its name without a final underscore or an overload."""
    rows: dict[str, list[Row]] = {}
    for line in tables.lines(__file__, "dtypes.tsv")[1:]:
        row = Row(*line.split("\t"))
        for op in {name.partition(".")[0].rstrip("_") for name in row.operators.split()}:
            rows.setdefault(op, []).append(row)
    return rows


def rows_of(call: CallFacts) -> list[Row]:
    """Returns the rows of the kernel that the card would run for the call."""
    rows = table().get(call.op.rstrip("_"), []) if call.name.startswith("aten::") else []
    rows = [row for row in rows if is_named(call.op, call.overload, row.operators.split())]
    return rows if rows and not runs_on_host(call) else []


def _result_dtype(call: CallFacts) -> torch.dtype | None:
    if getattr(call.get("device"), "type", "") == "cpu":
        return None
    if given := call.get("dtype") or next((out.dtype for _, out in call.operands("out")), None):
        return given
    if call.op in ("sum", "cumsum") and (dtype := call.promoted):
        return dtype if dtype.is_floating_point or dtype.is_complex else torch.int64
    return call.promoted


def _dtypes(call: CallFacts, row: Row) -> Iterator[tuple[str, str, torch.dtype]]:
    """Yields each dtype that a row applies to, with the kernel's and our words for its holder."""
    for argument in row.arguments.split():
        if argument == "promoted" and call.promoted:
            names = " and ".join(f"`{name}`" for name, _ in call.tensors() if name != "out")
            yield "self", f"The common dtype of {names}", call.promoted
        elif argument == "result" and (dtype := _result_dtype(call)):
            yield "self", "The result's `dtype`", dtype
        else:
            yield from ((name, f"`{name}`", each.dtype) for name, each in call.operands(argument))


def _escapes(call: CallFacts, row: Row) -> bool:
    """Returns whether the card would never make the row's check for this call."""
    if row.skips_empty and any(not tensor.numel for _, tensor in call.operands()):
        # The kernel of `cat` only leaves the empty tensors out.
        return call.op != "cat" or not any(tensor.numel for _, tensor in call.operands("tensors"))
    return call.autograd_node.startswith(_OWN_BACKWARD_PASSES)


def _unlisted(call: CallFacts, row: Row, accepted: list[torch.dtype]) -> Breach | None:
    for name, subject, dtype in _dtypes(call, row):
        # The rule `bfloat16` speaks for the chips that lack that dtype altogether.
        if dtype in accepted or (dtype == torch.bfloat16 and call.chip in wording.BEFORE_A2):
            continue
        takes = ", ".join(map(plain, accepted)) or "no dtype"
        detail = f"{subject} is {plain(dtype)}, and on this chip the kernel takes {takes}."
        phrase = _OWN_PHRASES.get(call.op) or _OWN_PHRASES.get(f"{call.op}.{call.overload}")
        if phrase and (dtype == torch.float64 or call.op == "_linalg_svd"):
            return Breach(detail, phrase, "ERR01002")
        reason = wording.unlisted(name, dtype, accepted)
        return wording.refusal(row.kernel_for(call.op), reason, detail)
    return None


def unlike(name: str, dtype: torch.dtype, other: str, other_dtype: torch.dtype) -> str:
    """Returns the reason that an aclnn kernel gives for rejecting two different dtypes."""
    return (
        "Expected both tensors to have same dtype, but found "
        f"{name} {wording.acl(dtype)} and {other} {wording.acl(other_dtype)}."
    )


def _mismatched(call: CallFacts, row: Row) -> Breach | None:
    operands = list(call.operands(*row.same.split())) if row.same else []
    for name, operand in operands[1:]:
        first_name, first = operands[0]
        if operand.dtype != first.dtype:
            return wording.refusal(
                row.kernel_for(call.op),
                unlike(name, operand.dtype, first_name, first.dtype),
                f"`{name}` is {plain(operand.dtype)}, but needs the dtype of `{first_name}`, "
                f"which is {plain(first.dtype)}.",
            )
    return None


def _refused(call: CallFacts, is_certain: bool) -> Breach | None:
    """Finds a dtype that the card is certain to refuse, or one that it may refuse."""
    for row in rows_of(call):
        accepted = row.accepted_on(call.chip)
        breach = _unlisted(call, row, accepted) or _mismatched(call, row)
        if not breach or _escapes(call, row):
            continue
        is_aclop = bool(paths.aclop_reason(call))
        if is_certain != (not is_aclop and row.changes_on(call.chip) != "?"):
            continue
        if is_aclop:
            # The checks of that path are not public. What any aclnn kernel takes is let pass.
            breach = _unlisted(call, row, list(dict.fromkeys(accepted + row.accepted_on("A2"))))
        if breach:
            return breach
    return None


def _float64_of_vendor(call: CallFacts, is_certain: bool) -> Breach | None:
    """The plugins for the vendor's own operators take float64, but their kernels do not."""
    names = [name for name, tensor in call.operands() if tensor.dtype == torch.float64]
    # A user's own plugin may also be in the namespace `npu`, but is not in the vendor's table.
    is_vendors = call.name.startswith("atb::") or (
        call.name.startswith("npu::") and paths.paths_of(call) is not None
    )
    if not names or not is_vendors or not kernels.computes(call):
        return None
    if call.op.lstrip("_").startswith(_TAKE_FLOAT64) or is_certain == bool(
        paths.aclop_reason(call)
    ):
        return None
    reason = f"Tensor {names[0]} not implemented for {wording.acl(torch.float64)}."
    return wording.refusal(wording.kernel_of(call.op), reason, f"`{names[0]}` is float64.")


def _averages_integers(call: CallFacts) -> bool:
    are_integers = all(tensor.dtype == torch.int64 for _, tensor in call.operands())
    return are_integers and call["reduction"] == _MEAN


_CAST = "Cast the tensor to a dtype that the op takes, such as float32, and the result back."

RULES = [
    Rule(
        name="dtype",
        severity="error",
        when=lambda call: _refused(call, True) or _float64_of_vendor(call, True),
        cause="The card's kernel refuses this dtype.",
        fix=_CAST,
        source="each row of dtypes.tsv; for float64 in the vendor's operators, their definitions",
    ),
    Rule(
        name="documented-dtype",
        severity="warning",
        when=lambda call: _refused(call, False) or _float64_of_vendor(call, False),
        cause="The card's precompiled kernel does not list this dtype. This call gets another "
        "kernel, such as the JIT's, whose checks are not public, so the card may refuse it.",
        fix=_CAST,
        source="each row of dtypes.tsv; for float64 in the vendor's operators, their definitions",
    ),
    Rule(
        name="documented-dtype",
        severity="warning",
        ops="l1_loss",
        when=_averages_integers,
        cause="The vendor's page lists int64 for `self` and `target`, but the kernel's source "
        "refuses to take their mean.",
        fix=_CAST,
        source="hicann/ops-nn: loss/lp_loss; Ascend/pytorch: torch-nn-functional.md",
    ),
]
