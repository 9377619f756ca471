"""What a plugin declares beyond its schema: names, host arguments and storage dtypes."""

import os
from pathlib import Path

import pytest
import torch
from support import assert_ran, build_c, build_op, sample

import cardless

os.environ["CARDLESS_RULES"] = "off"  # The default chip has no float8.
SDK = Path(cardless.__file__).resolve().parent / "sdk"


@pytest.fixture(scope="module")
def ops(tmp_path_factory):
    source = Path(__file__).with_name("declarations.cc")
    cardless.load_plugin(build_op(source, tmp_path_factory.mktemp("plugin") / "declared.so"))
    return torch.ops.declared


def test_arguments_are_bound_by_name_in_every_variant(ops, mode):
    x, slope = sample(37), sample(37)
    expected = x * x * slope + 3
    torch.testing.assert_close(ops.line(x.npu(), slope.npu(), 3).cpu(), expected)
    assert_ran("declared::line", mode)
    out = ops.line(x.npu(), slope.npu(), offset=3, out=torch.empty(0, device="npu"))
    torch.testing.assert_close(out.cpu(), expected)
    torch.testing.assert_close(ops.line_(x.npu(), slope.npu(), 3).cpu(), expected)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ('2, .parameters = (const char*[]){"x", "z"}', "names `z`, which is no argument"),
        ('2, .parameters = (const char*[]){"x", "x"}', "takes the argument `x` 2 times"),
        ('1, .parameters = (const char*[]){"x"}', "takes the argument `y` 0 times"),
        ('2, .host_arguments = "y z"', "kHostArguments names `z`"),
    ],
)
def test_a_name_that_the_schema_lacks_is_refused_at_load(tmp_path, fields, reason):
    source = f"""
        #include "core/plugin/abi.h"
        static void Plan(CardlessCall* call, const CardlessValue* arguments) {{}}
        static const CardlessOp kOp = {{sizeof kOp, 0, "misnamed::op", Plan, {fields},
            .result_count = 1, .signature = "(Tensor x, Tensor y) -> Tensor"}};
        static const CardlessOp* const kOps[] = {{&kOp}};
        const CardlessPlugin* cardless_plugin(const CardlessHost* host) {{
          static const CardlessPlugin kPlugin = {{sizeof kPlugin, 1, sizeof *host, 1, kOps}};
          return &kPlugin;
        }}"""
    with pytest.raises(cardless.PluginError, match=reason):
        cardless.load_plugin(build_c(source, tmp_path / "misnamed.so", f"-I{SDK}"))
    assert not hasattr(torch.ops.misnamed, "op")


def test_only_a_declared_argument_may_stay_on_the_host(ops):
    x, counts = torch.ones(1, device="npu"), torch.tensor([3, 5])
    assert ops.upload(x, counts).tolist() == [3, 5]
    with pytest.raises(RuntimeError, match="same device"):
        ops.upload(x, counts, lengths=counts)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize(
    "name",
    [
        "float8_e4m3fn",
        "float8_e5m2",
        "float8_e8m0fnu",
        "int4",
        "complex32",
        "complex64",
        "complex128",
    ],
)
def test_a_kernel_gets_a_storage_dtype_that_it_declares(ops, name):
    dtype = getattr(torch, name)
    raw = torch.randint(100, (5, dtype.itemsize), dtype=torch.uint8)
    result = ops.reverse(raw.flatten().npu().view(dtype))
    assert result.dtype == dtype
    assert torch.equal(result.view(torch.uint8).cpu(), raw.flip(0).flatten())
    assert_ran("declared::reverse", "precompiled")


def test_a_formula_needs_a_cast_and_an_undeclared_dtype_never_reaches_the_plan(ops, mode):
    x = sample(9).to(torch.float8_e4m3fn)
    assert torch.equal(ops.twice(x.npu(), True).cpu(), 2 * x.float())
    assert_ran("declared::twice", mode)
    with pytest.raises(NotImplementedError, match="no formula or GEMM takes Float8_e4m3fn"):
        ops.twice(x.npu(), False)
    with pytest.raises(NotImplementedError, match="its plugin does not take ComplexFloat"):
        ops.twice(torch.ones(2, dtype=torch.complex64).npu(), True)
