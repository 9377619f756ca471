"""Makes up small models, and a way to train each."""

import dataclasses
import random

import torch

# One seed in this many is compiled, since that takes as long as dozens of other programs.
SEEDS_PER_COMPILED = 100


@dataclasses.dataclass(frozen=True)
class Layer:
    """`formula` maps `x` to a tensor of the same width, with weights `w[i]` of these shapes."""

    formula: str
    weights: tuple = ()
    features: tuple = ()
    checkpoint: str | None = None  # "reentrant" or "non-reentrant"

    def __str__(self):
        return f"x = {self.formula}  # weights={self.weights}, checkpoint={self.checkpoint}"


@dataclasses.dataclass(frozen=True)
class Model:
    seed: int  # Of the inputs, the weights and the random layers.
    layers: tuple
    shapes: tuple  # Of the input of each training step.
    jit: bool
    autocast: torch.dtype | None
    optimizer: str | None
    execution: str  # "eager", "graph", "compile" or "dynamic compile"


SMOOTH = ["x.tanh()", "F.gelu(x)", "x + F.silu(x)", "x * x.sigmoid() - 0.2", "x.softmax(-1) * 4"]
OPTIMIZERS = [
    "SGD(p, 0.05, momentum=0.9, nesterov=True, weight_decay=0.1",
    "SGD(p, 0.05, momentum=0.5, dampening=0.2, maximize=True",
    "Adam(p, 0.05, eps=1e-3, weight_decay=0.1, amsgrad=True",
    "AdamW(p, 0.05, eps=1e-3",
    "Adamax(p, 0.05, eps=1e-3",
    "NAdam(p, 0.05, eps=1e-3",
    "RAdam(p, 0.01, eps=1e-3",
    "Adagrad(p, 0.05, eps=1e-3",
    "Adadelta(p, eps=1e-3",
    "RMSprop(p, 0.005, eps=1e-3, momentum=0.5, centered=True",
]
# What libraries fill the padding of an additive mask with, where the dtype can hold it.
LARGE_NEGATIVES = {
    None: [-1e9, torch.finfo(torch.float32).min],
    torch.float16: [-1e4, torch.finfo(torch.float16).min],
    torch.bfloat16: [-1e4, -1e9, torch.finfo(torch.bfloat16).min],
}


