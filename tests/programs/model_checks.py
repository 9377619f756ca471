"""Trains a model for two steps, and checks each against float64 on the CPU.

The CPU starts each step from the device's weights, and its optimizer takes the device's gradients,
so no error grows. Its dropout uses the masks that eager calls on the device draw from the same
seed, which checkpoints, graph replays and compiled code must therefore reproduce.
"""

import contextlib
import dataclasses
import functools
import itertools
import math

import model_functions
import torch
from machine import checksums, held_devices
from model_generator import Model

import cardless

# The error that is allowed, as a share of the largest element.
TOLERANCES = {None: 3e-5, torch.float16: 1e-2, torch.bfloat16: 8e-2}


def define(model, functions, has_checkpoints=False):
    """Returns `forward(x, weights)`. It is real source code, so Dynamo traces it as a user's."""
    definitions, calls, first = [], [], 0
    for i, layer in enumerate(model.layers):
        definitions.append(f"def layer{i}(x, *w): return {layer.formula}")
        arguments = f"x, *weights[{first}:{(first := first + len(layer.weights))}]"
        if has_checkpoints and layer.checkpoint:
            options = f"use_reentrant={layer.checkpoint == 'reentrant'}, "
            options += f"preserve_rng_state={model.execution != 'graph'}"
            calls.append(f"  x = checkpoint(layer{i}, {arguments}, {options})")
        else:
            calls.append(f"  x = layer{i}({arguments})")
    scope = dict(functions)
    exec("\n".join([*definitions, "def forward(x, weights):", *calls, "  return x"]), scope)
    return scope["forward"]


@functools.lru_cache(maxsize=1)  # The runs of one program share a compilation.
def forward_on_device(model):
    forward = define(model, model_functions.ON_DEVICE, has_checkpoints=True)
    if "compile" not in model.execution:
        return forward
    torch.compiler.reset()
    return torch.compile(forward, fullgraph=True, dynamic=model.execution == "dynamic compile")


def initial_values(model):
    """The weights, and the input of each step."""
    randn = functools.partial(torch.randn, generator=torch.Generator().manual_seed(model.seed))
    shapes = [shape for layer in model.layers for shape in layer.weights]
    weights = [randn(shape) / math.prod(shape[1:]) ** 0.5 for shape in shapes]
    return weights, [randn(shape) for shape in model.shapes]


def autocasting(model):
    return torch.autocast("npu", model.autocast, enabled=model.autocast is not None)


def differentiate(forward, x, weights, context):
    """The output and the gradients for a fixed cotangent, which bfloat16 holds exactly."""
    for leaf in (x, *weights):
        leaf.grad = None
    with context:
        output = forward(x, weights)
    cotangent = torch.arange(output.numel(), device=x.device).square() % 251 % 17 / 8 - 1
    output.backward(cotangent.view(output.shape).to(output.dtype))
    gradients = {f"gradient {i}": weight.grad for i, weight in enumerate(weights)}
    return {"output": output.detach(), "input gradient": x.grad, **gradients}


def new_optimizer(model, weights):
    if model.optimizer and weights:
        return eval(model.optimizer, {**vars(torch.optim), "p": weights})
    return None


def train(model, holding):
    """Returns each step's results, and the weights that it leaves, on the CPU."""
    cardless.set_compile_mode(jit_compile=model.jit)
    weights, inputs = ([t.npu().requires_grad_() for t in each] for each in initial_values(model))
    optimizer, forward = new_optimizer(model, weights), forward_on_device(model)
    if model.execution == "graph":
        graph, placeholder = torch.npu.NPUGraph(), torch.zeros_like(inputs[0]).requires_grad_()
        with torch.npu.graph(graph):
            results = differentiate(forward, placeholder, weights, autocasting(model))
    torch.npu.manual_seed(model.seed)
    steps = []
    for x in inputs:
        with holding():
            if model.execution == "graph":
                placeholder.detach().copy_(x.detach())
                graph.replay()
            else:
                results = differentiate(forward, x, weights, autocasting(model))
            # An optimizer may overwrite the gradients.
            copies = {name: tensor.clone() for name, tensor in results.items()}
            if optimizer:
                optimizer.step()
        copies |= {f"weight {i}": weight.detach() for i, weight in enumerate(weights)}
        steps.append({name: tensor.cpu() for name, tensor in copies.items()})
    assert cardless.stats()["fallback"] == {}, "falls back"
    return steps


