"""What is measured, at which sizes, against which peers, and with which targets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

import fused
import models
import peers
import workloads
from peers import Peer
from workloads import Work

# The least ratio of a peer's time to ours, by mode.
Targets = dict[str, float]
MODES = ("JIT", "precompiled")

# Against eager PyTorch on the CPU: the least ratio of any one operator or model, and the least
# geometric means. A few cases have higher targets of their own.
FLOOR = 0.9
FLOORS = dict.fromkeys(MODES, FLOOR)
OPERATORS_TARGETS = {"JIT": 2.0, "precompiled": 1.7}
MODELS_TARGETS = {"JIT": 1.8, "precompiled": 1.6}
MEMORY_TARGET = 1.25
COMPILE_TARGET = 100
SANITIZER_TARGET = 3
SCALE = 10
# For Triton kernels: the least mean ratio against the CPU's operators, the least ratio against
# Triton's interpreter, and the most eager operators that a launch may cost.
TRITON_TARGET = 0.33
INTERPRETER_TARGET = 50
LAUNCH_TARGET = 10
# A dtype, and the tolerance of a result in it.
KINDS = {
    "fp32": (torch.float32, 1e-4),
    "bf16": (torch.bfloat16, 1e-2),
    "fp16": (torch.float16, 2e-3),
    # Sums of random int8 products stay below 2^24, so a peer in fp32 is exact too.
    "int8": (torch.int8, 0.0),
}
# A model's errors add up over its layers.
MODEL_TOLERANCES = {"fp32": 1e-4, "bf16": 4e-2}


@dataclass(frozen=True)
class Rival:
    make: Callable[[], Peer]
    targets: Targets

    def peer(self) -> Peer:
        torch.manual_seed(0)
        return self.make()


@dataclass(frozen=True)
class Case:
    name: str
    make: Callable[[str], Work]
    # The first is the CPU backend, whose results are the reference. The rest are slow to set up.
    rivals: list[Rival]
    # The greatest error of a result, as a share of its greatest value.
    tolerance: float = 1e-4
    flops: Callable[[], float] | None = None
    is_model: bool = False
    # Each call changes the next one's results.
    trains: bool = False
    # Each result chooses the input of the next.
    is_greedy: bool = False

    def prepare(self, device: str) -> Work:
        torch.manual_seed(0)
        return self.make(device)


def targets(jit: float, precompiled: float) -> Targets:
    return dict(zip(MODES, (jit, precompiled), strict=True))


def against_eager(
    name: str, make: Callable[[str], Work], goals: Targets, *others: Rival, **traits: Any
) -> Case:
    eager = Rival(lambda: Peer("eager", make("cpu")), goals)
    return Case(name, make, [eager, *others], **traits)


def matmul(kind: str, m: int, k: int, n: int) -> Case:
    dtype, tolerance = KINDS[kind]
    goals = {} if dtype == torch.int8 else targets(0.97, 0.95)
    return Case(
        f"matmul {kind} {m}x{k}x{n}",
        partial(workloads.matmul, dtype, m, k, n),
        [Rival(partial(peers.best_matmul, dtype, m, k, n), goals)],
        tolerance,
        flops=lambda: 2 * m * k * n,
    )


def attention(heads: int, tokens: int, width: int) -> Case:
    name = f"causal attention fp16 {heads}x{tokens}x{width}"
    make = partial(workloads.attention, heads, tokens, width)
    return against_eager(name, make, targets(1.2, 1.0), tolerance=2e-3)


def chain(values: int) -> Case:
    make = partial(workloads.chain, values)
    inductor = Rival(partial(peers.inductor, make), {"JIT": 1.2})
    return against_eager(f"pointwise chain {values}", make, targets(3.0, 1.0), inductor)


def rowwise(name: str, workload: Callable[[int, int, str], Work], rows: int, columns: int) -> Case:
    make = partial(workload, rows, columns)
    return against_eager(f"{name} {rows}x{columns}", make, targets(1.2, 1.0))


def vendor(
    workload: Callable[[torch.dtype, tuple[int, ...], str], Work],
    kind: str,
    *shape: int,
    target: float = 2.0,
) -> Case:
    name = f"npu_{workload.__name__} {kind} {'x'.join(map(str, shape))}"
    dtype, tolerance = KINDS[kind]
    # The eager formula rounds after each of its ops.
    make = partial(workload, dtype, shape)
    return against_eager(name, make, targets(target, FLOOR), tolerance=2 * tolerance)


def small_ops(count: int, values: int) -> Case:
    make = partial(workloads.small_ops, count, values)
    return against_eager(f"small ops {count} of {values} values", make, FLOORS)


def dependent_ops(count: int) -> Case:
    return against_eager(f"dependent ops {count}", partial(workloads.dependent_ops, count), {})


def resnet(depth: int, batch: int, height: int, width: int) -> Case:
    make = partial(workloads.resnet, depth, batch, height, width)

    def flops() -> float:
        from torch.utils.flop_counter import FlopCounterMode

        work = make("cpu")
        with FlopCounterMode(display=False) as counter:
            work()
        return float(counter.get_total_flops())

    name = f"ResNet-{depth} {batch}x{height}x{width}"
    onnx_runtime = Rival(
        partial(peers.onnx_runtime, depth, batch, height, width), targets(1.0, 0.9)
    )
    return against_eager(name, make, targets(1.5, 1.0), onnx_runtime, flops=flops, is_model=True)


def model_case(
    name: str, make: Callable[[str], Work], kind: str, goals: Targets, **traits: Any
) -> Case:
    traits.setdefault("tolerance", MODEL_TOLERANCES[kind])
    return against_eager(name, make, goals, is_model=True, **traits)


def prefill(model: str, kind: str, tokens: int, goals: Targets = FLOORS) -> Case:
    make = partial(workloads.prefill, model, KINDS[kind][0], tokens)
    return model_case(f"prefill {kind} {model} {tokens} tokens", make, kind, goals)


def decoding(model: str, context: int, steps: int) -> Case:
    name = f"decoding fp16 {model} {context}+{steps} tokens"
    make = partial(workloads.decoding, model, context, steps)
    goals = targets(1.25, 1.0)
    return against_eager(name, make, goals, tolerance=1e-2, is_model=True, is_greedy=True)


def generation(model: str, context: int, steps: int) -> Case:
    name = f"generate fp32 {model} {context}+{steps} tokens"
    make = partial(workloads.generation, model, context, steps)
    return model_case(name, make, "fp32", FLOORS, is_greedy=True)


def training(model: str, kind: str, batch: int, tokens: int, goals: Targets = FLOORS) -> Case:
    name = f"training {kind} {model} {batch}x{tokens} tokens"
    make = partial(workloads.training, model, KINDS[kind][0], batch, tokens)
    return model_case(name, make, kind, goals, trains=True)


def run_and_trained(model: str, kind: str = "fp32") -> list[Case]:
    """The two cases of one of models.BUILDERS."""
    run, train = (
        partial(work, model, KINDS[kind][0]) for work in (models.inference, models.training)
    )
    # The second step is checked too, and the first one's errors have grown by then.
    tolerance = max(MODEL_TOLERANCES[kind], 1e-3)
    return [
        model_case(f"inference {kind} {model}", run, kind, FLOORS),
        model_case(
            f"training {kind} {model}", train, kind, FLOORS, tolerance=tolerance, trains=True
        ),
    ]


SMALL_OPS = small_ops(2000, 16)
RESNET_50 = resnet(50, 1, 224, 224)

KERNELS = [
    *(
        matmul(kind, *shape)
        for kind in ("fp32", "bf16", "fp16", "int8")
        for shape in ((1024, 1024, 1024), (997, 1213, 859))
    ),
    attention(8, 1024, 64),
    attention(6, 1091, 80),
    chain(4_194_304),
    chain(16_000_057),
    rowwise("softmax", workloads.softmax, 4096, 1024),
    rowwise("softmax", workloads.softmax, 3001, 1531),
    rowwise("layer norm", workloads.layer_norm, 4096, 1024),
    rowwise("layer norm", workloads.layer_norm, 5003, 771),
    vendor(fused.rms_norm, "fp16", 2048, 4096),
    vendor(fused.rms_norm, "bf16", 1531, 2304),
    vendor(fused.rms_norm, "fp32", 3001, 896),
    vendor(fused.swiglu, "fp16", 1024, 8192),
    vendor(fused.swiglu, "bf16", 773, 11008),
    vendor(fused.swiglu, "fp32", 1531, 2738),
    vendor(fused.rotary_mul, "fp16", 1, 1024, 32, 128),
    vendor(fused.rotary_mul, "bf16", 3, 773, 14, 64),
    vendor(fused.rotary_mul, "fp32", 2, 1091, 12, 80),
    vendor(fused.fusion_attention, "fp16", 1, 8, 1024, 64, target=1.2),
    vendor(fused.fusion_attention, "bf16", 2, 6, 1091, 128, target=1.2),
    vendor(fused.fusion_attention, "fp32", 1, 6, 1091, 80, target=1.2),
    SMALL_OPS,
    small_ops(3005, 13),
]

# Memory and the checks take several processes for each model, so by default they take only these.
MAIN_MODELS = [
    RESNET_50,
    resnet(50, 1, 193, 261),
    resnet(18, 4, 224, 224),
    prefill("Llama", "bf16", 128, targets(1.25, 1.0)),
    prefill("odd Llama", "bf16", 101, targets(1.25, 1.0)),
    decoding("Llama", 64, 16),
    decoding("odd Llama", 37, 13),
    training("Llama", "fp32", 2, 128, targets(1.4, 1.0)),
    training("GPT-2", "fp32", 3, 67, targets(1.4, 1.0)),
]

CASES = [
    *KERNELS,
    *MAIN_MODELS,
    prefill("GPT-2", "fp32", 150),
    training("Llama", "bf16", 2, 128),
    prefill("Mixtral", "fp32", 200),
    training("Mixtral", "fp32", 2, 100),
    generation("tiny Llama", 7, 10),
    training("tiny Llama", "fp32", 2, 7),
    *(case for model in models.BUILDERS for case in run_and_trained(model)),
    *run_and_trained("BERT", "bf16"),
]

# Pairs whose second is SCALE times the work of the first.
GROWTHS = [
    (SMALL_OPS, small_ops(2000 * SCALE, 16)),
    (dependent_ops(2000), dependent_ops(2000 * SCALE)),
    (chain(4_194_304), chain(4_194_304 * SCALE)),
    (resnet(18, 1, 128, 128), resnet(18, SCALE, 128, 128)),
]


def find(text: str) -> Case:
    """The first case with this in its name."""
    for case in CASES:
        if text.lower() in case.name.lower():
            return case
    raise LookupError(f"no case has {text!r} in its name")
