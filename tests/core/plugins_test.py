"""Loading plugins: what they may replace, and each way that a file is refused."""

import os
import shutil
from pathlib import Path

import pytest
import torch
from support import assert_ran, build_c, build_op, has_torch, plugin_source, run_python, run_script

import cardless
import torch_npu

PACKAGE = Path(cardless.__file__).resolve().parent


def bare_plugin(file, name="bad::op", signature="(Tensor x) -> Tensor", backward="", **table):
    """Against the C ABI alone, which compiles in a blink. Its plan gives no result."""
    fields = {"version": "kCardlessAbiVersion", "host_size": "sizeof *host", "count": 1} | table
    literal = {text: f'"{text}"' if text else "0" for text in (signature, backward)}
    source = f"""
        #include "core/plugin/abi.h"
        static void Plan(CardlessCall* call, const CardlessValue* arguments) {{}}
        static const CardlessOp kOp =
            {{sizeof kOp, 0, "{name}", Plan, 1, 1, {literal[signature]}, {literal[backward]}}};
        static const CardlessOp* const kOps[] = {{&kOp}};
        const CardlessPlugin* {fields.get("symbol", "cardless_plugin")}(const CardlessHost* host) {{
          static const CardlessPlugin kPlugin = {{
              sizeof kPlugin, {fields["version"]}, {fields["host_size"]}, {fields["count"]}, kOps}};
          return &kPlugin;
        }}"""
    return build_c(source, file, f"-I{PACKAGE / 'sdk'}")


@pytest.fixture(scope="module")
def doubling_relu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder")
    return build_op(folder / "relu.cc", folder / "relu.so", plugin_source("aten::relu", "2 * x"))


def test_each_built_in_file_serves_an_operator_without_libtorch():
    files = set(PACKAGE.glob("plugins/**/*.so")) - set(PACKAGE.glob("plugins/musa/**/*.so"))
    plugins = [plugin for plugin in cardless._C.served_forms().values() if plugin.built_in]
    idle = {file.resolve() for file in files} - {Path(os.fsdecode(p.file)) for p in plugins}
    assert {Path(os.fsdecode(p.file)) for p in plugins} <= {file.resolve() for file in files}
    # An older PyTorch lacks a few of the operators.
    assert [
        f.stem for f in idle if has_torch("2.13") or hasattr(torch.ops.aten, f"_{f.stem}")
    ] == []
    assert len(files) > 50
    for file in files:
        content = file.read_bytes()
        assert not any(name in content for name in (b"libtorch", b"libc10", b"libabsl")), file


def test_a_plugin_replaces_a_built_in_that_has_run_and_then_itself(doubling_relu, tmp_path):
    plugin = shutil.copy(doubling_relu, tmp_path)
    rebuilt = build_op(tmp_path / "r.cc", tmp_path / "r.so", plugin_source("aten::relu", "3 * x"))
    source = f"""
        import os, torch, cardless
        x = torch.tensor([-1.0, 1.0]).npu()
        def show():
            for jit in (True, False):
                torch.npu.set_compile_mode(jit_compile=jit)
                out = torch.ops.aten.relu.out(x, out=torch.empty_like(x))
                print(*(int(y[0]) for y in (x.relu(), x.clone().relu_(), out)))
        show()
        queued = x.relu()
        cardless.load_plugin({plugin!r})
        show()
        os.replace({str(rebuilt)!r}, {plugin!r})
        cardless.load_plugin({plugin!r})
        show()
        print(queued.tolist())
    """
    expected = ["0 0 0"] * 2 + ["-2 -2 -2"] * 2 + ["-3 -3 -3"] * 2 + ["[0.0, 1.0]"]
    assert run_script(source).splitlines() == expected


def test_the_foreach_forms_of_a_replacement_have_its_backward(tmp_path):
    text = plugin_source("aten::sin", "x + 100", kBackward="self: aten::mul.Tensor(grad, result)")
    plugin = build_op(tmp_path / "sin.cc", tmp_path / "sin.so", text)
    source = f"""
        import torch, cardless
        cardless.load_plugin({str(plugin)!r})
        for jit in (True, False):
            torch.npu.set_compile_mode(jit_compile=jit)
            x = torch.tensor([1.0, 2.0]).npu().requires_grad_()
            written = x.clone()
            torch._foreach_sin_([written])
            for y in x.sin(), *torch._foreach_sin([x]), written, *torch._foreach_mul([x], 3):
                print(*torch.autograd.grad(y.sum(), x)[0].int().tolist())
    """
    assert run_script(source).splitlines() == (["101 102"] * 3 + ["3 3"]) * 2


def test_a_replacement_keeps_the_built_in_backward(tmp_path):
    text = plugin_source("npu::npu_fast_gelu", "x + 100")
    plugin = build_op(tmp_path / "gelu.cc", tmp_path / "gelu.so", text)
    source = f"""
        import torch, torch_npu, cardless
        cardless.load_plugin({str(plugin)!r})
        x = torch.zeros(()).npu().requires_grad_()
        y = torch_npu.npu_fast_gelu(x)
        print(y.item(), torch.autograd.grad(y, x)[0].item())
    """
    assert run_script(source) == "100.0 0.5"


