"""Rules that no operator call breaks. The code that detects each one calls `rules.report`."""

from cardless._checks.judge import Rule, fork_rule

RULES = [
    fork_rule("Ascend/pytorch: npu/__init__.py"),
    Rule(
        name="internal-format",
        severity="warning",
        ops="",
        phrase="Cannot create tensor with internal format while allow_internal_format=False, "
        "tensor will be created with base format.",
        cause="Internal formats are switched off.",
        fix="Set `torch.npu.config.allow_internal_format = True` first.",
        source="Ascend/pytorch: TensorFactories.cpp",
    ),
]
