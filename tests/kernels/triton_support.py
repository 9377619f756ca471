"""What the tests of Triton kernels share. They run with the vendor's Triton and upstream's."""

import importlib.util
import itertools
import linecache
import textwrap

import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

DEVICE = torch.accelerator.current_accelerator().type
IS_VENDORS = importlib.util.find_spec("triton.backends.ascend") is not None
_numbers = itertools.count()


def compiled(source, name="kernel"):
    """Returns the kernel `name` that `source` defines. Triton reads its text from the cache."""
    text = textwrap.dedent(source)
    file = f"/generated/kernel_{next(_numbers)}.py"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    names = {"__name__": __name__, "triton": triton, "tl": tl, "libdevice": libdevice}
    exec(compile(text, file, "exec"), names)
    return names[name]


def evaluate(expression, like, *inputs, helpers=""):
    """Computes `expression` of the whole tiles a, b and c. The result has the form of `like`."""

    def offsets(tensor):
        flat = f"tl.arange(0, {tensor.numel()})"
        return f"tl.reshape({flat}, {tuple(tensor.shape)})" if tensor.ndim else "0"

    names = "abc"[: len(inputs)]
    lines = [f"{n} = tl.load({n}_ptr + {offsets(x)})" for n, x in zip(names, inputs, strict=True)]
    lines.append(f"tl.store(out + {offsets(like)}, {expression})")
    parameters = "".join(f", {name}_ptr" for name in names)
    body = "\n    ".join(lines)
    kernel = compiled(
        f"{textwrap.dedent(helpers)}\n@triton.jit\ndef kernel(out{parameters}):\n    {body}\n"
    )
    out = torch.empty_like(like, device=DEVICE, memory_format=torch.contiguous_format)
    kernel[(1,)](out, *(x.contiguous().to(DEVICE) for x in inputs))
    return out.cpu()


def assert_same(actual, expected):
    torch.testing.assert_close(actual.cpu(), expected, rtol=0, atol=0, equal_nan=True)
