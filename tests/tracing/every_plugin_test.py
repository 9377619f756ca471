"""Every plugin under PyTorch's tracers, on the calls that the operators' own tests make."""

import collections
import os
from pathlib import Path

import pytest
import torch
import torchvision  # noqa: F401
import tracer_checks as checks
from support import has_torch, run_python

import cardless

TESTS = Path(__file__).parents[1]
SERVED = cardless._C.served_forms()
# They need a process group, so tests/distributed traces them.
COLLECTIVES = {
    "npu::npu_all_gather_base_mm",
    "npu::npu_alltoallv_gmm",
    "npu::npu_moe_distribute_combine",
    "npu::npu_moe_distribute_dispatch",
}
# PyTorch cannot trace these on any device, whatever a plugin declares.
UNTRACEABLE = (
    "aten::_fused_ada",  # Functionalization has no shapes for the fused optimizers.
    "aten::_fused_sgd",
    "aten::_cummax_helper",  # Tracing stops at `cummax` and `cummin`, which call these.
    "aten::_cummin_helper",
    "aten::random_.from",  # A graph's code cannot spell the keyword.
    "aten::linspace.out",  # Tracing reshapes an `out=` that eager mode fills as it is.
    "aten::range.out",  # Its meta function takes no symbolic sizes.
    "aten::convolution.out",  # The same is true of this one.
)
# Older releases cannot trace these on the CPU either.
if not has_torch("2.13"):
    UNTRACEABLE += (
        "aten::convolution_backward",  # Its gradient takes no symbolic sizes.
        "aten::cumsum.out",  # Tracing sums in the input's dtype, and not in that of `out`.
    )
if not has_torch("2.8"):
    UNTRACEABLE += ("aten::_amp_foreach_non_finite",)  # Its fake function mistakes its lists.


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    file = str(tmp_path_factory.mktemp("recorded") / "calls.pt")
    suites = [TESTS / "ops", TESTS / "ascend" / "ops", TESTS / "tracing" / "more_calls.py"]
    path = os.pathsep.join(map(str, [TESTS, TESTS / "tracing"]))
    # Their own targets judge those tests. Here it only matters which calls they make.
    options = "-p", "recorder", "-k", "not jit", "--tb=no"
    run_python(
        "-m", "pytest", *options, *suites, timeout=1800, PYTHONPATH=path, RECORDED_CALLS=file
    )
    return torch.load(file, weights_only=False)


def test_each_plugin_has_a_sample(samples):
    overloads = collections.defaultdict(set)
    for name, plugin in SERVED.items():
        overloads[plugin.file].add(name)
    unsampled = [names for names in overloads.values() if not names & {*samples, *COLLECTIVES}]
    assert unsampled == []


def test_each_operator_that_a_plugin_defines_has_a_size_rule():
    own = [name for name in SERVED if name.startswith(("npu::", "atb::"))]
    # The sizes of these depend on values.
    unsized = {"atb::npu_paged_cache_load", "npu::npu_nms_rotated"}
    assert {name for name in own if not cardless._C.find_form(name).sizes} == unsized


def check_each(samples, check, names, count=None):
    """One test goes over all the operators, since which have samples is known only at run time."""
    found = {}
    for name in names:
        for sample in samples[name][:count]:
            try:
                check(checks.overload(name), sample)
            except Exception as error:
                found[name] = f"{type(error).__name__}: {error}"[:400]
                break
    assert not found, "\n".join(f"{name}: {error}" for name, error in found.items())


def test_writes_and_draws_are_declared(samples):
    # PyTorch's tracers know of this one's writes, and call `_native_batch_norm_legit` for it.
    names = samples.keys() - {"aten::native_batch_norm"}
    check_each(samples, checks.check_declarations, names)


def test_fake_results_are_laid_out_as_the_real_ones(samples):
    names = [name for name in samples if not name.startswith(UNTRACEABLE)]
    check_each(samples, checks.check_layouts, names)


def test_size_rules_hold_at_other_sizes(samples):
    names = [name for name in samples if name.startswith(("npu::", "atb::"))]
    check_each(samples, checks.check_other_sizes, names)


@pytest.mark.parametrize("check", [checks.check_opcheck, checks.check_compiled])
def test_tracing_agrees_with_eager_mode(samples, check):
    names = [name for name in samples if not name.startswith(UNTRACEABLE)]
    check_each(samples, check, names, count=1)