def attention(pick, width, autocast, may_draw):
    heads = pick.choice([count for count in (1, 2, 4) if width % count == 0])
    shared = pick.choice([count for count in (1, 2, 4) if heads % count == 0])
    weights = [(width, width), *[(width // heads * shared, width)] * 2]
    features = ["attention", *["grouped-query attention"] * (shared < heads)]
    fill = pick.choice(LARGE_NEGATIVES[autocast])
    feature, options = pick.choice(
        [
            ("attention", ""),
            ("causal attention", ", causal=True"),
            ("masked attention", f", mask=band(x, {pick.randint(1, 9)})"),
            ("masked attention", ", mask=left_padding(x)"),
            ("masked attention", ", mask=distances(x) * w[3]"),
            *[("left padding", f", mask=left_padding(x), fill={fill}")] * 2,
        ]
    )
    weights += [(heads, 1, 1)] * ("w[3]" in options)
    if may_draw and pick.random() < 0.25:
        features.append("dropout")
        options += ", p=0.4"
    # Bounded scores keep the softmax well-conditioned, and let a large fill absorb them exactly.
    sources = [("x.tanh()", heads), ("x.tanh()", shared), ("x", shared)]
    inputs = ", ".join(f"split(F.linear({x}, w[{i}]), {n})" for i, (x, n) in enumerate(sources))
    formula = f"x + attend({inputs}{options}).transpose(1, 2).flatten(2)"
    return Layer(formula, tuple(weights), (feature, *features))


def convolution(pick, width):
    taps, groups = pick.choice([1, 2, 3, 3, 3, 3]), pick.choice([1, 1, 1, width])
    op = pick.choice(["conv2d", "conv2d", "conv2d", "conv_transpose2d"])
    options = pick.choice(["", "", ", dilation=2", *[", stride=2"] * (op == "conv2d")])
    padding = taps // 2 * (2 if "dilation" in options else 1) * (op == "conv2d" or taps == 3)
    formula = f"F.{op}(x, w[0], w[1], padding={padding}, groups={groups}{options})"
    is_wide = (taps, groups, options) == (3, 1, "") and width >= 32
    features = ("convolution", *["3x3 convolution of 32 or more channels"] * is_wide)
    return Layer(formula, ((width, width // groups, taps, taps), (width,)), features)


def dropout(pick, execution):
    p = pick.choice([0.3, 0.5])
    # The vendor's dropout gives its seed to the host, so a graph cannot hold it.
    op = pick.choice(["F.dropout", "F.dropout", *["vendor_dropout"] * (execution != "graph")])
    draw = f"drop({op}, x, {p})"
    return Layer(pick.choice([draw, f"{draw} - 0.5 * {draw}"]), features=("dropout",))


def sequence_layer(pick, width):
    square, row, wide = (width, width), (width,), (2 * width, width)
    return pick.choice(
        [
            Layer("F.linear(x, w[0], w[1])", (square, row)),
            Layer("x + (F.silu(x @ w[0].T) * (x @ w[1].T)) @ w[2]", (wide, wide, wide)),
            Layer("swiglu(F.linear(x, w[0]))", (wide,)),
            Layer(f"F.layer_norm(x, {row}, w[0], w[1], 0.1)", (row, row)),
            Layer(f"F.rms_norm(x, {row}, w[0].to(x.dtype), 0.1)", (row,)),
            Layer("rms_norm(x, w[0].to(x.dtype), 0.1)", (row,)),
            Layer("x.cumsum(1) / x.shape[1] + x.flip(1)"),
            Layer("F.conv1d(x.mT, w[0], padding=1).mT", ((width, width, 3),), ("convolution",)),
        ]
    )


def image_layer(pick, width):
    row = (width,)
    return pick.choice(
        [
            Layer("F.batch_norm(x, None, None, w[0], w[1], True, eps=0.1)", (row, row)),
            Layer("F.group_norm(x, 1, w[0], w[1], 0.1)", (row, row)),
            Layer("F.avg_pool2d(x, 3, 1, 1)"),
            Layer("x * (x.mean((2, 3)) @ w[0]).sigmoid()[..., None, None]", ((width, width),)),
            Layer("x.contiguous(memory_format=torch.channels_last) * 2"),
        ]
    )


def generate(seed):
    pick = random.Random(seed)
    execution = pick.choice(["eager", "eager", "graph"])
    if is_compiled := seed % SEEDS_PER_COMPILED == 1:
        execution = "dynamic compile" if seed // SEEDS_PER_COMPILED % 4 == 1 else "compile"
    autocast = pick.choice([None, None, None, torch.float16, torch.bfloat16])
    is_image, has_checkpoints = pick.random() < 0.35, pick.random() < 0.35
    # A checkpoint saves the generator's state, which cannot be read during a capture.
    may_draw = not (has_checkpoints and execution == "graph")
    width = pick.choice([3, 8, 32, 32, 40] if is_image else [8, 12, 16, 32, 64])

    def main_layer():
        return convolution(pick, width) if is_image else attention(pick, width, autocast, may_draw)

    makers = [main_layer, lambda: (image_layer if is_image else sequence_layer)(pick, width)] * 2
    makers += [lambda: Layer(pick.choice(SMOOTH)), *[lambda: dropout(pick, execution)] * may_draw]
    most = {"compile": 1, "dynamic compile": 0}.get(execution, 2)  # Tracing a layer is slow.
    layers = [main_layer(), *(pick.choice(makers)() for _ in range(pick.randint(0, most)))]
    layers += [dropout(pick, execution)] * is_compiled
    pick.shuffle(layers)
    if has_checkpoints:
        kinds = ["non-reentrant", "non-reentrant", "reentrant", None]
        layers = [dataclasses.replace(layer, checkpoint=pick.choice(kinds)) for layer in layers]

    def shape():
        if is_image:
            return pick.randint(2, 3), width, pick.randint(5, 12), pick.randint(5, 12)
        # The longest sequences take several tiles of the attention engine.
        return pick.randint(2, 3), pick.choice([4, 7, 16, 17, 33, 33, 70, 140]), width

    shapes = (shape(),) * 2 if execution in ("graph", "compile") else (shape(), shape())
    optimizer = pick.choice(OPTIMIZERS)
    if autocast == torch.float16:
        # SGD's step grows with the gradient, and a large one takes the outputs past 65,504.
        optimizer = optimizer.replace("SGD(p, 0.05", "SGD(p, 0.002")
    loops = ["foreach=True", "foreach=False", *["fused=True"] * ("AdamW" in optimizer) * 2]
    optimizer = f"{optimizer}, {pick.choice(loops)})" if pick.random() < 0.5 else None
    return Model(seed, tuple(layers), shapes, pick.random() < 0.5, autocast, optimizer, execution)
