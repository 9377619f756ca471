"""Which ops the card has a kernel for."""

from cardless._checks.call_facts import CallFacts
from cardless._checks.judge import Breach, Rule
from torch_musa._rules import KERNELS


def _is_missing(call: CallFacts) -> Breach | None:
    if name := KERNELS.lacking(call.name, call.overload):
        return Breach(phrase=f"Could not run '{name}' with arguments from the 'musa' backend.")
    return None


def _fused_adam(call: CallFacts) -> Breach:
    name = "AdamW" if "adamw" in call.op else "Adam"
    own = f"torch_musa.optim.Fused{name}"
    return Breach(phrase=f"torch.optim.{name}(fused=True) is not supported, try {own} instead")


RULES = [
    Rule(
        name="missing-operator",
        severity="error",
        when=_is_missing,
        error=NotImplementedError,
        cause="The card has no kernel, and torch_musa does not fall back to the CPU.",
        fix="Write it with ops that the card has, or move its tensors to the CPU and back.",
        source="MooreThreads/torch_musa: musa_functions.yaml; operators.txt",
    ),
    Rule(
        name="fused-adam",
        severity="error",
        ops="_fused_adam _fused_adamw",
        when=_fused_adam,
        cause="The card's kernel for PyTorch's fused Adam only raises.",
        fix='Use `torch_musa.optim`, or `fused=False`. For a `Trainer`, `optim="adamw_torch"`.',
        source="MooreThreads/torch_musa: FusedAdam.cpp",
    ),
    Rule(
        name="fp8-matmul",
        severity="error",
        ops="_scaled_mm",
        chips=("qy1", "qy2"),
        phrase="torch._scaled_mm on MUSA is only supported on devices with compute capability "
        ">= 3.1",
        cause="Only the S5000 multiplies fp8.",
        fix="Cast the factors to float16, or set `CARDLESS_SOC` to `MTT S5000`.",
        source="MooreThreads/torch_musa: Matmul.cpp",
    ),
    Rule(
        name="graphs-absent",
        severity="error",
        ops="",
        chips=("qy1",),
        cause="This chip has no graphs.",
        fix="Run the ops eagerly, or use a later chip.",
        source="MooreThreads/torch_musa: the tests that it skips",
    ),
    Rule(
        name="fft-out",
        severity="error",
        ops="fft_fft.out fft_ifft.out fft_rfft.out fft_irfft.out",
        phrase="MUSA does not support writing complex tensors (out) for this operation.",
        cause="These transforms take no `out`.",
        fix="Copy the result into the tensor afterwards.",
        source="MooreThreads/torch_musa: SpectralOps.cpp",
    ),
]