def eager_masks(model):
    if not any("dropout" in layer.features for layer in model.layers):
        return []
    masks, (weights, inputs) = [], initial_values(model)
    forward = define(model, model_functions.recording_masks(masks))
    torch.npu.manual_seed(model.seed)
    for x in inputs:
        with autocasting(model):
            forward(x.npu().requires_grad_(), [w.npu().requires_grad_() for w in weights])
    for kept, p in masks:
        deviation = (kept.sum() - kept.numel() * (1 - p)) / (kept.numel() * p * (1 - p)) ** 0.5
        assert deviation.abs() < 6, f"dropout with p={p} keeps {kept.float().mean():.2f}"
    for (a, _), (b, _) in itertools.combinations(masks, 2):
        assert a.numel() < 48 or not torch.equal(a, b), "two draws give the same mask"
    return masks


def assert_near(name, actual, expected, allowed):
    assert actual.shape == expected.shape, f"{name} has another shape"
    error = (actual - expected).abs().max()
    assert error <= allowed, f"{name} is off by {error:.3g}, where {allowed:.3g} is allowed"


def check_results(model, number, actual, leaves, masks):
    """`leaves` are the input and the weights of step `number`, in float64."""
    tolerance = TOLERANCES[model.autocast]

    def reference(tensors):
        x, *weights = (tensor.detach().requires_grad_() for tensor in tensors)
        forward = define(model, model_functions.on_cpu(iter(masks)))
        return differentiate(forward, x, weights, contextlib.nullcontext())

    @functools.cache
    def perturbed():
        source = torch.Generator().manual_seed(0)
        return reference(
            [t * (1 + tolerance / 20 * torch.randn(t.shape, generator=source)) for t in leaves]
        )

    expected = reference(leaves)
    sizes = {name: tensor.abs().max() for name, tensor in expected.items()}
    # A weight's gradient is a long sum, whose terms may cancel. The others show their size.
    floor = max(size for name, size in sizes.items() if name != "output")
    for name, tensor in expected.items():
        allowed = tolerance * (floor if name.startswith("gradient") else sizes[name])
        if (actual[name] - tensor).abs().max() > allowed:
            # An ill-conditioned model magnifies any rounding, as it does this perturbation.
            allowed += 10 * (perturbed()[name] - tensor).abs().max()
        assert_near(f"{name} of step {number}", actual[name], tensor, allowed)


def check_steps(model, steps):
    weights, inputs = ([t.double() for t in each] for each in initial_values(model))
    optimizer, masks = new_optimizer(model, weights), eager_masks(model)
    for number, (x, actual) in enumerate(zip(inputs, steps, strict=True)):
        later_masks = masks[number * len(masks) // len(steps) :]
        check_results(model, number, actual, [x, *weights], later_masks)
        for i, weight in enumerate(weights):
            weight.grad = actual[f"gradient {i}"].double()
        if optimizer:
            optimizer.step()
        for i, weight in enumerate(weights):
            allowed = TOLERANCES[None] * (weight.abs().max() + 0.1)
            assert_near(f"weight {i} after step {number}", actual[f"weight {i}"], weight, allowed)
            weight.copy_(actual[f"weight {i}"])


def checksums_of(steps):
    return checksums(
        {f"{name} of step {i}": t for i, step in enumerate(steps) for name, t in step.items()}
    )


@dataclasses.dataclass
class ModelProgram:
    model: Model

    def __str__(self):
        options = (f"# {key}={value}" for key, value in vars(self.model).items() if key != "layers")
        return "\n".join([*options, *map(str, self.model.layers)])

    def features(self):
        model = self.model
        found = {"backward", model.execution, "JIT mode" if model.jit else "precompiled mode"}
        found |= {feature for layer in model.layers for feature in layer.features}
        draws = [layer for layer in model.layers if "dropout" in layer.features]
        optional = {
            "optimizer": model.optimizer,
            "autocast": model.autocast,
            "checkpoint": any(layer.checkpoint for layer in model.layers),
            "dropout under checkpoint": any(layer.checkpoint for layer in draws),
            f"dropout under {model.execution}": draws and model.execution != "eager",
        }
        return found | {name for name, is_used in optional.items() if is_used}

    def check_against_cpu(self):
        steps = train(self.model, contextlib.nullcontext)
        check_steps(self.model, steps)
        return checksums_of(steps)

    def run_queued(self):
        return checksums_of(train(self.model, held_devices))

    def simpler(self):
        model, layers = self.model, self.model.layers
        changes = [{"execution": "eager"}, {"autocast": None}, {"optimizer": None}, {"jit": False}]
        for i, layer in enumerate(layers):
            plain = dataclasses.replace(layer, checkpoint=None)
            changes.append({"layers": (*layers[:i], plain, *layers[i + 1 :])})
            changes += [{"layers": layers[:i] + layers[i + 1 :]}] * (len(layers) > 1)
        for change in changes:
            if (other := dataclasses.replace(model, **change)) != model:
                yield ModelProgram(other)
