// Uses each name of the SDK that the first release's guide has.

#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/call.h"
#include "core/plugin/contraction.h"
#include "core/plugin/dims.h"
#include "core/plugin/invoke.h"
#include "core/plugin/kernel.h"
#include "core/plugin/library.h"
#include "core/plugin/math.h"
#include "core/plugin/pointwise.h"
#include "core/plugin/reduction.h"
#include "core/plugin/tensor.h"

namespace cardless {
namespace {

struct Difference {
  static auto Of(auto a, auto b) { return a - b; }
};

struct Maths : Pointwise<2, Promote::kFloat> {
  static constexpr auto kOp = "sdk::maths";
  static constexpr auto kSignature = "(Tensor x, Tensor y, float k) -> Tensor";
  static auto Apply(auto x, auto y, auto k) {
    return Abs(x) + Sign(x) + CopySign(y, x) + Minimum(x, y) * Maximum(x, k) +
           Round<kCardlessToEven>(x) + Sqrt(y) + Exp(x) + Expm1(x) + Log(y) +
           Log1p(y) + Tanh(x) + Sigmoid(x) + Library<kCardlessSin>(x) +
           Library<kCardlessPow>(y, x) + EachLane<Difference>(x, y) +
           Select(x < y, x, -y) / k;
  }
};

struct Times : Pointwise<2, Promote::kCommon, kFloats> {
  static constexpr auto kOp = "sdk::times";
  static constexpr auto kSignature = "(Tensor x, Tensor y) -> Tensor";
  static constexpr auto kBackward = "x: times(grad, y); y: times(grad, x)";
  static auto Apply(auto x, auto y) { return x * y; }
};

struct Negate : Pointwise<1, Promote::kExact> {
  static auto Apply(auto x) { return -x; }
};

struct Below : Pointwise<2, Promote::kCompare> {
  static constexpr auto kOp = "sdk::below";
  static constexpr auto kSignature = "(Tensor x, Tensor y) -> Tensor";
  static auto Apply(auto x, auto y) { return x < y; }
};

struct MeanSquare : Summation<kFloats> {
  static constexpr auto kOp = "sdk::mean_square";
  static constexpr auto kSignature =
      "(Tensor self, int[1] dim=[], bool keepdim=False) -> Tensor";
  static auto Lift(auto x) { return x * x; }
  static auto Finish(auto sum, auto count) { return sum / count; }
  static Tensor Plan(Call call, Tensor self, const Shape& dim, bool keepdim) {
    const ReducedDims reduced(call, self, dim, keepdim);
    return reduced.Apply<MeanSquare>(self.dtype(), reduced.count());
  }
};

struct Product : Reduction<kFloats> {
  template <typename V>
  static V Init() {
    return 1;
  }
  static auto Combine(auto a, auto b) { return a * b; }
};

struct Plans {
  static constexpr auto kOp = "sdk::plans";
  static constexpr auto kSignature = "(Tensor x) -> Tensor[]";
  static TensorList Plan(Call call, Tensor x) {
    call.Check(x.rank() == 2, "the rank is ", x.rank());
    call.CheckApart();
    const auto fresh = [&](const Shape& sizes) {
      return call.Temporary(x.dtype(), sizes);
    };
    const Tensor transposed = x.Arrange({1, 0});
    const std::array results = {
        Map<Negate>(call, {x}),
        Fill(call, fresh(x.sizes()), 2),
        Reduce<Product>(call, fresh({x.size(0), 1}), x.dtype(), {x}),
        Contract(call, {}, fresh({x.size(0), x.size(0)}), x, transposed),
        Invoke(call, "aten::sum.dim_IntList", x, Shape{0}),
        call.Cast(x, kCardlessF16),
        call.Reshape(transposed, {x.numel()}),
        call.Copy(fresh(x.sizes()), x.Narrow(0, 1, 1).Expand(x.sizes())),
        call.Copy(fresh({x.size(0), 2, x.size(1) / 2}), x.Split(1, 2)),
        call.Copy(fresh({2}), x.Strided({2}, {x.stride(0)}, 1))};
    const TensorList list(call, results.size());
    for (int i = 0; const Tensor result : results) list.Set(i++, result);
    return list;
  }
};

struct Arguments {
  static constexpr auto kOp = "sdk::arguments";
  static constexpr auto kSignature =
      "(Tensor[] all, Tensor? none, int a, float b, str text, ScalarType dtype,"
      " Scalar c, int? d) -> (Tensor, Tensor)";
  static std::array<Tensor, 2> Plan(Call call, List<Tensor> all, Tensor none,
                                    int64_t a, double b, Text text, Dtype dtype,
                                    Value c, std::optional<int64_t> d) {
    call.Check(!none && text == "text" && all.size() == 2, "not as expected");
    return {Fill(call, call.Result(0, dtype, {a, d.value_or(1)}), b),
            Fill(call, call.Result(1, all[1].dtype(), {}), c)};
  }
};

struct Positives {
  static constexpr auto kOp = "sdk::positives";
  static constexpr auto kSignature = "(Tensor x) -> Tensor";
  static Tensor Plan(Call call, Tensor x) {
    const Tensor count = Fill(call, call.Temporary(kCardlessI64, {}), 0);
    const auto tally = [](Run run, View<const float> x, View<int64_t> count) {
      const Row<const float> row = x.row(0);
      for (int64_t i = 0; i < x.size(0); ++i) {
        if (row[i] == 0) return run.Fail(kCardlessRuntimeError, "0 is at ", i);
        *count.data() += row[i] > 0;
      }
    };
    Launch(call, tally, Reads(x), Updates(count));
    const Tensor result =
        call.Result(0, kCardlessI64, {call.ReadCount(count, x.numel())});
    const auto number = [](Run run, View<int64_t> result) {
      run.ForEach(result.size(0), 1, [&](int64_t i) { result.data()[i] = i; });
    };
    Launch(call, number, Writes(result));
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(Maths, Times, Below, MeanSquare, Plans, Arguments, Positives);

}  // namespace cardless