def test_a_result_of_another_type_than_the_schemas_raises(tmp_path):
    text = plugin_source("mistyped::count", "x", kSignature="(Tensor self) -> int")
    cardless.load_plugin(build_op(tmp_path / "count.cc", tmp_path / "count.so", text))
    with pytest.raises(RuntimeError, match="mistyped::count: the plugin's result 0 is a Tensor"):
        torch.ops.mistyped.count(torch.ones(2).npu())


def test_the_path_skips_each_bad_file_and_loads_the_rest(doubling_relu, tmp_path):
    first, second = tmp_path / "first one", tmp_path / "second"
    for folder in (first, second):
        folder.mkdir()
        shutil.copy(doubling_relu, folder / "relu.so")
    (first / "cut.so").write_bytes(doubling_relu.read_bytes()[:5000])
    (first / "notes.txt").write_text("not looked at")
    path = f" {first} ::{tmp_path / 'absent'}:{second}:{first}/"
    source = "import torch; print(torch.tensor([-1.0]).npu().relu().item())"
    result = run_python("-c", source, CARDLESS_PLUGIN_PATH=path)
    assert result.stdout == "-2.0\n"
    assert result.stderr.count("PluginWarning: ") == 3
    assert f"{first}/cut.so: it is truncated" in result.stderr
    assert "absent on CARDLESS_PLUGIN_PATH: No such file" in result.stderr
    rivals = f"{second}/relu.so: two files give aten::relu, and {first}/relu.so came first"
    assert rivals in result.stderr


def refusal(file):
    before = cardless._C.served_forms().keys()
    with pytest.raises(cardless.PluginError) as caught:
        cardless.load_plugin(file)
    assert str(file) in str(caught.value)
    assert cardless._C.served_forms().keys() == before
    return str(caught.value)


def test_a_file_cut_anywhere_is_truncated(doubling_relu, tmp_path):
    content = doubling_relu.read_bytes()
    for length in [0, 4, 63, *range(64, len(content), 997), len(content) - 1]:
        (tmp_path / "cut.so").write_bytes(content[:length])
        assert "truncated" in refusal(tmp_path / "cut.so")


def test_files_that_are_no_plugins(tmp_path):
    (tmp_path / "text.so").write_text("int main() {}")
    os.mkfifo(tmp_path / "pipe.so")
    assert "not a shared object" in refusal(tmp_path / "text.so")
    assert "not a regular file" in refusal(tmp_path / "pipe.so")
    assert "not a regular file" in refusal(tmp_path)
    assert "No such file" in refusal(tmp_path / os.fsdecode(b"\xff.so"))


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"symbol": "other"}, "does not export the symbol cardless_plugin"),
        ({"version": 99}, "built for version 99 of the plugin ABI"),
        ({"host_size": 9999}, "a newer cardless"),
        ({"count": 0}, "incomplete"),
        ({"name": " "}, "names no operator"),
        ({"name": "bad::op bad::op"}, "names bad::op twice"),
        ({"name": "op"}, "needs a namespace"),
        ({"name": "bad::op.default"}, "is not valid"),
        ({"signature": "(Tensor x -> Tensor"}, 'schema "bad::op(Tensor x -> Tensor" is not valid'),
        ({"signature": "(tensor x) -> Tensor"}, "is not valid"),
        ({"signature": "(Tensor x, int y) -> Tensor"}, "takes 1 arguments"),
        ({"signature": "(Storage x) -> Tensor"}, "takes a Storage"),
        ({"signature": "(Tensor(a) x) -> Tensor(a)"}, "returns a view"),
        ({"signature": ""}, "PyTorch has no operator bad::op"),
        ({"name": "aten::exp", "signature": "(int x) -> Tensor"}, "differs from the one"),
        ({"name": "aten::square", "signature": ""}, "PyTorch composes aten::square"),
        ({"name": "aten::copy_", "signature": ""}, "is a copy or an allocation"),
        ({"name": "aten::empty_like", "signature": ""}, "is a copy or an allocation"),
        ({"name": "aten::_local_scalar_dense", "signature": ""}, "a kernel that is no plugin"),
        ({"backward": "bad::grad(grad)"}, "is not of the form"),
        ({"backward": "y: f(grad)"}, "gradient for `y`, which is no argument"),
        ({"backward": "x: f(grad1)"}, "passes `grad1`"),
        ({"backward": "x: f(x)"}, "passes no gradient"),
        ({"backward": "x: f(grad); x: g(grad)"}, "one gradient twice"),
    ],
)
def test_a_bad_table_is_refused_with_the_reason(tmp_path, fields, reason):
    assert reason in refusal(bare_plugin(tmp_path / "bad.so", **fields))
    assert not hasattr(torch.ops.bad, "op")


def test_a_second_file_for_one_op_is_refused(tmp_path):
    cardless.load_plugin(bare_plugin(tmp_path / "one.so", name="twice::op"))
    message = refusal(bare_plugin(tmp_path / "two.so", name="twice::op"))
    assert f"two files give twice::op, and {tmp_path}/one.so came first" in message
    with pytest.raises(RuntimeError, match="the plugin gave no results"):
        torch.ops.twice.op(torch.ones(1).npu())


