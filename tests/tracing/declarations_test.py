"""What a user's plugin declares for tracing, and what happens when that is missing or wrong."""

import pytest
import torch
from support import build_op, has_torch, plugin_source, sample
from torch._dynamo.utils import counters

import cardless

SOURCE = """
#include "core/plugin/invoke.h"
#include "core/plugin/pointwise.h"
namespace cardless {
struct Head {
  static constexpr auto kOp = "mine::head";
  static constexpr auto kSignature = "(Tensor x) -> Tensor";
  static Tensor Plan(Call, Tensor x) { return x.Narrow(0, 0, x.size(0) < 50 ? x.size(0) : 50); }
};
struct RuledHead : Head {
  static constexpr auto kOp = "mine::ruled_head";
  static constexpr auto kSizes = "[min(x.size(0), 50)]";
};
struct WrongHead : Head {
  static constexpr auto kOp = "mine::wrong_head";
  static constexpr auto kSizes = "[50]";
};
struct Noise {
  static constexpr auto kOp = "mine::noise";
  static constexpr auto kSignature = "(Tensor x) -> Tensor";
  static Tensor Plan(Call call, Tensor x) {
    return Invoke(call, "aten::uniform_", call.Result(0, x.dtype(), x.sizes()));
  }
};
struct SecretNoise : Noise {
  static constexpr auto kOp = "mine::secret_noise";
  static constexpr auto kSizes = "x";
};
struct SecretFill {
  static constexpr auto kOp = "mine::secret_fill";
  static constexpr auto kSignature = "(Tensor x, Tensor y) -> Tensor";
  static Tensor Plan(Call call, Tensor x, Tensor y) {
    Fill(call, x, 7);
    Invoke(call, "aten::add_.Tensor", x, y);
    call.Check(y.rank() == 1, "y has to be a vector");
    return x;
  }
};
struct DeclaredFill : SecretFill {
  static constexpr auto kOp = "mine::fill";
  static constexpr auto kSizes = "x";
  static constexpr auto kWrites = "x";
  static constexpr auto kAliases = "x";
};
struct Twice : Pointwise<1> {
  static constexpr auto kOp = "mine::twice";
  static constexpr auto kSignature = "(Tensor x) -> Tensor";
  static auto Apply(auto x) { return 2 * x; }
};
CARDLESS_EXPORT(Head, RuledHead, WrongHead, Noise, SecretNoise, SecretFill, DeclaredFill, Twice);
}
"""


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mine")
    cardless.load_plugin(build_op(folder / "mine.cc", folder / "mine.so", SOURCE))
    return torch.ops.mine


def compiled(function):
    torch.compiler.reset()
    counters.clear()
    return torch.compile(function, fullgraph=True, dynamic=True)


# Before 2.8, torch.sym_min specialises on which argument is the smaller.
@pytest.mark.parametrize(("name", "graphs"), [("head", 3), ("ruled_head", 2 - has_torch("2.8"))])
def test_sizes_are_right_with_a_rule_and_without(mine, name, graphs):
    function = compiled(lambda x: (head := getattr(mine, name)(x)).sum() / head.numel())
    assert [function(torch.ones(n).npu()).item() for n in (4, 9, 300)] == [1, 1, 1]
    assert counters["aot_autograd"]["ok"] == graphs


def test_an_operator_that_declares_nothing_counts_as_random(mine):
    x = sample(64).npu().requires_grad_()
    assert compiled(lambda x: x * (mine.noise(x.detach()) - mine.noise(x.detach())))(x).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda mine, x: mine.wrong_head(x), "kSizes of mine::wrong_head is wrong: it gives 50"),
        (lambda mine, x: mine.secret_noise(x), "draws random numbers.*kRandom"),
        (lambda mine, x: mine.secret_fill(x + 1, x), 'overwrites `x`.*kWrites = "x"'),
    ],
)
def test_a_wrong_declaration_stops_the_trace(mine, call, message):
    with pytest.raises(RuntimeError, match=message):
        compiled(lambda x: call(mine, x))(sample(4).npu())


def test_a_declared_write_and_the_derived_forms(mine):
    def step(x, y):
        z, out = x + 1, torch.empty_like(x)
        mine.twice_(mine.fill(z, y))
        mine.twice(z, out=out)
        return z, out

    y = sample(4)
    for function in (step, compiled(step)):
        results = [result.cpu() for result in function(y.npu(), y.npu())]
        torch.testing.assert_close(results, [2 * (7 + y), 4 * (7 + y)])


def test_a_plan_that_raises_after_calling_an_operator_has_written_nothing(mine):
    x = torch.zeros(1, 4).npu()
    with pytest.raises(RuntimeError, match="y has to be a vector"):
        mine.secret_fill(x, torch.ones(1, 4).npu())
    assert not x.any()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"kWrites": "y"}, "kWrites names `y`, which is no tensor"),
        ({"kAliases": "x"}, "Name it in kWrites too"),
    ],
)
def test_a_declaration_that_does_not_fit_the_schema_is_refused(members, message, tmp_path):
    source = plugin_source("bad::op", "x", kSignature="(Tensor x) -> Tensor", **members)
    with pytest.raises(cardless.PluginError, match=message):
        cardless.load_plugin(build_op(tmp_path / "op.cc", tmp_path / "op.so", source))
