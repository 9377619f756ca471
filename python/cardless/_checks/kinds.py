"""The kinds of bug that are found while kernels run. They are the same for every vendor."""

from typing import NamedTuple

from cardless._checks.findings import Severity


class Kind(NamedTuple):
    """The name and wording of the findings about one kind of bug."""

    name: str
    severity: Severity
    cause: str
    fix: str


_WRITE_FIRST = "Write all of the tensor first, or allocate it with `torch.zeros`."

# The keys are the values of `_C.Hazard.kind`.
KINDS = {
    "race": Kind(
        "stream-race",
        "error",
        "Nothing orders the work of the two streams, so the result depends on timing.",
        "Call `later_stream.wait_stream(earlier_stream)` between the two lines, or wait for an "
        "event. After a collective with `async_op=True`, call `work.wait()`.",
    ),
    "reuse": Kind(
        "reused-block",
        "error",
        "The tensor was freed, and its memory given to another, while that stream may still use "
        "it.",
        "Call `tensor.record_stream(stream)` where the other stream uses the tensor.",
    ),
    "host": Kind(
        "pinned-race",
        "error",
        "A copy with `non_blocking=True` returns before it is done.",
        "Call `stream.synchronize()` or `event.synchronize()` between the two lines.",
    ),
    "value": Kind(
        "unwritten-value",
        "error",
        "Memory from `empty` holds whatever was there before.",
        _WRITE_FIRST,
    ),
    "choice": Kind(
        "unwritten-index",
        "error",
        "Memory from `empty` holds whatever was there before, which may be out of range.",
        _WRITE_FIRST,
    ),
    "programs": Kind(
        "program-race",
        "error",
        "The programs of a Triton kernel run in any order, so the result depends on timing.",
        "Give each program its own elements, use an atomic, or split the kernel into two launches.",
    ),
    "stray": Kind(
        "stray-load",
        "note",
        "That is out of bounds, but nothing that the program stores depends on the value.",
        "Mask the load. On the card it faults if the tensor lies at the end of mapped memory.",
    ),
    "placeholder": Kind(
        "dry-run-value",
        "note",
        "A dry run did not compute it, so it reads as 0, or False.",
        "If the program branches on it, check that a real run would go the same way.",
    ),
    "bound": Kind(
        "dry-run-size",
        "note",
        "A dry run takes its upper bound, or 0 if it has none.",
        "A real run may need other amounts of memory from here on.",
    ),
    "tag": Kind(
        "message-tag",
        "warning",
        "The card ignores tags, and delivers the messages between two ranks in the order of the "
        "calls.",
        "Receive the messages in the order in which they are sent, and give a send and its receive "
        "the same tag.",
    ),
    "saturation": Kind(
        "saturation",
        "warning",
        "This chip gives the largest number for infinity, and 0 for NaN.",
        "Compute in float32 or scale the values, and test with `npu_check_overflow`, not `isinf`.",
    ),
}
