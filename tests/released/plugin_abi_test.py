"""Plugins that were built against version 1 of the ABI keep working."""

import ctypes
import re
from pathlib import Path

import pytest
import torch
from support import assert_ran, build_c, sample

import cardless

FROZEN = Path(__file__).parent / "abi_v1"
TODAY = Path(cardless.__file__).resolve().parent / "sdk"


def definitions(sdk, kind):
    """The name and the body of each struct or enum."""
    text = "".join((sdk / "core/plugin" / name).read_text() for name in ("abi.h", "ir.h"))
    code = re.sub(r"//.*", "", text)
    return re.findall(rf"(?ms)^(?:typedef )?{kind} (\w*) ?\{{(.*?)^\}}", code)


def fields(body):
    without_parameters = re.sub(r"\(\*(\w+)\)\([^;]*", r"\1", body)
    return re.findall(r"(\w+)[,;]", without_parameters)


def evaluate(expressions, sdk, folder):
    """Each constant expression of C++, as text, under the headers in `sdk`."""
    lines = "".join(f"out << ({expression}) << '\\n';" for expression in expressions)
    source = f"""
        #include <cstddef>
        #include <sstream>
        #include <typeinfo>
        #include "core/plugin/abi.h"
        extern "C" const char* evaluate() {{
          std::ostringstream out;
          {lines}
          static const std::string text = out.str();
          return text.c_str();
        }}"""
    library = ctypes.CDLL(str(build_c(source, folder / f"{sdk.name}.so", f"-I{sdk}", "-xc++")))
    library.evaluate.restype = ctypes.c_char_p
    return dict(zip(expressions, library.evaluate().decode().splitlines(), strict=True))


def test_each_field_and_code_is_where_it_was(tmp_path):
    expressions = []
    for struct, body in definitions(FROZEN, "struct"):
        if "struct_size" not in body:
            expressions.append(f"sizeof({struct})")
        for field in fields(body):
            expressions += [
                f"offsetof({struct}, {field})",
                f"typeid(decltype({struct}::{field})).name()",
            ]
    for _, body in definitions(FROZEN, "enum"):
        expressions += re.findall(r"kCardless\w+", body)
    expressions.remove("kCardlessFunctionCount")

    released = evaluate(expressions, FROZEN, tmp_path)
    assert released["offsetof(CardlessHost, find_function)"] == "176"
    assert evaluate(expressions, TODAY, tmp_path) == released


def test_no_struct_that_can_grow_ends_in_padding(tmp_path):
    paddings = [
        f"sizeof({struct}) - offsetof({struct}, {last}) - sizeof({struct}::{last})"
        for struct, body in definitions(TODAY, "struct")
        for last in fields(body)[-1:]
        if "struct_size" in body
    ]
    assert evaluate(paddings, TODAY, tmp_path) == dict.fromkeys(paddings, "0") != {}


@pytest.fixture(scope="module")
def v1(tmp_path_factory):
    plugin = tmp_path_factory.mktemp("plugin") / "v1.so"
    cardless.load_plugin(build_c((FROZEN / "plugin.c").read_text(), plugin, f"-I{FROZEN}"))
    return torch.ops.v1


def test_a_formula(v1, mode):
    x, y = sample(5, 37), sample(37)
    torch.testing.assert_close(v1.axpy(x.npu(), y.npu(), 3).cpu(), 3 * x + y)
    assert_ran("v1::axpy", mode)


def test_a_contraction(v1, mode):
    x = sample(7, 19)
    torch.testing.assert_close(v1.gram(x.npu()).cpu(), x @ x.T)
    assert_ran("v1::gram", mode)


@pytest.mark.usefixtures("mode")
def test_a_kernel_with_its_gradient_and_its_error(v1):
    x, cotangent = sample(100_000), sample(100_000)
    leaf = x.npu().requires_grad_()
    result = v1.reverse(leaf, 2)
    result.backward(cotangent.npu())
    assert torch.equal(result.cpu(), 2 * x.flip(0))
    assert torch.equal(leaf.grad.cpu(), 2 * cotangent.flip(0))
    assert_ran("v1::reverse", "precompiled")
    with pytest.raises(ValueError, match="rank is 2"):
        v1.reverse(leaf[None], 2)


@pytest.mark.usefixtures("mode")
def test_a_plan_that_calls_an_operator_and_reads_a_count(v1):
    x = sample(50)
    smallest = v1.smallest(x.npu(), torch.tensor(4).npu())
    assert torch.equal(smallest.cpu(), x.sort().values[:4].half())


def test_lengths_may_still_be_on_the_host(tmp_path):
    source = """
        #include "core/plugin/abi.h"
        static const CardlessHost* host;
        static void Plan(CardlessCall* call, const CardlessValue* arguments) {
          const CardlessTensor* lengths = arguments[1].tensor;
          CardlessValue result = {kCardlessTensor};
          result.tensor = host->allocate(call, 0, kCardlessF32, 1, lengths->sizes, 0);
          if (host->copy(call, result.tensor, lengths)) host->set_results(call, &result, 1);
        }
        static const CardlessOp kOp =
            {sizeof kOp, 0, "v1::upload", Plan, 2, 1, "(Tensor x, Tensor seq_lens) -> Tensor"};
        static const CardlessOp* const kOps[] = {&kOp};
        const CardlessPlugin* cardless_plugin(const CardlessHost* given) {
          static const CardlessPlugin kPlugin = {sizeof kPlugin, 1, sizeof *host, 1, kOps};
          host = given;
          return &kPlugin;
        }"""
    cardless.load_plugin(build_c(source, tmp_path / "upload.so", f"-I{FROZEN}"))
    assert torch.ops.v1.upload(torch.ones(1).npu(), torch.tensor([3, 5])).tolist() == [3, 5]