SHAPES_OF_PLUGINS = """
    #include <stdexcept>
    #include "core/plugin/kernel.h"
    #include "core/plugin/pointwise.h"
    namespace cardless {
    struct Copies {
      static constexpr auto kOp = "npu::test_copies";
      static constexpr auto kSignature = "(Tensor[] xs, Tensor? unused) -> (Tensor[], int)";
      static constexpr auto kBackward = "xs, _: test_copies(grad0, None)";
      static std::array<Value, 2> Plan(Call call, List<Tensor> xs, Tensor) {
        const TensorList copies(call, xs.size());
        for (int i = 0; i < xs.size(); ++i) copies.Set(i, xs[i]);
        return {copies, xs.size()};
      }
    };
    struct Sevens {
      static constexpr auto kOp = "npu::test_sevens";
      static constexpr auto kSignature = "(int[] size) -> Tensor";
      static Tensor Plan(Call call, const Shape& size) {
        if (size.size() == 0) throw std::invalid_argument("no size");
        return Fill(call, call.Result(0, kCardlessF32, size), 7);
      }
    };
    struct Exponential : Pointwise<1, Promote::kFloat> {
      static constexpr auto kOp = "npu::test_exp";
      static constexpr auto kSignature = "(Tensor self) -> Tensor";
      static constexpr auto kBackward = "self: aten::mul.Tensor(grad, result)";
      static auto Apply(auto x) { return Exp(x); }
    };
    struct Scale : Pointwise<1> {
      static constexpr auto kOp = "npu::test_scale";
      static constexpr auto kSignature = "(Tensor self, float factor) -> Tensor";
      static auto Apply(auto x, auto factor) { return x * factor; }
    };
    struct Throw {
      static constexpr auto kOp = "npu::test_throw";
      static constexpr auto kSignature = "(Tensor self, bool in_range) -> Tensor";
      static Tensor Plan(Call call, Tensor self, bool in_range) {
        const Tensor out = call.Result(0, kCardlessF32, self.sizes());
        Launch(call, [in_range](Run run, View<float>) {
          if (!in_range) throw std::out_of_range("from the kernel");
          run.ForEach(64, 1 << 20, [](int64_t) { throw std::out_of_range("from a range"); });
        }, Writes(out));
        return out;
      }
    };
    CARDLESS_EXPORT(Copies, Sevens, Exponential, Scale, Throw);
    }"""


def test_lists_factories_and_backwards_from_results(tmp_path):
    cardless.load_plugin(build_op(tmp_path / "x.cc", tmp_path / "x.so", SHAPES_OF_PLUGINS))
    assert torch_npu.test_sevens([2]).tolist() == [7, 7]
    with pytest.raises(RuntimeError, match="test_sevens: no size"):
        torch_npu.test_sevens([])
    for in_range, message in enumerate(["from the kernel", "from a range"]):
        with pytest.raises(RuntimeError, match=message):
            torch_npu.test_throw(torch.ones(1).npu(), bool(in_range)).cpu()

    whole = torch.tensor([1, 2]).npu()
    assert torch_npu.test_scale(whole, 3.0).tolist() == [3, 6]
    assert torch_npu.test_scale(whole.half(), 0.5).tolist() == [0.5, 1]
    with pytest.raises(RuntimeError, match=r"need a whole number, but got 0\.5"):
        torch_npu.test_scale(whole, 0.5)

    xs = [torch.randn(n, dtype=torch.float64).npu().requires_grad_() for n in (2, 3)]
    assert torch.autograd.gradgradcheck(torch_npu.test_exp, xs[0])
    copies, count = torch_npu.test_copies(xs, None)
    assert count == 2
    assert copies[0].data_ptr() != xs[0].data_ptr()
    (2 * copies[1]).sum().backward()
    assert [x.grad.tolist() for x in xs] == [[0, 0], [2, 2, 2]]
    copies, _ = torch_npu.test_copies(xs[:1], xs[1])
    with pytest.raises(NotImplementedError, match="no gradient for `unused`"):
        copies[0].sum().backward()


def test_python_kernels_for_the_device(mode):
    library = torch.library.Library("python_ops", "DEF")
    for key in ("NPU", "PrivateUse1"):
        library.define(f"{key}(Tensor x) -> Tensor")
        library.impl(key, lambda x: x + 1, key)
    library.define("by_type(Tensor x) -> Tensor")
    torch.library.impl("python_ops::by_type", "npu", lambda x: x + 1, lib=library)

    @torch.library.custom_op("python_ops::custom", mutates_args=(), device_types="npu")
    def custom(x: torch.Tensor) -> torch.Tensor:
        return x + 1

    custom.register_autograd(lambda context, grad: grad * 5)
    x = torch.ones(1).npu()
    for name in ("NPU", "PrivateUse1", "by_type", "custom"):
        assert getattr(torch.ops.python_ops, name)(x).item() == 2
    assert_ran("aten::add", mode)
    custom(x.requires_grad_()).backward()
    assert x.grad.item() == 5
