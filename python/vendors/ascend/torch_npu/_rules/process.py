"""Rules that no operator call breaks. The code that detects each one calls `rules.report`."""

from cardless._checks.judge import Rule, fork_rule, host_tensor_rule

RULES = [
    fork_rule("Ascend/pytorch: npu/__init__.py"),
    Rule(
        name="format-rank",
        severity="warning",
        ops="",
        place="`npu_format_cast`, `empty_with_format`",
        phrase="Cannot create tensor with NZ format while dim < 2, tensor will be created with ND "
        "format.",
        cause="`acl_format` is NZ, which only a tensor of two or more dimensions can have.",
        fix="Cast only matrices to NZ, and leave out vectors such as biases.",
        source="Ascend/pytorch: InferFormat.cpp",
    ),
    Rule(
        name="internal-format",
        severity="warning",
        ops="",
        place="`npu_format_cast`",
        phrase="Cannot create tensor with internal format while allow_internal_format=False, "
        "tensor will be created with base format.",
        cause="Internal formats are switched off, so `acl_format` gives a plain format. On A2 that "
        "holds only for views, and for the ranks and dtypes that no precompiled kernel converts.",
        fix="Set `torch.npu.config.allow_internal_format = True` first.",
        source="Ascend/pytorch: TensorFactories.cpp",
    ),
    Rule(
        name="format-not-on-950",
        severity="error",
        ops="",
        place="`npu_format_cast` on the 950",
        phrase="call aclnnNpuFormatCastCalculateSizeAndFormat failed",
        code="ERR00100",
        cause="The only internal format that `npu_format_cast` gives on this chip is FRACTAL_NZ.",
        fix="Leave the tensor in its plain format.",
        source="ops-math: conversion/npu_format_cast",
    ),
    Rule(
        name="gather-group-dst",
        severity="error",
        ops="",
        place="`torch.distributed.gather`",
        error=TypeError,
        phrase="_gather() got an unexpected keyword argument 'group_dst'",
        cause="The vendor replaces `torch.distributed.gather` by one that lacks `group_dst`.",
        fix="Pass `dst=dist.get_global_rank(group, group_dst)`.",
        source="Ascend/pytorch: distributed/distributed_c10d.py",
    ),
    host_tensor_rule("triton-lang/triton: driver.py"),
    Rule(
        name="triton-compiler",
        severity="error",
        ops="",
        place="A Triton launch",
        cause="The card's compiler refuses this Triton kernel.",
        fix="For `ub overflow` and other overflows, make the blocks smaller or loop over parts of "
        "them. For other errors, rewrite the operation that the compiler names.",
        source="triton-lang/triton-ascend: its own compiler, bishengir-compile",
    ),
    Rule(
        name="triton-grid",
        severity="error",
        ops="",
        place="A Triton launch",
        cause="The card cannot launch this grid.",
        fix="Launch fewer programs, and let each loop over several blocks.",
        source="triton-lang/triton-ascend: launcher_args.h; hicann/runtime: api_error.cc",
    ),
]
