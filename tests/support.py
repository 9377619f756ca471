import contextlib
import os
import shlex
import subprocess
import sys
import textwrap

import pytest
import torch
from torch.utils._pytree import tree_map_only

import cardless
from cardless._torch import version

FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES = [*FLOATS, *INTEGERS, torch.bool]


has_torch = version.since


def needs_torch(release, what):
    """Skips a test under an older PyTorch, which lacks `what`."""
    return pytest.mark.skipif(not has_torch(release), reason=f"{what} came with PyTorch {release}")


def sample(*shape, dtype=torch.float32):
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=torch.float64).to(dtype)
    return torch.randint(
        0 if dtype == torch.bool else -99, 2 if dtype == torch.bool else 99, shape
    ).to(dtype)


def to_npu(tree):
    """With the same strides and offsets, gaps and repeats included."""

    def move(tensor):
        storage = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage()).to(0)
        return storage.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    return tree_map_only(torch.Tensor, move, tree)


def to_cpu(tree):
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, tree)


def assert_ran(op, path):
    stats = cardless.stats()
    assert stats["fallback"] == {}
    assert op in stats[path], stats
    assert op not in stats["precompiled" if path == "jit" else "jit"], stats


def check(function, *arguments, op, path, exact=None, **tolerances):
    """Compares `function` on the device with the CPU, and asserts which code ran.

    With `exact`, the CPU computes in float64 and rounds to that dtype at the end.
    """
    on_device = to_npu(arguments)
    cardless.reset_stats()
    actual = to_cpu(function(*on_device))
    assert_ran(op, path)
    if exact:
        expected = cast_floats(function(*cast_floats(arguments, torch.float64)), exact)
    else:
        expected = function(*arguments)
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)


def cast_floats(tree, dtype):
    return tree_map_only(torch.Tensor, lambda t: t.to(dtype) if t.is_floating_point() else t, tree)


def loose(dtype):
    """Tolerances for results that sum many rounded terms."""
    error = {torch.float64: 1e-11, torch.float32: 1e-4, torch.float16: 1e-2}.get(dtype, 8e-2)
    return {"rtol": error, "atol": error}


def with_gradients(function):
    """`function`'s result, and its gradients for a fixed random cotangent."""

    def run(*arguments):
        arguments = [a.detach().requires_grad_(a.is_floating_point()) for a in arguments]
        result = function(*arguments)
        cotangent = torch.randn(result.shape, generator=torch.Generator()).bfloat16().to(result)
        leaves = [argument for argument in arguments if argument.requires_grad]
        return result.detach(), torch.autograd.grad(result, leaves, cotangent)

    return run


def philox(seed, words):
    """Philox 4x32-10 of a counter's four words, as its authors define it."""
    keys = [seed % 2**32, seed >> 32]
    for _ in range(10):
        low, high = 0xD2511F53 * words[0], 0xCD9E8D57 * words[2]
        words = [high >> 32 ^ words[1] ^ keys[0], high, low >> 32 ^ words[3] ^ keys[1], low]
        words = [word % 2**32 for word in words]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return words


@contextlib.contextmanager
def held_stream():
    """Nothing on the current stream runs until the block ends."""
    hold = cardless._C.Hold()
    try:
        yield hold
    finally:
        hold.release()


def run_python(*arguments, cwd=None, stdin=None, timeout=240, **variables):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | variables,
        cwd=cwd,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )


def run_cardless(*arguments, **options):
    return run_python("-m", "cardless", *arguments, **options)


def plugin_source(name, formula, **members):
    texts = "".join(f'static constexpr auto {key} = "{text}";' for key, text in members.items())
    return f"""
        #include "core/plugin/pointwise.h"
        namespace cardless {{
        struct Op : Pointwise<1> {{
          static constexpr auto kOp = "{name}";
          {texts}
          static auto Apply(auto x) {{ return {formula}; }}
        }};
        CARDLESS_EXPORT(Op);
        }}"""


def build_op(source, plugin, text=None):
    """Compiles the file `source`, after writing `text` to it. Gives the plugin's path."""
    if text is not None:
        source.write_text(text)
    result = run_cardless("build-op", source, "-o", plugin)
    assert (result.returncode, result.stderr) == (0, "")
    return plugin


def build_c(source, library, *flags):
    """Compiles the C text `source` into a shared object. Gives its path."""
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    command = [*compiler, "-x", "c", "-shared", "-fPIC", *flags, "-", "-o", library]
    subprocess.run(command, input=source, text=True, check=True)
    return library


def run_script(source, **variables):
    """Runs `source` in a new process, which has to succeed. Gives its output."""
    result = run_python("-c", textwrap.dedent(source), **variables)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
